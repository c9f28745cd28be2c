/* AArch64's NEON, with the dot product where the compiler is told of it. */
#ifndef CVY_CPU_SIMD_NEON_H
#define CVY_CPU_SIMD_NEON_H

#include <arm_neon.h>

enum { LANES = 4, REGISTERS = 32 };
#include "cpu/simd/types.h"

#include "cpu/simd/portable.h"

INLINE vf vf_fma(vf a, vf b, vf c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vf vf_min(vf bound, vf x)
{
    return vminq_f32(bound, x);
}

INLINE vf vf_max(vf bound, vf x)
{
    return vmaxq_f32(bound, x);
}

INLINE vf vf_sqrt(vf x)
{
    return vsqrtq_f32(x);
}

INLINE vf vf_round(vf x)
{
    return vrndnq_f32(x);
}

INLINE vi vi_nearest(vf x)
{
    return vcvtnq_s32_f32(x);
}

INLINE vu vu_permute(vu x, vu index)
{
    return (vu)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(index * 0x04040404 + 0x03020100));
}

INLINE vf vf_load_f16(const void *p, int n)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(vu_load_u16(p, n))));
}

INLINE void vf_store_f16(void *p, vf x, int n)
{
    vu_store_u16(p, vmovl_u16(vreinterpret_u16_f16(vcvt_f16_f32(x))), n);
}

#ifdef __ARM_FEATURE_DOTPROD
#define HAS_DOT_SAME_SIGN
INLINE vu vu_dot_same_sign(vu sum, vu a, vu b, bool is_signed)
{
    return is_signed ? (vu)vdotq_s32((vi)sum, (int8x16_t)a, (int8x16_t)b)
                     : (vu)vdotq_u32(sum, (uint8x16_t)a, (uint8x16_t)b);
}
#endif

#include "cpu/simd/common.h"

#endif
