#include "cpu/simd/neon.h"

#include "cpu/kernels/all.h"

const cvy_kernels_t cvy_kernels_neon = KERNELS;
const cvy_int8_kernels_t cvy_int8_neon = INT8_KERNELS;
