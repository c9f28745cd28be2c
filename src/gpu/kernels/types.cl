/* Data types. A type is one of the constants F32, F16, BF16, S32, S8 and U8, or UNDEF, and these
 * functions fold to the one case that it names. An element's bits lie at the low end of a u32. */

#define SIZE_OF(type) ((type) == F32 || (type) == S32 ? 4 : (type) == F16 || (type) == BF16 ? 2 : 1)
#define IS_INTEGER(type) ((type) == S32 || (type) == S8 || (type) == U8)

#if SM >= 80
DEVICE float max_or_nan(float a, float b)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}

DEVICE float min_or_nan(float a, float b)
{
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
#define vf_max max_or_nan
#define vf_min min_or_nan
#endif

#if SM
/* The special function unit's own instructions. Division would branch for its rare cases. */
DEVICE float decay(float x)
{
    x = fabsf(x) * -1.44269504f;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float ratio(float a, float b)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(b));
    return a * b;
}
#define vf_decay decay
#define vf_ratio ratio
#endif

DEVICE float f16_to_float(u16 bits)
{
#if SM
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
#elif defined(DIALECT_OPENCL)
    return vload_half(0, (const half *)&bits);
#else
    return (float)__builtin_bit_cast(_Float16, bits);
#endif
}

DEVICE u32 float_to_f16(float x)
{
    u16 bits;
#if SM
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#elif defined(DIALECT_OPENCL)
    vstore_half_rte(x, 0, (half *)&bits);
#else
    bits = __builtin_bit_cast(u16, (_Float16)x);
#endif
    return bits;
}

DEVICE u32 float_to_bf16(float x)
{
#if SM >= 80
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
#else
    const u32 bits = __float_as_uint(x);
    return x != x ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
#endif
}

/* Rounds half to even and saturates; NaN gives 0. */
DEVICE int float_to_s32(float x)
{
#if SM
    int n;
    asm("cvt.rni.s32.f32 %0, %1;" : "=r"(n) : "f"(x));
    return n;
#else
    return x != x ? 0 : x >= 2147483648.0f ? 0x7fffffff : (int)rintf(fmaxf(x, -2147483648.0f));
#endif
}

/* For the integer types. */
DEVICE int bits_to_int(int type, u32 bits)
{
    return type == S8 ? (int)(s8)bits : type == U8 ? (int)(bits & 0xffu) : (int)bits;
}

DEVICE float bits_to_float(int type, u32 bits)
{
    return type == F32    ? __uint_as_float(bits)
           : type == F16  ? f16_to_float((u16)bits)
           : type == BF16 ? __uint_as_float(bits << 16)
                          : (float)bits_to_int(type, bits);
}

DEVICE u32 float_to_bits(int type, float x)
{
    return type == F32    ? __float_as_uint(x)
           : type == F16  ? float_to_f16(x)
           : type == BF16 ? float_to_bf16(x)
           : type == S8   ? (u32)min(max(float_to_s32(x), -128), 127) & 0xffu
           : type == U8   ? (u32)min(max(float_to_s32(x), 0), 255)
                          : (u32)float_to_s32(x);
}

/* Two elements of S8 or U8, below the low half of `above`. */
DEVICE u32 prepend_bytes(int type, float low, float high, u32 above)
{
#if SM >= 80
    const int a = float_to_s32(low), b = float_to_s32(high);
    if (type == S8)
        asm("cvt.pack.sat.s8.s32.b32 %0, %2, %1, %0;" : "+r"(above) : "r"(a), "r"(b));
    else
        asm("cvt.pack.sat.u8.s32.b32 %0, %2, %1, %0;" : "+r"(above) : "r"(a), "r"(b));
    return above;
#else
    return float_to_bits(type, low) | float_to_bits(type, high) << 8 | above << 16;
#endif
}

DEVICE u32 quad_to_bits(int type, float a, float b, float c, float d)
{
    return prepend_bytes(type, a, b, prepend_bytes(type, c, d, 0u));
}

/* Two elements of a type of one or two bytes, side by side. */
DEVICE u32 pair_to_bits(int type, float low, float high)
{
    if (SIZE_OF(type) == 1)
        return prepend_bytes(type, low, high, 0u);
#if SM >= 80
    u32 bits;
    if (type == F16)
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
    else
        asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
    return bits;
#else
    return float_to_bits(type, low) | float_to_bits(type, high) << 16;
#endif
}

/* The matrix units cut an f32 off to tf32. Rounding it first halves the error, and centres it. */
DEVICE u32 round_to_tf32(u32 bits)
{
#if SM >= 80
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
    return bits;
}

DEVICE u32 load_bits(int type, GLOBAL const char *base, s64 index)
{
    return SIZE_OF(type) == 4   ? ((GLOBAL const u32 *)base)[index]
           : SIZE_OF(type) == 2 ? (u32)((GLOBAL const u16 *)base)[index]
                                : (u32)((GLOBAL const u8 *)base)[index];
}

DEVICE void store_bits(int type, GLOBAL char *base, s64 index, u32 bits)
{
    if (SIZE_OF(type) == 4)
        ((GLOBAL u32 *)base)[index] = bits;
    else if (SIZE_OF(type) == 2)
        ((GLOBAL u16 *)base)[index] = (u16)bits;
    else
        ((GLOBAL u8 *)base)[index] = (u8)bits;
}

DEVICE int load_int(int type, GLOBAL const char *base, s64 index)
{
    return bits_to_int(type, load_bits(type, base, index));
}

DEVICE float load_float(int type, GLOBAL const char *base, s64 index)
{
    return bits_to_float(type, load_bits(type, base, index));
}

DEVICE void store_float(int type, GLOBAL char *base, s64 index, float x)
{
    store_bits(type, base, index, float_to_bits(type, x));
}

/* A vector is up to 16 bytes of neighbouring elements, at an address that its size divides. */
typedef struct {
    u32 word[4];
} Vector;

DEVICE Vector to_vector(uint4 v)
{
    const Vector vector = {{v.x, v.y, v.z, v.w}};
    return vector;
}

DEVICE uint4 from_vector(Vector v)
{
    return make_uint4(v.word[0], v.word[1], v.word[2], v.word[3]);
}

DEVICE Vector zero_vector(void)
{
    return to_vector(make_uint4(0u, 0u, 0u, 0u));
}

DEVICE Vector load_vector(int bytes, GLOBAL const char *from)
{
    if (bytes == 16)
        return to_vector(*(GLOBAL const uint4 *)from);
    Vector v = zero_vector();
    if (bytes == 8) {
        const uint2 pair = *(GLOBAL const uint2 *)from;
        v.word[0] = pair.x;
        v.word[1] = pair.y;
    } else {
        v.word[0] = load_bits(bytes == 4 ? S32 : bytes == 2 ? F16 : U8, from, 0);
    }
    return v;
}

DEVICE void store_vector(int bytes, GLOBAL char *to, Vector v)
{
    if (bytes == 16)
        *(GLOBAL uint4 *)to = from_vector(v);
    else if (bytes == 8)
        *(GLOBAL uint2 *)to = make_uint2(v.word[0], v.word[1]);
    else
        store_bits(bytes == 4 ? S32 : bytes == 2 ? F16 : U8, to, 0, v.word[0]);
}

/* Element i's bits, with its neighbours' above them, which the conversions ignore. */
DEVICE u32 vector_bits(int type, Vector v, int i)
{
    return v.word[i * SIZE_OF(type) / 4] >> (i * SIZE_OF(type) % 4 * 8);
}

/* For src. The weights were rounded when they were packed, and the copy engine rounds what it
 * reads. */
DEVICE Vector round_for_matrix_units(int type, Vector v)
{
    UNROLL
    for (int i = 0; type == F32 && i < 4; i++)
        v.word[i] = round_to_tf32(v.word[i]);
    return v;
}

DEVICE Vector floats_to_vector(int type, const float *x, int count)
{
    Vector v = zero_vector();
    const int step = min(count, 4 / SIZE_OF(type));
    UNROLL
    for (int i = 0; i < count; i += step)
        v.word[i / step] = step == 1   ? float_to_bits(type, x[i])
                           : step == 2 ? pair_to_bits(type, x[i], x[i + 1])
                                       : quad_to_bits(type, x[i], x[i + 1], x[i + 2], x[i + 3]);
    return v;
}
