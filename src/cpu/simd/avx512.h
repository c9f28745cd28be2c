/* AVX-512 F, BW, DQ and VL, with VNNI and BF16 where the target defines HAS_DOT_U8_S8 and
 * HAS_DOT_BF16. */
#ifndef CVY_CPU_SIMD_AVX512_H
#define CVY_CPU_SIMD_AVX512_H

#include <immintrin.h>

enum { LANES = 16, REGISTERS = 32 };
#include "cpu/simd/types.h"

#define HAS_MASKS

INLINE vf vf_fma(vf a, vf b, vf c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf vf_min(vf bound, vf x)
{
    return _mm512_min_ps(bound, x);
}

INLINE vf vf_max(vf bound, vf x)
{
    return _mm512_max_ps(bound, x);
}

INLINE vf vf_sqrt(vf x)
{
    return _mm512_sqrt_ps(x);
}

INLINE vf vf_round(vf x)
{
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE vi vi_nearest(vf x)
{
    return (vi)_mm512_cvtps_epi32(x);
}

INLINE vu vu_permute(vu x, vu index)
{
    return (vu)_mm512_permutexvar_epi32((__m512i)index, (__m512i)x);
}

/* Interleaves the lower or upper halves. */
INLINE vu vu_zip(vu a, vu b, bool upper)
{
    const vu index = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};

    return (vu)_mm512_permutex2var_epi32((__m512i)a, (__m512i)(upper ? index + 8 : index),
                                         (__m512i)b);
}

INLINE __mmask16 first_lanes(int n)
{
    return (__mmask16)((1U << n) - 1);
}

INLINE vu vu_load(const void *p, int n)
{
    return (vu)_mm512_maskz_loadu_epi32(first_lanes(n), p);
}

INLINE vu vu_load_bytes(const void *p, int bytes)
{
    return (vu)_mm512_maskz_loadu_epi8(~0ULL >> (VECTOR_BYTES - bytes), p);
}

INLINE vu vu_load_u16(const void *p, int n)
{
    return (vu)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(first_lanes(n), p));
}

INLINE vu vu_load_u8(const void *p, int n)
{
    return (vu)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(n), p));
}

INLINE vf vf_load_f16(const void *p, int n)
{
    return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(first_lanes(n), p));
}

INLINE void vu_store(void *p, vu x, int n)
{
    _mm512_mask_storeu_epi32(p, first_lanes(n), (__m512i)x);
}

INLINE void vu_store_u16(void *p, vu x, int n)
{
    _mm256_mask_storeu_epi16(p, first_lanes(n), _mm512_cvtepi32_epi16((__m512i)x));
}

INLINE void vu_store_u8(void *p, vu x, int n)
{
    _mm_mask_storeu_epi8(p, first_lanes(n), _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE void vf_store_f16(void *p, vf x, int n)
{
    _mm256_mask_storeu_epi16(p, first_lanes(n), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vu vu_dot_s16(vu sum, vu a, vu b)
{
#ifdef HAS_DOT_U8_S8
    return (vu)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#else
    return sum + (vu)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#endif
}

#ifdef HAS_DOT_U8_S8
INLINE vu vu_dot_u8_s8(vu sum, vu a, vu b)
{
    return (vu)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}
#endif

#ifdef HAS_DOT_BF16
INLINE vf vf_dot_bf16(vf sum, vu a, vu b)
{
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

/* Like the products, this takes a subnormal as zero. */
INLINE void vf_store_bf16(void *p, vf x, int n)
{
    _mm256_mask_storeu_epi16(p, first_lanes(n), (__m256i)_mm512_cvtneps_pbh(x));
}
#endif

#include "cpu/simd/common.h"

#endif
