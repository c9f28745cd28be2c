/* An ISA's int8 GEMMs. */
#ifndef CVY_CPU_KERNELS_INT8_H
#define CVY_CPU_KERNELS_INT8_H

#include "cpu/kernels/gemm.h"

static void gemm_u8(const cvy_gemm_t *g)
{
    gemm(g, CVY_U8);
}

static void gemm_s8(const cvy_gemm_t *g)
{
    gemm(g, CVY_S8);
}

#define INT8_KERNELS                                                                               \
    {                                                                                              \
        gemm_u8, gemm_s8, SHIFTED                                                                  \
    }

#endif
