/* One element of any type, to and from f32, in portable C. */
#ifndef CVY_CPU_ELEMENT_H
#define CVY_CPU_ELEMENT_H

#include <math.h>
#include <string.h>

#include "common/impl.h"

/* null for an argument that is absent. */
static inline void *place_address(cvy_place_t place)
{
    return place.handle ? (char *)place.handle + place.offset : nullptr;
}

static inline float float_from_bits(uint32_t bits)
{
    float x;

    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint32_t float_bits(float x)
{
    uint32_t bits;

    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float widen_f16(uint16_t half)
{
    const uint32_t magnitude = half & 0x7fffU;
    float x = (float)magnitude * 0x1p-24F; /* subnormal */

    if (magnitude >= 0x7c00)
        x = float_from_bits(magnitude << 13 | 0x7f800000U);
    else if (magnitude >= 0x400)
        x = float_from_bits((magnitude << 13) + (112U << 23));
    return half & 0x8000U ? -x : x;
}

/* Drops `count` bits, rounding half to even. */
static inline uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static inline uint16_t narrow_f16(float x)
{
    const uint32_t sign = float_bits(x) >> 16 & 0x8000U;
    const float magnitude = fabsf(x);

    if (isnan(x))
        return (uint16_t)(sign | 0x7e00U);
    if (magnitude >= 65520.0F)
        return (uint16_t)(sign | 0x7c00U);
    if (magnitude < 0x1p-14F)
        return (uint16_t)(sign | (uint32_t)rintf(magnitude * 0x1p24F));
    return (uint16_t)(sign | round_off(float_bits(magnitude) - (112U << 23), 13));
}

static inline uint16_t narrow_bf16(float x)
{
    return (uint16_t)(isnan(x) ? float_bits(x) >> 16 | 0x40U : round_off(float_bits(x), 16));
}

/* Rounds half to even and saturates; NaN becomes 0. */
static inline int32_t narrow_integer(float x, int32_t low, int32_t high)
{
    if (isnan(x))
        return 0;
    if (x <= (float)low)
        return low;
    return x >= (float)high ? high : (int32_t)rintf(x);
}

static inline int32_t load_integer(cvy_dtype_t dtype, const void *data, int64_t i)
{
    switch (dtype) {
    case CVY_S8: return ((const int8_t *)data)[i];
    case CVY_U8: return ((const uint8_t *)data)[i];
    default: return ((const int32_t *)data)[i];
    }
}

static inline float load_element(cvy_dtype_t dtype, const void *data, int64_t i)
{
    switch (dtype) {
    case CVY_F32: return ((const float *)data)[i];
    case CVY_F16: return widen_f16(((const uint16_t *)data)[i]);
    case CVY_BF16: return float_from_bits((uint32_t)((const uint16_t *)data)[i] << 16);
    default: return (float)load_integer(dtype, data, i);
    }
}

static inline void store_element(cvy_dtype_t dtype, void *data, int64_t i, float x)
{
    switch (dtype) {
    case CVY_F32: ((float *)data)[i] = x; break;
    case CVY_F16: ((uint16_t *)data)[i] = narrow_f16(x); break;
    case CVY_BF16: ((uint16_t *)data)[i] = narrow_bf16(x); break;
    case CVY_S8: ((int8_t *)data)[i] = (int8_t)narrow_integer(x, INT8_MIN, INT8_MAX); break;
    case CVY_U8: ((uint8_t *)data)[i] = (uint8_t)narrow_integer(x, 0, UINT8_MAX); break;
    default: ((int32_t *)data)[i] = narrow_integer(x, INT32_MIN, INT32_MAX); break;
    }
}

#endif
