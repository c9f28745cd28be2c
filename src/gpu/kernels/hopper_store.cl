/* A warpgroup's epilogue, for one block of 64 channels by OWN_PIXELS. It passes through two buffers
 * in shared memory by turns, in batches of BATCH_PIXELS, so that one barrier a batch is enough.
 *
 * open_block starts the loads of the channels' values, and settle_block is the first to need them.
 */

typedef struct {
    const TensorMap *map;
    char *dst;
    uint4 *buffers;
    int barrier;
    u32 thread;
    u32 turn; /* the buffer last used; with a residual, the pixels */
} Output;

DEVICE uint4 *next_buffer(Output *out)
{
    out->turn ^= 1;
    return out->buffers + out->turn * (BUFFER_BYTES / 16);
}

#if STORE == STORE_STAGED

typedef Writer OpenBlock, BlockWriter;
#define open_block open_writer
#define settle_block(opened) (opened)

DEVICE void store_block(const Gemm *g, const Epilogue *e, const BlockWriter *w, Output *out,
                        const acc_t *acc, int position)
{
    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += BATCH_PIXELS) {
        const int pixels = min(BATCH_PIXELS, OWN_PIXELS - first);
        u32 *staged = (u32 *)next_buffer(out);
        UNROLL
        for (int pixel = 0; pixel < pixels; pixel += 8) {
            if (STORE_CHANNELS == 64 || out->thread / 32 * 16 < STORE_CHANNELS)
                stage_fragment(staged, out->thread / 32 * 16, pixel, out->thread % 32,
                               acc + (first + pixel) / 2);
        }
        sync_threads(out->barrier, 128);
        write_staged(g, e, w, out->dst, staged, position + first, pixels);
    }
}

#else

/* For dst as narrow as src, and post-ops with no operand but a residual: values are finished in the
 * registers that accumulated them, and shared memory only rearranges them. */

typedef struct {
    int set, channel;
    ChannelBits rows[2];
    u32 weight_sums[2], share_factor;
} OpenBlock;

typedef struct {
    int set, channel;
    Channel rows[2];
    u32 interior_shares[2];
} BlockWriter;

DEVICE OpenBlock open_block(const Gemm *g, const Epilogue *e, const ZeroPoints *z, int set,
                            int channel, u32 thread)
{
    OpenBlock block;
    block.set = set;
    block.channel = channel;
    block.share_factor = share_factor(e);
    UNROLL
    for (int i = 0; i < 2; i++) {
        const int row = channel + thread / 32 * 16 + fragment_channel(thread % 32, i);
        const int loaded = set * g->set_oc + min(row, g->set_oc - 1);
        block.rows[i] = fetch_channel(e, loaded);
        block.weight_sums[i] = HAS_SRC_ZERO_POINT ? z->table[loaded] : 0u;
    }
    return block;
}

DEVICE BlockWriter settle_block(OpenBlock block)
{
    const BlockWriter w = {
        block.set,
        block.channel,
        {decode_channel(block.rows[0]), decode_channel(block.rows[1])},
        {block.share_factor * block.weight_sums[0], block.share_factor * block.weight_sums[1]}};
    return w;
}

/* x is [pixel][row], and the residual is packed as dst will be. With CLASSES, the shares have been
 * subtracted already. */
DEVICE void finish_fragment(const Epilogue *e, const BlockWriter *w, const acc_t *fragment,
                            Vector residual, float x[2][2])
{
    UNROLL
    for (int i = 0; i < 4; i++) {
        const u32 share = CLASSES ? 0u : w->interior_shares[i / 2];
        const Operands operand = {
            {vector_bits(DST_TYPE, residual, SIZE_OF(DST_TYPE) == 1 ? i % 2 * 2 + i / 2 : i)}};
        x[i % 2][i / 2] = finish(e, w->rows[i / 2], subtract_share(fragment[i], share), &operand);
    }
}

#if STORE == STORE_PLANES

/* Channels first. A buffer is [channel][pixel], and each warp writes out its own 16 channels, a
 * lane taking DST_RUN neighbouring pixels at a time. */

#define PLANE_BYTES (BUFFER_BYTES / 64)
#define PLANE_LANES                                                                                \
    (BATCH_PIXELS > 16 * DST_RUN  ? 32                                                             \
     : BATCH_PIXELS > 8 * DST_RUN ? 16                                                             \
     : BATCH_PIXELS > 4 * DST_RUN ? 8                                                              \
                                  : 4)

DEVICE void copy_out(const Gemm *g, const BlockWriter *w, const Output *out, const char *buffer,
                     int position, int pixels)
{
    const u32 row = out->thread / 32 * 16 + out->thread % 32 / PLANE_LANES;
    const int channel = w->channel + row, rows = g->set_oc - channel;
    char *dst = out->dst + channel_index(g, w->set * g->set_oc + channel) * 2;

    UNROLL
    for (int first = 0; first < pixels; first += PLANE_LANES * DST_RUN) {
        const int pixel = first + out->thread % PLANE_LANES * DST_RUN;
        const char *from = buffer + row * PLANE_BYTES + min(pixel, pixels - DST_RUN) * 2;
        char *at = dst;
        const int wanted = locate_pixel(g, position + pixel, &at) & (pixel < pixels) ? rows : 0;

        Vector runs[PLANE_LANES / 2];

        UNROLL
        for (int i = 0; i < PLANE_LANES / 2; i++)
            runs[i] = load_vector(2 * DST_RUN, from + i * 32 / PLANE_LANES * PLANE_BYTES);
        UNROLL
        for (int i = 0; i < PLANE_LANES / 2; i++, at += 32 / PLANE_LANES * 2 * g->dst.channel)
            store_if(i * 32 / PLANE_LANES < wanted, 2 * DST_RUN, at, runs[i]);
    }
}

DEVICE void store_block(const Gemm *g, const Epilogue *e, const BlockWriter *w, Output *out,
                        const acc_t *acc, int position)
{
    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += BATCH_PIXELS) {
        const int pixels = min(BATCH_PIXELS, OWN_PIXELS - first);
        const char *buffer = (const char *)next_buffer(out);
        const u32 row =
            shared_address(buffer) + (out->thread / 32 * 16 + out->thread % 16) * PLANE_BYTES;

        UNROLL
        for (int pixel = 0; pixel < pixels; pixel += 8) {
            float x[2][2];
            finish_fragment(e, w, acc + (first + pixel) / 2, zero_vector(), x);
            STORE_TWO_MATRICES("", row + 2 * pixel, pair_to_bits(DST_TYPE, x[0][0], x[1][0]),
                               pair_to_bits(DST_TYPE, x[0][1], x[1][1]));
        }
        __syncwarp();
        copy_out(g, w, out, buffer, position + first, pixels);
    }
}

#else

/* Channels last. A buffer is [pixel][64 channels], swizzled as the copy engine does it. */

#define PIXEL_CHUNKS (4 * SIZE_OF(DST_TYPE))
#define PASS_PIXELS (128 / PIXEL_CHUNKS)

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
                 16, at, to_vector(rows[first / PASS_PIXELS]));
    }
}

/* A residual is an operand that is laid out as dst is. It comes into the buffers during the
 * products, and the results take its place there, so they hold the whole tile. Each thread fetches
 * the chunks that it has just copied out. */
DEVICE void fetch_residual(const Gemm *g, const Epilogue *e, Output *out, int set,
                           int first_channel, int position)
{
    const u32 chunk = out->thread % PIXEL_CHUNKS, pixel = out->thread / PIXEL_CHUNKS;
    const int channel = first_channel + chunk * (16 / SIZE_OF(DST_TYPE));
    char *residual = (char *)e->handle[VALUE_COUNT] + e->operands.at[0].offset;

    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += PASS_PIXELS) {
        char *at = residual;
        const bool exists = locate_pixel(g, position + first + pixel, &at);
        if (first + PASS_PIXELS > OWN_PIXELS && pixel >= OWN_PIXELS - first)
            break;
        UNROLL
        for (int block = 0; block < GROUP_BLOCKS; block++)
            copy_async(16,
                       (char *)(out->buffers + swizzled(pixel, chunk) +
                                (block * OWN_PIXELS + first) * PIXEL_CHUNKS),
                       at + channel_index(g, set * g->set_oc + channel + 64 * block) *
                                SIZE_OF(DST_TYPE),
                       exists & (channel + 64 * block < g->set_oc));
    }
    commit_copies();
    out->turn = 0;
}

/* Finishes a fragment, and puts it down transposed at `row`. */
DEVICE void put_fragment(const Epilogue *e, const BlockWriter *w, const acc_t *fragment,
                         Vector residual, u32 row)
{
    float x[2][2];

    finish_fragment(e, w, fragment, residual, x);
    /* In int8 a lane's rows are neighbouring channels, which cross as one 16-bit element. */
    if (SIZE_OF(DST_TYPE) == 1)
        store_transposed(row, quad_to_bits(DST_TYPE, x[0][0], x[0][1], x[1][0], x[1][1]));
    else
        STORE_TWO_MATRICES(".trans", row, pair_to_bits(DST_TYPE, x[0][0], x[1][0]),
                           pair_to_bits(DST_TYPE, x[0][1], x[1][1]));
}

DEVICE void store_block(const Gemm *g, const Epilogue *e, const BlockWriter *w, Output *out,
                        const acc_t *acc, int position)
{
    const u32 warp = out->thread / 32, lane = out->thread % 32;
    const u32 chunk = SIZE_OF(DST_TYPE) == 1 ? warp : warp * 2 + lane / 8 % 2;

    UNROLL
    for (int first = 0; first < OWN_PIXELS; first += BATCH_PIXELS) {
        const int pixels = min(BATCH_PIXELS, OWN_PIXELS - first);
        const uint4 *buffer =
            HAS_RESIDUAL ? out->buffers + out->turn * PIXEL_CHUNKS : next_buffer(out);
        const u32 row = shared_address(buffer + swizzled(lane % 8, chunk));
        Vector residuals[BATCH_PIXELS / 8] = {};

        out->turn += HAS_RESIDUAL ? pixels : 0;
        UNROLL
        for (int pixel = 0; HAS_RESIDUAL && pixel < pixels; pixel += 8)
            residuals[pixel / 8] =
                load_transposed(SIZE_OF(DST_TYPE), row + pixel * PIXEL_CHUNKS * 16);

        UNROLL
        for (int pixel = 0; pixel < pixels; pixel += 8)
            put_fragment(e, w, acc + (first + pixel) / 2, residuals[pixel / 8],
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
#endif
