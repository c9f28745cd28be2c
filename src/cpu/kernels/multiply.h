/* The multiply-add of each type, and what is fused after it. `type` is that of a's channels. */
#ifndef CVY_CPU_KERNELS_MULTIPLY_H
#define CVY_CPU_KERNELS_MULTIPLY_H

/* A type uses one member, and the other is compiled away. GCC spills sums that are cast inside a
 * loop. */
typedef struct {
    vf real;
    vi whole;
} sum_t;

INLINE bool sums_floats(cvy_dtype_t type)
{
    return type == CVY_F32 || type == CVY_BF16;
}

INLINE void start_sums(sum_t *sums, int count, vu units)
{
    UNROLL
    for (int i = 0; i < count; i++) {
        sums[i].real = (vf)units;
        sums[i].whole = (vi)units;
    }
}

INLINE void multiply_add(sum_t *sum, vu a, vu b, cvy_dtype_t type)
{
    switch (type) {
    case CVY_F32: sum->real = vf_fma((vf)a, (vf)b, sum->real); break;
#ifdef HAS_DOT_BF16
    case CVY_BF16: sum->real = vf_dot_bf16(sum->real, a, b); break;
#endif
    case CVY_S32: sum->whole = (vi)((vu)sum->whole + a * b); break;
    default: sum->whole = (vi)vu_dot_int8((vu)sum->whole, a, b, type);
    }
}

INLINE vu sum_units(const sum_t *sum, cvy_dtype_t type)
{
    return sums_floats(type) ? (vu)sum->real : (vu)sum->whole;
}

INLINE void add_units(sum_t *sum, vu x, cvy_dtype_t type)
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
INLINE void clamp_sums(sum_t *sums, int count, const cvy_fused_t *fused, cvy_dtype_t type)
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
