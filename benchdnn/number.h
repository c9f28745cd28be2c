/* Elements of every data type, as the host holds them and as they lie in memory. */
#ifndef BENCHDNN_NUMBER_H
#define BENCHDNN_NUMBER_H

#include <math.h>
#include <string.h>

#include "support.h"

/* `real` for the floating types and `integer` for the others. */
typedef union {
    float real;
    int32_t integer;
    uint32_t bits;
} number_t;

INLINE bool is_integer(cvy_dtype_t dtype)
{
    return dtype == CVY_S32 || dtype == CVY_S8 || dtype == CVY_U8;
}

INLINE int32_t lowest_integer(cvy_dtype_t dtype)
{
    return dtype == CVY_U8 ? 0 : dtype == CVY_S8 ? INT8_MIN : INT32_MIN;
}

INLINE int32_t highest_integer(cvy_dtype_t dtype)
{
    return dtype == CVY_U8 ? UINT8_MAX : dtype == CVY_S8 ? INT8_MAX : INT32_MAX;
}

INLINE double number_value(cvy_dtype_t dtype, number_t number)
{
    return is_integer(dtype) ? (double)number.integer : (double)number.real;
}

/* Clears the low `dropped` bits of the mantissa, rounding half to even. */
INLINE float round_mantissa(float value, int dropped)
{
    number_t number = {.real = value};
    number.bits += (1U << (dropped - 1)) - 1 + ((number.bits >> dropped) & 1);
    number.bits &= ~0U << dropped;
    return isnan(value) ? value : number.real;
}

INLINE float round_to_f16(float value)
{
    /* Below f16's normal range its spacing is 2^-24, which is f32's at 0.5. */
    if (fabsf(value) < 0x1p-14F)
        return copysignf((fabsf(value) + 0.5F) - 0.5F, value);
    float rounded = round_mantissa(value, 13);
    return fabsf(rounded) > 65504.0F ? copysignf(INFINITY, value) : rounded;
}

/* The nearest element of the type: half to even, saturating, and 0 for NaN as an integer. */
INLINE number_t nearest_number(cvy_dtype_t dtype, double value)
{
    if (is_integer(dtype)) {
        double low = lowest_integer(dtype), high = highest_integer(dtype);
        value = isnan(value) ? 0 : MAX(value, low);
        return (number_t){.integer = (int32_t)rint(MIN(value, high))};
    }
    if (dtype == CVY_F16)
        return (number_t){.real = round_to_f16((float)value)};
    return (number_t){.real = dtype == CVY_BF16 ? round_mantissa((float)value, 16) : (float)value};
}

/* `number` must be an element of the type. */
INLINE void store_number(cvy_dtype_t dtype, void *memory, int64_t index, number_t number)
{
    if (dtype == CVY_F16) {
        float size = fabsf(number.real);
        uint32_t bits = size < 0x1p-14F    ? (uint32_t)(int32_t)(size * 0x1p24F)
                        : size <= 65504.0F ? ((number.bits & 0x7fffffff) >> 13) - (112 << 10)
                        : isnan(size)      ? 0x7e00
                                           : 0x7c00;
        ((uint16_t *)memory)[index] = (uint16_t)(bits | (number.bits >> 16 & 0x8000));
    } else if (dtype == CVY_BF16) {
        ((uint16_t *)memory)[index] = (uint16_t)(number.bits >> 16);
    } else if (dtype == CVY_S8 || dtype == CVY_U8) {
        ((uint8_t *)memory)[index] = (uint8_t)number.bits;
    } else {
        ((uint32_t *)memory)[index] = number.bits;
    }
}

INLINE number_t load_number(cvy_dtype_t dtype, const void *memory, int64_t index)
{
    number_t number;
    if (dtype == CVY_F16) {
        uint32_t half = ((const uint16_t *)memory)[index], size = half & 0x7fff;
        if (size < 0x400)
            number.real = (float)(int32_t)size * 0x1p-24F;
        else
            number.bits = (size << 13) + ((size < 0x7c00 ? 112U : 224U) << 23);
        number.bits |= (half & 0x8000) << 16;
    } else if (dtype == CVY_BF16) {
        number.bits = (uint32_t)((const uint16_t *)memory)[index] << 16;
    } else if (dtype == CVY_S8 || dtype == CVY_U8) {
        int32_t byte = ((const uint8_t *)memory)[index];
        number.integer = dtype == CVY_S8 ? (byte ^ 0x80) - 0x80 : byte;
    } else {
        number.bits = ((const uint32_t *)memory)[index];
    }
    return number;
}

/* The same for many. In memory they are `step` elements apart. */
void nearest_numbers(cvy_dtype_t dtype, const double *values, int64_t count, number_t *numbers);
void store_numbers(cvy_dtype_t dtype, const number_t *numbers, int64_t count, void *memory,
                   int64_t step);
void load_numbers(cvy_dtype_t dtype, const void *memory, int64_t step, int64_t count,
                  number_t *numbers);

#endif
