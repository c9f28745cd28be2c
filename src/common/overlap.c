/* An address in `a` less one in `b` is the distance plus a sum of strides, each times an integer in
 * a range. The tensors overlap if that can be 0. The bytes of an element count as a dimension. */
#include "common/overlap.h"

#include <string.h>

enum { MAX_TERMS = 2 * (CVY_MAX_DIMS + 2), MAX_STEPS = 1 << 14 };

typedef struct {
    int64_t stride, low, high;
} term_t;

typedef struct {
    term_t terms[MAX_TERMS]; /* by falling stride, all different */
    int count;
    int64_t least[MAX_TERMS + 1], most[MAX_TERMS + 1]; /* of the sum of the terms from i on */
    int steps;
} sum_t;

static void add_term(sum_t *sum, int64_t stride, int64_t length, bool negated)
{
    int at = 0;

    if (length <= 1 || stride == 0)
        return;
    while (at < sum->count && sum->terms[at].stride > stride)
        at++;
    if (at == sum->count || sum->terms[at].stride != stride) {
        memmove(&sum->terms[at + 1], &sum->terms[at], (size_t)(sum->count++ - at) * sizeof(term_t));
        sum->terms[at] = (term_t){.stride = stride};
    }
    if (negated)
        sum->terms[at].low -= length - 1;
    else
        sum->terms[at].high += length - 1;
}

static void add_tensor(sum_t *sum, const cvy_md_t *md, bool negated)
{
    const int64_t size = (int64_t)cvy_dtype_size(md->dtype);

    if (md->layout == CVY_PACKED) {
        add_term(sum, 1, md->packing.size, negated);
        return;
    }
    add_term(sum, 1, size, negated);
    add_term(sum, md->group_stride * size, md->groups, negated);
    for (int d = 0; d < md->ndims; d++) {
        const int64_t length = md->dims[d] / (d == 1 ? max64(md->groups, 1) : 1);

        add_term(sum, length > 1 ? md->strides[d] * size : 0, length, negated);
    }
}

static int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

/* Whether the terms from i on can add up to `target`. */
static bool can_reach(sum_t *sum, int i, int64_t target)
{
    if (i == sum->count)
        return target == 0;

    const term_t *term = &sum->terms[i];
    const int64_t low = max64(term->low, -floor_div(sum->most[i + 1] - target, term->stride));
    const int64_t high = min64(term->high, floor_div(target - sum->least[i + 1], term->stride));

    for (int64_t times = low; times <= high; times++) {
        if (++sum->steps > MAX_STEPS || can_reach(sum, i + 1, target - times * term->stride))
            return true;
    }
    return false;
}

bool cvy_overlap(const cvy_md_t *a, const cvy_md_t *b, int64_t distance)
{
    const int64_t target = -distance;
    sum_t sum = {};
    int64_t period = 0;

    add_tensor(&sum, a, false);
    add_tensor(&sum, b, true);
    for (int i = sum.count - 1; i >= 0; i--) {
        sum.least[i] = sum.least[i + 1] + sum.terms[i].low * sum.terms[i].stride;
        sum.most[i] = sum.most[i + 1] + sum.terms[i].high * sum.terms[i].stride;
    }
    /* The large strides keep the remainder by their common divisor. That settles channel slices of
     * any two sizes at once. */
    for (int i = 0; i < sum.count; i++) {
        period = max64(gcd64(period, sum.terms[i].stride), 1);
        if (floor_div(target - sum.least[i + 1], period) * period < target - sum.most[i + 1])
            return false;
    }
    return can_reach(&sum, 0, target);
}

bool cvy_coincide(const cvy_md_t *a, const cvy_md_t *b)
{
    for (int d = 0; d < a->ndims; d++) {
        if (a->dims[d] != b->dims[d] || (a->dims[d] > 1 && a->strides[d] != b->strides[d]))
            return false;
    }
    return cvy_dtype_size(a->dtype) == cvy_dtype_size(b->dtype) && a->groups == b->groups &&
           a->group_stride == b->group_stride;
}
