/* The operations on 128-bit vectors that the compiler does well enough from plain C. */
#ifndef CVY_CPU_SIMD_PORTABLE_H
#define CVY_CPU_SIMD_PORTABLE_H

#if defined __SSE2__
#include <emmintrin.h>
#elif defined __aarch64__
#include <arm_neon.h>
#endif

#include "cpu/simd/partial.h"

INLINE vu vu_zip(vu a, vu b, bool upper)
{
    return upper ? (vu){a[2], b[2], a[3], b[3]} : (vu){a[0], b[0], a[1], b[1]};
}

INLINE vu vu_load_bytes(const void *p, int bytes)
{
    vu x;

    if (bytes != VECTOR_BYTES)
        return load_partial(p, bytes);
    memcpy(&x, p, sizeof x);
    return x;
}

INLINE vu vu_load(const void *p, int n)
{
    return vu_load_bytes(p, n * CVY_UNIT_BYTES);
}

INLINE void vu_store(void *p, vu x, int n)
{
    if (n == LANES)
        memcpy(p, &x, sizeof x);
    else
        store_partial(p, x, n * CVY_UNIT_BYTES);
}

/* Whole vectors of narrow elements, as a vector type of their own. Parts go through a vu. */
#define NARROW(element, name)                                                                      \
    typedef element four_##name __attribute__((vector_size(LANES * sizeof(element))));             \
                                                                                                   \
    INLINE vu vu_load_##name(const void *p, int n)                                                 \
    {                                                                                              \
        four_##name x;                                                                             \
                                                                                                   \
        if (n == LANES) {                                                                          \
            memcpy(&x, p, sizeof x);                                                               \
        } else {                                                                                   \
            const vu part = load_partial(p, n * (int)sizeof(element));                             \
                                                                                                   \
            memcpy(&x, &part, sizeof x);                                                           \
        }                                                                                          \
        return __builtin_convertvector(x, vu);                                                     \
    }                                                                                              \
                                                                                                   \
    INLINE void vu_store_##name(void *p, vu x, int n)                                              \
    {                                                                                              \
        const four_##name narrow = __builtin_convertvector(x, four_##name);                        \
                                                                                                   \
        if (n == LANES) {                                                                          \
            memcpy(p, &narrow, sizeof narrow);                                                     \
        } else {                                                                                   \
            memcpy(&x, &narrow, sizeof narrow);                                                    \
            store_partial(p, x, n * (int)sizeof(element));                                         \
        }                                                                                          \
    }

NARROW(uint16_t, u16)
NARROW(uint8_t, u8)

/* Adds each lane's two products. */
INLINE vu vu_dot_s16(vu sum, vu a, vu b)
{
#if defined __SSE2__
    return sum + (vu)_mm_madd_epi16((__m128i)a, (__m128i)b);
#elif defined __aarch64__
    return sum + (vu)vpaddq_s32(vmull_s16(vget_low_s16((vi16)a), vget_low_s16((vi16)b)),
                                vmull_high_s16((vi16)a, (vi16)b));
#else
    return sum + (vu)(((vi)(a << 16) >> 16) * ((vi)(b << 16) >> 16)) +
           (vu)(((vi)a >> 16) * ((vi)b >> 16));
#endif
}

#endif
