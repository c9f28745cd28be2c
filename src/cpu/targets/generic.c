#include "cpu/simd/generic.h"

#include "cpu/kernels/all.h"

const cvy_kernels_t cvy_kernels_generic = KERNELS;
const cvy_int8_kernels_t cvy_int8_generic = INT8_KERNELS;
