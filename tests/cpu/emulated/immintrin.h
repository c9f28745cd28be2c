/* The compiler's header, with those intrinsics of AVX-512 and AVX-VNNI that the kernels use redone
 * in AVX2 and plain C. QEMU has neither, and SIMDe's masked loads touch the lanes that are off. */
#ifndef CVY_TESTS_EMULATED_IMMINTRIN_H
#define CVY_TESTS_EMULATED_IMMINTRIN_H

#pragma GCC system_header
#include_next <immintrin.h>

#include <math.h>
#include <stdint.h>
#include <string.h>

#define VECTOR_OF(type, count) type __attribute__((vector_size((count) * sizeof(type))))
#define LANES_OF(type, x) ((type __attribute__((vector_size(sizeof(x)))))(x))

/* A vector whose lane i is `expression`. */
#define EACH_LANE(result, type, expression)                                                        \
    ({                                                                                             \
        VECTOR_OF(type, sizeof(result) / sizeof(type)) lanes;                                      \
        for (size_t i = 0; i < sizeof(result) / sizeof(type); i++)                                 \
            lanes[i] = (type)(expression);                                                         \
        (result) lanes;                                                                            \
    })

static inline void copy_masked(void *to, const void *from, uint64_t mask, size_t size)
{
    if ((mask & (mask + 1)) != 0)
        __builtin_trap(); /* the kernels mask only a vector's end */
    memcpy(to, from, (size_t)__builtin_popcountll(mask) * size);
}

#define MASKED_LOAD(result, size, mask, p)                                                         \
    ({                                                                                             \
        result loaded = {};                                                                        \
        copy_masked(&loaded, p, mask, size);                                                       \
        loaded;                                                                                    \
    })
#define MASKED_STORE(size, p, mask, x)                                                             \
    ({                                                                                             \
        const typeof(x) stored = x;                                                                \
        copy_masked(p, &stored, mask, size);                                                       \
    })
#define CONVERT(result, to, from, x)                                                               \
    ((result) __builtin_convertvector(LANES_OF(from, x), VECTOR_OF(to, 16)))

#define _mm512_maskz_loadu_epi32(mask, p) MASKED_LOAD(__m512i, 4, mask, p)
#define _mm512_maskz_loadu_epi8(mask, p) MASKED_LOAD(__m512i, 1, mask, p)
#define _mm256_maskz_loadu_epi16(mask, p) MASKED_LOAD(__m256i, 2, mask, p)
#define _mm_maskz_loadu_epi8(mask, p) MASKED_LOAD(__m128i, 1, mask, p)
#define _mm512_mask_storeu_epi32(p, mask, x) MASKED_STORE(4, p, mask, x)
#define _mm256_mask_storeu_epi16(p, mask, x) MASKED_STORE(2, p, mask, x)
#define _mm_mask_storeu_epi8(p, mask, x) MASKED_STORE(1, p, mask, x)
#define _mm512_cvtepu16_epi32(x) CONVERT(__m512i, uint32_t, uint16_t, x)
#define _mm512_cvtepu8_epi32(x) CONVERT(__m512i, uint32_t, uint8_t, x)
#define _mm512_cvtepi32_epi16(x) CONVERT(__m256i, uint16_t, uint32_t, x)
#define _mm512_cvtepi32_epi8(x) CONVERT(__m128i, uint8_t, uint32_t, x)

typedef union {
    __m512 whole;
    __m256 half[2];
} halves_t;

/* Defines an operation on x, y and z by the same one on their halves. */
#define BY_HALVES(name, expression)                                                                \
    static inline __m512 name(__m512 a, __m512 b, __m512 c)                                        \
    {                                                                                              \
        halves_t result, operands[] = {{a}, {b}, {c}};                                             \
                                                                                                   \
        for (int i = 0; i < 2; i++) {                                                              \
            const __m256 x = operands[0].half[i], y = operands[1].half[i],                         \
                         z = operands[2].half[i];                                                  \
                                                                                                   \
            result.half[i] = (__m256)(expression);                                                 \
        }                                                                                          \
        return result.whole;                                                                       \
    }

/* Each lane's four products of unsigned and signed bytes, as two sums of pairs. */
static inline __m256i dot_bytes(__m256i sum, __m256i a, __m256i b)
{
    const __m256i even = _mm256_madd_epi16(a & _mm256_set1_epi16(0xff),
                                           _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8));
    const __m256i odd = _mm256_madd_epi16(_mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));

    return _mm256_add_epi32(sum, _mm256_add_epi32(even, odd));
}

static inline __m256i dot_halves(__m256i sum, __m256i a, __m256i b)
{
    return _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
}

static inline __m256 bf16_half(__m256 pairs, int upper)
{
    return (__m256)(upper ? LANES_OF(uint32_t, pairs) & 0xffff0000
                          : LANES_OF(uint32_t, pairs) << 16);
}

BY_HALVES(fused_multiply_add, _mm256_fmadd_ps(x, y, z))
BY_HALVES(minimum, _mm256_min_ps(x, y))
BY_HALVES(maximum, _mm256_max_ps(x, y))
BY_HALVES(square_root, _mm256_sqrt_ps(x))
BY_HALVES(round_to_even, _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT))
BY_HALVES(nearest_integer, _mm256_cvtps_epi32(x))
BY_HALVES(wide_dot_bytes, dot_bytes((__m256i)x, (__m256i)y, (__m256i)z))
BY_HALVES(wide_dot_halves, dot_halves((__m256i)x, (__m256i)y, (__m256i)z))
BY_HALVES(wide_dot_bf16, _mm256_fmadd_ps(bf16_half(y, 0), bf16_half(z, 0),
                                         _mm256_fmadd_ps(bf16_half(y, 1), bf16_half(z, 1), x)))

/* Unless the compiler optimises, these are macros already. */
#undef _mm512_roundscale_ps
#undef _mm512_cvtps_ph

#define _mm512_fmadd_ps fused_multiply_add
#define _mm512_min_ps(a, b) minimum(a, b, b)
#define _mm512_max_ps(a, b) maximum(a, b, b)
#define _mm512_sqrt_ps(x) square_root(x, x, x)
#define _mm512_roundscale_ps(x, mode) round_to_even(x, x, x)
#define _mm512_cvtps_epi32(x) nearest_integer(x, x, x)
#define _mm512_madd_epi16(a, b) wide_dot_halves((__m512){}, (__m512)(a), (__m512)(b))
#define _mm512_dpwssd_epi32(sum, a, b) wide_dot_halves((__m512)(sum), (__m512)(a), (__m512)(b))
#define _mm512_dpbusd_epi32(sum, a, b) wide_dot_bytes((__m512)(sum), (__m512)(a), (__m512)(b))
#define _mm512_dpbf16_ps(sum, a, b) wide_dot_bf16(sum, (__m512)(a), (__m512)(b))
#define _mm256_dpbusd_avx_epi32 dot_bytes
#define _mm256_dpwssd_avx_epi32 dot_halves

static inline __m512i permute_two(__m512i a, __m512i index, __m512i b)
{
    const VECTOR_OF(uint32_t, 16) from = LANES_OF(uint32_t, index);

    return EACH_LANE(__m512i, uint32_t, LANES_OF(uint32_t, from[i] & 16 ? b : a)[from[i] & 15]);
}

/* The instruction also takes subnormals as zeros. */
static inline uint16_t to_bf16(float x)
{
    uint32_t bits;

    memcpy(&bits, &x, sizeof bits);
    if (isnan(x))
        return bits >> 16 | 0x40;
    return fabsf(x) < 0x1p-126F ? bits >> 16 & 0x8000 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define _mm512_permutex2var_epi32 permute_two
#define _mm512_permutexvar_epi32(index, x) permute_two(x, index, x)
#define _mm512_cvtneps_pbh(x) EACH_LANE(__m256bh, uint16_t, to_bf16((x)[i]))
#define _mm512_cvtps_ph(x, mode) EACH_LANE(__m256i, uint16_t, _cvtss_sh((x)[i], mode))
#define _mm512_cvtph_ps(x)                                                                         \
    ({                                                                                             \
        const __m256i narrow = x;                                                                  \
        EACH_LANE(__m512, float, _cvtsh_ss(LANES_OF(uint16_t, narrow)[i]));                        \
    })

#endif
