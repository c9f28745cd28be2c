/* The transcendental functions that common/formulas.h needs. */
#ifndef CVY_CPU_SIMD_FUNCTIONS_H
#define CVY_CPU_SIMD_FUNCTIONS_H

INLINE vf polynomial(vf x, const float *highest_first, int count)
{
    vf sum = vf_set(highest_first[0]);

    UNROLL
    for (int i = 1; i < count; i++)
        sum = vf_fma(sum, x, vf_set(highest_first[i]));
    return sum;
}

constexpr float LOG2_E = 1.44269504F;

/* The first part of ln 2 is short enough for its product with n to be exact. */
INLINE vf less_ln2_times(vf x, vf n)
{
    return vf_fma(n, vf_set(2.12194440e-4F), vf_fma(n, vf_set(-0.693359375F), x));
}

/* e^x = 2^n (1 + result), by Taylor's series on |x - n ln 2| <= ln 2 / 2. */
INLINE vf exp_fraction(vf x, vi *n)
{
    static const float series[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F};
    const vf whole = vf_round(x * LOG2_E), r = less_ln2_times(x, whole);

    *n = vi_nearest(whole);
    return vf_fma(polynomial(r, series, COUNT_OF(series)), r * r, r);
}

INLINE vf power_of_two(vi n)
{
    return (vf)(((vu)n + 127) << 23);
}

/* In two factors, so that results overflow and underflow where they should. */
INLINE vf vf_exp(vf x)
{
    vi n;
    const vf fraction = exp_fraction(vf_clamp(x, vf_set(-105.0F), vf_set(89.0F)), &n);

    return (fraction + 1.0F) * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

/* e^-|x|, in half the instructions: it cannot overflow, and is 0 in place of a subnormal number.
 * Adding ROUNDER leaves n + 127 in the lowest bits. The series is minimax, within 1e-7. */
INLINE vf vf_decay(vf x)
{
    static const float series[] = {0.00829022937F, 0.0418983921F, 0.166676402F, 0.499991447F,
                                   0.999999702F};
    constexpr float ROUNDER = 0x1.8p23F + 127;
    const vf t = vf_max(vf_set(-88.0F), (vf)((vu)x | 0x80000000));
    const vf rounded = vf_fma(t, vf_set(LOG2_E), vf_set(ROUNDER));
    const vf r = less_ln2_times(t, rounded - ROUNDER), power = (vf)((vu)rounded << 23);

    return vf_fma(polynomial(r, series, COUNT_OF(series)), r * power, power);
}

INLINE vf vf_expm1(vf x)
{
    vi n;
    const vf fraction = exp_fraction(vf_clamp(x, vf_set(-20.0F), vf_set(89.0F)), &n);
    const vf half = power_of_two((vi)((vu)n - 1)); /* a NaN's n may be the least integer */

    return vf_fma(fraction, half, half - 0.5F) * 2.0F;
}

INLINE vf vf_tanh(vf x)
{
    const vf e = vf_expm1(vf_abs(x) * -2.0F);

    return vf_with_sign(vf_abs(e / (e + 2.0F)), x);
}

LANE_BY_LANE(vf_log, logf)
LANE_BY_LANE(vf_log1p, log1pf)

static inline vf vf_pow(vf x, vf y)
{
    for (int i = 0; i < LANES; i++)
        x[i] = powf(x[i], y[i]);
    return x;
}

#endif
