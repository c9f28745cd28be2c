/* Winograd's F(TILE, 3) on one axis, in place. TILE outputs y[i] = sum of d[i + k] g[k] are
 * transform_products(transform_src(d) * transform_taps(g)), with one product for each of the points
 * 0, +-sqrt(2), +-1/sqrt(2) and infinity, or of 0, +-1 and infinity. */

#define POINTS (TILE + 2)
#define ROOT_2 1.41421356f

/* A polynomial at `point` and at its opposite, from its even and odd parts. */
DEVICE void mirror(float *pair, float even, float odd, float point)
{
    pair[0] = fmaf(point, odd, even);
    pair[1] = fmaf(-point, odd, even);
}

#if TILE == 4

DEVICE void transform_src(float *v)
{
    const float d1 = v[1], d2 = v[2], d3 = v[3], d4 = v[4];
    v[0] = fmaf(-2.5f, d2, v[0] + d4);
    v[5] = fmaf(-2.5f, d3, v[5] + d1);
    mirror(v + 1, fmaf(-0.5f, d2, d4), fmaf(-0.5f, d1, d3), ROOT_2);
    mirror(v + 3, fmaf(-2.0f, d2, d4), fmaf(-2.0f, d1, d3), ROOT_2 / 2);
}

DEVICE void transform_taps(float *v)
{
    const float g0 = v[0], g1 = v[1], g2 = v[2];
    mirror(v + 1, fmaf(2.0f, g2, g0) / 6.0f, g1, ROOT_2 / 6);
    mirror(v + 3, fmaf(2.0f, g0, g2) / -3.0f, g1, -ROOT_2 / 3);
    v[5] = g2;
}

DEVICE void transform_products(float *v)
{
    const float outer_even = v[1] + v[2], outer_odd = v[1] - v[2];
    const float inner_even = v[3] + v[4], inner_odd = v[3] - v[4];
    v[0] += outer_even + inner_even;
    v[1] = ROOT_2 * fmaf(0.5f, inner_odd, outer_odd);
    v[2] = fmaf(2.0f, outer_even, 0.5f * inner_even);
    v[3] = fmaf(2 * ROOT_2, fmaf(0.125f, inner_odd, outer_odd), v[5]);
}

#else

DEVICE void transform_src(float *v)
{
    v[0] -= v[2];
    v[3] -= v[1];
    mirror(v + 1, v[2], v[1], 1.0f);
}

DEVICE void transform_taps(float *v)
{
    v[3] = v[2];
    mirror(v + 1, 0.5f * (v[0] + v[2]), v[1], 0.5f);
}

DEVICE void transform_products(float *v)
{
    v[0] += v[1] + v[2];
    v[1] += v[3] - v[2];
}

#endif

/* Applies `transform` to the first `rows` rows of a square, and then to its first `columns`. */
#define TRANSFORM_SQUARE(transform, square, rows, columns)                                         \
    do {                                                                                           \
        UNROLL                                                                                     \
        for (int h = 0; h < (rows); h++)                                                           \
            transform((square)[h]);                                                                \
        UNROLL                                                                                     \
        for (int w = 0; w < (columns); w++) {                                                      \
            float column[POINTS];                                                                  \
            UNROLL                                                                                 \
            for (int h = 0; h < POINTS; h++)                                                       \
                column[h] = (square)[h][w];                                                        \
            transform(column);                                                                     \
            UNROLL                                                                                 \
            for (int h = 0; h < POINTS; h++)                                                       \
                (square)[h][w] = column[h];                                                        \
        }                                                                                          \
    } while (0)
