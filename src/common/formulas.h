/* Every post-op's formula, once, for the CPU's vectors and the GPU's scalars. This text is valid C,
 * OpenCL C, CUDA and HIP. To get more than the list, define FORMULA, the qualifiers of an inline
 * function, and the type and operations that common/formulas_scalar.h has.
 *
 * NaN survives every formula but the comparisons, and nothing overflows on the way to a finite
 * answer. */

/* X(kind, expression in the vectors x, a, b and y), where y is the operand, scaled. */
#define POST_OP_FORMULAS(X)                                                                        \
    X(CVY_RELU, vf_select(vf_eq(a, vf_set(0.0f)), rectify(x), leak(x, a)))                         \
    X(CVY_ABS, vf_abs(x))                                                                          \
    X(CVY_CLIP, clip(x, a, b))                                                                     \
    X(CVY_CLIP_V2, clip(x, a, b))                                                                  \
    X(CVY_ELU, vf_select(vf_lt(vf_set(0.0f), x), x, vf_mul(a, vf_expm1(x))))                       \
    X(CVY_EXP, vf_exp(x))                                                                          \
    X(CVY_GELU_ERF, gelu_erf(x))                                                                   \
    X(CVY_GELU_TANH, gelu_tanh(x))                                                                 \
    X(CVY_HARDSIGMOID, hardsigmoid(x, a, b))                                                       \
    X(CVY_HARDSWISH, vf_mul(x, hardsigmoid(x, a, b)))                                              \
    X(CVY_LINEAR, vf_fma(a, x, b))                                                                 \
    X(CVY_LOG, vf_log(x))                                                                          \
    X(CVY_LOGISTIC, logistic(x))                                                                   \
    X(CVY_MISH, mish(x))                                                                           \
    X(CVY_POW, keep_nan(x, vf_mul(a, vf_pow(x, b))))                                               \
    X(CVY_ROUND, vf_round(x))                                                                      \
    X(CVY_SOFT_RELU, vf_div(softplus(vf_mul(a, x)), a))                                            \
    X(CVY_SQRT, vf_sqrt(x))                                                                        \
    X(CVY_SQUARE, vf_mul(x, x))                                                                    \
    X(CVY_SWISH, vf_mul(x, logistic(vf_mul(a, x))))                                                \
    X(CVY_TANH, vf_tanh(x))                                                                        \
    X(CVY_SUM, vf_add(x, y))                                                                       \
    X(CVY_ADD, vf_add(x, y))                                                                       \
    X(CVY_SUB, vf_sub(x, y))                                                                       \
    X(CVY_MUL, vf_mul(x, y))                                                                       \
    X(CVY_DIV, vf_div(x, y))                                                                       \
    X(CVY_MIN, keep_nan(y, vf_min(y, x)))                                                          \
    X(CVY_MAX, keep_nan(y, vf_max(y, x)))                                                          \
    X(CVY_EQ, vf_select(vf_eq(x, y), vf_set(1.0f), vf_set(0.0f)))                                  \
    X(CVY_NE, vf_select(vf_eq(x, y), vf_set(0.0f), vf_set(1.0f)))                                  \
    X(CVY_LT, vf_select(vf_lt(x, y), vf_set(1.0f), vf_set(0.0f)))                                  \
    X(CVY_LE, vf_select(vf_le(x, y), vf_set(1.0f), vf_set(0.0f)))                                  \
    X(CVY_GT, vf_select(vf_lt(y, x), vf_set(1.0f), vf_set(0.0f)))                                  \
    X(CVY_GE, vf_select(vf_le(y, x), vf_set(1.0f), vf_set(0.0f)))                                  \
    X(CVY_PRELU, leak(x, y))

#ifdef FORMULA

FORMULA vf keep_nan(vf x, vf otherwise)
{
    return vf_select(vf_eq(x, x), otherwise, x);
}

FORMULA vf rectify(vf x)
{
    return vf_max(vf_set(0.0f), x);
}

FORMULA vf leak(vf x, vf slope)
{
    return vf_select(vf_lt(vf_set(0.0f), x), x, vf_mul(slope, x));
}

FORMULA vf clip(vf x, vf low, vf high)
{
    return vf_min(high, vf_max(low, x));
}

FORMULA vf hardsigmoid(vf x, vf a, vf b)
{
    return clip(vf_fma(a, x, b), vf_set(0.0f), vf_set(1.0f));
}

FORMULA vf logistic(vf x)
{
    const vf e = vf_decay(x), one = vf_set(1.0f);
    return vf_ratio(vf_select(vf_lt(x, vf_set(0.0f)), e, one), vf_add(one, e));
}

FORMULA vf softplus(vf x)
{
    return vf_add(rectify(x), vf_log1p(vf_decay(x)));
}

/* tanh(softplus(x)) = n / (n + 2), with n = e^x (e^x + 2). From x = 20 on that rounds to 1. */
FORMULA vf mish(vf x)
{
    const vf e = vf_exp(vf_min(vf_set(20.0f), x)), two = vf_set(2.0f);
    const vf n = vf_mul(e, vf_add(e, two));
    return vf_mul(x, vf_ratio(n, vf_add(n, two)));
}

/* The normal distribution's tail is erfc(|x| / sqrt 2) / 2, here by Abramowitz and Stegun's 7.1.26,
 * with an absolute error of 7.5e-8. */
FORMULA vf gelu_erf(vf x)
{
    const vf one = vf_set(1.0f), t = vf_ratio(one, vf_fma(vf_abs(x), vf_set(0.23164189f), one));
    vf series = vf_fma(vf_set(0.5307027145f), t, vf_set(-0.7265760135f));

    series = vf_fma(series, t, vf_set(0.7107068705f));
    series = vf_fma(series, t, vf_set(-0.142248368f));
    series = vf_fma(series, t, vf_set(0.127414796f));

    const vf tail = vf_mul(vf_mul(series, t), vf_decay(vf_mul(vf_mul(x, vf_set(0.5f)), x)));
    return vf_mul(x, vf_select(vf_lt(x, vf_set(0.0f)), tail, vf_sub(one, tail)));
}

/* (1 + tanh(u)) / 2 = logistic(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3). */
FORMULA vf gelu_tanh(vf x)
{
    const vf cubic = vf_fma(vf_mul(x, x), vf_set(0.071354816f), vf_set(1.5957691f));
    return vf_mul(x, logistic(vf_mul(x, cubic)));
}

#endif
