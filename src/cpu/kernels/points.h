/* Winograd's transforms along one axis, on six points. For any r taps g and m = 7 - r outputs
 * y[i] = sum of d[i + k] g[k],
 *
 *   y = reduce(spread(d) * evaluate(g))
 *
 * `evaluate` gives the polynomial g at each point, over the product of that point's distances to
 * the other finite ones. `spread` multiplies d by the polynomials that vanish at all points but
 * one. `reduce` sums the products, each times its point to the power i. */
#ifndef CVY_CPU_KERNELS_POINTS_H
#define CVY_CPU_KERNELS_POINTS_H

/* ---- Floats, on 0, +-sqrt(2), +-1/sqrt(2) and infinity ---- */

#define ROOT_2 1.41421356F

INLINE void plus_and_minus(vf *pair, vf even, vf odd, float point)
{
    pair[0] = vf_fma(odd, vf_set(point), even);
    pair[1] = vf_fma(odd, vf_set(-point), even);
}

INLINE void spread_axis(vf v[CVY_POINTS])
{
    const vf d[CVY_POINTS] = {v[0], v[1], v[2], v[3], v[4], v[5]};

    v[0] = vf_fma(d[2], vf_set(-2.5F), d[0] + d[4]);
    plus_and_minus(v + 1, vf_fma(d[2], vf_set(-0.5F), d[4]), vf_fma(d[1], vf_set(-0.5F), d[3]),
                   ROOT_2);
    plus_and_minus(v + 3, vf_fma(d[2], vf_set(-2.0F), d[4]), vf_fma(d[1], vf_set(-2.0F), d[3]),
                   ROOT_2 / 2);
    v[5] = vf_fma(d[3], vf_set(-2.5F), d[1] + d[5]);
}

/* The coefficients from `count` on are zero. */
INLINE void evaluate_axis(vf v[CVY_POINTS], int count)
{
    const vf g[CVY_POINTS - 1] = {v[0], v[1], v[2], v[3], v[4]};

    plus_and_minus(v + 1, (g[0] + 2.0F * g[2] + 4.0F * g[4]) * (1.0F / 6), g[1] + 2.0F * g[3],
                   ROOT_2 / 6);
    plus_and_minus(v + 3, (g[0] + 0.5F * g[2] + 0.25F * g[4]) * (-2.0F / 3), g[1] + 0.5F * g[3],
                   -ROOT_2 / 3);
    v[5] = count == 2 ? g[1] : count == 3 ? g[2] : count == 4 ? g[3] : g[4];
}

INLINE void reduce_axis(vf v[CVY_POINTS], int count)
{
    const vf far_sum = v[1] + v[2], far_difference = v[1] - v[2];
    const vf near_sum = v[3] + v[4], near_difference = v[3] - v[4];

    v[0] += far_sum + near_sum;
    v[1] = vf_fma(near_difference, vf_set(0.5F), far_difference) * ROOT_2;
    v[2] = vf_fma(far_sum, vf_set(2.0F), near_sum * 0.5F);
    v[3] = vf_fma(far_difference, vf_set(2 * ROOT_2), near_difference * (ROOT_2 / 4));
    v[4] = vf_fma(far_sum, vf_set(4.0F), near_sum * 0.25F);
    UNROLL
    for (int i = 1; i < CVY_POINTS - 1; i++)
        if (i == count - 1)
            v[i] += v[5];
}

/* ---- Integers, on 0, 1, -1, 2, -1/2 and infinity ----
 *
 * These points keep two axes of bytes within 16 bits, and have only one factor of 2 in their
 * denominators. The taps are scaled by 30, so `reduce` gives 30 y, modulo 2^32. Lanes are carried
 * as floats' bits. */

INLINE void spread_integers(vf v[CVY_POINTS])
{
    const vu16 d[] = {(vu16)v[0], (vu16)v[1], (vu16)v[2], (vu16)v[3], (vu16)v[4], (vu16)v[5]};
    const vu16 e[] = {d[2] - d[0], d[3] - d[1], d[4] - d[2], d[5] - d[3]};
    const vu16 early = 2 * e[1] - 3 * d[2], late = 2 * e[2] - 3 * d[3];

    v[0] = (vf)(2 * (e[2] - e[0]) - 3 * e[1]);
    v[1] = (vf)(late + early);
    v[2] = (vf)(late - early);
    v[3] = (vf)(2 * e[2] + e[1]);
    v[4] = (vf)(e[2] - 2 * e[1]);
    v[5] = (vf)(2 * (e[3] - e[1]) - 3 * e[2]);
}

/* No result exceeds cvy_tap_growth times the largest tap. */
INLINE void evaluate_integers(vf v[CVY_POINTS], int count)
{
    vu16 at_1 = {}, at_minus_1 = {}, at_2 = {}, at_minus_half = {}, last = {};

    UNROLL
    for (int k = 0; k < CVY_POINTS - 1; k++) {
        if (k < count) {
            last = (vu16)v[k];
            at_1 += last;
            at_minus_1 += k % 2 ? -last : last;
            at_2 += last << k;
            at_minus_half = 2 * at_minus_half + (k % 2 ? -last : last);
        }
    }
    v[0] = (vf)(15 * (vu16)v[0]);
    v[1] = (vf)(5 * -at_1);
    v[2] = (vf)(5 * at_minus_1);
    v[3] = (vf)at_2;
    v[4] = (vf)-at_minus_half;
    v[5] = (vf)(15 * last);
}

INLINE void reduce_integers(vf v[CVY_POINTS], int count)
{
    const vu m[] = {(vu)v[0], (vu)v[1], (vu)v[2], (vu)v[3], (vu)v[4], (vu)v[5]};

    UNROLL
    for (int i = 0; i < CVY_POINTS - 1; i++) {
        const vu half = m[4] << (i < count ? count - 1 - i : 0);
        const vu y = (i % 2 ? m[1] - m[2] - half : m[1] + m[2] + half) + (m[3] << i);

        v[i] = (vf)(i == 0 ? y + m[0] : i == count - 1 ? y + m[5] : y);
    }
}

/* Divides by 30 for each of one or two axes. The quotient must fit in the bits that the factors of
 * 2 leave. */
INLINE vu unscale_integers(vu x, int axes)
{
    const uint32_t inverse_of_15 = 0xeeeeeeef;

    return (vu)((vi)(x * (axes == 2 ? inverse_of_15 * inverse_of_15 : inverse_of_15)) >> axes);
}

#endif
