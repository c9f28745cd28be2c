/* An ISA's int8 GEMMs. */
#ifndef CVY_CPU_KERNELS_INT8_H
#define CVY_CPU_KERNELS_INT8_H

#include "cpu/kernels/gemm.h"

DEFINE_GEMM(gemm_s8, CVY_S8)

#ifdef SHIFTED
DEFINE_GEMM(gemm_u8, CVY_U8)
#define INT8_KERNELS                                                                               \
    {                                                                                              \
        gemm_u8, gemm_s8, CVY_UNIT_INT8, SHIFTED                                                   \
    }
#else
#define INT8_KERNELS                                                                               \
    {                                                                                              \
        gemm_s8, gemm_s8, CVY_UNIT_S16, CVY_UNDEF                                                  \
    }
#endif

#endif
