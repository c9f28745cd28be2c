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

INLINE void clear(sum_t *sum)
{
    sum->real = vf_set(0.0F);
    sum->whole = (vi)vu_set(0);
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

INLINE vu add_sums(vu a, vu b, cvy_dtype_t type)
{
    return sums_floats(type) ? (vu)((vf)a + (vf)b) : a + b;
}

/* cvy_fused_t, for one vector of columns. */
typedef struct {
    vu bias;
    vf low, high;
} fused_vectors_t;

INLINE fused_vectors_t load_fused(const cvy_fused_t *fused, int64_t column, int n)
{
    return (fused_vectors_t){fused->bias ? vu_load(fused->bias + column * CVY_UNIT_BYTES, n)
                                         : vu_set(0),
                             vf_set(fused->low), vf_set(fused->high)};
}

INLINE vu apply_fused(vu sum, const fused_vectors_t *fused, cvy_dtype_t type)
{
    sum = add_sums(sum, fused->bias, type);
    return sums_floats(type) ? (vu)vf_clamp((vf)sum, fused->low, fused->high) : sum;
}

#endif
