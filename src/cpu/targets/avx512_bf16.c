#include "cpu/simd/avx512.h"

#include "cpu/kernels/gemm.h"

void cvy_gemm_avx512_bf16(const cvy_gemm_t *g)
{
    gemm(g, CVY_BF16);
}
