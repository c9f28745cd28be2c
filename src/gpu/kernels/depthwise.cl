/* Depthwise forward. A thread takes VECTOR channels of TILE_H by TILE_W output pixels. It reads
 * each row of src that they need once, through L1, and uses it for every tap that meets it. */

/* See args_t in jit/depthwise.c. */
typedef struct {
    Strides src, dst;
    Divisor vectors, tiles[3];
    int in[3], out[3], pad[3];
    int items;
} Depthwise;

#define ROWS ((TILE_H - 1) * STRIDE_H + (KERNEL_H - 1) * SPACING_H + 1)
#define COLUMNS ((TILE_W - 1) * STRIDE_W + (KERNEL_W - 1) * SPACING_W + 1)

#if IS_INTEGER(SRC_TYPE)
#define to_acc(type, bits, zero_point) ((int)((u32)bits_to_int(type, bits) - (u32)(zero_point)))
#define multiply_add(a, b, c) ((int)((u32)(a) * (u32)(b) + (u32)(c)))
#else
#define to_acc(type, bits, zero_point) bits_to_float(type, bits)
#define multiply_add fmaf
#endif

typedef struct {
    int batch, channel, axis[3]; /* of the thread's first output */
    int src_zero_points[VECTOR], weights_zero_points[VECTOR];
    acc_t acc[TILE_H][TILE_W][VECTOR];
} Work;

/* Padding gives 0, which is what an int8 zero point there would come to. */
DEVICE void load_row(const Depthwise *a, const Work *w, GLOBAL const char *row, bool row_inside,
                     int first, acc_t x[COLUMNS][VECTOR])
{
    UNROLL
    for (int i = 0; i < COLUMNS; i++) {
        const bool inside = row_inside & ((u32)(first + i) < (u32)a->in[2]);
        Vector v = zero_vector();
        if (inside)
            v = load_vector(VECTOR * SIZE_OF(SRC_TYPE),
                            row + (s64)i * SRC_STRIDE_W * SIZE_OF(SRC_TYPE));
        UNROLL
        for (int c = 0; c < VECTOR; c++)
            x[i][c] =
                to_acc(SRC_TYPE, vector_bits(SRC_TYPE, v, c), inside ? w->src_zero_points[c] : 0);
    }
}

DEVICE void load_taps(const Depthwise *a, const Work *w, GLOBAL const char *weights, int row,
                      acc_t taps[KERNEL_W][VECTOR])
{
    UNROLL
    for (int kw = 0; kw < KERNEL_W; kw++) {
        const Vector v =
            load_vector(VECTOR * SIZE_OF(WEIGHTS_TYPE),
                        weights + (s64)(row * KERNEL_W + kw) * PITCH * SIZE_OF(WEIGHTS_TYPE));
        UNROLL
        for (int c = 0; c < VECTOR; c++)
            taps[kw][c] =
                to_acc(WEIGHTS_TYPE, vector_bits(WEIGHTS_TYPE, v, c), w->weights_zero_points[c]);
    }
}

DEVICE void accumulate_row(acc_t acc[TILE_W][VECTOR], acc_t x[COLUMNS][VECTOR],
                           acc_t taps[KERNEL_W][VECTOR])
{
    UNROLL
    for (int kw = 0; kw < KERNEL_W; kw++) {
        UNROLL
        for (int i = 0; i < TILE_W * VECTOR; i++) {
            const int ow = i / VECTOR, c = i % VECTOR;
            acc[ow][c] =
                multiply_add(x[ow * STRIDE_W + kw * SPACING_W][c], taps[kw][c], acc[ow][c]);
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
    acc_t x[COLUMNS][VECTOR];

#if UNROLLS_ROWS
    acc_t taps[KERNEL_H][KERNEL_W][VECTOR];
    UNROLL
    for (int row = 0; row < ROWS; row++) {
        load_row(a, w, corner + row * row_bytes, (u32)(top + row) < (u32)a->in[1], left, x);
        UNROLL
        for (int oh = 0; oh < TILE_H; oh++) {
            const int reach = row - oh * STRIDE_H, kh = reach / SPACING_H;
            if (reach < 0 || reach % SPACING_H || kh >= KERNEL_H)
                continue;
            if (oh == 0)
                load_taps(a, w, weights, kh, taps[kh]);
            accumulate_row(w->acc[oh], x, taps[kh]);
        }
    }
#else
    acc_t taps[KERNEL_W][VECTOR];
    NO_UNROLL
    for (int kh = 0; kh < KERNEL_H; kh++) {
        if ((u32)(top + kh * SPACING_H) >= (u32)a->in[1])
            continue;
        load_row(a, w, corner + kh * SPACING_H * row_bytes, true, left, x);
        load_taps(a, w, weights, kh, taps);
        accumulate_row(w->acc[0], x, taps);
    }
#endif
}

DEVICE void store_tile(const Depthwise *a, const Epilogue *e, const Work *w,
                       const Channel *channels, GLOBAL char *dst)
{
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
            y[c] = finish(e, channels[c], w->acc[oh][ow][c], operands + c);
        store_vector(VECTOR * SIZE_OF(DST_TYPE),
                     dst + (oh * a->dst.axis[1] + (s64)ow * DST_STRIDE_W) * SIZE_OF(DST_TYPE),
                     floats_to_vector(STORE_TYPE, y, VECTOR));
    }
}

KERNEL(THREADS, BLOCKS_PER_UNIT)
depthwise(BUFFER(src), BUFFER(weights), BUFFER(dst), const Depthwise args, EPILOGUE_PARAMS)
{
    OPEN_EPILOGUE(e);
    const Depthwise a = args;
    int item = BLOCK_ID * THREADS + THREAD_ID;
    const bool exists = item < a.items;
    Channel channels[VECTOR];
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

    await_previous_launch();
    if (!exists)
        return;
    UNROLL
    for (int c = 0; c < VECTOR; c++) {
        channels[c] = load_channel(e, w.channel + c);
        w.src_zero_points[c] = src_zero_point(e, w.channel + c);
        w.weights_zero_points[c] = weights_zero_point(e, w.channel + c);
    }
    NO_UNROLL
    for (int kd = 0; kd < KERNEL_D; kd++) {
        const int id = w.axis[0] * STRIDE_D + kd * SPACING_D - a.pad[0];
        const s64 plane = w.batch * a.src.batch + w.channel * a.src.group + id * a.src.axis[0];
        const s64 taps = (s64)kd * KERNEL_H * KERNEL_W * PITCH + w.channel;
        if (AXES < 3 || (u32)id < (u32)a.in[0])
            accumulate_plane(&a, &w, ADDRESS(src) + plane * SIZE_OF(SRC_TYPE),
                             ADDRESS(weights) + taps * SIZE_OF(WEIGHTS_TYPE));
    }
    store_tile(&a, e, &w, channels, ADDRESS(dst));
}
