#include "cpu/simd/avx2.h"

#include "cpu/kernels/all.h"

const cvy_kernels_t cvy_kernels_avx2 = KERNELS;
const cvy_int8_kernels_t cvy_int8_avx2 = INT8_KERNELS;
