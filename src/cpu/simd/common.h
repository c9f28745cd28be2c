/* What is built on an ISA's own operations: typed loads and stores, transposes, dot products. */
#ifndef CVY_CPU_SIMD_COMMON_H
#define CVY_CPU_SIMD_COMMON_H

INLINE int lanes_left(int64_t count, int64_t done)
{
    return count - done < LANES ? (int)(count - done) : LANES;
}

/* Calls function(arguments, n). Where parts of vectors cost more, whole ones get code of their own.
 */
#ifdef HAS_MASKS
#define WITH_LANES(n, function, ...) function(__VA_ARGS__, n)
#else
#define WITH_LANES(n, function, ...)                                                               \
    (__builtin_expect((n) == LANES, 1) ? function(__VA_ARGS__, LANES) : function(__VA_ARGS__, n))
#endif

/* A float is loaded as one, which lets AVX-512 broadcast it within a multiply-add. */
INLINE vu vu_broadcast(const void *p, bool is_float)
{
    uint32_t unit;
    float real;

    memcpy(&unit, p, sizeof unit);
    memcpy(&real, p, sizeof real);
    return is_float ? (vu)vf_set(real) : vu_set(unit);
}

INLINE vf vf_clamp(vf x, vf low, vf high)
{
    return vf_min(high, vf_max(low, x));
}

/* cvy_dtype_size, for the compiler to fold. */
INLINE int element_bytes(cvy_dtype_t dtype)
{
    return is_int8(dtype) ? 1 : dtype == CVY_F16 || dtype == CVY_BF16 ? 2 : 4;
}

/* Elements as they are, extended with zeros. */
INLINE vu vu_load_elements(const void *p, int bytes, int n)
{
    return bytes == 1 ? vu_load_u8(p, n) : bytes == 2 ? vu_load_u16(p, n) : vu_load(p, n);
}

INLINE vu vu_load_as_s32(const void *p, cvy_dtype_t dtype, int n)
{
    const vu x = vu_load_elements(p, element_bytes(dtype), n);

    return dtype == CVY_S8 ? (vu)((vi)(x << 24) >> 24) : x;
}

/* Each lane's two lowest bytes, as its halves. */
INLINE vu vu_widen_pairs(vu pairs, cvy_dtype_t dtype)
{
    const vu16 halves = (vu16)((pairs | pairs << 8) & 0x00ff00ff);

    return dtype == CVY_S8 ? (vu)((vi16)(halves << 8) >> 8) : (vu)halves;
}

/* `count` bytes, up to two for each lane. */
#ifndef HAS_LOAD_AS_S16
INLINE vu vu_load_as_s16(const void *p, cvy_dtype_t dtype, int count)
{
    vu pairs = count > 1 ? vu_load_u16(p, count / 2) : vu_set(0);

    if (count % 2)
        pairs[count / 2] = ((const uint8_t *)p)[count - 1];
    return vu_widen_pairs(pairs, dtype);
}
#endif

INLINE vf vf_load_as(const void *p, cvy_dtype_t dtype, int n)
{
    switch (dtype) {
    case CVY_F32: return (vf)vu_load(p, n);
    case CVY_F16: return vf_load_f16(p, n);
    case CVY_BF16: return (vf)(vu_load_u16(p, n) << 16);
    default: return vf_from_s32(vu_load_as_s32(p, dtype, n));
    }
}

#ifndef HAS_DOT_BF16
INLINE void vf_store_bf16(void *p, vf x, int n)
{
    const vu bits = (vu)x;
    const vu rounded = bits + 0x7fff + (bits >> 16 & 1);

    vu_store_u16(p, (vu)vf_select(vf_le(x, vf_set(INFINITY)), (vf)rounded, vf_set(NAN)) >> 16, n);
}
#endif

INLINE vu vu_saturate_s32(vf x)
{
    const vi nearest = vi_nearest(vf_clamp(x, vf_set(-0x1p31F), vf_set(0x1.fffffep30F)));

    return (vu)((nearest | ((x >= 0x1p31F) & INT32_MAX)) & (x <= INFINITY)); /* NaN is 0 */
}

/* Rounds half to even. For an 8-bit type, x must be in range. */
INLINE void vf_store_as(void *p, cvy_dtype_t dtype, vf x, int n)
{
    switch (dtype) {
    case CVY_F32: vu_store(p, (vu)x, n); break;
    case CVY_F16: vf_store_f16(p, x, n); break;
    case CVY_BF16: vf_store_bf16(p, x, n); break;
    case CVY_S32: vu_store(p, vu_saturate_s32(x), n); break;
    default: vu_store_u8(p, (vu)vi_nearest(x), n);
    }
}

/* The lowest byte of each lane of a, and then of b. */
#ifndef HAS_STORE_U8_PAIR
INLINE void vu_store_u8_pair(void *p, vu a, vu b)
{
    vu_store_u8(p, a, LANES);
    vu_store_u8((char *)p + LANES, b, LANES);
}
#endif

#ifndef HAS_TRANSPOSE
INLINE void vu_transpose(vu rows[LANES])
{
    UNROLL
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vu zipped[LANES];

        UNROLL
        for (int i = 0; i < LANES; i++)
            zipped[i] = vu_zip(rows[i / 2], rows[i / 2 + LANES / 2], i % 2);
        UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}
#endif

/* vu_dot_int8 adds the four products of each lane's bytes. b is s8, plus 128 if a is SHIFTED. */
#if defined HAS_DOT_U8_S8
#define SHIFTED CVY_S8
#define S16_COST 1
INLINE vu vu_dot_int8(vu sum, vu a, vu b, cvy_dtype_t a_type)
{
    return a_type == CVY_U8 ? vu_dot_u8_s8(sum, a, b) : vu_dot_u8_s8(sum, b ^ 0x80808080, a);
}
#elif defined HAS_DOT_SAME_SIGN
#define SHIFTED CVY_U8
#define S16_COST 4
INLINE vu vu_dot_int8(vu sum, vu a, vu b, cvy_dtype_t a_type)
{
    return vu_dot_same_sign(sum, a, a_type == CVY_U8 ? b ^ 0x80808080 : b, a_type == CVY_S8);
}
#endif

#endif
