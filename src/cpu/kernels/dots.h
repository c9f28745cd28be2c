/* The GEMM for a few output channels, which would leave most lanes idle: each sum is a vector along
 * the depth, and its lanes are added at the end. */
#ifndef CVY_CPU_KERNELS_DOTS_H
#define CVY_CPU_KERNELS_DOTS_H

#include "cpu/kernels/gemm.h"

enum { DOT_ROWS = 6 }; /* the most */

/* Lane 2i is a's lanes i and i + LANES / 2, and lane 2i + 1 is b's. */
INLINE vf fold_pair(vf a, vf b)
{
    return (vf)vu_zip((vu)a, (vu)b, false) + (vf)vu_zip((vu)a, (vu)b, true);
}

/* Lane i is the sum of the lanes of vectors[i]. */
INLINE vf sum_lanes(vf vectors[LANES])
{
    UNROLL
    for (int round = 1; round <= __builtin_ctz(LANES); round++) {
        UNROLL
        for (int i = 0; i < LANES >> round; i++)
            vectors[i] = fold_pair(vectors[i], vectors[i + (LANES >> round)]);
    }
    return vectors[0];
}

INLINE void dot_tile(const cvy_gemm_t *g, const cvy_row_t *row, int rows, int columns)
{
    enum { PADDED = DOT_ROWS * PANEL_VECTORS + LANES };
    sum_t sums[PADDED];
    float totals[PADDED];

    start_sums(sums, rows * columns, vu_set(0));
    multiply_tile(sums, g, row, (tile_t){CVY_F32, rows, columns, .dots = true}, 0, 0);
    UNROLL
    for (int first = 0; first < rows * columns; first += LANES) {
        vf vectors[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++)
            vectors[i] = first + i < rows * columns ? sums[first + i].real : vf_set(0.0F);
        vu_store(totals + first, (vu)sum_lanes(vectors), LANES);
    }

    const float *bias = (const float *)g->fused.bias, low = g->fused.low, high = g->fused.high;

    for (int m = 0; m < rows; m++) {
        float *c = (float *)(g->c + row[m].c);

        for (int j = 0; j < columns; j++) {
            float x = totals[m * columns + j];

            x += g->accumulate ? c[j] : 0;
            x += bias ? bias[j] : 0;
            x = low > x ? low : x;
            c[j] = high < x ? high : x;
        }
    }
}

INLINE void dot_rows(const cvy_gemm_t *g, int columns)
{
    const int rows = (int)min64(DOT_ROWS, tile_rows(PANEL_VECTORS, columns));
    const cvy_row_t *row = g->rows, *const end = row + g->row_count;

    for (; end - row >= rows; row += rows)
        dot_tile(g, row, rows, columns);
    for (; row < end; row++)
        dot_tile(g, row, 1, columns);
}

static void dots(const cvy_gemm_t *g)
{
    WITH_CONSTANT_VECTORS(g->columns, widest_panel(PANEL_VECTORS), dot_rows, g);
}

#endif
