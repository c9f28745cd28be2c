/* The constants of the cost models. Times are in cycles of a multiprocessor, and rates in bytes per
 * cycle. They are all doubles, since tools/fit treats them as an array. */
#ifndef CVY_GPU_JIT_RATES_H
#define CVY_GPU_JIT_RATES_H

typedef struct {
    struct {
        double launch, latency, unit_rate, l2_rate, dram_rate, step, gather_piece, gather_latency;
        double store_staged, store_transposed, store_bulk, store_block, split, split_byte, pair;
    } hopper;
} cvy_gpu_rates_t;

extern const cvy_gpu_rates_t cvy_gpu_rates;

#endif
