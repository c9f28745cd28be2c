#include "range.h"

/* What a transcendental function may be off by, in roundings: about 1e-6. */
enum { FUNCTION_UNITS = 16 };

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return MAX(x, 0) + log1p(exp(-fabs(x)));
}

static double evaluate(cvy_post_op_kind_t kind, double a, double b, double x)
{
    switch (kind) {
    case CVY_RELU: return x > 0 ? x : a * x;
    case CVY_ABS: return fabs(x);
    case CVY_CLIP:
    case CVY_CLIP_V2: return CLAMP(x, a, b);
    case CVY_ELU: return x > 0 ? x : a * expm1(x);
    case CVY_EXP: return exp(x);
    case CVY_GELU_ERF: return x * erfc(-x * M_SQRT1_2) / 2;
    case CVY_GELU_TANH: return x * logistic(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x));
    case CVY_HARDSIGMOID: return CLAMP(a * x + b, 0, 1);
    case CVY_HARDSWISH: return x * CLAMP(a * x + b, 0, 1);
    case CVY_LINEAR: return a * x + b;
    case CVY_LOG: return log(x);
    case CVY_LOGISTIC: return logistic(x);
    case CVY_MISH: return x * tanh(softplus(x));
    case CVY_POW: return a * pow(x, b);
    case CVY_ROUND: return rint(x);
    case CVY_SOFT_RELU: return softplus(a * x) / a;
    case CVY_SQRT: return sqrt(x);
    case CVY_SQUARE: return x * x;
    case CVY_SWISH: return x * logistic(a * x);
    default: return tanh(x);
    }
}

/* A bound on the slope of the functions that turn somewhere other than at 0; else 0. */
static double steepest_slope(const cvy_post_op_t *op)
{
    switch (op->kind) {
    case CVY_GELU_ERF:
    case CVY_GELU_TANH:
    case CVY_MISH:
    case CVY_SWISH: return 1.13;
    case CVY_HARDSWISH: return 1 + fabs(1.0 - op->beta);
    default: return 0;
    }
}

static range_t image_of(const cvy_post_op_t *op, range_t x)
{
    double a = op->alpha, b = op->beta, slope = steepest_slope(op);
    if (slope > 0 || x.low == x.high) {
        double middle = evaluate(op->kind, a, b, (x.low + x.high) / 2);
        double reach = slope * (x.high - x.low) / 2;
        return (range_t){middle - reach, middle + reach};
    }
    range_t y = range_between(evaluate(op->kind, a, b, x.low), evaluate(op->kind, a, b, x.high));
    if (x.low < 0 && x.high > 0) {
        double at_zero = evaluate(op->kind, a, b, 0);
        y = (range_t){MIN(y.low, at_zero), MAX(y.high, at_zero)};
    }
    return y;
}

/* The floor of each error is the size of the terms that the usual formula adds or cancels, or for
 * exp and pow what the rounding of the exponent costs. */
range_t range_eltwise(const cvy_post_op_t *op, range_t x)
{
    if (isnan(x.low))
        return x;
    bool pole = op->kind == CVY_POW && op->beta < 0 && x.low <= 0 && x.high >= 0;
    if (pole || isinf(x.low) || isinf(x.high))
        return ANYTHING;
    range_t y = image_of(op, x);
    double a = fabs((double)op->alpha), b = fabs((double)op->beta), size = range_size(x);
    double underflow = FLT_MIN / F32_UNIT;
    switch (op->kind) {
    case CVY_ABS:
    case CVY_CLIP:
    case CVY_CLIP_V2:
    case CVY_ROUND: return y;
    case CVY_RELU: return a == 0 ? y : range_widen(y, 2, 0);
    case CVY_SQUARE: return range_widen(y, 2, 0);
    case CVY_LINEAR:
    case CVY_HARDSIGMOID: return range_widen(y, 2, b);
    case CVY_HARDSWISH: return range_widen(y, 4, size * b);
    case CVY_SQRT: return range_widen(y, 8, 0);
    case CVY_ELU: return x.low > 0 ? y : range_widen(y, FUNCTION_UNITS, a);
    case CVY_EXP: return range_widen(y, FUNCTION_UNITS + 4 * size, underflow);
    case CVY_POW:
        return range_widen(y, FUNCTION_UNITS + 4 * b * (size > 0 ? fabs(log2(size)) : 0),
                           underflow);
    case CVY_SOFT_RELU: return range_widen(y, FUNCTION_UNITS, 1 / a);
    case CVY_LOG:
    case CVY_LOGISTIC:
    case CVY_TANH: return range_widen(y, FUNCTION_UNITS, 1);
    default: return range_widen(y, FUNCTION_UNITS, size);
    }
}

static double compare(cvy_post_op_kind_t kind, double x, double y)
{
    switch (kind) {
    case CVY_EQ: return x == y;
    case CVY_NE: return x != y;
    case CVY_LT: return x < y;
    case CVY_LE: return x <= y;
    case CVY_GT: return x > y;
    default: return x >= y;
    }
}

range_t range_binary(cvy_post_op_kind_t kind, range_t x, double y, bool may_be_exact)
{
    if (isinf(x.low) && isinf(x.high) && x.low < x.high)
        return x;
    switch (kind) {
    case CVY_ADD: return range_add(x, exactly(y), may_be_exact);
    case CVY_SUB: return range_add(x, exactly(-y), may_be_exact);
    case CVY_MUL: return range_scale(x, y);
    case CVY_DIV: return range_divide(x, y);
    case CVY_MIN: return isnan(x.low) ? x : (range_t){MIN(x.low, y), MIN(x.high, y)};
    case CVY_MAX: return isnan(x.low) ? x : (range_t){MAX(x.low, y), MAX(x.high, y)};
    case CVY_PRELU: return range_eltwise(&(cvy_post_op_t){.kind = CVY_RELU, .alpha = (float)y}, x);
    default:
        if (x.low < y && y < x.high)
            return (range_t){0, 1};
        return range_between(compare(kind, x.low, y), compare(kind, x.high, y));
    }
}
