/* A warp's matrix step, on operands in shared memory: acc[i][j] += A[16 i ...] * B[8 j ...], over
 * STEP_CHUNKS chunks of 16 bytes. Each acc[i][j] is a 16 x 8 fragment; see stage_fragment.
 *
 * With MMA defined, as the instruction's name, it runs on NVIDIA's tensor cores. Otherwise it is
 * their twin in FMA: the same fragments, from the same addresses, on any device. */

typedef struct {
    LOCAL const uint4 *base;
    int row_pitch, chunk_pitch; /* in chunks */
} Panel;

/* A step may add up SHIFTS products. Each takes the next fragments of A, and starts one pair of B's
 * further on. B_PAIR_PITCH counts the rows from one pair to the next. */
#ifndef SHIFTS
#define SHIFTS 1
#define B_PAIR_PITCH 16
#endif

/* The row that a lane hands to ldmatrix, of 16 rows by 2 chunks. */
DEVICE LOCAL const uint4 *a_row(Panel a, int fragment, int lane)
{
    return a.base + (fragment * 16 + lane % 16) * a.row_pitch + lane / 16 * a.chunk_pitch;
}

DEVICE LOCAL const uint4 *b_row(Panel b, int pair, int lane)
{
    return b.base + (pair * B_PAIR_PITCH + lane / 16 * 8 + lane % 8) * b.row_pitch +
           lane / 8 % 2 * b.chunk_pitch;
}

#ifdef MMA

#define STEP_CHUNKS 2

DEVICE void matrix_step(acc_t acc[A_FRAGMENTS][B_FRAGMENTS][4], Panel a, Panel b, int lane)
{
    Vector x[SHIFTS * A_FRAGMENTS], y[B_FRAGMENTS / 2 + SHIFTS - 1];
    UNROLL
    for (int i = 0; i < SHIFTS * A_FRAGMENTS; i++)
        x[i] = load_matrices(a_row(a, i, lane));
    UNROLL
    for (int j = 0; j < B_FRAGMENTS / 2 + SHIFTS - 1; j++)
        y[j] = round_for_matrix_units(SRC_TYPE, load_matrices(b_row(b, j, lane)));
    UNROLL
    for (int n = 0; n < SHIFTS * B_FRAGMENTS; n++) {
        const int shift = n / B_FRAGMENTS, j = n % B_FRAGMENTS;
        UNROLL
        for (int i = 0; i < A_FRAGMENTS; i++)
            multiply_matrices(acc[i][j], x[shift * A_FRAGMENTS + i],
                              y[j / 2 + shift].word[j % 2 * 2],
                              y[j / 2 + shift].word[j % 2 * 2 + 1]);
    }
}

#else

#define STEP_CHUNKS 1

DEVICE acc_t dot_chunks(acc_t acc, Vector x, Vector y)
{
#ifdef DP4A
    UNROLL
    for (int k = 0; k < 4; k++)
        asm(DP4A " %0, %1, %2, %0;" : "+r"(acc) : "r"(x.word[k]), "r"(y.word[k]));
#else
    UNROLL
    for (int k = 0; k < 16 / SIZE_OF(SRC_TYPE); k++) {
        const u32 a = vector_bits(A_TYPE, x, k), b = vector_bits(SRC_TYPE, y, k);
#if IS_INTEGER(SRC_TYPE)
        acc = add_acc(acc, bits_to_int(A_TYPE, a) * bits_to_int(SRC_TYPE, b));
#else
        acc = fmaf(bits_to_float(A_TYPE, a), bits_to_float(SRC_TYPE, b), acc);
#endif
    }
#endif
    return acc;
}

DEVICE void multiply_panels(acc_t acc[A_FRAGMENTS][B_FRAGMENTS][4], Panel a, Panel b, int lane)
{
    Vector x[A_FRAGMENTS * 2];
    UNROLL
    for (int i = 0; i < A_FRAGMENTS * 2; i++)
        x[i] = to_vector(*a_row(a, i / 2, i % 2 * 8 + lane / 4));
    UNROLL
    for (int j = 0; j < B_FRAGMENTS * 2; j++) {
        const Vector y = to_vector(*b_row(b, j / 4, j / 2 % 2 * 16 + lane % 4 * 2 + j % 2));
        UNROLL
        for (int i = 0; i < A_FRAGMENTS * 2; i++) {
            acc_t *sum = &acc[i / 2][j / 2][i % 2 * 2 + j % 2];
            *sum = dot_chunks(*sum, x[i], y);
        }
    }
}

DEVICE void matrix_step(acc_t acc[A_FRAGMENTS][B_FRAGMENTS][4], Panel a, Panel b, int lane)
{
    NO_UNROLL
    for (int shift = 0; shift < SHIFTS; shift++) {
        multiply_panels(acc, a, b, lane);
        a.base += A_FRAGMENTS * 16 * a.row_pitch;
        b.base += B_PAIR_PITCH * b.row_pitch;
    }
}

#endif
