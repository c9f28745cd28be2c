/* Any processor: the compiler's own vectors. */
#ifndef CVY_CPU_SIMD_GENERIC_H
#define CVY_CPU_SIMD_GENERIC_H

enum { LANES = 4, REGISTERS = 16 };
#include "cpu/simd/types.h"

#include "cpu/simd/portable.h"

INLINE vf vf_fma(vf a, vf b, vf c)
{
    return a * b + c;
}

INLINE vf vf_min(vf bound, vf x)
{
    return vf_select(bound < x, bound, x);
}

INLINE vf vf_max(vf bound, vf x)
{
    return vf_select(bound > x, bound, x);
}

LANE_BY_LANE(vf_sqrt, sqrtf)

/* From 2^23 on, floats are integers. */
INLINE vf vf_round(vf x)
{
    const vf size = vf_abs(x);

    return vf_select(size < 0x1p23F, vf_with_sign(size + 0x1p23F - 0x1p23F, x), x);
}

INLINE vi vi_nearest(vf x)
{
    return __builtin_convertvector(vf_round(x), vi);
}

INLINE vu vu_permute(vu x, vu index)
{
    index &= LANES - 1;
    return (vu){x[index[0]], x[index[1]], x[index[2]], x[index[3]]};
}

/* Scaling by 2^112 moves the exponent's bias, and normalises a subnormal. */
INLINE vf vf_load_f16(const void *p, int n)
{
    const vu bits = vu_load_u16(p, n), size = (bits & 0x7fff) << 13;
    const vf finite = (vf)size * 0x1p112F, special = (vf)(size | 0x7f800000);

    return vf_with_sign(vf_select(finite < 0x1p16F, finite, special), (vf)(bits << 16));
}

INLINE void vf_store_f16(void *p, vf x, int n)
{
    const vf size = vf_abs(x);
    const vu bits = (vu)vf_min(vf_set(0x1p16F), size);
    const vu normal = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    const vu subnormal = (vu)(size + 0.5F) - (vu)vf_set(0.5F); /* the sum rounds to 2^-24 */
    const vf number = vf_select(size < 0x1p-14F, (vf)subnormal, (vf)normal);
    const vu half = (vu)vf_select(size <= INFINITY, number, (vf)vu_set(0x7e00));

    vu_store_u16(p, half | ((vu)x >> 16 & 0x8000), n);
}

#include "cpu/simd/common.h"

#endif
