/* Depthwise forward on the matrix units. A warp takes 8 channels of a tile, and multiplies a line
 * of pixels by two taps at a time, each of them a diagonal matrix. Only an eighth of the products
 * count, but those come faster than FMA's. A row of src is loaded once for all of kh.
 *
 * Element i of a fragment is channel 2 * (lane % 4) + i % 2 of pixel lane / 4 + 8 * (i / 2). */

#define PATCH_H (LINES + KERNEL_H - 1)
#define PATCH_W (RUN + KERNEL_W - 1)
#define PITCH 5 /* chunks; odd, so that 8 pixels cover all banks */

/* For two taps, or for the last of an odd number. `first` is the first tap's first pixel. */
DEVICE Vector load_pixels(LOCAL const uint4 *first, int taps, u32 lane)
{
    Vector v = zero_vector();
#ifdef MMA
    LOCAL const uint4 *row = first + (lane % 16 + lane / 16) * PITCH;

    if (taps == 2)
        return load_matrices(row);
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(v.word[0]), "=r"(v.word[1])
                 : "r"(shared_address(row))
                 : "memory");
#else
    UNROLL
    for (int i = 0; i < 2 * taps; i++)
        v.word[i] = ((LOCAL const u32 *)(first + (lane / 4 + i % 2 * 8 + i / 2) * PITCH))[lane % 4];
#endif
    return v;
}

/* The lane's part of a tap's matrix. Without the matrix units, its two channels' weights. */
DEVICE u32 load_tap(GLOBAL const char *weights, int tap, u32 lane)
{
    const u32 both = load_bits(S32, weights + lane % 4 * 4, tap * (WEIGHTS_PITCH / 2));
#ifdef MMA
    return both & (lane % 4 == lane / 8 ? 0xffffu << lane / 4 % 2 * 16 : 0u);
#else
    return both;
#endif
}

DEVICE void multiply_taps(float acc[4], Vector pixels, const u32 *taps, int count)
{
#ifdef MMA
    if (count == 2)
        multiply_matrices(acc, pixels, taps[0], taps[1]);
    else
        asm(HALF_MMA " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
            : "r"(pixels.word[0]), "r"(pixels.word[1]), "r"(taps[0]));
#else
    UNROLL
    for (int i = 0; i < 4 * count; i++)
        acc[i % 4] = fmaf(bits_to_float(SRC_TYPE, vector_bits(SRC_TYPE, pixels, i)),
                          bits_to_float(SRC_TYPE, taps[i / 4] >> i % 2 * 16), acc[i % 4]);
#endif
}

/* Results pass through shared memory, so that a pixel's channels reach dst in one piece. */
DEVICE void finish_line(const Tiling *t, const Epilogue *e, const Channel *channels, Site at,
                        const float acc[4], LOCAL u32 *to)
{
    UNROLL
    for (int i = 0; i < 4; i += 2, at.axis[2] += 8) {
        Operands operands[2] = {{{0u}}};

        if (at.axis[1] < t->out[1] && at.axis[2] < t->out[2])
            load_operands(e, at, 2, operands);
        to[16 * i * PITCH] = pair_to_bits(DST_TYPE, finish(e, channels[0], acc[i], operands),
                                          finish(e, channels[1], acc[i + 1], operands + 1));
    }
}

/* Two lines at a time. */
DEVICE void copy_out(const Tiling *t, Tile tile, int first_channel, LOCAL const uint4 *results,
                     GLOBAL char *dst)
{
    const u32 pixel = (u32)THREAD_ID / 4, chunk = (u32)THREAD_ID % 4;
    const int channel = first_channel + 8 * chunk;
    const int h = tile.axis[1] + pixel / RUN, w = tile.axis[2] + pixel % RUN;
    const int lines = min(LINES - (int)(pixel / RUN), t->out[1] - h);

    if (channel >= t->channels || w >= t->out[2])
        return;
    results += pixel * PITCH + chunk;
    dst += element_index(t->dst, tile.batch, channel, 0, 0, h, w) * 2;
    UNROLL
    for (int line = 0; line < LINES; line += 2, dst += 4 * t->dst.axis[1]) {
        if (line < lines)
            store_vector(16, dst, to_vector(results[line * RUN * PITCH]));
    }
}

KERNEL(THREADS, BLOCKS_PER_UNIT)
diagonal(BUFFER(src), BUFFER(weights), BUFFER(dst), const Tiling tiling, EPILOGUE_PARAMS)
{
    SHARED(patch, (PATCH_H * PATCH_W + LINES * RUN) * PITCH * 16);
    OPEN_EPILOGUE(e);
    LOCAL uint4 *const results = patch + PATCH_H * PATCH_W * PITCH;
    const Tiling t = tiling;
    const Patch shape = {PATCH_H, PATCH_W, TILE_CHANNELS, PITCH * 16, 2, 8, false};
    const u32 lane = (u32)THREAD_ID % 32, warp = (u32)THREAD_ID / 32;
    int index = BLOCK_ID;
    const int first = peel(&index, t.channel_tiles) * TILE_CHANNELS;
    /* A warp past the last channel has nothing stored. */
    const int own = min(first + (int)warp * 8, t.channels - 8);
    const Tile tile = tile_at(&t, index);
    Site at = {tile.batch, own + lane % 4 * 2, {0, tile.axis[1], tile.axis[2] + lane / 4}};
    LOCAL u32 *const finished = (LOCAL u32 *)(results + lane / 4 * PITCH + warp) + lane % 4;
    u32 taps[KERNEL_H * KERNEL_W];
    float acc[LINES][4] = {{0.0f}};

    await_previous_launch();
    fetch_patch(shape,
                plane_at(ADDRESS(src) + first * 2, SRC_TYPE, t.src, t.in, tile.batch, 0,
                         t.channels - first),
                tile.axis[1] - t.pad[1], tile.axis[2] - t.pad[2], patch);
    UNROLL
    for (int i = 0; i < KERNEL_H * KERNEL_W; i++)
        taps[i] = load_tap(ADDRESS(weights) + own * 2, i, lane);

    const Channel channels[2] = {load_channel(e, at.channel), load_channel(e, at.channel + 1)};
    await_patches();
    UNROLL
    for (int row = 0; row < PATCH_H; row++) {
        const int done = row - (KERNEL_H - 1);
        UNROLL
        for (int kw = 0; kw < KERNEL_W; kw += 2) {
            const int count = min(2, KERNEL_W - kw);
            const Vector pixels =
                load_pixels(patch + warp + (row * PATCH_W + kw) * PITCH, count, lane);
            UNROLL
            for (int kh = KERNEL_H - 1; kh >= 0; kh--) {
                if (row - kh >= 0 && row - kh < LINES)
                    multiply_taps(acc[row - kh], pixels, taps + kh * KERNEL_W + kw, count);
            }
        }
        if (done >= 0) {
            finish_line(&t, e, channels, at, acc[done], finished + done * RUN * PITCH * 4);
            at.axis[1]++;
        }
    }
    BARRIER();
    copy_out(&t, tile, first, results, ADDRESS(dst));
}
