/* The operations that common/formulas.h is written against, on one float. The GPU's kernels use
 * this text too, after their dialect has given the functions their C names. */

typedef float vf;

#define vf_set(x) (x)
#define vf_add(a, b) ((a) + (b))
#define vf_sub(a, b) ((a) - (b))
#define vf_mul(a, b) ((a) * (b))
#define vf_div(a, b) ((a) / (b))
#define vf_fma(a, b, c) fmaf(a, b, c)
#define vf_abs(x) fabsf(x)
#define vf_sqrt(x) sqrtf(x)
#define vf_round(x) rintf(x)

/* Comparisons are false if either side is NaN, and their result goes only to vf_select. */
#define vf_eq(a, b) ((a) == (b))
#define vf_lt(a, b) ((a) < (b))
#define vf_le(a, b) ((a) <= (b))
#define vf_select(condition, a, b) ((condition) ? (a) : (b))

/* NaN if x is NaN. Either side may come back if `bound` is. */
#ifndef vf_max
#define vf_max(bound, x) ((bound) > (x) ? (bound) : (x))
#define vf_min(bound, x) ((bound) < (x) ? (bound) : (x))
#endif

/* These need only be within a few units of the last place of 1, and may give 0 in place of a
 * subnormal number. A ratio's divisor is at least 1. */
#ifndef vf_decay
#define vf_decay(x) expf(-fabsf(x))
#define vf_ratio(a, b) ((a) / (b))
#endif

#define vf_exp(x) expf(x)
#define vf_expm1(x) expm1f(x)
#define vf_log(x) logf(x)
#define vf_log1p(x) log1pf(x)
#define vf_tanh(x) tanhf(x)
#define vf_pow(x, y) powf(x, y)
