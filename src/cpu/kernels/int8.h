/* An ISA's int8 GEMMs. */
#ifndef CVY_CPU_KERNELS_INT8_H
#define CVY_CPU_KERNELS_INT8_H

#include "cpu/kernels/dots.h"

/* Defines the functions of a cvy_int8_gemm_t. As b, the unit `ones` multiplies by 1. */
#define DEFINE_INT8_GEMM(name, type, ones)                                                         \
    DEFINE_GEMM(gemm_##name, type)                                                                 \
    DEFINE_DOTS(dots_##name, type)                                                                 \
                                                                                                   \
    static void sum_##name(const cvy_gemm_t *g, uint32_t *sums)                                    \
    {                                                                                              \
        dot_rows_with_unit(g, type, ones, sums);                                                   \
    }

#ifdef SHIFTED
DEFINE_INT8_GEMM(u8, PRODUCT_U8, SHIFTED == CVY_U8 ? 0x81818181 : 0x01010101)
DEFINE_INT8_GEMM(s8, PRODUCT_S8, SHIFTED == CVY_S8 ? 0x81818181 : 0x01010101)
DEFINE_GEMM(gemm_s16, PRODUCT_S16)
#define INT8_KERNELS                                                                               \
    {{gemm_u8, dots_u8, sum_u8},                                                                   \
     {gemm_s8, dots_s8, sum_s8},                                                                   \
     CVY_UNIT_INT8,                                                                                \
     SHIFTED,                                                                                      \
     gemm_s16,                                                                                     \
     S16_COST}
#else
DEFINE_INT8_GEMM(s16, PRODUCT_S16, 0x00010001)
#define INT8_KERNELS                                                                               \
    {{gemm_s16, dots_s16, sum_s16},                                                                \
     {gemm_s16, dots_s16, sum_s16},                                                                \
     CVY_UNIT_S16,                                                                                 \
     CVY_UNDEF,                                                                                    \
     gemm_s16,                                                                                     \
     1}
#endif

#endif
