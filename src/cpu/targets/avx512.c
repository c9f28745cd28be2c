#include "cpu/simd/avx512.h"

#include "cpu/kernels/all.h"

const cvy_kernels_t cvy_kernels_avx512 = KERNELS;
const cvy_int8_kernels_t cvy_int8_avx512 = INT8_KERNELS;
