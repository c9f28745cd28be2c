/* A convolution of any shape, as in common/problem.h, with 64-bit indices. */

typedef struct {
    s64 in, out, kernel_size, stride, spacing, pad;
} Axis;

typedef struct {
    s64 batch, groups, ic, oc;
    Axis axis[3];
    s64 tap_step[3];
    Strides src, dst;
    WeightsView weights;
} Shape;

#define SHAPE_PARAMS BUFFER(src), BUFFER(weights), BUFFER(dst), const Shape shape, const s64 items

/* The indices first, first + step ... below end, and the position in src that each one meets. */
typedef struct {
    s64 first, end, step, position, advance;
} Run;

#define FOR_RUN(index, at, run)                                                                    \
    for (s64 index = (run).first, at = (run).position; index < (run).end;                          \
         index += (run).step, at += (run).advance)

/* The j in [0, count) with 0 <= origin + j * pitch < size. */
DEVICE Run clip_run(s64 origin, s64 pitch, s64 count, s64 size)
{
    Run run;
    run.first = origin >= 0 ? 0 : (pitch - 1 - origin) / pitch;
    run.end = origin >= size ? 0 : min(count, (size - 1 - origin) / pitch + 1);
    run.step = 1;
    run.position = origin + run.first * pitch;
    run.advance = pitch;
    return run;
}

/* The outputs that tap k joins to an input. */
DEVICE Run outputs_of(Axis a, s64 k)
{
    return clip_run(k * a.spacing - a.pad, a.stride, a.out, a.in);
}

/* The taps that join output o to an input. */
DEVICE Run taps_of(Axis a, s64 tap_step, s64 o)
{
    if (!TRANSPOSED)
        return clip_run(o * a.stride - a.pad, a.spacing, a.kernel_size, a.in);

    /* o + pad - k * spacing lies in [0, last], and is a multiple of the stride. */
    const s64 last = (a.in - 1) * a.stride;
    Run run = clip_run(last - o - a.pad, a.spacing, a.kernel_size, last + 1);
    const s64 limit = min(run.end, run.first + tap_step);
    while (run.first < limit && (o + a.pad - run.first * a.spacing) % a.stride != 0)
        run.first++;
    if (run.first >= limit)
        run.end = 0;
    run.step = tap_step;
    run.position = (o + a.pad - run.first * a.spacing) / a.stride;
    run.advance = -(tap_step * a.spacing / a.stride);
    return run;
}

#ifdef EPILOGUE_PARAMS

/* Takes a pixel of dst off the low end of an item's number. */
DEVICE Site take_pixel(s64 *n, const Shape *s)
{
    Site at;
    at.axis[2] = take(n, s->axis[2].out);
    at.axis[1] = take(n, s->axis[1].out);
    at.axis[0] = take(n, s->axis[0].out);
    at.batch = take(n, s->batch);
    at.channel = 0;
    return at;
}

DEVICE Vector load_channels(int type, GLOBAL const char *base, s64 index)
{
    return load_vector(CHANNELS_PER_LOAD * SIZE_OF(type), base + index * SIZE_OF(type));
}

/* Adds to acc the products of the CHANNELS_PER_LOAD input channels from src_channel on. */
DEVICE acc_t add_products(const Epilogue *e, acc_t acc, Vector x, s64 src_channel, Vector w,
                          int w_zero_point)
{
    UNROLL
    for (int i = 0; i < CHANNELS_PER_LOAD; i++) {
        const u32 x_bits = vector_bits(SRC_TYPE, x, i), w_bits = vector_bits(STORED_TYPE, w, i);
#if IS_INTEGER(SRC_TYPE)
        /* Unsigned, to be exact modulo 2^32. */
        const u32 a = (u32)bits_to_int(SRC_TYPE, x_bits) - (u32)src_zero_point(e, src_channel + i);
        const u32 b = (u32)bits_to_int(STORED_TYPE, w_bits) - (u32)w_zero_point;
        acc = (int)((u32)acc + a * b);
#else
        acc = fmaf(bits_to_float(SRC_TYPE, x_bits), bits_to_float(STORED_TYPE, w_bits), acc);
#endif
    }
    return acc;
}

DEVICE void store_output(const Epilogue *e, const Shape *s, GLOBAL char *dst, Site at, s64 group,
                         s64 oc, acc_t acc)
{
    at.channel = group * s->oc + oc;
    store_float(STORE_TYPE, dst,
                element_index(s->dst, at.batch, group, oc, at.axis[0], at.axis[1], at.axis[2]),
                finish_site(e, acc, at));
}

#endif
