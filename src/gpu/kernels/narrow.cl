/* A transposed convolution with few output channels, in one launch.
 *
 * On H and W, with o + pad = m * stride + j and k + lead = t * stride + j, the position m takes the
 * pixels m - t of src, whatever the phase j. So this is a matrix product with a row for each phase
 * and channel of dst, and a column for each position. Weights outside the kernel are zeros.
 *
 * A block takes a tile of positions in one plane of dst. A step brings STAGE_CHUNKS of the channels
 * into shared memory: the patch of src that the tile meets, and the weights of one kd. */

#define ROWS (STRIDE_H * STRIDE_W * OC)
#define TAP_ROWS (A_FRAGMENTS * 16)
#define TAPS (TAPS_H * TAPS_W)
#define PATCH_H (TILE_H + TAPS_H - 1)
#define PITCH (STAGE_CHUNKS | 1) /* odd, so that 8 rows cover all banks */
#define CHUNK_ELEMENTS (16 / SIZE_OF(SRC_TYPE))

/* See args_t in jit/narrow.c. The tiling's padding includes the lead. */
typedef struct {
    Tiling tiling;
    int lead[3];
} Narrow;

/* From the GEMM form, as [tap of W][tap of H][row], with the taps reversed so that they run the
 * way the patch does. */
DEVICE void fetch_weights(const Narrow *a, GLOBAL const char *weights, int kd, int chunk,
                          LOCAL uint4 *staged)
{
    for (u32 i = THREAD_ID; i < TAPS * ROWS; i += THREADS) {
        const u32 row = i % ROWS, tap = i / ROWS, t = TAPS - 1 - tap;
        const u32 kh = t % TAPS_H * STRIDE_H + row / OC / STRIDE_W - a->lead[1];
        const u32 kw = t / TAPS_H * STRIDE_W + row / OC % STRIDE_W - a->lead[2];
        const int first = (((kd * KERNEL_H + kh) * KERNEL_W + kw) * CHUNKS + chunk) * 64 + row % OC;
        const bool exists = (kh < KERNEL_H) & (kw < KERNEL_W);

        UNROLL
        for (int c = 0; c < STAGE_CHUNKS; c++) {
            LOCAL uint4 *to = staged + (tap * TAP_ROWS + row) * PITCH + c;
            GLOBAL const char *from = weights + ((s64)first + c * 64) * 16;

            if (SM >= 80)
                copy_async(16, (LOCAL char *)to, from, exists);
            else
                *to = from_vector(exists ? load_vector(16, from) : zero_vector());
        }
    }
}

/* The taps of H are a step's SHIFTS, and so share their loads from the patch. */
DEVICE void multiply(float acc[A_FRAGMENTS][B_FRAGMENTS][4], LOCAL const uint4 *weights,
                     LOCAL const uint4 *pixels, int lane)
{
    UNROLL_STEPS
    for (int step = 0; step < TAPS_W * STAGE_CHUNKS; step += STEP_CHUNKS) {
        const int w = step / STAGE_CHUNKS, chunk = step % STAGE_CHUNKS;
        const Panel a = {weights + w * TAPS_H * TAP_ROWS * PITCH + chunk, PITCH, 1};
        const Panel b = {pixels + w * PITCH + chunk, PITCH, 1};
        matrix_step(acc, a, b, lane);
    }
}

DEVICE void store_lines(const Tiling *a, const Epilogue *e, Tile tile, GLOBAL char *dst,
                        float acc[A_FRAGMENTS][B_FRAGMENTS][4], int first_line, u32 lane)
{
    UNROLL
    for (int i = 0; i < 2 * A_FRAGMENTS; i++) {
        const u32 row = 8 * i + lane / 4;
        const int top = (tile.axis[1] + (TILE_H > 1 ? first_line : 0)) * STRIDE_H +
                        row / OC / STRIDE_W - a->pad[1];
        const int left =
            (tile.axis[2] + (TILE_H > 1 ? 0 : RUN * first_line) + lane % 4 * 2) * STRIDE_W +
            row / OC % STRIDE_W - a->pad[2];
        const Channel channel = load_channel(e, row % OC);
        const s64 first = element_index(a->dst, tile.batch, 0, row % OC, tile.axis[0], top, left);

        UNROLL
        for (int j = 0; j < 2 * B_FRAGMENTS && 8 * i < ROWS; j++) {
            const int down = TILE_H > 1 ? j / 4 * STRIDE_H : 0;
            const int right = ((TILE_H > 1 ? j / 2 % 2 : j / 2) * 8 + j % 2) * STRIDE_W;
            const Site at = {tile.batch, row % OC, {tile.axis[0], top + down, left + right}};
            Operands operands;

            if (row >= ROWS || (u32)(top + down) >= (u32)a->out[1] ||
                (u32)(left + right) >= (u32)a->out[2])
                continue;
            load_operands(e, at, 1, &operands);
            store_float(DST_TYPE, dst, first + down * a->dst.axis[1] + right * a->dst.axis[2],
                        finish(e, channel, acc[i / 2][j / 2][i % 2 * 2 + j % 2], &operands));
        }
    }
}

KERNEL(THREADS, BLOCKS_PER_UNIT)
narrow(BUFFER(src), BUFFER(weights), BUFFER(dst), const Narrow args, EPILOGUE_PARAMS)
{
    SHARED(patch, (PATCH_H * PATCH_W + TAPS * TAP_ROWS) * PITCH * 16);
    OPEN_EPILOGUE(e);
    LOCAL uint4 *const staged_weights = patch + PATCH_H * PATCH_W * PITCH;
    const Narrow a = args;
    const Tiling *t = &a.tiling;
    const Patch shape = {PATCH_H,           PATCH_W,           STAGE_CHUNKS * CHUNK_ELEMENTS,
                         PITCH * 16,        SIZE_OF(SRC_TYPE), SRC_VECTOR,
                         SRC_CHANNELS_FIRST};
    const u32 lane = (u32)THREAD_ID % 32, first_line = (u32)THREAD_ID / 32 * (B_FRAGMENTS / 2);
    float acc[A_FRAGMENTS][B_FRAGMENTS][4] = {{{0.0f}}};
    Tile tile = tile_at(t, BLOCK_ID);

    tile.axis[1] += (u32)t->pad[1] / STRIDE_H;
    tile.axis[2] += (u32)t->pad[2] / STRIDE_W;
    await_previous_launch();
    /* PoCL miscompiles barriers that a step can skip. */
    NO_UNROLL
    for (u32 step = 0; step < KERNEL_D * CHUNKS; step += STAGE_CHUNKS) {
        const int kd = step / CHUNKS, chunk = step % CHUNKS, channel = chunk * CHUNK_ELEMENTS;
        const u32 reach = tile.axis[0] + t->pad[0] - kd * SPACING_D;
        const bool meets =
            (int)reach >= 0 && reach % STRIDE_D == 0 && reach / STRIDE_D < (u32)t->in[0];
        GLOBAL const char *src = ADDRESS(src) + channel * t->src.channel * SIZE_OF(SRC_TYPE);

        if (meets) {
            fetch_weights(&a, ADDRESS(weights), kd, chunk, staged_weights);
            fetch_patch(
                shape,
                plane_at(src, SRC_TYPE, t->src, t->in, tile.batch, reach / STRIDE_D, IC - channel),
                tile.axis[1] - (TAPS_H - 1), tile.axis[2] - (TAPS_W - 1), patch);
        }
        await_patches();
        if (meets)
            multiply(acc, staged_weights, patch + first_line * B_PAIR_PITCH * PITCH, lane);
        BARRIER();
    }
    store_lines(t, e, tile, ADDRESS(dst), acc, first_line, lane);
}
