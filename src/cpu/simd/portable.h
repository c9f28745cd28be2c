/* The operations on 128-bit vectors that the compiler does well enough from plain C. */
#ifndef CVY_CPU_SIMD_PORTABLE_H
#define CVY_CPU_SIMD_PORTABLE_H

#include "cpu/simd/partial.h"

typedef uint16_t four_u16 __attribute__((vector_size(2 * LANES)));
typedef uint8_t four_u8 __attribute__((vector_size(LANES)));

INLINE vu vu_zip(vu a, vu b, bool upper)
{
    return upper ? (vu){a[2], b[2], a[3], b[3]} : (vu){a[0], b[0], a[1], b[1]};
}

/* Lane by lane rather than by a call, which would spill a kernel's sums. */
INLINE vu vu_load(const void *p, int n)
{
    uint32_t units[LANES] = {0};
    vu x;

    if (n == LANES) {
        memcpy(&x, p, sizeof x);
        return x;
    }
    UNROLL
    for (int i = 0; i < LANES - 1; i++)
        if (i < n)
            memcpy(&units[i], (const char *)p + i * CVY_UNIT_BYTES, CVY_UNIT_BYTES);
    return (vu){units[0], units[1], units[2], 0};
}

INLINE vu vu_load_u16(const void *p, int n)
{
    four_u16 x = {0};

    copy_lanes(&x, p, n, 2);
    return __builtin_convertvector(x, vu);
}

INLINE vu vu_load_u8(const void *p, int n)
{
    four_u8 x = {0};

    copy_lanes(&x, p, n, 1);
    return __builtin_convertvector(x, vu);
}

INLINE void vu_store(void *p, vu x, int n)
{
    if (n == LANES) {
        memcpy(p, &x, sizeof x);
    } else {
        const vu part = x;

        copy_partial(p, &part, n * CVY_UNIT_BYTES);
    }
}

INLINE void vu_store_u16(void *p, vu x, int n)
{
    const four_u16 halves = __builtin_convertvector(x, four_u16);

    copy_lanes(p, &halves, n, 2);
}

INLINE void vu_store_u8(void *p, vu x, int n)
{
    const four_u8 bytes = __builtin_convertvector(x, four_u8);

    copy_lanes(p, &bytes, n, 1);
}

/* For products that fit in 16 bits, as those of bytes do. */
INLINE vu vu_dot_s16(vi16 a, vi16 b)
{
    const vu products = (vu)(a * b);

    return (vu)(((vi)(products << 16) >> 16) + ((vi)products >> 16));
}

#endif
