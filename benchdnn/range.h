/* Interval arithmetic: the values that a correct f32 epilogue may hold at each of its steps. */
#ifndef BENCHDNN_RANGE_H
#define BENCHDNN_RANGE_H

#include <float.h>
#include <math.h>

#include "support.h"

/* The relative error of one rounding to f32. */
#define F32_UNIT 0x1p-24

/* NaN at both ends: only NaN will do. Infinite at both: anything will, NaN too. */
typedef struct {
    double low, high;
} range_t;

#define ANYTHING ((range_t){-INFINITY, INFINITY})

static inline range_t exactly(double x)
{
    return (range_t){x, x};
}

static inline range_t range_between(double a, double b)
{
    if (a <= b)
        return (range_t){a, b};
    return b < a ? (range_t){b, a} : isnan(a) && isnan(b) ? exactly(a) : ANYTHING;
}

static inline double range_size(range_t x)
{
    return MAX(-x.low, x.high);
}

static inline double overflow_f32(double x)
{
    return fabs(x) > FLT_MAX ? copysign(INFINITY, x) : x;
}

/* Moves each end out by `units` roundings of its own size plus `floor`. */
static inline range_t range_widen(range_t x, double units, double floor)
{
    floor = isfinite(floor) ? floor : 0;
    if (isfinite(x.low))
        x.low = overflow_f32(x.low - units * F32_UNIT * (fabs(x.low) + floor));
    if (isfinite(x.high))
        x.high = overflow_f32(x.high + units * F32_UNIT * (fabs(x.high) + floor));
    return x;
}

/* Two roundings: the product's, and one in the making of the factor. */
static inline range_t range_scale(range_t x, double factor)
{
    if (factor == 1)
        return x;
    return range_widen(range_between(x.low * factor, x.high * factor), 2, 0);
}

/* With `may_be_exact`, a sum of two known values that f32 holds has no error. Otherwise a scale
 * may have been folded into each term, and the terms' roundings survive cancellation. */
static inline range_t range_add(range_t x, range_t y, bool may_be_exact)
{
    range_t sum = range_between(x.low + y.low, x.high + y.high);
    if (may_be_exact && x.low == x.high && y.low == y.high && (float)sum.low == sum.low)
        return sum;
    return range_widen(sum, 2, range_size(y));
}

range_t range_eltwise(const cvy_post_op_t *op, range_t x);
/* For the post-ops from CVY_SUB on. */
range_t range_binary(cvy_post_op_kind_t kind, range_t x, double y, bool may_be_exact);

#endif
