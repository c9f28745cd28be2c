#include "number.h"

typedef struct {
    enum { ROUND, STORE, LOAD } kind;
    const void *from;
    void *to;
    int64_t count, step;
} conversion_t;

INLINE void convert_as(cvy_dtype_t dtype, conversion_t c)
{
    const double *values = c.from;
    const uint32_t *from = c.from;
    uint32_t *to = c.to;
    for (int64_t i = 0; c.kind == ROUND && i < c.count; i++)
        to[i] = nearest_number(dtype, values[i]).bits;
    for (int64_t i = 0; c.kind == STORE && i < c.count; i++)
        store_number(dtype, c.to, i * c.step, (number_t){.bits = from[i]});
    for (int64_t i = 0; c.kind == LOAD && i < c.count; i++)
        to[i] = load_number(dtype, c.from, i * c.step).bits;
}

/* With the type a constant, the loops have no branches. */
VECTORISED static void convert(cvy_dtype_t dtype, conversion_t c)
{
    switch (dtype) {
    case CVY_F32: convert_as(CVY_F32, c); break;
    case CVY_F16: convert_as(CVY_F16, c); break;
    case CVY_BF16: convert_as(CVY_BF16, c); break;
    case CVY_S8: convert_as(CVY_S8, c); break;
    case CVY_U8: convert_as(CVY_U8, c); break;
    default: convert_as(CVY_S32, c);
    }
}

void nearest_numbers(cvy_dtype_t dtype, const double *values, int64_t count, number_t *numbers)
{
    convert(dtype, (conversion_t){ROUND, values, numbers, count, 1});
}

void store_numbers(cvy_dtype_t dtype, const number_t *numbers, int64_t count, void *memory,
                   int64_t step)
{
    convert(dtype, (conversion_t){STORE, numbers, memory, count, step});
}

void load_numbers(cvy_dtype_t dtype, const void *memory, int64_t step, int64_t count,
                  number_t *numbers)
{
    convert(dtype, (conversion_t){LOAD, memory, numbers, count, step});
}
