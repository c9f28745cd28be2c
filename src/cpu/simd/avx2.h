/* AVX2 with FMA and F16C, and AVX-VNNI where the target defines HAS_DOT_U8_S8. */
#ifndef CVY_CPU_SIMD_AVX2_H
#define CVY_CPU_SIMD_AVX2_H

#include <immintrin.h>

enum { LANES = 8, REGISTERS = 16 };
#include "cpu/simd/types.h"

#include "cpu/simd/partial.h"

INLINE vf vf_fma(vf a, vf b, vf c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf vf_min(vf bound, vf x)
{
    return _mm256_min_ps(bound, x);
}

INLINE vf vf_max(vf bound, vf x)
{
    return _mm256_max_ps(bound, x);
}

INLINE vf vf_sqrt(vf x)
{
    return _mm256_sqrt_ps(x);
}

INLINE vf vf_round(vf x)
{
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

INLINE vi vi_nearest(vf x)
{
    return (vi)_mm256_cvtps_epi32(x);
}

INLINE vu vu_permute(vu x, vu index)
{
    return (vu)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)index);
}

/* A permutation in which each lane takes one of its own four is faster on AMD's cores. It needs
 * its index in another form. */
#define HAS_PERMUTE_FOURS
INLINE vu vu_index_in_fours(vu index)
{
    return index * 0x04040404 + 0x03020100;
}

INLINE vu vu_permute_fours(vu x, vu index)
{
    return (vu)_mm256_shuffle_epi8((__m256i)x, (__m256i)index);
}

INLINE vu vu_zip(vu a, vu b, bool upper)
{
    const __m256 even = _mm256_unpacklo_ps((vf)a, (vf)b), odd = _mm256_unpackhi_ps((vf)a, (vf)b);

    return (vu)(upper ? _mm256_permute2f128_ps(even, odd, 0x31)
                      : _mm256_permute2f128_ps(even, odd, 0x20));
}

/* Only the last round crosses the halves of a vector, which is slow. */
#define HAS_TRANSPOSE
INLINE void vu_transpose(vu rows[LANES])
{
    vf pairs[LANES], fours[LANES];

    UNROLL
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps((vf)rows[i], (vf)rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps((vf)rows[i], (vf)rows[i + 1]);
    }
    UNROLL
    for (int i = 0; i < LANES; i += 2) {
        const int first = i / 4 * 4 + i / 2 % 2;

        fours[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
        fours[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    UNROLL
    for (int i = 0; i < LANES / 2; i++) {
        rows[i] = (vu)_mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        rows[i + 4] = (vu)_mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

INLINE __m256i first_lanes(int n)
{
    return (__m256i)((vi){0, 1, 2, 3, 4, 5, 6, 7} < n);
}

INLINE vu vu_load(const void *p, int n)
{
    if (__builtin_constant_p(n) && n == LANES)
        return (vu)_mm256_loadu_ps(p);
    return (vu)_mm256_maskload_ps(p, first_lanes(n));
}

INLINE vu vu_load_bytes(const void *p, int bytes)
{
    return bytes % CVY_UNIT_BYTES ? load_partial(p, bytes) : vu_load(p, bytes / CVY_UNIT_BYTES);
}

/* From 1 to 7 bytes, in pieces that may overlap. A vector built in memory would stall its load. */
static __attribute__((noinline)) uint64_t load_few(const uint8_t *p, int bytes)
{
    uint32_t first, last;

    if (bytes < 4)
        return p[0] | (uint32_t)p[bytes / 2] << bytes / 2 * 8 |
               (uint32_t)p[bytes - 1] << (bytes - 1) * 8;
    memcpy(&first, p, sizeof first);
    memcpy(&last, p + bytes - 4, sizeof last);
    return first | (uint64_t)last << (bytes - 4) * 8;
}

static __attribute__((noinline)) void store_few(uint8_t *p, uint64_t x, int bytes)
{
    if (bytes < 4) {
        p[0] = (uint8_t)x;
        p[bytes / 2] = (uint8_t)(x >> bytes / 2 * 8);
        p[bytes - 1] = (uint8_t)(x >> (bytes - 1) * 8);
    } else {
        memcpy(p, &(uint32_t){(uint32_t)x}, 4);
        memcpy(p + bytes - 4, &(uint32_t){(uint32_t)(x >> (bytes - 4) * 8)}, 4);
    }
}

INLINE __m128i load_narrow(const void *p, int n, int size)
{
    if (n == LANES)
        return size == 1 ? _mm_loadl_epi64(p) : _mm_loadu_si128(p);
    if (n * size < 8)
        return _mm_cvtsi64_si128((int64_t)load_few(p, n * size));
    return _mm256_castsi256_si128((__m256i)vu_load_bytes(p, n * size));
}

INLINE vu vu_load_u16(const void *p, int n)
{
    return (vu)_mm256_cvtepu16_epi32(load_narrow(p, n, 2));
}

INLINE vu vu_load_u8(const void *p, int n)
{
    return (vu)_mm256_cvtepu8_epi32(load_narrow(p, n, 1));
}

#define HAS_LOAD_AS_S16
INLINE vu vu_load_as_s16(const void *p, cvy_dtype_t dtype, int count)
{
    const __m128i x = count == 2 * LANES ? _mm_loadu_si128(p) : load_narrow(p, count, 1);

    return (vu)(dtype == CVY_S8 ? _mm256_cvtepi8_epi16(x) : _mm256_cvtepu8_epi16(x));
}

INLINE vf vf_load_f16(const void *p, int n)
{
    return _mm256_cvtph_ps(load_narrow(p, n, 2));
}

/* Masked stores are slow on AMD's processors, so they are kept for tails. */
INLINE void vu_store(void *p, vu x, int n)
{
    if (n == LANES)
        _mm256_storeu_ps(p, (vf)x);
    else if (n == LANES / 2)
        _mm_storeu_ps(p, _mm256_castps256_ps128((vf)x));
    else
        _mm256_maskstore_ps(p, first_lanes(n), (vf)x);
}

INLINE __m128i narrow(vu x)
{
    return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                            _mm256_extracti128_si256((__m256i)x, 1));
}

INLINE void store_narrow(void *p, __m128i x, int n, int size)
{
    if (n * size < 8)
        store_few(p, (uint64_t)_mm_cvtsi128_si64(x), n * size);
    else if (n != LANES)
        store_partial(p, (vu)_mm256_castsi128_si256(x), n * size);
    else if (size == 1)
        _mm_storel_epi64(p, x);
    else
        _mm_storeu_si128(p, x);
}

INLINE void vu_store_u16(void *p, vu x, int n)
{
    store_narrow(p, narrow(x), n, 2);
}

INLINE void vu_store_u8(void *p, vu x, int n)
{
    const __m256i fours = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0c080400));

    store_narrow(
        p, _mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1)), n,
        1);
}

/* Lanes are from -128 to 255, or INT32_MIN. */
#define HAS_STORE_U8_PAIR
INLINE void vu_store_u8_pair(void *p, vu a, vu b)
{
    const __m256i eights = _mm256_shuffle_epi8(_mm256_packs_epi32((__m256i)a, (__m256i)b),
                                               _mm256_set1_epi64x(0x0e0c0a0806040200));

    _mm_storeu_si128(
        p, _mm_unpacklo_epi32(_mm256_castsi256_si128(eights), _mm256_extracti128_si256(eights, 1)));
}

INLINE void vf_store_f16(void *p, vf x, int n)
{
    store_narrow(p, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT), n, 2);
}

INLINE vu vu_dot_s16(vu sum, vu a, vu b)
{
#ifdef HAS_DOT_U8_S8
    return (vu)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
#else
    return sum + (vu)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#endif
}

#ifdef HAS_DOT_U8_S8
INLINE vu vu_dot_u8_s8(vu sum, vu a, vu b)
{
    return (vu)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)a, (__m256i)b);
}
#endif

#include "cpu/simd/common.h"

#endif
