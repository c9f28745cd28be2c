/* A warpgroup's epilogue, for one block of 64 channels by OWN_PIXELS. It passes through two buffers
 * in shared memory by turns, in batches of BATCH_PIXELS, so that one barrier a batch is enough. */

typedef struct {
    const TensorMap *map;
    char *dst;
    uint4 *buffers;
    int barrier;
    u32 thread, turn;
} Output;

DEVICE uint4 *next_buffer(Output *out)
{
    out->turn ^= 1;
    return out->buffers + out->turn * (BUFFER_BYTES / 16);
}

#if STORE == STORE_STAGED

typedef Writer BlockWriter;

DEVICE BlockWriter open_block(const Gemm *g, const Epilogue *e, int set, int channel, u32 thread)
{
    return open_writer(g, e, set, channel, thread);
}

DEVICE void store_block(const Gemm *g, const Epilogue *e, const BlockWriter *w, Output *out,
                        const acc_t *acc, int position)
{
    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += BATCH_PIXELS) {
        const int pixels = min(BATCH_PIXELS, OWN_PIXELS - first);
        u32 *staged = (u32 *)next_buffer(out);
        UNROLL
        for (int pixel = 0; pixel < pixels; pixel += 8)
            stage_fragment(staged, out->thread / 32 * 16, pixel, out->thread % 32,
                           acc + (first + pixel) / 2);
        sync_threads(out->barrier, 128);
        write_staged(g, e, w, out->dst, staged, position + first, pixels);
    }
}

#else

/* For 16-bit channels-last dst and post-ops without operands: values are finished in the registers
 * that accumulated them, and shared memory only transposes them. A buffer is [pixel][64 channels],
 * in the copy engine's 128-byte swizzle. */

typedef struct {
    int set, channel;
    Channel rows[2];
} BlockWriter;

DEVICE BlockWriter open_block(const Gemm *g, const Epilogue *e, int set, int channel, u32 thread)
{
    BlockWriter w;
    w.set = set;
    w.channel = channel;
    UNROLL
    for (int i = 0; i < 2; i++) {
        const int row = channel + thread / 32 * 16 + thread % 32 / 4 + 8 * i;
        w.rows[i] = load_channel(e, row < g->set_oc ? set * g->set_oc + row : 0);
    }
    return w;
}

DEVICE u32 swizzled(u32 pixel, u32 chunk)
{
    return pixel * 8 + (chunk ^ pixel % 8);
}

DEVICE void copy_out(const Gemm *g, const BlockWriter *w, const Output *out, const uint4 *buffer,
                     int position, int pixels)
{
    const u32 chunk = out->thread % 8, pixel = out->thread / 8;
    const int channel = w->channel + chunk * 8;
    char *dst = out->dst + 2 * channel_index(g, w->set * g->set_oc + channel);

    uint4 rows[(BATCH_PIXELS + 15) / 16];
    UNROLL
    for (int i = 0; 16 * i < pixels; i++) {
        if (16 * i + 16 <= pixels || pixel < 8)
            rows[i] = buffer[swizzled(pixel, chunk) + 16 * 8 * i];
    }
    UNROLL
    for (int i = 0; 16 * i < pixels; i++) {
        GLOBAL char *at = dst;
        const bool exists = locate_pixel(g, position + 16 * i + pixel, &at);
        store_if(exists & (channel < g->set_oc) & (16 * i + 16 <= pixels || pixel < 8), at,
                 rows[i]);
    }
}

DEVICE void store_block(const Gemm *g, const Epilogue *e, const BlockWriter *w, Output *out,
                        const acc_t *acc, int position)
{
    const u32 warp = out->thread / 32, lane = out->thread % 32;

    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += BATCH_PIXELS) {
        const int pixels = min(BATCH_PIXELS, OWN_PIXELS - first);
        const uint4 *buffer = next_buffer(out);
        const u32 row = shared_address(buffer + swizzled(lane % 8, warp * 2 + lane / 8 % 2));

        UNROLL
        for (int pixel = 0; pixel < pixels; pixel += 8) {
            const acc_t *fragment = acc + (first + pixel) / 2;
            u32 pairs[2];
            UNROLL
            for (int i = 0; i < 2; i++)
                pairs[i] = pair_to_bits(DST_TYPE, finish(e, w->rows[i], fragment[2 * i], 0),
                                        finish(e, w->rows[i], fragment[2 * i + 1], 0));
            store_transposed(row + pixel * 128, pairs[0], pairs[1]);
        }
        if (STORE == STORE_BULK) {
            fence_async();
            AWAIT_STORES(0); /* frees the other buffer */
        }
        sync_threads(out->barrier, 128);
        if (STORE != STORE_BULK)
            copy_out(g, w, out, buffer, position + first, pixels);
        else if (out->thread == 0)
            store_rows(out->map, shared_address(buffer), w->channel, w->set, position + first);
    }
}

#endif
