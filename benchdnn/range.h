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

INLINE range_t exactly(double x)
{
    return (range_t){x, x};
}

/* These select rather than branch, so that loops over them vectorise. */

INLINE range_t range_between(double a, double b)
{
    bool one_is_nan = isnan(a) != isnan(b);
    return (range_t){one_is_nan ? -INFINITY : MIN(a, b), one_is_nan ? INFINITY : MAX(a, b)};
}

INLINE double range_size(range_t x)
{
    return MAX(-x.low, x.high);
}

INLINE double nudge(double x, double units, double floor)
{
    double step = units * F32_UNIT * (fabs(x) + floor);
    x += fabs(step) <= DBL_MAX ? step : 0;
    return x * (fabs(x) > FLT_MAX ? INFINITY : 1.0);
}

/* Moves each end out by `units` roundings of its own size plus `floor`, and overflows as f32. */
INLINE range_t range_widen(range_t x, double units, double floor)
{
    return (range_t){nudge(x.low, -units, floor), nudge(x.high, units, floor)};
}

/* Two roundings: the product's, and one in the making of the factor. */
INLINE range_t range_scale(range_t x, double factor)
{
    return range_widen(range_between(x.low * factor, x.high * factor), factor == 1 ? 0 : 2, 0);
}

/* It may be a multiplication by a reciprocal, itself a few roundings off. */
INLINE range_t range_divide(range_t x, double divisor)
{
    return range_widen(range_between(x.low * (1 / divisor), x.high * (1 / divisor)), 6, 0);
}

/* With `may_be_exact`, a sum of two known values that f32 holds has no error. Otherwise a scale
 * may have been folded into each term, and the terms' roundings survive cancellation. */
INLINE range_t range_add(range_t x, range_t y, bool may_be_exact)
{
    range_t sum = range_between(x.low + y.low, x.high + y.high);
    double doubt = sum.high - sum.low + fabs((float)sum.low - sum.low) + (may_be_exact ? 0 : 1);
    return range_widen(sum, doubt == 0 ? 0 : 2, range_size(y));
}

range_t range_eltwise(const cvy_post_op_t *op, range_t x);
/* For the post-ops from CVY_ADD on. */
range_t range_binary(cvy_post_op_kind_t kind, range_t x, double y, bool may_be_exact);

#endif
