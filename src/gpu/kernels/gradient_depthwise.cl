/* Depthwise backward-weights. A thread keeps the sums of VECTOR channels, for ROWS rows of the
 * kernel, in registers. Its items are runs of RUN pixels along W, so that each element of src is
 * loaded once per row and serves every tap. At the end the block adds up its threads' sums. */

#define THREADS 128
#define WINDOW ((RUN - 1) * STRIDE_W + (KERNEL_W - 1) * SPACING_W + 1)
#define BYTES (VECTOR * SIZE_OF(TYPE))

typedef struct {
    s64 src_batch, dst_batch;
    int src_group, dst_group, src_axis[2], dst_axis[2];
    int in[3], stride[2], spacing[2], pad[3], out_w;
    int channels, items, split_items;
    int channel_lanes, item_lanes;
    Divisor runs, out_h, out_d, channel_tiles, row_sets, kernel_d;
} Depthwise;

typedef struct {
    float channel[VECTOR];
} Floats;

DEVICE Floats load_floats(GLOBAL const char *at, bool inside)
{
    Vector v = zero_vector();
    Floats x;
    if (inside)
        v = load_vector(BYTES, at);
    UNROLL
    for (int c = 0; c < VECTOR; c++)
        x.channel[c] = bits_to_float(TYPE, vector_bits(TYPE, v, c));
    return x;
}

DEVICE void add_run(const Depthwise *a, GLOBAL const char *src, GLOBAL const char *dst, int item,
                    int kd, int first_kh, Floats sum[ROWS][KERNEL_W])
{
    const int ow = peel(&item, a->runs) * RUN, oh = peel(&item, a->out_h),
              od = peel(&item, a->out_d);
    const int id = od * a->stride[0] - a->pad[0] + kd * a->spacing[0],
              iw = ow * STRIDE_W - a->pad[2];
    Floats y[RUN];

    dst += (item * a->dst_batch + (od * a->dst_axis[0] + oh * a->dst_axis[1] + ow * DST_PITCH)) *
           SIZE_OF(TYPE);
    src += (item * a->src_batch + (id * a->src_axis[0] + iw * SRC_PITCH)) * SIZE_OF(TYPE);
    UNROLL
    for (int j = 0; j < RUN; j++)
        y[j] = load_floats(dst + (s64)j * DST_PITCH * SIZE_OF(TYPE), ow + j < a->out_w);
    UNROLL
    for (int row = 0; row < ROWS; row++) {
        const int ih = oh * a->stride[1] - a->pad[1] + (first_kh + row) * a->spacing[1];
        const u32 width = (u32)id < (u32)a->in[0] && (u32)ih < (u32)a->in[1] ? a->in[2] : 0;
        GLOBAL const char *line = src + (s64)(ih * a->src_axis[1]) * SIZE_OF(TYPE);
        Floats x[WINDOW];
        UNROLL
        for (int i = 0; i < WINDOW; i++)
            x[i] = load_floats(line + (s64)i * SRC_PITCH * SIZE_OF(TYPE), (u32)(iw + i) < width);
        UNROLL
        for (int n = 0; n < RUN * KERNEL_W * VECTOR; n++) {
            const int j = n / VECTOR / KERNEL_W, k = n / VECTOR % KERNEL_W, c = n % VECTOR;
            sum[row][k].channel[c] = fmaf(x[j * STRIDE_W + k * SPACING_W].channel[c],
                                          y[j].channel[c], sum[row][k].channel[c]);
        }
    }
}

KERNEL(THREADS, BLOCKS_PER_UNIT)
gradient_depthwise(const Depthwise args, BUFFER(src), BUFFER(dst), BUFFER(sums))
{
    SHARED(shared, ROWS * KERNEL_W * VECTOR * THREADS * 4);
    LOCAL float *const staged = (LOCAL float *)shared; /* [tap][thread][channel] */
    const Depthwise a = args;
    const int width = a.channel_lanes * VECTOR, item_lane = THREAD_ID / a.channel_lanes;
    int split = BLOCK_ID;
    const int first_channel = peel(&split, a.channel_tiles) * width;
    const int first_tap = split * (ROWS * KERNEL_W); /* counted over all splits */
    const int first_kh = peel(&split, a.row_sets) * ROWS, kd = peel(&split, a.kernel_d);
    const int channel = first_channel + THREAD_ID % a.channel_lanes * VECTOR;
    const bool active = item_lane < a.item_lanes && channel < a.channels;
    const int end = active ? min(a.items, (split + 1) * a.split_items) : 0;
    Floats sum[ROWS][KERNEL_W] = {{{{0.0f}}}};

    await_previous_launch();
    NO_UNROLL
    for (int item = split * a.split_items + item_lane; item < end; item += a.item_lanes)
        add_run(&a, ADDRESS(src) + (s64)channel * a.src_group * SIZE_OF(TYPE),
                ADDRESS(dst) + (s64)channel * a.dst_group * SIZE_OF(TYPE), item, kd, first_kh, sum);

    UNROLL
    for (int n = 0; n < ROWS * KERNEL_W * VECTOR; n++) {
        const int tap = n / VECTOR, c = n % VECTOR;
        staged[(tap * THREADS + THREAD_ID) * VECTOR + c] =
            sum[tap / KERNEL_W][tap % KERNEL_W].channel[c];
    }
    BARRIER();
    for (int n = THREAD_ID; n < ROWS * KERNEL_W * width; n += THREADS) {
        const int tap = n / width, c = n % width;
        float total = 0.0f;
        for (int lane = 0; lane < a.item_lanes; lane++)
            total += staged[tap * THREADS * VECTOR + lane * width + c];
        if (first_channel + c < a.channels)
            store_float(F32, ADDRESS(sums), (s64)(first_tap + tap) * a.channels + first_channel + c,
                        total);
    }
}
