/* The multiply-add of each kind of unit, and what is fused after it. */
#ifndef CVY_CPU_KERNELS_MULTIPLY_H
#define CVY_CPU_KERNELS_MULTIPLY_H

#include "cpu/kernels/affine.h"

/* Named for the channels of a. */
typedef enum {
    PRODUCT_F32,
    PRODUCT_BF16,
    PRODUCT_S32,
    PRODUCT_U8,
    PRODUCT_S8,
    PRODUCT_S16,
} product_t;

/* A product uses one member, and the other is compiled away. GCC spills sums that are cast inside a
 * loop. */
typedef struct {
    vf real;
    vi whole;
} sum_t;

INLINE bool sums_floats(product_t type)
{
    return type == PRODUCT_F32 || type == PRODUCT_BF16;
}

INLINE void start_sums(sum_t *sums, int count, vu units)
{
    UNROLL
    for (int i = 0; i < count; i++) {
        sums[i].real = (vf)units;
        sums[i].whole = (vi)units;
    }
}

INLINE void multiply_add(sum_t *sum, vu a, vu b, product_t type)
{
    const vu before = (vu)sum->whole;

    switch (type) {
    case PRODUCT_F32: sum->real = vf_fma((vf)a, (vf)b, sum->real); break;
#ifdef HAS_DOT_BF16
    case PRODUCT_BF16: sum->real = vf_dot_bf16(sum->real, a, b); break;
#endif
#ifdef SHIFTED
    case PRODUCT_U8: sum->whole = (vi)vu_dot_int8(before, a, b, CVY_U8); break;
    case PRODUCT_S8: sum->whole = (vi)vu_dot_int8(before, a, b, CVY_S8); break;
#endif
    case PRODUCT_S32: sum->whole = (vi)(before + a * b); break;
    default: sum->whole = (vi)vu_dot_s16(before, a, b);
    }
}

INLINE vu sum_units(const sum_t *sum, product_t type)
{
    return sums_floats(type) ? (vu)sum->real : (vu)sum->whole;
}

INLINE void add_units(sum_t *sum, vu x, product_t type)
{
    if (sums_floats(type))
        sum->real += (vf)x;
    else
        sum->whole = (vi)((vu)sum->whole + x);
}

INLINE vu load_bias(const cvy_fused_t *fused, int64_t column, int n)
{
    return fused->bias ? vu_load(fused->bias + column * CVY_UNIT_BYTES, n) : vu_set(0);
}

/* Each bound takes a multiplier's slot, so it is left out where there is none. */
INLINE void clamp_sums(sum_t *sums, int count, const cvy_fused_t *fused, product_t type)
{
    if (sums_floats(type) && fused->low > -INFINITY) {
        UNROLL
        for (int i = 0; i < count; i++)
            sums[i].real = vf_max(vf_set(fused->low), sums[i].real);
    }
    if (sums_floats(type) && fused->high < INFINITY) {
        UNROLL
        for (int i = 0; i < count; i++)
            sums[i].real = vf_min(vf_set(fused->high), sums[i].real);
    }
}

#endif
