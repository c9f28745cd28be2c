/* A warp's matrix step when both operands lie in shared memory with a row for each pixel: the
 * transpose of what matrix_step.cl reads. Element c of acc[i][j] is at row 16 i + 8 (c / 2) +
 * lane / 4 and column 8 j + 2 (lane % 4) + c % 2. Pitches count chunks of 16 bytes. */

#ifdef MMA

#define STEP_PIXELS 16
#define UNROLL_STEPS UNROLL

DEVICE void gradient_step(float acc[A_FRAGMENTS][B_FRAGMENTS][4], LOCAL const uint4 *a, int a_pitch,
                          LOCAL const uint4 *b, int b_pitch, u32 lane)
{
    Vector x[A_FRAGMENTS];
    UNROLL
    for (int i = 0; i < A_FRAGMENTS; i++)
        x[i] = load_transposed(a + (lane / 16 * 8 + lane % 8) * a_pitch + 2 * i + lane / 8 % 2);
    UNROLL
    for (int pair = 0; pair < B_FRAGMENTS; pair += 2) {
        const Vector y = load_transposed(b + lane % 16 * b_pitch + pair + lane / 16);
        UNROLL
        for (int n = 0; n < 2 * A_FRAGMENTS; n++)
            multiply_matrices(acc[n / 2][pair + n % 2], x[n / 2], y.word[n % 2 * 2],
                              y.word[n % 2 * 2 + 1]);
    }
}

#else

#define STEP_PIXELS 1
#define UNROLL_STEPS _Pragma("unroll 2")

DEVICE float staged_float(LOCAL const uint4 *row, u32 i)
{
    return bits_to_float(TYPE,
                         TYPE == F32 ? ((LOCAL const u32 *)row)[i] : ((LOCAL const u16 *)row)[i]);
}

DEVICE void gradient_step(float acc[A_FRAGMENTS][B_FRAGMENTS][4], LOCAL const uint4 *a, int a_pitch,
                          LOCAL const uint4 *b, int b_pitch, u32 lane)
{
    float x[2 * A_FRAGMENTS];
    UNROLL
    for (int i = 0; i < 2 * A_FRAGMENTS; i++)
        x[i] = staged_float(a, 8 * i + lane / 4);
    UNROLL
    for (int j = 0; j < 2 * B_FRAGMENTS; j++) {
        const float y = staged_float(b, j / 2 * 8 + lane % 4 * 2 + j % 2);
        UNROLL
        for (int i = 0; i < 2 * A_FRAGMENTS; i++) {
            float *sum = &acc[i / 2][j / 2][i % 2 * 2 + j % 2];
            *sum = fmaf(x[i], y, *sum);
        }
    }
}

#endif
