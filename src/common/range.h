/* Ranges of positions, and which of them are inside an input. */
#ifndef CVY_COMMON_RANGE_H
#define CVY_COMMON_RANGE_H

#include "common/problem.h"

typedef struct {
    int64_t first, count;
} cvy_range_t;

static inline int64_t range_end(cvy_range_t range)
{
    return range.first + range.count;
}

/* At most `limit` of `range`, from `first` on. */
static inline cvy_range_t range_from(cvy_range_t range, int64_t first, int64_t limit)
{
    return (cvy_range_t){first, min64(limit, range_end(range) - first)};
}

/* The size of the fewest equal parts of `count` > 0 that are at most `limit`. */
static inline int64_t even_part(int64_t count, int64_t limit)
{
    return count <= limit ? count : div_up(count, div_up(count, limit));
}

/* The i < count for which 0 <= start + i * step < size. */
static inline cvy_range_t range_inside(int64_t start, int64_t step, int64_t count, int64_t size)
{
    const int64_t first = start >= 0 ? 0 : min64(count, div_up(-start, step));

    if (start + (count - 1) * step >= size)
        count = start >= size ? 0 : div_up(size - start, step);
    return (cvy_range_t){first, max64(0, count - first)};
}

/* The same as a mask, for a count below 32. */
static inline uint32_t bits_inside(int64_t start, int64_t step, int count, int64_t size)
{
    const cvy_range_t inside = range_inside(start, step, count, size);

    return ((1U << inside.count) - 1) << inside.first;
}

/* The share of an axis's products whose input is not padding, from a sample of its taps. */
static inline double share_inside(const cvy_axis_t *a)
{
    enum { SAMPLED_TAPS = 8 };
    const int64_t samples = min64(a->kernel, SAMPLED_TAPS);
    int64_t inside = 0;

    for (int64_t i = 0; i < samples; i++) {
        const int64_t tap = (2 * i + 1) * a->kernel / (2 * samples);

        inside += range_inside(tap * a->spacing - a->pad, a->stride, a->out, a->in).count;
    }
    return (double)inside / (double)(samples * a->out);
}

#endif
