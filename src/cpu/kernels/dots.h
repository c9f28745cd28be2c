/* The GEMM for a few output channels, which would leave most lanes idle: each sum is a vector along
 * the depth, and its lanes are added at the end. */
#ifndef CVY_CPU_KERNELS_DOTS_H
#define CVY_CPU_KERNELS_DOTS_H

#include "cpu/kernels/gemm.h"

enum { DOT_ROWS = 6 /* the most */, PADDED_SUMS = DOT_ROWS * PANEL_VECTORS + LANES };

/* Lane 2i is a's lanes i and i + LANES / 2, and lane 2i + 1 is b's. */
INLINE sum_t fold_pair(vu a, vu b, product_t type)
{
    sum_t sum;

    start_sums(&sum, 1, vu_zip(a, b, false));
    add_units(&sum, vu_zip(a, b, true), type);
    return sum;
}

/* Lane i is the sum of the lanes of sums[i], which this overwrites. */
INLINE vu sum_lanes(sum_t sums[LANES], product_t type)
{
    UNROLL
    for (int round = 1; round <= __builtin_ctz(LANES); round++) {
        UNROLL
        for (int i = 0; i < LANES >> round; i++)
            sums[i] = fold_pair(sum_units(&sums[i], type),
                                sum_units(&sums[i + (LANES >> round)], type), type);
    }
    return sum_units(sums, type);
}

/* Writes a tile's sums, row by row, in whole vectors. */
INLINE void dot_products(void *totals, const cvy_gemm_t *g, const cvy_row_t *row, tile_t t)
{
    sum_t sums[PADDED_SUMS];

    start_sums(sums, (t.rows * t.vectors + LANES - 1) / LANES * LANES, vu_set(0));
    multiply_tile(sums, g, row, t, 0, 0);
    UNROLL
    for (int first = 0; first < t.rows * t.vectors; first += LANES)
        vu_store((uint32_t *)totals + first, sum_lanes(sums + first, t.type), LANES);
}

/* The GEMM with one column, all of whose b is `unit`. */
INLINE void dot_rows_with_unit(const cvy_gemm_t *given, product_t type, uint32_t unit,
                               uint32_t *totals)
{
    enum { ROWS = LANES < 8 ? LANES : 8 };
    const vu b = vu_set(unit);
    cvy_gemm_t g = *given;

    g.b = (const char *)&b;
    g.b_step = g.a_ahead = 0;
    for (int64_t i = 0; i < g.row_count; i += ROWS) {
        const tile_t t = {type, ROWS, 1, .dots = true, .constant = true};
        cvy_row_t last[ROWS];

        for (int m = 0; m < ROWS && i + ROWS > g.row_count; m++)
            last[m] = g.rows[min64(i + m, g.row_count - 1)];
        dot_products(totals + i, &g, i + ROWS > g.row_count ? last : g.rows + i, t);
    }
}

INLINE void store_float_dots(const float *totals, const cvy_gemm_t *g, const cvy_row_t *row,
                             int columns)
{
    const float *bias = (const float *)g->fused.bias, low = g->fused.low, high = g->fused.high;
    float *c = (float *)(g->c + row->c);

    for (int j = 0; j < columns; j++) {
        float x = totals[j];

        x += g->accumulate ? c[j] : 0;
        x += bias ? bias[j] : 0;
        x = low > x ? low : x;
        c[j] = high < x ? high : x;
    }
}

INLINE void store_integer_dots(const uint32_t *totals, const cvy_gemm_t *g, const cvy_row_t *row,
                               int columns)
{
    uint32_t *c = (uint32_t *)(g->c + row->c);

    for (int j = 0; j < columns; j++)
        c[j] = totals[j] + (g->accumulate ? c[j] : 0) +
               (g->fused.bias ? ((const uint32_t *)(g->fused.bias + row->bias))[j] : 0) +
               (g->factors ? g->factors[j] * g->input_sums[row - g->rows] : 0);
}

INLINE void dot_tile(const cvy_gemm_t *g, const cvy_row_t *row, tile_t t)
{
    union {
        float real[PADDED_SUMS];
        uint32_t whole[PADDED_SUMS];
    } totals;

    dot_products(&totals, g, row, t);
    for (int m = 0; m < t.rows; m++) {
        if (sums_floats(t.type))
            store_float_dots(totals.real + m * t.vectors, g, row + m, t.vectors);
        else
            store_integer_dots(totals.whole + m * t.vectors, g, row + m, t.vectors);
    }
}

INLINE void dot_rows(const cvy_gemm_t *g, product_t type, int columns)
{
    const int rows = (int)min64(DOT_ROWS, tile_rows(PANEL_VECTORS, columns));
    const cvy_row_t *row = g->rows, *const end = row + g->row_count;

    for (; end - row >= rows; row += rows)
        dot_tile(g, row, (tile_t){type, rows, columns, .dots = true});
    for (; row < end; row++)
        dot_tile(g, row, (tile_t){type, 1, columns, .dots = true});
}

/* Defines a cvy_gemm_fn. */
#define DEFINE_DOTS(name, type)                                                                    \
    static void name(const cvy_gemm_t *g)                                                          \
    {                                                                                              \
        WITH_CONSTANT_VECTORS(g->columns, most_vectors(type), dot_rows, g, type);                  \
    }

#endif
