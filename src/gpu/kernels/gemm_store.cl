/* Takes accumulators to dst, in any layout, by way of shared memory: STORE_THREADS threads put down
 * their fragments of STORE_CHANNELS channels, and each then takes THREAD_CHANNELS of them through
 * the epilogue, for one pixel after another. */

#define STAGE_PITCH (STORE_CHANNELS + 4) /* words; spreads a fragment over all banks */
#define CHANNEL_THREADS (STORE_CHANNELS / THREAD_CHANNELS)
#define PIXEL_THREADS (STORE_THREADS / CHANNEL_THREADS)

/* A warp's 16 x 8 fragment is as the matrix units hold it: lane l has the rows l / 4 and l / 4 + 8
 * of the columns l % 4 * 2 and the next. This is the channel in one of those rows. */
DEVICE int fragment_channel(u32 lane, int row)
{
    return IS_INTEGER(SRC_TYPE) ? lane / 4 * 2 + row : lane / 4 + row * 8;
}

DEVICE void stage_fragment(LOCAL u32 *staged, int channel, int pixel, u32 lane, const acc_t *acc)
{
    LOCAL u32 *at = staged + (pixel + lane % 4 * 2) * STAGE_PITCH + channel;
    UNROLL
    for (int i = 0; i < 4; i++)
        at[i % 2 * STAGE_PITCH + fragment_channel(lane, i / 2)] = acc_to_bits(acc[i]);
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
    const ZeroPoints *z;
    u32 interior_shares[THREAD_CHANNELS], weights_zero_points[THREAD_CHANNELS];
} Writer;

/* Any that exists, in place of one that does not. */
DEVICE int loaded_channel(const Writer *w, int i)
{
    return i / DST_VECTOR * DST_VECTOR < w->count ? w->channel + i : 0;
}

/* Call it early: it loads the channels' values. */
DEVICE Writer open_writer(const Gemm *g, const Epilogue *e, const ZeroPoints *z, int set,
                          int first_channel, u32 thread)
{
    Writer w;
    w.pixel = DST_CHANNELS_LAST ? thread / CHANNEL_THREADS : thread % PIXEL_THREADS;
    w.staged_channel =
        (DST_CHANNELS_LAST ? thread % CHANNEL_THREADS : thread / PIXEL_THREADS) * THREAD_CHANNELS;
    w.channel = set * g->set_oc + first_channel + w.staged_channel;
    w.count = g->set_oc - first_channel - w.staged_channel;
    w.z = z;
    UNROLL
    for (int i = 0; i < THREAD_CHANNELS; i++) {
        const int channel = loaded_channel(&w, i);
        w.values[i] = load_channel(e, channel);
        w.interior_shares[i] = src_share(g, e, z, all_taps(g), channel);
        w.weights_zero_points[i] = weights_zero_point(e, channel);
    }
    return w;
}

DEVICE Site site_at(const Gemm *g, int position, int channel)
{
    const Point at = point_at(g, position);
    const Site site = {at.batch, channel, {at.axis[0], at.axis[1], at.axis[2]}};
    return site;
}

DEVICE void subtract_zero_points(const Gemm *g, const Epilogue *e, const Writer *w, int position,
                                 acc_t *acc)
{
    const Point window = window_at(g, position);
    const Taps taps = taps_inside(g, w->z, window);
    u32 shares[THREAD_CHANNELS], sum = 0;

    UNROLL
    for (int i = 0; i < THREAD_CHANNELS; i++)
        shares[i] = w->interior_shares[i];
    if (!is_interior(g, taps)) {
        UNROLL
        for (int i = 0; i < THREAD_CHANNELS; i++)
            shares[i] = src_share(g, e, w->z, taps, loaded_channel(w, i));
    }
    UNROLL
    for (int i = 0; i < THREAD_CHANNELS; i++) {
        if (HAS_WEIGHTS_ZERO_POINT && (i == 0 || MERGED))
            sum = window_sum(g, w->z, window, taps, loaded_channel(w, i));
        acc[i] = subtract_share(acc[i], shares[i] + w->weights_zero_points[i] * sum);
    }
}

/* The reduction may have been staged in SLICES, a tile apart. */
DEVICE void sum_slices(LOCAL const u32 *staged, acc_t *acc)
{
    UNROLL
    for (int slice = 0; slice < SLICES; slice++) {
        UNROLL
        for (int c = 0; c < THREAD_CHANNELS; c += 4) {
            const Vector v =
                to_vector(*(LOCAL const uint4 *)(staged + slice * TILE_PIXELS * STAGE_PITCH + c));
            UNROLL
            for (int i = 0; i < 4; i++)
                acc[c + i] =
                    slice ? add_acc(acc[c + i], bits_to_acc(v.word[i])) : bits_to_acc(v.word[i]);
        }
    }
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
        sum_slices(staged + pixel * STAGE_PITCH + w->staged_channel, acc);
        if (HAS_SRC_ZERO_POINT || HAS_WEIGHTS_ZERO_POINT)
            subtract_zero_points(g, e, w, position + pixel, acc);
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
