#define HAS_DOT_U8_S8
#include "cpu/simd/avx2.h"

#include "cpu/kernels/int8.h"

const cvy_int8_kernels_t cvy_int8_avx2_vnni = INT8_KERNELS;
