/* Winograd's transforms of a tile, by those of kernels/points.h. Integers are s16 units on the way
 * to the points, and s32 on the way back. */
#ifndef CVY_CPU_KERNELS_WINOGRAD_H
#define CVY_CPU_KERNELS_WINOGRAD_H

#include "cpu/kernels/multiply.h"
#include "cpu/kernels/points.h"

/* What a transform to the points is compiled for. */
typedef struct {
    bool evaluates, integer;
} transform_t;

INLINE void forward_axis(vf v[CVY_POINTS], int size, transform_t kind)
{
    if (kind.evaluates && kind.integer)
        evaluate_integers(v, size);
    else if (kind.evaluates)
        evaluate_axis(v, size);
    else if (kind.integer)
        spread_integers(v);
    else
        spread_axis(v);
}

INLINE void backward_axis(vf v[CVY_POINTS], int size, bool integer)
{
    if (integer)
        reduce_integers(v, size);
    else
        reduce_axis(v, size);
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

INLINE void to_points(const cvy_patch_t *p, char *to, int64_t step, int rows, transform_t kind,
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
            forward_axis(grid[j], p->size[0], kind);
    }
    UNROLL
    for (int i = 0; i < rows; i++) {
        vf row[] = {grid[0][i], grid[1][i], grid[2][i], grid[3][i], grid[4][i], grid[5][i]};

        forward_axis(row, p->size[1], kind);
        UNROLL
        for (int j = 0; j < CVY_POINTS; j++, to += step)
            vu_store(to, (vu)row[j], LANES);
    }
}

INLINE void transform_channels(cvy_patch_t p, char *points, int64_t step, int rows,
                               transform_t kind)
{
    const bool whole =
        !kind.evaluates && p.inside[0] == (1U << rows) - 1 && p.inside[1] == (1U << CVY_POINTS) - 1;
    int64_t c = 0;

    for (; whole && c + LANES <= p.channels; c += LANES, p.data += VECTOR_BYTES)
        to_points(&p, points + c * CVY_UNIT_BYTES, step, rows, kind, true, LANES);
    for (; c < p.channels; c += LANES, p.data += VECTOR_BYTES)
        WITH_LANES(lanes_left(p.channels, c), to_points, &p, points + c * CVY_UNIT_BYTES, step,
                   rows, kind, false);
}

INLINE void transform(const cvy_patch_t *patch, char *points, int64_t step, transform_t kind)
{
    const cvy_patch_t p = transformed_last(patch);

    if (p.size[0] > 1)
        transform_channels(p, points, step, CVY_POINTS, kind);
    else
        transform_channels(p, points, step, 1, kind);
}

INLINE void from_points(const cvy_patch_t *p, const char *from, int64_t step,
                        const cvy_fused_t *fused, int64_t channel, int rows, int columns,
                        bool integer, int n)
{
    const vf low = vf_set(fused->low), high = vf_set(fused->high);
    const int point_rows = rows > 1 ? CVY_POINTS : 1;
    vf grid[CVY_POINTS][CVY_POINTS] = {};

    UNROLL
    for (int i = 0; i < point_rows; i++) {
        UNROLL
        for (int j = 0; j < CVY_POINTS; j++, from += step)
            grid[i][j] = (vf)vu_load(from, n);
        backward_axis(grid[i], columns, integer);
    }

    const vf bias = (vf)load_bias(fused, channel, n);

    UNROLL
    for (int j = 0; j < CVY_POINTS - 1; j++) {
        vf column[] = {grid[0][j], grid[1][j], grid[2][j], grid[3][j], grid[4][j], grid[5][j]};

        if (j >= columns || !(p->inside[1] >> j & 1))
            continue;
        if (rows > 1)
            backward_axis(column, rows, integer);
        UNROLL
        for (int i = 0; i < CVY_POINTS - 1; i++)
            if (i < rows && p->inside[0] >> i & 1)
                vu_store(p->data + i * p->step[0] + j * p->step[1],
                         integer ? unscale_integers((vu)column[i], rows > 1 ? 2 : 1) + (vu)bias
                                 : (vu)vf_clamp(column[i] + bias, low, high),
                         n);
    }
}

INLINE void reduce_channels(cvy_patch_t p, const char *points, int64_t step,
                            const cvy_fused_t *fused, int rows, int columns, bool integer)
{
    for (int64_t c = 0; c < p.channels; c += LANES, p.data += VECTOR_BYTES)
        WITH_LANES(lanes_left(p.channels, c), from_points, &p, points + c * CVY_UNIT_BYTES, step,
                   fused, c, rows, columns, integer);
}

INLINE void reduce(const cvy_patch_t *patch, const char *points, int64_t step,
                   const cvy_fused_t *fused, bool integer)
{
    const cvy_patch_t p = transformed_last(patch);

    if (p.size[0] == 4 && p.size[1] == 4)
        reduce_channels(p, points, step, fused, 4, 4, integer);
    else if (p.size[0] > 1)
        reduce_channels(p, points, step, fused, p.size[0], p.size[1], integer);
    else
        reduce_channels(p, points, step, fused, 1, p.size[1], integer);
}

/* Defines the functions of a cvy_transforms_t. */
#define DEFINE_TRANSFORMS(type, integer)                                                           \
    static void spread_##type(const cvy_patch_t *patch, char *points, int64_t step)                \
    {                                                                                              \
        transform(patch, points, step, (transform_t){false, integer});                             \
    }                                                                                              \
                                                                                                   \
    static void evaluate_##type(const cvy_patch_t *patch, char *points, int64_t step)              \
    {                                                                                              \
        transform(patch, points, step, (transform_t){true, integer});                              \
    }                                                                                              \
                                                                                                   \
    static void reduce_##type(const cvy_patch_t *patch, const char *points, int64_t step,          \
                              const cvy_fused_t *fused)                                            \
    {                                                                                              \
        reduce(patch, points, step, fused, integer);                                               \
    }

#endif
