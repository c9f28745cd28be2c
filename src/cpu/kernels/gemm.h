/* The batch-reduce GEMM. A tile keeps rows x vectors sums in registers, broadcasts a's units and
 * loads b's. Taps that no row of the tile has are skipped; rows that lack a tap read zeros. */
#ifndef CVY_CPU_KERNELS_GEMM_H
#define CVY_CPU_KERNELS_GEMM_H

#include "cpu/kernels/multiply.h"

enum { PANEL_VECTORS = REGISTERS / 8, TILE_ROWS = 12 };

extern const uint32_t cvy_gemm_zeros[CVY_MAX_DEPTH];

/* What a tile is compiled for. */
typedef struct {
    product_t type;
    int rows, vectors;
    bool dots;     /* a is loaded as vectors, not broadcast */
    bool constant; /* all taps have the same b */
} tile_t;

typedef struct {
    const cvy_row_t *row, *main_end; /* the next tile's first, and that of the smaller tiles */
    /* A tile prefetches its part of the next b, which starts `ahead`: `share` bytes with each step.
     */
    int64_t ahead, share;
    const affine_vectors_t *affine; /* for each vector of a tile, if it stores bytes */
} progress_t;

typedef void dense_fn(const cvy_gemm_t *g, progress_t *progress);

/* Calls function(arguments, vectors) with a constant from 1 to `most`. */
#define WITH_CONSTANT_VECTORS(vectors, most, function, ...)                                        \
    do {                                                                                           \
        if ((most) > 3 && (vectors) == 4)                                                          \
            function(__VA_ARGS__, 4);                                                              \
        else if ((most) > 2 && (vectors) == 3)                                                     \
            function(__VA_ARGS__, 3);                                                              \
        else if ((vectors) == 2)                                                                   \
            function(__VA_ARGS__, 2);                                                              \
        else                                                                                       \
            function(__VA_ARGS__, 1);                                                              \
    } while (0)

/* A tile of dots takes `n` units. */
INLINE void multiply_step(sum_t *sums, tile_t t, const char *const *a, int64_t k, const char *b,
                          int n)
{
    vu columns[CVY_PANEL_VECTORS];

    UNROLL
    for (int j = 0; j < t.vectors; j++)
        columns[j] = vu_load(b + j * VECTOR_BYTES, LANES);
    UNROLL
    for (int m = 0; m < t.rows; m++) {
        const vu x = t.dots ? vu_load(a[m] + k, n) : vu_broadcast(a[m] + k, t.type == PRODUCT_F32);

        UNROLL
        for (int j = 0; j < t.vectors; j++)
            multiply_add(&sums[m * t.vectors + j], x, columns[j], t.type);
    }
}

INLINE bool prefetches_b(tile_t t)
{
    return !t.dots && t.rows < TILE_ROWS && t.vectors > 1;
}

INLINE void multiply_tile(sum_t *sums, const cvy_gemm_t *g, const cvy_row_t *row, tile_t t,
                          int64_t ahead, int64_t share)
{
    const int64_t a_step = g->a_step * (t.dots ? LANES : 1),
                  b_step = g->b_step * (t.dots ? LANES : 1);
    const int rest = t.dots ? (int)(g->depth % LANES) : 0;
    const int64_t end = (g->depth - rest) * g->a_step;
    uint64_t some = row->taps, all = some;

    if (!g->rows_alike) {
        UNROLL
        for (int m = 1; m < t.rows; m++) {
            some |= row[m].taps;
            all &= row[m].taps;
        }
    }
    for (some &= ~g->skipped; some; some &= some - 1) {
        const int tap = __builtin_ctzll(some);
        const char *a[TILE_ROWS], *first = g->a + g->taps[tap].a;
        const char *b = g->b + (t.constant ? 0 : g->taps[tap].b), *next_b = b + ahead;
        int64_t k = 0;

        UNROLL
        for (int m = 0; m < t.rows; m++)
            a[m] = first + row[m].a;
        if (__builtin_expect(!(all >> tap & 1), 0)) {
            UNROLL
            for (int m = 0; m < t.rows; m++)
                a[m] = row[m].taps >> tap & 1 ? a[m] : (const char *)cvy_gemm_zeros;
        }
        while (k < end) {
            int64_t stop = end;

            if (g->a_ahead) {
                stop = min64(k + CVY_CACHE_LINE, end);
                UNROLL
                for (int m = 0; m < t.rows; m++)
                    __builtin_prefetch(a[m] + g->a_ahead + k, 0, 3);
            }
            do {
                if (prefetches_b(t))
                    __builtin_prefetch(next_b, 0, 2);
                multiply_step(sums, t, a, k, b, LANES);
                next_b += share;
                b += b_step;
                k += a_step;
            } while (k < stop);
        }
        if (rest)
            multiply_step(sums, t, a, k, b, rest);
    }
}

/* The same where the rows have the same taps, and the steps are the least there can be. */
INLINE void multiply_dense_tile(sum_t *sums, const cvy_gemm_t *g, const cvy_row_t *row, tile_t t,
                                int64_t ahead, int64_t share)
{
    const int b_step = t.vectors * VECTOR_BYTES;

    const char *a[TILE_ROWS];
    UNROLL
    for (int m = 0; m < t.rows; m++)
        a[m] = g->a + row[m].a;
    for (uint64_t taps = row->taps & ~g->skipped; taps; taps &= taps - 1) {
        const cvy_tap_t *tap = &g->taps[__builtin_ctzll(taps)];
        const char *b = g->b + tap->b, *next_b = b + ahead;
        const int64_t end = tap->a + g->depth * CVY_UNIT_BYTES;
        int64_t k = tap->a;

        UNROLL_PARTLY
        do {
            if (prefetches_b(t))
                __builtin_prefetch(next_b, 0, 2);
            multiply_step(sums, t, a, k, b, LANES);
            next_b += share;
            b += b_step;
            k += CVY_UNIT_BYTES;
        } while (k < end);
    }
}

/* A lone row would wait for its own sums, so even and odd steps each have theirs. */
INLINE void multiply_row(sum_t *sums, const cvy_gemm_t *g, const cvy_row_t *row, tile_t t)
{
    sum_t odd[CVY_PANEL_VECTORS];

    start_sums(odd, t.vectors, vu_set(0));
    for (uint64_t taps = row->taps & ~g->skipped; taps; taps &= taps - 1) {
        const cvy_tap_t *tap = &g->taps[__builtin_ctzll(taps)];
        const char *a = g->a + tap->a + row->a, *b = g->b + tap->b;

        for (int64_t k = 1; k < g->depth; k += 2, a += 2 * g->a_step, b += 2 * g->b_step) {
            multiply_step(sums, t, &a, 0, b, LANES);
            multiply_step(odd, t, &a, g->a_step, b + g->b_step, LANES);
        }
        if (g->depth % 2)
            multiply_step(sums, t, &a, 0, b, LANES);
    }
    UNROLL
    for (int j = 0; j < t.vectors; j++)
        add_units(&sums[j], sum_units(&odd[j], t.type), t.type);
}

INLINE void add_tile(sum_t *sums, const char *c, const cvy_row_t *row, tile_t t, const int *lanes)
{
    UNROLL
    for (int i = 0; i < t.rows * t.vectors; i++)
        add_units(
            &sums[i],
            vu_load(c + row[i / t.vectors].c + i % t.vectors * VECTOR_BYTES, lanes[i % t.vectors]),
            t.type);
}

INLINE void add_input_sums(sum_t *sums, const cvy_gemm_t *g, const cvy_row_t *row, tile_t t)
{
    const uint32_t *totals = g->input_sums + (row - g->rows);

    UNROLL
    for (int i = 0; i < t.rows * t.vectors; i++)
        add_units(&sums[i],
                  vu_load(g->factors + i % t.vectors * LANES, LANES) * totals[i / t.vectors],
                  t.type);
}

INLINE void store_narrow_row(char *c, const sum_t *sums, const affine_vectors_t *affine, tile_t t,
                             const int *lanes)
{
    const int n = lanes[t.vectors - 1];
    const int pairs = (t.vectors - !(__builtin_constant_p(n) && n == LANES)) / 2;
    vu bytes[PANEL_VECTORS];

    UNROLL
    for (int j = 0; j < t.vectors; j++) {
        if (t.type == PRODUCT_BF16) {
            vf_store_bf16(c + j * VECTOR_BYTES / 2, sums[j].real, lanes[j]);
            continue;
        }
        bytes[j] = requantize(vf_from_s32((vu)sums[j].whole), &affine[j]);
        if (j >= 2 * pairs)
            vu_store_u8(c + j * LANES, bytes[j], lanes[j]);
        else if (j % 2)
            vu_store_u8_pair(c + (j - 1) * LANES, bytes[j - 1], bytes[j]);
    }
}

/* The last vector has n lanes. */
INLINE void store_tile(sum_t *sums, const cvy_gemm_t *g, const affine_vectors_t *affine,
                       const cvy_row_t *row, tile_t t, int n)
{
    const int count = t.rows * t.vectors;
    char *const first = g->c;
    int lanes[CVY_PANEL_VECTORS];

    UNROLL
    for (int j = 0; j < t.vectors; j++)
        lanes[j] = j + 1 < t.vectors ? LANES : n;
    if (g->accumulate)
        add_tile(sums, first, row, t, lanes);
    if (g->fused.bias) {
        UNROLL
        for (int i = 0; i < count; i++) {
            const int64_t offset = sums_floats(t.type) ? 0 : row[i / t.vectors].bias;
            const char *bias = g->fused.bias + offset + i % t.vectors * VECTOR_BYTES;

            add_units(&sums[i], vu_load(bias, lanes[i % t.vectors]), t.type);
        }
    }
    if (sums_floats(t.type) && g->residual)
        add_tile(sums, g->residual, row, t, lanes);
    if (!sums_floats(t.type) && g->factors)
        add_input_sums(sums, g, row, t);
    clamp_sums(sums, count, &g->fused, t.type);
    if (t.type != PRODUCT_F32 && g->fused.narrows) {
        UNROLL
        for (int m = 0; m < t.rows; m++)
            store_narrow_row(first + row[m].c, sums + m * t.vectors, affine, t, lanes);
        return;
    }
    UNROLL
    for (int m = 0; m < t.rows; m++) {
        char *const c = first + row[m].c;

        UNROLL
        for (int j = 0; j < t.vectors; j++)
            vu_store(c + j * VECTOR_BYTES, sum_units(&sums[m * t.vectors + j], t.type), lanes[j]);
    }
}

INLINE void prefetch_tile(const char *c, const cvy_row_t *row, tile_t t)
{
    UNROLL
    for (int i = 0; i < t.rows * t.vectors; i++)
        if (i % t.vectors * VECTOR_BYTES % CVY_CACHE_LINE == 0)
            __builtin_prefetch(c + row[i / t.vectors].c + i % t.vectors * VECTOR_BYTES, 0, 2);
}

INLINE void start_tile(sum_t *sums, const cvy_gemm_t *g, const cvy_row_t *row, tile_t t)
{
    start_sums(sums, t.rows * t.vectors, vu_set(0));
    if (__builtin_expect(g->c_ahead != 0, 0))
        prefetch_tile(g->c + g->c_ahead, row, t);
    if (sums_floats(t.type) && g->residual)
        prefetch_tile(g->residual + g->c_ahead, row, t);
}

INLINE void gemm_tile(const cvy_gemm_t *g, progress_t *progress, product_t type, int rows,
                      int vectors)
{
    const cvy_row_t *row = progress->row;
    const tile_t t = {type, rows, .vectors = vectors};
    sum_t sums[6 * PANEL_VECTORS];

    start_tile(sums, g, row, t);
    if (rows == 1)
        multiply_row(sums, g, row, t);
    else
        multiply_tile(sums, g, row, t, progress->ahead, progress->share);
    WITH_LANES(g->columns - (vectors - 1) * LANES, store_tile, sums, g, progress->affine, row, t);
    progress->row += rows;
    progress->ahead += g->depth * progress->share;
}

INLINE bool is_dense_tile(const cvy_gemm_t *g, const cvy_row_t *row, int rows)
{
    uint64_t differences = 0;

    if (g->rows_alike)
        return true;
    UNROLL
    for (int m = 1; m < rows; m++)
        differences |= row[m].taps ^ row->taps;
    return !differences;
}

INLINE void dense_tiles(const cvy_gemm_t *g, product_t type, progress_t *progress, int vectors)
{
    const tile_t t = {type, tile_rows(PANEL_VECTORS, vectors), .vectors = vectors};
    const cvy_row_t *row = progress->row;

    for (; row < progress->main_end && is_dense_tile(g, row, t.rows); row += t.rows) {
        sum_t sums[6 * PANEL_VECTORS];

        start_tile(sums, g, row, t);
        multiply_dense_tile(sums, g, row, t, progress->ahead, progress->share);
        WITH_LANES(g->columns - (vectors - 1) * LANES, store_tile, sums, g, progress->affine, row,
                   t);
        progress->ahead += g->depth * progress->share;
    }
    progress->row = row;
}

/* A tile of one or two rows waits for its own sums, so tiles of 5 and 4 take the place of some
 * of 6. */
INLINE void gemm_rows(const cvy_gemm_t *g, product_t type, dense_fn *dense, int vectors)
{
    const int rows = tile_rows(PANEL_VECTORS, vectors);
    const cvy_row_t *const end = g->rows + g->row_count;
    const int64_t tiles = (uint32_t)(g->row_count + rows - 1) / rows;
    const int64_t main_tiles = rows == 6 ? max64(0, tiles - (tiles * rows - g->row_count + 1) / 2)
                                         : (uint32_t)g->row_count / rows;
    const bool may_be_dense =
        g->a_step == CVY_UNIT_BYTES && g->b_step == vectors * VECTOR_BYTES && !g->a_ahead;
    const uint32_t ahead_step = (uint32_t)(g->ahead_step ? g->ahead_step : g->b_step);
    affine_vectors_t affine[PANEL_VECTORS];
    progress_t p = {g->rows, g->rows + main_tiles * rows, g->b_ahead,
                    g->b_ahead && tiles ? (ahead_step + (uint32_t)tiles - 1) / (uint32_t)tiles : 0,
                    affine};

    for (int j = 0; j < vectors && !sums_floats(type) && g->fused.narrows; j++)
        affine[j] = load_affine(g->fused.affine, g->fused.channel + j * LANES,
                                lanes_left(g->columns, j * LANES));
    while (p.row < p.main_end) {
        if (may_be_dense && is_dense_tile(g, p.row, rows))
            dense(g, &p);
        else
            gemm_tile(g, &p, type, rows, vectors);
    }
    if (rows == 6 && end - p.row >= 5 && (end - p.row) % 2)
        gemm_tile(g, &p, type, 5, vectors);
    while (rows > 4 && end - p.row >= 4)
        gemm_tile(g, &p, type, 4, vectors);
    if (end - p.row >= 2)
        gemm_tile(g, &p, type, 2, vectors);
    if (p.row < end)
        gemm_tile(g, &p, type, 1, vectors);
}

INLINE int most_vectors(product_t type)
{
    return type == PRODUCT_F32 ? widest_panel(PANEL_VECTORS) : PANEL_VECTORS;
}

/* Defines a cvy_gemm_fn. Dense tiles are a function apart, where they have all the registers. */
#define DEFINE_GEMM(name, type)                                                                    \
    static __attribute__((noinline)) void name##_dense(const cvy_gemm_t *g, progress_t *progress)  \
    {                                                                                              \
        WITH_CONSTANT_VECTORS((g->columns + LANES - 1) / LANES, most_vectors(type), dense_tiles,   \
                              g, type, progress);                                                  \
    }                                                                                              \
                                                                                                   \
    static void name(const cvy_gemm_t *g)                                                          \
    {                                                                                              \
        WITH_CONSTANT_VECTORS((g->columns + LANES - 1) / LANES, most_vectors(type), gemm_rows, g,  \
                              type, name##_dense);                                                 \
    }

#endif
