#include "cpu/simd/neon.h"

#include "cpu/kernels/int8.h"

const cvy_int8_kernels_t cvy_int8_neon_dot = INT8_KERNELS;
