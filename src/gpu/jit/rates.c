/* Fitted by tools/fit/fit.py, which rewrites the numbers; see docs/gpu.md. */
#include "gpu/jit/rates.h"

const cvy_gpu_rates_t cvy_gpu_rates = {
    .hopper.launch = 1800,
    .hopper.latency = 900,
    .hopper.unit_rate = 55,
    .hopper.l2_rate = 4000,
    .hopper.dram_rate = 1650,
    .hopper.step = 90,
    .hopper.gather_piece = 0.08,
    .hopper.gather_latency = 700,
    .hopper.store_staged = 12,
    .hopper.store_transposed = 6,
    .hopper.store_bulk = 5,
    .hopper.store_block = 200,
    .hopper.split = 600,
    .hopper.split_byte = 0.04,
    .hopper.pair = 300,
};
