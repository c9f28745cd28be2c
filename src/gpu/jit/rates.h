/* The constants of the cost models, whose formulas give their meanings. Times are in cycles of a
 * multiprocessor, and rates in bytes per cycle. tools/fit treats them as one array. */
#ifndef CVY_GPU_JIT_RATES_H
#define CVY_GPU_JIT_RATES_H

#include <math.h>

typedef struct {
    double launch, exposed_prologue, stage_prologue, latency, cluster;
    double product, shared_rate, wgmma, step, pair_step, tile, tile_border, tile_crowding;
    double ring_latency;
    double unit_rate, l2_rate, dram_rate, cached_rate, cache_share, copied_row, copied_window;
    double copy;
    double gather_latency, gather_load, gather_piece, gather_by_channel, gather_run, gather_chunk;
    double gather_weights, gather_ring;
    double store_block, store_batch, store_staged, store_scattered, store_transposed, store_bulk;
    double store_planes, store_run, store_int8, store_border, store_crowding, store_row, bulk_row;
    double tile_traffic, team_overlap, store_residual, residual_latency, residual_pixel;
    double split, split_byte, split_rank;
} cvy_hopper_rates_t;

typedef struct {
    double launch, latency, load_rate, piece, piece_issue, barrier, step, mma_products;
    double fma_products, fragment, warps, code, store, store_slice, block, dram_rate;
} cvy_igemm_rates_t;

typedef struct {
    double launch, latency, load_latency, store_latency, later_waits, issue_rate, warps, code;
    double thread, access, output, decode, load, load_byte, load_spread, store, store_byte;
    double store_spread, dram_rate, cached_rate, tail;
} cvy_depthwise_rates_t;

typedef struct {
    double launch, block, dram_rate, store_part, store_whole, sum_launch, sum_depth, sum_part;
    double sum_whole, stage_sum, cluster, cluster_sum, cluster_copy, ragged_copy;
    double wgmma_products, shared_rate, copy_rate, hopper_step;
    double gemm_step, piece, load_rate, load_latency;
} cvy_gradient_rates_t;

typedef struct {
    cvy_hopper_rates_t hopper;
    cvy_igemm_rates_t igemm;
    cvy_depthwise_rates_t depthwise;
    cvy_gradient_rates_t gradient;
} cvy_gpu_rates_t;

extern const cvy_gpu_rates_t cvy_gpu_rates;

/* A maximum that still grows with the smaller term, as two busy units do slow each other. */
static inline double blend(double a, double b)
{
    return sqrt(sqrt(a * a * a * a + b * b * b * b));
}

#endif
