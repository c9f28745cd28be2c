/* The step of gradient_patches.cl for few input channels. The sums have a row for each of dst's
 * channels and a column for each tap and channel of src. The warps take fragments of 8 columns by
 * turns, and pick their elements out of the patch one by one. */

#define COLUMNS (KERNEL_H * KERNEL_W * SRC_CHANNELS)
#define A_FRAGMENTS (TILE_CHANNELS / 16)
#define B_FRAGMENTS ((COLUMNS + 31) / 32)
#define PIXEL_STEP (STRIDE_W * SRC_CHANNELS)
#define LINE_STEP (STRIDE_H * PATCH_W * SRC_CHANNELS)

/* As in gradient_step.cl. */
typedef struct {
    float acc[A_FRAGMENTS][B_FRAGMENTS][4];
} Sums;

DEVICE u32 first_column(int fragment)
{
    return fragment * 32 + (u32)THREAD_ID / 32 * 8;
}

/* A column's element of the tile's first pixel. Past the last column, that one's. */
DEVICE LOCAL const u16 *column_in(LOCAL const uint4 *patch, u32 column)
{
    const u32 n = min(column, (u32)COLUMNS - 1), tap = n / SRC_CHANNELS;
    return (LOCAL const u16 *)patch + n % SRC_CHANNELS +
           (tap / KERNEL_W * SPACING_H * PATCH_W + tap % KERNEL_W * SPACING_W) * SRC_CHANNELS;
}

DEVICE void multiply_line(Sums *sums, LOCAL const uint4 *src, LOCAL const uint4 *dst, int line)
{
    const u32 lane = (u32)THREAD_ID % 32;
#ifdef MMA
    Vector y[A_FRAGMENTS];

    UNROLL
    for (int i = 0; i < A_FRAGMENTS; i++)
        y[i] = load_transposed(dst + (line * RUN + lane / 16 * 8 + lane % 8) * DST_PITCH + 2 * i +
                               lane / 8 % 2);
    UNROLL
    for (int j = 0; j < B_FRAGMENTS; j++) {
        LOCAL const u16 *x = column_in(src, first_column(j) + lane / 4) +
                             lane % 4 * 2 * PIXEL_STEP + line * LINE_STEP;
        const u32 low = x[0] | (u32)x[PIXEL_STEP] << 16;
        const u32 high = x[8 * PIXEL_STEP] | (u32)x[9 * PIXEL_STEP] << 16;
        UNROLL
        for (int i = 0; i < A_FRAGMENTS; i++)
            multiply_matrices(sums->acc[i][j], y[i], low, high);
    }
#else
    for (int n = 0; n < RUN * A_FRAGMENTS * B_FRAGMENTS * 4; n++) {
        const int k = n % RUN, c = n / RUN % 4, j = n / RUN / 4 % B_FRAGMENTS,
                  i = n / RUN / 4 / B_FRAGMENTS;
        LOCAL const u16 *x = column_in(src, first_column(j) + lane % 4 * 2 + c % 2);
        LOCAL const u16 *y = (LOCAL const u16 *)(dst + (line * RUN + k) * DST_PITCH);
        sums->acc[i][j][c] += bits_to_float(TYPE, x[line * LINE_STEP + k * PIXEL_STEP]) *
                              bits_to_float(TYPE, y[16 * i + c / 2 * 8 + lane / 4]);
    }
#endif
}

DEVICE void multiply_patches(Sums *sums, LOCAL const uint4 *src, LOCAL const uint4 *dst)
{
    _Pragma("unroll 2") for (int line = 0; line < LINES; line++)
        multiply_line(sums, src, dst, line);
}

/* `first_tap` counts over all splits. */
DEVICE void store_sums(const Sums *sums, GLOBAL char *to, s64 first_tap, int first, int channels)
{
    const u32 lane = (u32)THREAD_ID % 32;

    UNROLL
    for (int j = 0; j < 2 * B_FRAGMENTS; j++) {
        const u32 column = first_column(j / 2) + lane % 4 * 2 + j % 2;
        const s64 index =
            ((first_tap + column / SRC_CHANNELS) * channels + first + lane / 4) * SRC_CHANNELS +
            column % SRC_CHANNELS;
        UNROLL
        for (int i = 0; i < 2 * A_FRAGMENTS; i++) {
            if (column < COLUMNS && first + 8 * i < channels)
                store_float(F32, to, index + 8 * i * SRC_CHANNELS,
                            sums->acc[i / 2][j / 2][i % 2 * 2 + j % 2]);
        }
    }
}
