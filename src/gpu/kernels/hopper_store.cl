/* A warpgroup's epilogue, for one block of 64 channels by OWN_PIXELS. It passes through two buffers
 * in shared memory by turns, in batches of BATCH_PIXELS, so that one barrier a batch is enough. */

typedef struct {
    const TensorMap *map;
    char *dst;
    uint4 *buffers;
    BorderTable *borders;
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
#define open_block open_writer

DEVICE void store_block(const Gemm *g, const Epilogue *e, const BlockWriter *w, Output *out,
                        int block, const acc_t *acc, int position)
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

/* For channels-last dst as narrow as src, and post-ops without operands: values are finished in the
 * registers that accumulated them, and shared memory only transposes them. A buffer is
 * [pixel][64 channels], swizzled as the copy engine does it. */

#define PIXEL_CHUNKS (4 * SIZE_OF(DST_TYPE))
#define PASS_PIXELS (128 / PIXEL_CHUNKS)

typedef struct {
    int set, channel;
    Channel rows[2];
    u32 src_shares[2]; /* without borders */
} BlockWriter;

DEVICE BlockWriter open_block(const Gemm *g, const Epilogue *e, const ZeroPoints *z, int set,
                              int channel, u32 thread)
{
    BlockWriter w;
    w.set = set;
    w.channel = channel;
    UNROLL
    for (int i = 0; i < 2; i++) {
        const int row = channel + thread / 32 * 16 + fragment_channel(thread % 32, i);
        const int loaded = set * g->set_oc + min(row, g->set_oc - 1);
        w.rows[i] = load_channel(e, loaded);
        w.src_shares[i] = CLASSES ? 0u : src_share(g, e, z, all_taps(g), loaded);
    }
    return w;
}

DEVICE u32 swizzled(u32 pixel, u32 chunk)
{
    return pixel * PIXEL_CHUNKS + (chunk ^ pixel * PIXEL_CHUNKS / 8 % PIXEL_CHUNKS);
}

DEVICE void copy_out(const Gemm *g, const BlockWriter *w, const Output *out, const uint4 *buffer,
                     int position, int pixels)
{
    const u32 chunk = out->thread % PIXEL_CHUNKS, pixel = out->thread / PIXEL_CHUNKS;
    const int channel = w->channel + chunk * (16 / SIZE_OF(DST_TYPE));
    char *dst = out->dst + channel_index(g, w->set * g->set_oc + channel) * SIZE_OF(DST_TYPE);
    uint4 rows[(BATCH_PIXELS + PASS_PIXELS - 1) / PASS_PIXELS];

    UNROLL
    for (int first = 0; first < pixels; first += PASS_PIXELS) {
        if (first + PASS_PIXELS <= pixels || pixel < pixels - first)
            rows[first / PASS_PIXELS] = buffer[swizzled(pixel, chunk) + first * PIXEL_CHUNKS];
    }
    UNROLL
    for (int first = 0; first < pixels; first += PASS_PIXELS) {
        char *at = dst;
        const bool exists = locate_pixel(g, position + first + pixel, &at);
        store_if(exists & (channel < g->set_oc) &
                     (first + PASS_PIXELS <= pixels || pixel < pixels - first),
                 at, rows[first / PASS_PIXELS]);
    }
}

/* Finishes the fragment from `pixel` on, and puts it down transposed at `row`. */
DEVICE void put_fragment(const Epilogue *e, const BlockWriter *w, const Output *out, int block,
                         const acc_t *fragment, int pixel, u32 row)
{
    float x[2][2]; /* [pixel][row] */
    UNROLL
    for (int i = 0; i < 2; i++) {
        const uint2 shares = CLASSES ? shares_at(out->borders, block, pixel, i, out->thread)
                                     : make_uint2(w->src_shares[0], w->src_shares[1]);
        x[i][0] = finish(e, w->rows[0], subtract_share(fragment[i], shares.x), 0);
        x[i][1] = finish(e, w->rows[1], subtract_share(fragment[2 + i], shares.y), 0);
    }
    /* In int8 a lane's rows are neighbouring channels, which cross as one 16-bit element. */
    if (SIZE_OF(DST_TYPE) == 1)
        store_transposed(row, quad_to_bits(DST_TYPE, x[0][0], x[0][1], x[1][0], x[1][1]));
    else
        store_two_transposed(row, pair_to_bits(DST_TYPE, x[0][0], x[1][0]),
                             pair_to_bits(DST_TYPE, x[0][1], x[1][1]));
}

DEVICE void store_block(const Gemm *g, const Epilogue *e, const BlockWriter *w, Output *out,
                        int block, const acc_t *acc, int position)
{
    const u32 warp = out->thread / 32, lane = out->thread % 32;
    const u32 chunk = SIZE_OF(DST_TYPE) == 1 ? warp : warp * 2 + lane / 8 % 2;

    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += BATCH_PIXELS) {
        const int pixels = min(BATCH_PIXELS, OWN_PIXELS - first);
        const uint4 *buffer = next_buffer(out);
        const u32 row = shared_address(buffer + swizzled(lane % 8, chunk));

        UNROLL
        for (int pixel = 0; pixel < pixels; pixel += 8)
            put_fragment(e, w, out, block, acc + (first + pixel) / 2, first + pixel,
                         row + pixel * PIXEL_CHUNKS * 16);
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
