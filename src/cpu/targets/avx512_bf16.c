#define HAS_DOT_BF16
#include "cpu/simd/avx512.h"

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/lanewise.h"

DEFINE_GEMM(gemm_bf16, PRODUCT_BF16)

const cvy_bf16_kernels_t cvy_bf16_avx512 = {gemm_bf16, lanewise};
