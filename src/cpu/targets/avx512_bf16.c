#define HAS_DOT_BF16
#include "cpu/simd/avx512.h"

#include "cpu/kernels/gemm.h"

DEFINE_GEMM(gemm_bf16, PRODUCT_BF16)

void cvy_gemm_avx512_bf16(const cvy_gemm_t *g)
{
    gemm_bf16(g);
}
