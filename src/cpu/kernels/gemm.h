/* The batch-reduce GEMM. A tile keeps rows x vectors sums in registers, broadcasts a's units and
 * loads b's. Taps that no row of the tile has are skipped; rows that lack a tap read zeros. */
#ifndef CVY_CPU_KERNELS_GEMM_H
#define CVY_CPU_KERNELS_GEMM_H

#include "cpu/kernels/multiply.h"

enum {
    TILE_SUMS = REGISTERS * 3 / 4,
    PANEL_VECTORS = TILE_SUMS / 6,
    TILE_ROWS = 12, /* each needs a general register */
};

typedef sum_t tile_sums_t[TILE_ROWS][PANEL_VECTORS];

extern const uint32_t cvy_gemm_zeros[CVY_MAX_DEPTH];

INLINE void multiply_tile(tile_sums_t sums, const cvy_gemm_t *g, const cvy_row_t *row,
                          cvy_dtype_t type, int rows, int vectors, int64_t ahead)
{
    const int64_t a_step = g->a_step, b_step = g->b_step, end = g->depth * a_step;
    uint64_t some = 0;

    UNROLL
    for (int m = 0; m < rows; m++)
        some |= row[m].taps;
    for (; some; some &= some - 1) {
        const int tap = __builtin_ctzll(some);
        const char *a[TILE_ROWS], *first = g->a + g->taps[tap].a, *b = g->b + g->taps[tap].b;
        int64_t k = 0;

        UNROLL
        for (int m = 0; m < rows; m++)
            a[m] = row[m].taps >> tap & 1 ? first + row[m].a : (const char *)cvy_gemm_zeros;
        do {
            vu columns[PANEL_VECTORS];

            if (vectors == PANEL_VECTORS)
                __builtin_prefetch(b + ahead, 0, 2);
            UNROLL
            for (int j = 0; j < vectors; j++)
                columns[j] = vu_load(b + j * VECTOR_BYTES, LANES);
            UNROLL
            for (int m = 0; m < rows; m++) {
                const vu unit = vu_broadcast(a[m] + k);

                UNROLL
                for (int j = 0; j < vectors; j++)
                    multiply_add(&sums[m][j], unit, columns[j], type);
            }
            b += b_step;
            k += a_step;
        } while (k != end);
    }
}

INLINE void gemm_tile(const cvy_gemm_t *g, const cvy_row_t *row, cvy_dtype_t type, int rows,
                      int vectors, int64_t ahead)
{
    tile_sums_t sums;

    UNROLL
    for (int m = 0; m < rows; m++) {
        UNROLL
        for (int j = 0; j < vectors; j++)
            clear(&sums[m][j]);
    }
    multiply_tile(sums, g, row, type, rows, vectors, ahead);

    const int tail = g->columns - (vectors - 1) * LANES;
    const bool accumulate = g->accumulate;
    const char *const bias = g->fused.bias;
    char *const c = g->c;
    fused_vectors_t fused = {vu_set(0), vf_set(g->fused.low), vf_set(g->fused.high)};

    UNROLL
    for (int m = 0; m < rows; m++) {
        char *const to = c + row[m].c;
        const int64_t row_bias = row[m].bias;
        vu units[PANEL_VECTORS];

        UNROLL
        for (int j = 0; j < vectors; j++) {
            const int n = j + 1 < vectors ? LANES : tail;

            units[j] = sum_units(&sums[m][j], type);
            if (accumulate)
                units[j] = add_sums(units[j], vu_load(to + j * VECTOR_BYTES, n), type);
        }
        UNROLL
        for (int j = 0; j < vectors; j++) {
            const int n = j + 1 < vectors ? LANES : tail;

            if (bias)
                fused.bias = vu_load(bias + row_bias + j * VECTOR_BYTES, n);
            vu_store(to + j * VECTOR_BYTES, apply_fused(units[j], &fused, type), n);
        }
    }
}

INLINE void gemm_rows(const cvy_gemm_t *g, cvy_dtype_t type, int vectors)
{
    const int rows = vectors == 1 ? TILE_ROWS : TILE_SUMS / vectors;
    const cvy_row_t *row = g->rows, *const end = row + g->row_count;

    /* Each tile prefetches another vector of the next panel. */
    for (int tile = 0; end - row >= rows; row += rows, tile++)
        gemm_tile(g, row, type, rows, vectors, g->ahead + tile % PANEL_VECTORS * VECTOR_BYTES);
    for (; end - row >= 4; row += 4)
        gemm_tile(g, row, type, 4, vectors, g->ahead + (PANEL_VECTORS - 1) * VECTOR_BYTES);
    if (end - row >= 2) {
        gemm_tile(g, row, type, 2, vectors, g->ahead);
        row += 2;
    }
    if (row < end)
        gemm_tile(g, row, type, 1, vectors, g->ahead);
}

INLINE void gemm(const cvy_gemm_t *g, cvy_dtype_t type)
{
    if (g->columns <= LANES)
        gemm_rows(g, type, 1);
    else if (g->columns <= 2 * LANES || PANEL_VECTORS == 2)
        gemm_rows(g, type, 2);
    else if (g->columns <= 3 * LANES)
        gemm_rows(g, type, 3);
    else
        gemm_rows(g, type, 4);
}

#endif
