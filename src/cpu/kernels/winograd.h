/* Winograd's transforms on the points 0, +-sqrt(2), +-1/sqrt(2) and infinity. For any r taps g and
 * m = 7 - r outputs y[i] = sum of d[i + k] g[k],
 *
 *   y = reduce(spread(d) * evaluate(g))
 *
 * `evaluate` gives the polynomial g at each point, over the product of that point's distances to
 * the other finite ones. `spread` multiplies d by the polynomials that vanish at all points but
 * one. `reduce` sums the products, each times its point to the power i. */
#ifndef CVY_CPU_KERNELS_WINOGRAD_H
#define CVY_CPU_KERNELS_WINOGRAD_H

#include "cpu/kernels/multiply.h"

#define ROOT_2 1.41421356F

INLINE void plus_and_minus(vf *pair, vf even, vf odd, float point)
{
    pair[0] = vf_fma(odd, vf_set(point), even);
    pair[1] = vf_fma(odd, vf_set(-point), even);
}

INLINE void spread_axis(vf v[CVY_POINTS])
{
    const vf d[CVY_POINTS] = {v[0], v[1], v[2], v[3], v[4], v[5]};

    v[0] = vf_fma(d[2], vf_set(-2.5F), d[0] + d[4]);
    plus_and_minus(v + 1, vf_fma(d[2], vf_set(-0.5F), d[4]), vf_fma(d[1], vf_set(-0.5F), d[3]),
                   ROOT_2);
    plus_and_minus(v + 3, vf_fma(d[2], vf_set(-2.0F), d[4]), vf_fma(d[1], vf_set(-2.0F), d[3]),
                   ROOT_2 / 2);
    v[5] = vf_fma(d[3], vf_set(-2.5F), d[1] + d[5]);
}

/* The coefficients from `count` on are zero. */
INLINE void evaluate_axis(vf v[CVY_POINTS], int count)
{
    const vf g[CVY_POINTS - 1] = {v[0], v[1], v[2], v[3], v[4]};

    plus_and_minus(v + 1, (g[0] + 2.0F * g[2] + 4.0F * g[4]) * (1.0F / 6), g[1] + 2.0F * g[3],
                   ROOT_2 / 6);
    plus_and_minus(v + 3, (g[0] + 0.5F * g[2] + 0.25F * g[4]) * (-2.0F / 3), g[1] + 0.5F * g[3],
                   -ROOT_2 / 3);
    v[5] = count == 2 ? g[1] : count == 3 ? g[2] : count == 4 ? g[3] : g[4];
}

INLINE void reduce_axis(vf v[CVY_POINTS], int count)
{
    const vf far_sum = v[1] + v[2], far_difference = v[1] - v[2];
    const vf near_sum = v[3] + v[4], near_difference = v[3] - v[4];

    v[0] += far_sum + near_sum;
    v[1] = vf_fma(near_difference, vf_set(0.5F), far_difference) * ROOT_2;
    v[2] = vf_fma(far_sum, vf_set(2.0F), near_sum * 0.5F);
    v[3] = vf_fma(far_difference, vf_set(2 * ROOT_2), near_difference * (ROOT_2 / 4));
    v[4] = vf_fma(far_sum, vf_set(4.0F), near_sum * 0.25F);
    UNROLL
    for (int i = 1; i < CVY_POINTS - 1; i++)
        if (i == count - 1)
            v[i] += v[5];
}

INLINE void forward_axis(vf v[CVY_POINTS], int size, bool evaluates)
{
    if (evaluates)
        evaluate_axis(v, size);
    else
        spread_axis(v);
}

/* A patch with one transformed axis has it last. */
INLINE cvy_patch_t transformed_last(const cvy_patch_t *p)
{
    if (p->size[1] > 1)
        return *p;
    return (cvy_patch_t){p->data,
                         {p->step[1], p->step[0]},
                         {p->size[1], p->size[0]},
                         {p->inside[1], p->inside[0]},
                         p->channels};
}

INLINE void to_points(const cvy_patch_t *p, char *to, int64_t step, int rows, bool evaluates,
                      bool whole, int n)
{
    const char *column = p->data;
    vf grid[CVY_POINTS][CVY_POINTS];

    UNROLL
    for (int j = 0; j < CVY_POINTS; j++, column += p->step[1]) {
        const unsigned inside = p->inside[1] >> j & 1 ? p->inside[0] : 0;

        UNROLL
        for (int i = 0; i < rows; i++)
            grid[j][i] = whole || __builtin_expect(inside >> i & 1, 1)
                             ? (vf)vu_load(column + i * p->step[0], n)
                             : vf_set(0.0F);
        if (rows > 1)
            forward_axis(grid[j], p->size[0], evaluates);
    }
    UNROLL
    for (int i = 0; i < rows; i++) {
        vf row[] = {grid[0][i], grid[1][i], grid[2][i], grid[3][i], grid[4][i], grid[5][i]};

        forward_axis(row, p->size[1], evaluates);
        UNROLL
        for (int j = 0; j < CVY_POINTS; j++, to += step)
            vu_store(to, (vu)row[j], LANES);
    }
}

INLINE void transform_channels(cvy_patch_t p, char *points, int64_t step, int rows, bool evaluates)
{
    const bool whole =
        !evaluates && p.inside[0] == (1U << rows) - 1 && p.inside[1] == (1U << CVY_POINTS) - 1;
    int64_t c = 0;

    for (; whole && c + LANES <= p.channels; c += LANES, p.data += VECTOR_BYTES)
        to_points(&p, points + c * CVY_UNIT_BYTES, step, rows, evaluates, true, LANES);
    for (; c < p.channels; c += LANES, p.data += VECTOR_BYTES)
        WITH_LANES(lanes_left(p.channels, c), to_points, &p, points + c * CVY_UNIT_BYTES, step,
                   rows, evaluates, false);
}

INLINE void transform(const cvy_patch_t *patch, char *points, int64_t step, bool evaluates)
{
    const cvy_patch_t p = transformed_last(patch);

    if (p.size[0] > 1)
        transform_channels(p, points, step, CVY_POINTS, evaluates);
    else
        transform_channels(p, points, step, 1, evaluates);
}

static void spread(const cvy_patch_t *patch, char *points, int64_t step)
{
    transform(patch, points, step, false);
}

static void evaluate(const cvy_patch_t *patch, char *points, int64_t step)
{
    transform(patch, points, step, true);
}

INLINE void from_points(const cvy_patch_t *p, const char *from, int64_t step,
                        const cvy_fused_t *fused, int64_t channel, int rows, int columns, int n)
{
    const vf low = vf_set(fused->low), high = vf_set(fused->high);
    const int point_rows = rows > 1 ? CVY_POINTS : 1;
    vf grid[CVY_POINTS][CVY_POINTS] = {0};

    UNROLL
    for (int i = 0; i < point_rows; i++) {
        UNROLL
        for (int j = 0; j < CVY_POINTS; j++, from += step)
            grid[i][j] = (vf)vu_load(from, n);
        reduce_axis(grid[i], columns);
    }

    const vf bias = (vf)load_bias(fused, channel, n);

    UNROLL
    for (int j = 0; j < CVY_POINTS - 1; j++) {
        vf column[] = {grid[0][j], grid[1][j], grid[2][j], grid[3][j], grid[4][j], grid[5][j]};

        if (j >= columns || !(p->inside[1] >> j & 1))
            continue;
        if (rows > 1)
            reduce_axis(column, rows);
        UNROLL
        for (int i = 0; i < CVY_POINTS - 1; i++)
            if (i < rows && p->inside[0] >> i & 1)
                vu_store(p->data + i * p->step[0] + j * p->step[1],
                         (vu)vf_clamp(column[i] + bias, low, high), n);
    }
}

INLINE void reduce_channels(cvy_patch_t p, const char *points, int64_t step,
                            const cvy_fused_t *fused, int rows, int columns)
{
    for (int64_t c = 0; c < p.channels; c += LANES, p.data += VECTOR_BYTES)
        WITH_LANES(lanes_left(p.channels, c), from_points, &p, points + c * CVY_UNIT_BYTES, step,
                   fused, c, rows, columns);
}

static void reduce(const cvy_patch_t *patch, const char *points, int64_t step,
                   const cvy_fused_t *fused)
{
    const cvy_patch_t p = transformed_last(patch);

    if (p.size[0] == 4 && p.size[1] == 4)
        reduce_channels(p, points, step, fused, 4, 4);
    else if (p.size[0] > 1)
        reduce_channels(p, points, step, fused, p.size[0], p.size[1]);
    else
        reduce_channels(p, points, step, fused, 1, p.size[1]);
}

#endif
