/* Takes accumulators to dst, in any layout, by way of shared memory: STORE_THREADS threads put down
 * their fragments of STORE_CHANNELS channels, and each then takes THREAD_CHANNELS of them through
 * the epilogue, for one pixel after another. */

#define STAGE_PITCH (STORE_CHANNELS + 4) /* words; spreads a fragment over all banks */
#define CHANNEL_THREADS (STORE_CHANNELS / THREAD_CHANNELS)
#define PIXEL_THREADS (STORE_THREADS / CHANNEL_THREADS)

/* A warp's 16 x 8 fragment, as the matrix units hold it: lane l has the rows l / 4 and l / 4 + 8 of
 * the columns l % 4 * 2 and the next. */
DEVICE void stage_fragment(LOCAL u32 *staged, int channel, int pixel, int lane, const acc_t *acc)
{
    LOCAL u32 *at = staged + (pixel + lane % 4 * 2) * STAGE_PITCH + channel + lane / 4;
    UNROLL
    for (int i = 0; i < 4; i++)
        at[i % 2 * STAGE_PITCH + i / 2 * 8] = acc_to_bits(acc[i]);
}

/* Returns whether a position is a pixel of dst, and moves `address` there from the first pixel. */
DEVICE bool locate_pixel(const Gemm *g, int position, GLOBAL char **address)
{
    int row = position;
    const int w = WIDENED ? peel(&row, g->grid[2]) : 0;

    if (DST_PIXELS_EVEN) {
        *address += (u64)(u32)(WIDENED ? row * g->out_w + w : position) * g->pixel_bytes;
    } else {
        const Point at = point_at(g, position);
        *address += (at.batch * g->dst.batch + at.axis[0] * g->dst.axis[0] +
                     at.axis[1] * g->dst.axis[1] + at.axis[2] * g->dst.axis[2]) *
                    SIZE_OF(DST_TYPE);
    }
    return (position < g->positions) & (!WIDENED || w < g->out_w);
}

DEVICE s64 channel_index(const Gemm *g, int channel)
{
    const int in_group = DST_SPLITS_GROUPS ? peel(&channel, g->group_oc) : channel;
    return (DST_SPLITS_GROUPS ? channel * g->dst.group : 0) +
           (DST_CHANNELS_LAST ? in_group : in_group * g->dst.channel);
}

/* One thread's share. Neighbouring threads write neighbouring bytes. */
typedef struct {
    int pixel, staged_channel;
    int channel, count; /* the first over all groups, and how many exist */
    Channel values[THREAD_CHANNELS];
} Writer;

/* Call it early: it loads the channels' values. */
DEVICE Writer open_writer(const Gemm *g, const Epilogue *e, int set, int first_channel, u32 thread)
{
    Writer w;
    w.pixel = DST_CHANNELS_LAST ? thread / CHANNEL_THREADS : thread % PIXEL_THREADS;
    w.staged_channel =
        (DST_CHANNELS_LAST ? thread % CHANNEL_THREADS : thread / PIXEL_THREADS) * THREAD_CHANNELS;
    w.channel = set * g->set_oc + first_channel + w.staged_channel;
    w.count = g->set_oc - first_channel - w.staged_channel;
    UNROLL
    for (int i = 0; i < THREAD_CHANNELS; i++)
        w.values[i] = load_channel(e, i / DST_VECTOR * DST_VECTOR < w.count ? w.channel + i : 0);
    return w;
}

DEVICE Site site_at(const Gemm *g, int position, int channel)
{
    const Point at = point_at(g, position);
    const Site site = {at.batch, channel, {at.axis[0], at.axis[1], at.axis[2]}};
    return site;
}

/* Finishes and stores the staged `pixels`, the first of which is at `position`. */
DEVICE void write_staged(const Gemm *g, const Epilogue *e, const Writer *w, GLOBAL char *dst,
                         LOCAL const u32 *staged, int position, int pixels)
{
    UNROLL
    for (int first = 0; first < pixels; first += PIXEL_THREADS) {
        const int pixel = first + w->pixel;
        GLOBAL char *at = dst;
        if (!locate_pixel(g, position + pixel, &at) ||
            (first + PIXEL_THREADS > pixels && pixel >= pixels))
            continue;

        Operands operands[THREAD_CHANNELS];
        acc_t acc[THREAD_CHANNELS];
        UNROLL
        for (int c = 0; c < THREAD_CHANNELS; c += DST_VECTOR) {
            if (c < w->count)
                load_operands(e, site_at(g, position + pixel, w->channel + c), DST_VECTOR,
                              operands + c);
        }
        UNROLL
        for (int c = 0; c < THREAD_CHANNELS; c += 4) {
            const Vector v = to_vector(
                *(LOCAL const uint4 *)(staged + pixel * STAGE_PITCH + w->staged_channel + c));
            UNROLL
            for (int i = 0; i < 4; i++)
                acc[c + i] = bits_to_acc(v.word[i]);
        }
        UNROLL
        for (int c = 0; c < THREAD_CHANNELS; c += DST_VECTOR) {
            float x[DST_VECTOR];
            UNROLL
            for (int i = 0; i < DST_VECTOR; i++)
                x[i] = finish(e, w->values[c + i], acc[c + i], operands + c + i);
            if (c < w->count)
                store_vector(DST_VECTOR * SIZE_OF(DST_TYPE),
                             at + channel_index(g, w->channel + c) * SIZE_OF(DST_TYPE),
                             floats_to_vector(STORE_TYPE, x, DST_VECTOR));
        }
    }
}
