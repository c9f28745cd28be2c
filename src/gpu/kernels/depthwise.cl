/* Depthwise forward. A thread takes VECTOR channels of TILE_H by TILE_W output pixels. It reads
 * each row of src that they need once, through L1, and uses it for every tap that meets it. */

/* See args_t in jit/depthwise.c. */
typedef struct {
    Strides src, dst;
    Divisor vectors, tiles[3];
    int in[3], out[3], pad[3];
    int batch;
} Depthwise;

#define ROWS ((TILE_H - 1) * STRIDE_H + (KERNEL_H - 1) * SPACING_H + 1)
#define COLUMNS ((TILE_W - 1) * STRIDE_W + (KERNEL_W - 1) * SPACING_W + 1)

/* int8 is multiplied as floats, which is exact while the zero points lie in their types' ranges:
 * then there are at most 256 products of at most 255 * 255. */
typedef struct {
    Vector padding;
    float offset[VECTOR];
} Decoder;

/* A byte at the low end of 2^23's mantissa gives 2^23 more than its unsigned value. */
DEVICE float biased(int type, Vector v, int i)
{
    const u32 word = v.word[i / 4] ^ (type == S8 ? 0x80808080u : 0u);
#if SM
    u32 bits;
    asm("prmt.b32 %0, %1, 0x4b000000, %2;" : "=r"(bits) : "r"(word), "r"(0x7440 + i % 4));
    return __uint_as_float(bits);
#else
    return __uint_as_float(0x4b000000u | (word >> i % 4 * 8 & 0xffu));
#endif
}

DEVICE float decode(int type, const Decoder *d, Vector v, int i)
{
    return IS_INTEGER(type) ? biased(type, v, i) - d->offset[i]
                            : bits_to_float(type, vector_bits(type, v, i));
}

/* Returns whether the zero points are in range. */
DEVICE bool open_decoder(const Epilogue *e, int which, int zero_point_type, int type, int channel,
                         Decoder *d)
{
    bool in_range = true;

    d->padding = zero_vector();
    UNROLL
    for (int c = 0; IS_INTEGER(type) && c < VECTOR; c++) {
        const int zero_point = load_zero_point(e, which, zero_point_type, channel + c);
        in_range &= zero_point == bits_to_int(type, zero_point);
        d->padding.word[c / 4] |= ((u32)zero_point & 0xffu) << c % 4 * 8;
        d->offset[c] = biased(type, d->padding, c);
    }
    return in_range;
}

/* Padding holds the zero point. Loading over it is free, but has to wait for it first, which a
 * small tile cannot afford. That loads over zeros instead, and adds the padding afterwards. */
#define HAS_PADDING_VALUE (SRC_ZERO_POINT_TYPE != UNDEF)
#define PADS_LATE (HAS_PADDING_VALUE && TILE_H * TILE_W * VECTOR <= 16)

/* All ones outside [0, size). A comparison would tie up a predicate for each load under way. */
DEVICE u32 outside_mask(int at, int size)
{
#if SM
    u32 mask;
    asm("shr.s32 %0, %1, 31;" : "=r"(mask) : "r"(at | (size - 1 - at)));
    return mask;
#else
    return (u32)at < (u32)size ? 0u : ~0u;
#endif
}

typedef struct {
    int batch, channel, axis[3]; /* of the thread's first output */
    Decoder src, weights;
    float acc[TILE_H][TILE_W][VECTOR];
} Work;

DEVICE void load_row(const Depthwise *a, const Work *w, GLOBAL const char *row, int ih, int first,
                     float x[COLUMNS][VECTOR])
{
    const bool row_inside = !UNROLLS_ROWS || (u32)ih < (u32)a->in[1];

    UNROLL
    for (int i = 0; i < COLUMNS; i++) {
        Vector v = HAS_PADDING_VALUE && !PADS_LATE ? w->src.padding : zero_vector();
        if (row_inside & ((u32)(first + i) < (u32)a->in[2]))
            v = load_vector(VECTOR * SIZE_OF(SRC_TYPE),
                            row + (s64)i * SRC_STRIDE_W * SIZE_OF(SRC_TYPE));
        UNROLL
        for (int j = 0; PADS_LATE && 4 * j < VECTOR; j++)
            v.word[j] |= (w->src.padding.word[j] & outside_mask(first + i, a->in[2])) |
                         (UNROLLS_ROWS ? w->src.padding.word[j] & outside_mask(ih, a->in[1]) : 0u);
        UNROLL
        for (int c = 0; c < VECTOR; c++)
            x[i][c] = decode(SRC_TYPE, &w->src, v, c);
    }
}

DEVICE void load_taps(const Work *w, GLOBAL const char *weights, int row,
                      float taps[KERNEL_W][VECTOR])
{
    UNROLL
    for (int kw = 0; kw < KERNEL_W; kw++) {
        const Vector v =
            load_vector(VECTOR * SIZE_OF(WEIGHTS_TYPE),
                        weights + (s64)(row * KERNEL_W + kw) * PITCH * SIZE_OF(WEIGHTS_TYPE));
        UNROLL
        for (int c = 0; c < VECTOR; c++)
            taps[kw][c] = decode(WEIGHTS_TYPE, &w->weights, v, c);
    }
}

DEVICE void accumulate_row(float acc[TILE_W][VECTOR], float x[COLUMNS][VECTOR],
                           float taps[KERNEL_W][VECTOR])
{
    UNROLL
    for (int kw = 0; kw < KERNEL_W; kw++) {
        UNROLL
        for (int i = 0; i < TILE_W * VECTOR; i++) {
            const int ow = i / VECTOR, c = i % VECTOR;
            acc[ow][c] = fmaf(x[ow * STRIDE_W + kw * SPACING_W][c], taps[kw][c], acc[ow][c]);
        }
    }
}

/* One value of kd. A tile of one row loops over kh, which keeps large kernels' code short. */
DEVICE void accumulate_plane(const Depthwise *a, Work *w, GLOBAL const char *plane,
                             GLOBAL const char *weights)
{
    const int top = w->axis[1] * STRIDE_H - a->pad[1], left = w->axis[2] * STRIDE_W - a->pad[2];
    const s64 row_bytes = a->src.axis[1] * SIZE_OF(SRC_TYPE);
    GLOBAL const char *corner =
        plane + top * row_bytes + (s64)left * SRC_STRIDE_W * SIZE_OF(SRC_TYPE);
    float x[COLUMNS][VECTOR];

#if UNROLLS_ROWS
    float taps[KERNEL_H][KERNEL_W][VECTOR];
    UNROLL
    for (int row = 0; row < ROWS; row++) {
        load_row(a, w, corner + row * row_bytes, top + row, left, x);
        UNROLL
        for (int oh = 0; oh < TILE_H; oh++) {
            const int reach = row - oh * STRIDE_H, kh = reach / SPACING_H;
            if (reach < 0 || reach % SPACING_H || kh >= KERNEL_H)
                continue;
            if (oh == 0)
                load_taps(w, weights, kh, taps[kh]);
            accumulate_row(w->acc[oh], x, taps[kh]);
        }
    }
#else
    float taps[KERNEL_W][VECTOR];
    NO_UNROLL
    for (int kh = 0; kh < KERNEL_H; kh++) {
        if ((u32)(top + kh * SPACING_H) >= (u32)a->in[1])
            continue;
        load_row(a, w, corner + kh * SPACING_H * row_bytes, top + kh * SPACING_H, left, x);
        load_taps(w, weights, kh, taps);
        accumulate_row(w->acc[0], x, taps);
    }
#endif
}

DEVICE void store_tile(const Depthwise *a, const Epilogue *e, const Work *w,
                       const ChannelBits *bits, GLOBAL char *dst)
{
    Channel channels[VECTOR];

    UNROLL
    for (int c = 0; c < VECTOR; c++)
        channels[c] = decode_channel(bits[c]);
    dst += (w->batch * a->dst.batch + w->channel * a->dst.group + w->axis[0] * a->dst.axis[0] +
            w->axis[1] * a->dst.axis[1] + (s64)w->axis[2] * DST_STRIDE_W) *
           SIZE_OF(DST_TYPE);
    UNROLL
    for (int i = 0; i < TILE_H * TILE_W; i++) {
        const int oh = i / TILE_W, ow = i % TILE_W;
        const Site at = {w->batch, w->channel, {w->axis[0], w->axis[1] + oh, w->axis[2] + ow}};
        Operands operands[VECTOR];
        float y[VECTOR];

        if (w->axis[1] + oh >= a->out[1] || w->axis[2] + ow >= a->out[2])
            continue;
        load_operands(e, at, VECTOR, operands);
        UNROLL
        for (int c = 0; c < VECTOR; c++)
            y[c] = finish_whole(e, channels[c], w->acc[oh][ow][c], operands + c);
        store_vector(VECTOR * SIZE_OF(DST_TYPE),
                     dst + (oh * a->dst.axis[1] + (s64)ow * DST_STRIDE_W) * SIZE_OF(DST_TYPE),
                     floats_to_vector(STORE_TYPE, y, VECTOR));
    }
}

/* The whole tile again, modulo 2^32, for zero points that no quantizer would give. */
DEVICE void convolve_in_integers(const Depthwise *a, const Epilogue *e, const Work *w,
                                 GLOBAL const char *src, GLOBAL const char *weights,
                                 GLOBAL char *dst)
{
    NO_UNROLL
    for (int i = 0; i < TILE_H * TILE_W * VECTOR; i++) {
        const int oh = w->axis[1] + i / VECTOR / TILE_W, ow = w->axis[2] + i / VECTOR % TILE_W;
        const Site at = {w->batch, w->channel + i % VECTOR, {w->axis[0], oh, ow}};
        u32 sum = 0;

        if (oh >= a->out[1] || ow >= a->out[2])
            continue;
        NO_UNROLL
        for (int tap = 0; tap < KERNEL_D * KERNEL_H * KERNEL_W; tap++) {
            const int d = w->axis[0] * STRIDE_D + tap / KERNEL_W / KERNEL_H * SPACING_D - a->pad[0];
            const int h = oh * STRIDE_H + tap / KERNEL_W % KERNEL_H * SPACING_H - a->pad[1];
            const int x = ow * STRIDE_W + tap % KERNEL_W * SPACING_W - a->pad[2];
            if ((u32)d < (u32)a->in[0] && (u32)h < (u32)a->in[1] && (u32)x < (u32)a->in[2])
                sum += ((u32)load_int(SRC_TYPE, src,
                                      element_index(a->src, at.batch, at.channel, 0, d, h, x)) -
                        (u32)src_zero_point(e, at.channel)) *
                       ((u32)load_int(WEIGHTS_TYPE, weights, (s64)tap * PITCH + at.channel) -
                        (u32)weights_zero_point(e, at.channel));
        }
        store_float(STORE_TYPE, dst,
                    element_index(a->dst, at.batch, at.channel, 0, at.axis[0], oh, ow),
                    finish_site(e, bits_to_acc(sum), at));
    }
}

KERNEL(THREADS, BLOCKS_PER_UNIT)
depthwise(BUFFER(src), BUFFER(weights), BUFFER(dst), const Depthwise args, EPILOGUE_PARAMS)
{
    OPEN_EPILOGUE(e);
    const Depthwise a = args;
    int item = BLOCK_ID * THREADS + THREAD_ID;

    ChannelBits channels[VECTOR];
    Work w = {0};

    /* Neighbouring threads read neighbouring bytes. */
    if (CHANNELS_LAST)
        w.channel = peel(&item, a.vectors) * VECTOR;
    w.axis[2] = peel(&item, a.tiles[2]) * TILE_W;
    w.axis[1] = AXES >= 2 ? peel(&item, a.tiles[1]) * TILE_H : 0;
    w.axis[0] = AXES == 3 ? peel(&item, a.tiles[0]) : 0;
    if (!CHANNELS_LAST)
        w.channel = peel(&item, a.vectors);
    w.batch = item;

    /* In this order, the divisions overlap the launch ahead. */
    if (w.batch >= a.batch)
        return;
    await_previous_launch();
    UNROLL
    for (int c = 0; c < VECTOR; c++)
        channels[c] = fetch_channel(e, w.channel + c);
    const bool in_range =
        open_decoder(e, SRC_ZERO_POINT, SRC_ZERO_POINT_TYPE, SRC_TYPE, w.channel, &w.src) &
        open_decoder(e, WEIGHTS_ZERO_POINT, WEIGHTS_ZERO_POINT_TYPE, WEIGHTS_TYPE, w.channel,
                     &w.weights);
    NO_UNROLL
    for (int kd = 0; kd < KERNEL_D; kd++) {
        const int id = w.axis[0] * STRIDE_D + kd * SPACING_D - a.pad[0];
        const s64 plane = w.batch * a.src.batch + w.channel * a.src.group + id * a.src.axis[0];
        const s64 taps = (s64)kd * KERNEL_H * KERNEL_W * PITCH + w.channel;
        if (AXES < 3 || (u32)id < (u32)a.in[0])
            accumulate_plane(&a, &w, ADDRESS(src) + plane * SIZE_OF(SRC_TYPE),
                             ADDRESS(weights) + taps * SIZE_OF(WEIGHTS_TYPE));
    }
    /* Asked only now, so that no load waits for the zero points' own. */
    if (in_range)
        store_tile(&a, e, &w, channels, ADDRESS(dst));
    else
        convolve_in_integers(&a, e, &w, ADDRESS(src), ADDRESS(weights), ADDRESS(dst));
}
