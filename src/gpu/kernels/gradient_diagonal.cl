/* The depthwise step of gradient_patches.cl. A warp takes 8 channels. It multiplies a line of src,
 * as two taps see it, by a line of dst, and the diagonals of that are those taps' sums. A row of
 * src is loaded once for all of kh. */

#define PAIRS ((KERNEL_W + 1) / 2)
#define SRC_PITCH (SRC_PITCH_BYTES / 16)

/* Element i of a fragment is for tap i / 2, src's channel lane / 4 and dst's 2 * (lane % 4) + i
 * % 2. */
typedef struct {
    float acc[KERNEL_H][PAIRS][4];
} Sums;

#ifdef MMA

DEVICE void multiply_patches(Sums *sums, LOCAL const uint4 *src, LOCAL const uint4 *dst)
{
    const u32 lane = (u32)THREAD_ID % 32, warp = (u32)THREAD_ID / 32;
    LOCAL const uint4 *one_tap = src + (lane / 16 * 8 + lane % 8) * SRC_PITCH + warp;
    LOCAL const uint4 *two_taps = one_tap + lane / 8 % 2 * SPACING_W * SRC_PITCH;
    Vector lines[(LINES + 1) / 2]; /* two in each */

    UNROLL
    for (int row = 0; row < PATCH_H; row++) {
        if (row % 2 == 0 && row < LINES)
            lines[row / 2] =
                load_transposed(dst + warp + (row + 1 < LINES ? lane : lane % 16) * DST_PITCH +
                                row * RUN * DST_PITCH);
        UNROLL
        for (int pair = 0; pair < PAIRS; pair++) {
            LOCAL const uint4 *from = 2 * pair + 1 < KERNEL_W ? two_taps : one_tap;
            const Vector x =
                load_transposed(from + (row * PATCH_W + 2 * pair * SPACING_W) * SRC_PITCH);
            UNROLL
            for (int kh = 0; kh < KERNEL_H; kh++) {
                const int line = row - kh * SPACING_H;
                if (line >= 0 && line < LINES)
                    multiply_matrices(sums->acc[kh][pair], x, lines[line / 2].word[line % 2 * 2],
                                      lines[line / 2].word[line % 2 * 2 + 1]);
            }
        }
    }
}

#else

/* The diagonals alone. */
DEVICE void multiply_patches(Sums *sums, LOCAL const uint4 *src, LOCAL const uint4 *dst)
{
    const int channel = THREAD_ID / 4;

    for (int pixel = 0; pixel < LINES * RUN; pixel++) {
        const float y =
            bits_to_float(TYPE, ((LOCAL const u16 *)(dst + pixel * DST_PITCH))[channel]);
        for (int i = 0; i < KERNEL_H * KERNEL_W; i++) {
            const int kh = i / KERNEL_W, kw = i % KERNEL_W;
            const int at = (pixel / RUN + kh * SPACING_H) * PATCH_W + pixel % RUN + kw * SPACING_W;
            sums->acc[kh][kw / 2][kw % 2 * 2 + channel % 2] +=
                y * bits_to_float(TYPE, ((LOCAL const u16 *)(src + at * SRC_PITCH))[channel]);
        }
    }
}

#endif

/* `first_tap` counts over all splits. */
DEVICE void store_sums(const Sums *sums, GLOBAL char *to, s64 first_tap, int first, int channels)
{
    const u32 lane = (u32)THREAD_ID % 32;
    const int channel = first + (u32)THREAD_ID / 4;

    if (lane % 4 != lane / 8 || channel >= channels)
        return;
    UNROLL
    for (int tap = 0; tap < KERNEL_H * KERNEL_W; tap++) {
        const float *pair = sums->acc[tap / KERNEL_W][tap % KERNEL_W / 2] + tap % KERNEL_W % 2 * 2;
        store_float(F32, to, (first_tap + tap) * channels + channel, lane & 4 ? pair[1] : pair[0]);
    }
}
