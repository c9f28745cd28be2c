/* Depthwise and small groups. Each lane is an output channel, and a permutation brings it its
 * group's inputs, one channel at a time. A strip of outputs along W is held in registers; for the
 * common kernel widths each input is loaded once and serves all the taps of a row. */
#ifndef CVY_CPU_KERNELS_LANEWISE_H
#define CVY_CPU_KERNELS_LANEWISE_H

#include "cpu/kernels/multiply.h"

enum { STRIP = 8, WIDEST = 7, UPSAMPLES = 0 };

/* What a kernel is compiled for. Width 1 takes any kernel and stride, tap by tap. */
typedef struct {
    product_t type;
    bool permutes;
    int width, stride; /* or UPSAMPLES, for a transposed stride of 2 */
    bool gradient;     /* the strip holds dst, and the weights are the sums */
} variant_t;

/* A row of taps, or with width 1 a tap, that is inside the input along D and H. */
typedef struct {
    int64_t src;
    int32_t weights, kw;
} line_t;

typedef struct {
    const char *src;
    char *dst;
    int outputs;
    bool lacks_first; /* of them, when upsampling */
    int64_t step;     /* between columns */
    int64_t block_bytes;
    vu first_inputs;
    const line_t *lines_end;
    line_t lines[CVY_MAX_LANEWISE_TAPS];
    uint32_t inside[CVY_MAX_LANEWISE_TAPS]; /* for each kw, the columns that exist */
} strip_t;

/* Each lane's first input channel. */
INLINE vu first_inputs(const cvy_lanewise_t *job)
{
    uint32_t inputs[LANES] = {0};

    for (int g = 0; g < job->block_groups; g++)
        for (int o = 0; o < job->oc; o++)
            inputs[g * job->oc + o] = g * job->ic;
    return vu_load(inputs, LANES);
}

/* One line's products: sums[output] += x * factors[tap], or for a gradient the other way round. */
INLINE void multiply_line(sum_t *sums, const vu *factors, variant_t v, const char *src,
                          int64_t step, int n, uint32_t inside, vu inputs)
{
    UNROLL
    for (int i = 0; i < (STRIP - 1) * v.stride + v.width; i++, src += step) {
        if (__builtin_expect((inside & 1U << i) == 0, 0))
            continue;

        const vu x = v.permutes ? vu_permute(vu_load(src, n), inputs) : vu_load(src, n);

        UNROLL
        for (int t = 0; t < v.width; t++) {
            const int o = (i - t) / v.stride;

            if (i >= t && (i - t) % v.stride == 0 && o < STRIP)
                multiply_add(&sums[v.gradient ? t : o], x, factors[v.gradient ? o : t], v.type);
        }
    }
}

/* Input i + (width - 1) / 2 adds tap t to output 2i + t. */
INLINE void upsample_line(sum_t *sums, const vu *taps, int width, const char *src, int64_t step,
                          int n, uint32_t inside)
{
    UNROLL
    for (int i = 0; i < STRIP / 2 + (width - 1) / 2; i++, src += step) {
        if (__builtin_expect((inside & 1U << i) == 0, 0))
            continue;

        const vu x = vu_load(src, n);

        UNROLL
        for (int t = 0; t < width; t++) {
            const int o = 2 * (i - (width - 1) / 2) + t;

            if (o >= 0 && o < STRIP)
                multiply_add(&sums[o], x, taps[t], PRODUCT_F32);
        }
    }
}

INLINE void prefetch_strip(const char *first, int64_t step, int count)
{
    UNROLL
    for (int i = 0; i < count; i++)
        __builtin_prefetch(first + i * step, 0, 2);
}

/* What the strip below this one will be the first to touch. */
INLINE void prefetch_below(const cvy_lanewise_t *job, const strip_t *strip, const char *src,
                           const char *dst, int stride)
{
    const cvy_steps_t *steps = job->src_steps;

    if (stride == UPSAMPLES) {
        prefetch_strip(src + (strip->lines_end > strip->lines ? strip->lines_end[-1].src : 0) +
                           steps->output[2] + strip->step,
                       strip->step, STRIP / 2);
    } else {
        src += (job->axis[1].kernel - 1) * steps->tap[1] + job->axis[2].kernel / 2 * steps->tap[2] +
               steps->output[2];
        for (int i = 0; i < stride; i++)
            prefetch_strip(src - i * steps->tap[1], steps->output[3] / stride, STRIP * stride);
    }
    prefetch_strip(dst + job->dst_steps[2], job->dst_steps[3], STRIP);
}

/* One vector of groups of a strip. */
typedef struct {
    const char *src;
    char *dst, *weights;
    int ic;
    int64_t channel; /* the first output */
    int inputs, outputs;
} block_t;

INLINE void forward_block(const cvy_lanewise_t *job, const strip_t *strip, block_t b, variant_t v)
{
    const vu zero_points = v.type == PRODUCT_S32 && job->weights_zero_points
                               ? vu_load(job->weights_zero_points + b.channel, b.outputs)
                               : vu_set(0);
    sum_t sums[STRIP];

    start_sums(sums, STRIP, load_bias(&job->fused, b.channel, b.outputs));
    for (const line_t *line = strip->lines; line < strip->lines_end; line++) {
        for (int c = 0; c < b.ic; c++) {
            const char *w = b.weights + line->weights + c * VECTOR_BYTES;
            vu taps[WIDEST];

            UNROLL
            for (int t = 0; t < v.width; t++)
                taps[t] = vu_load(w + t * b.ic * VECTOR_BYTES, LANES) - zero_points;
            if (v.stride == UPSAMPLES)
                upsample_line(sums, taps, v.width, b.src + line->src, strip->step, b.inputs,
                              strip->inside[0]);
            else
                multiply_line(sums, taps, v, b.src + line->src, strip->step, b.inputs,
                              strip->inside[line->kw], strip->first_inputs + c);
        }
    }
    clamp_sums(sums, STRIP, &job->fused, v.type);

    const int64_t dst_step = job->dst_steps[3];
    const int outputs = strip->outputs;

    UNROLL
    for (int o = 0; o < STRIP; o++, b.dst += dst_step)
        if (o < outputs && !(v.stride == UPSAMPLES && o == 0 && strip->lacks_first))
            vu_store(b.dst, sum_units(&sums[o], v.type), b.outputs);
}

INLINE void gradient_block(const cvy_lanewise_t *job, const strip_t *strip, block_t b, variant_t v)
{
    vu dst[STRIP];

    UNROLL
    for (int o = 0; o < STRIP; o++, b.dst += job->dst_steps[3])
        dst[o] = o < strip->outputs ? vu_load(b.dst, b.outputs) : vu_set(0);
    for (const line_t *line = strip->lines; line < strip->lines_end; line++) {
        for (int c = 0; c < b.ic; c++) {
            vf *w = (vf *)(b.weights + line->weights) + c;
            sum_t sums[WIDEST];

            start_sums(sums, v.width, vu_set(0));
            multiply_line(sums, dst, v, b.src + line->src, strip->step, b.inputs,
                          strip->inside[line->kw], strip->first_inputs + c);
            UNROLL
            for (int t = 0; t < v.width; t++)
                w[t * b.ic] += sums[t].real;
        }
    }
}

/* `fewest` is the smaller of the block's inputs and outputs. */
INLINE void run_block(const cvy_lanewise_t *job, const strip_t *strip, block_t b, variant_t v,
                      int fewest)
{
    if (__builtin_constant_p(fewest))
        b.inputs = b.outputs = fewest;
    if (v.gradient)
        gradient_block(job, strip, b, v);
    else
        forward_block(job, strip, b, v);
}

INLINE void lanewise_strip(const cvy_lanewise_t *job, const strip_t *strip, variant_t v)
{
    const int ic = v.permutes ? job->ic : 1, oc = v.permutes ? job->oc : 1;
    const int64_t block_groups = v.permutes ? job->block_groups : LANES;
    char *weights = job->weights;

    for (int64_t g = 0; g < job->groups; g += block_groups, weights += strip->block_bytes) {
        const int groups = (int)min64(block_groups, job->groups - g);
        const block_t block = {.src = strip->src + g * ic * CVY_UNIT_BYTES,
                               .dst = strip->dst + g * oc * CVY_UNIT_BYTES,
                               .weights = weights,
                               .ic = ic,
                               .channel = g * oc,
                               .inputs = groups * ic,
                               .outputs = groups * oc};

        if (job->prefetches && g * ic % CVY_MAX_LANES < block_groups * ic) /* once a cache line */
            prefetch_below(job, strip, block.src, block.dst, v.stride);
        WITH_LANES((int)min64(block.inputs, block.outputs), run_block, job, strip, block, v);
    }
}

/* X(permutes, width, stride), the general ones last. */
#define VARIANTS(X)                                                                                \
    X(0, 2, 1)                                                                                     \
    X(0, 3, 1)                                                                                     \
    X(0, 3, 2) X(0, 5, 1) X(0, 5, 2) X(0, 7, 1) X(1, 3, 1) X(1, 3, 2) X(0, 1, 1) X(1, 1, 1)

#define DEFINE(permutes, width, stride)                                                            \
    static void strip_##permutes##width##stride(const cvy_lanewise_t *job, const strip_t *strip)   \
    {                                                                                              \
        if (job->gradient)                                                                         \
            lanewise_strip(job, strip, (variant_t){PRODUCT_F32, permutes, width, stride, true});   \
        else if (job->unit == CVY_UNIT_F32)                                                        \
            lanewise_strip(job, strip, (variant_t){PRODUCT_F32, permutes, width, stride, false});  \
        else                                                                                       \
            lanewise_strip(job, strip, (variant_t){PRODUCT_S32, permutes, width, stride, false});  \
    }
VARIANTS(DEFINE)
#undef DEFINE

typedef struct {
    bool permutes;
    int width, stride;
    void (*run)(const cvy_lanewise_t *job, const strip_t *strip);
} strip_kernel_t;

static const strip_kernel_t *choose_strip_kernel(const cvy_lanewise_t *job)
{
#define ENTRY(permutes, width, stride) {permutes, width, stride, strip_##permutes##width##stride},
    static const strip_kernel_t kernels[] = {VARIANTS(ENTRY)};
#undef ENTRY
    const cvy_axis_t *w = &job->axis[2];
    const bool slides =
        w->spacing == 1 && job->src_steps->output[3] == w->stride * job->src_steps->tap[2];
    const strip_kernel_t *k = kernels;

    while (k->permutes != (job->ic > 1 || job->oc > 1) ||
           (k->width > 1 && !(slides && k->width == w->kernel && k->stride == w->stride)))
        k++;
    return k;
}

static void list_lines(strip_t *strip, const cvy_lanewise_t *job, const cvy_range_t taps[2],
                       int width)
{
    const int64_t *step = job->src_steps->tap, columns = job->axis[2].kernel;
    line_t *line = strip->lines;

    for (int64_t kd = taps[0].first; kd < range_end(taps[0]); kd++) {
        for (int64_t kh = taps[1].first; kh < range_end(taps[1]); kh++) {
            for (int32_t kw = 0; kw < columns; kw += width) {
                const int64_t tap = (kd * job->axis[1].kernel + kh) * columns + kw;

                *line++ = (line_t){kd * step[0] + kh * step[1] + kw * step[2],
                                   (int32_t)(tap * job->ic * VECTOR_BYTES), kw};
            }
        }
    }
    strip->lines_end = line;
}

INLINE void find_columns(strip_t *strip, const cvy_axis_t *a, const strip_kernel_t *k,
                         int64_t first)
{
    const int64_t start = first * a->stride - a->pad;

    if (k->width > 1)
        strip->inside[0] =
            bits_inside(start, 1, (strip->outputs - 1) * k->stride + k->width, a->in);
    for (int64_t kw = 0; kw < a->kernel && k->width == 1; kw++)
        strip->inside[kw] = bits_inside(start + kw * a->spacing, a->stride, strip->outputs, a->in);
}

static void upsample_strip(const cvy_lanewise_t *job, const strip_t *strip)
{
    switch (job->axis[2].kernel) {
    case 3: lanewise_strip(job, strip, (variant_t){PRODUCT_F32, false, 3, UPSAMPLES, false}); break;
    case 4: lanewise_strip(job, strip, (variant_t){PRODUCT_F32, false, 4, UPSAMPLES, false}); break;
    default:
        lanewise_strip(job, strip,
                       (variant_t){PRODUCT_F32, false, CVY_MAX_UPSAMPLING_TAPS, UPSAMPLES, false});
    }
}

/* Those that reach the outputs at depth d and height h. */
static void list_transposed_lines(strip_t *strip, const cvy_lanewise_t *job, int64_t d, int64_t h)
{
    const cvy_axis_t *axis = job->axis;
    const cvy_range_t planes = inputs_reaching(&axis[0], (cvy_range_t){d, 1}),
                      rows = inputs_reaching(&axis[1], (cvy_range_t){h, 1});
    line_t *line = strip->lines;

    for (int64_t i = planes.first; i < range_end(planes); i++) {
        for (int64_t j = rows.first; j < range_end(rows); j++) {
            const int64_t kd = d + axis[0].pad - i * axis[0].stride,
                          kh = h + axis[1].pad - j * axis[1].stride;

            *line++ =
                (line_t){i * job->src_steps->output[1] + j * job->src_steps->output[2],
                         (int32_t)((kd * axis[1].kernel + kh) * axis[2].kernel * VECTOR_BYTES), 0};
        }
    }
    strip->lines_end = line;
}

/* A strip starts at an output that takes the first tap, and so may start one before the box. */
static void lanewise_transposed(const cvy_lanewise_t *job, strip_t *strip)
{
    const cvy_box_t *box = job->box;
    const cvy_axis_t *a = &job->axis[2];
    const int before = (int)(a->kernel - 1) / 2;
    int64_t at[CVY_BOX_AXES] = {0};

    strip->step = job->src_steps->output[3];
    do {
        list_transposed_lines(strip, job, box->axis[1].first + at[1], box->axis[2].first + at[2]);
        for (int64_t w = -((box->axis[3].first + a->pad) & 1); w < box->axis[3].count; w += STRIP) {
            const int64_t input = (box->axis[3].first + w + a->pad) / 2 - before;

            strip->outputs = (int)min64(STRIP, box->axis[3].count - w);
            strip->lacks_first = w < 0;
            strip->inside[0] = bits_inside(input, 1, (strip->outputs + 1) / 2 + before, a->in);
            strip->src = job->src + at[0] * job->src_steps->output[0] + input * strip->step;
            strip->dst = job->dst + offset_at(at, job->dst_steps) + w * job->dst_steps[3];
            upsample_strip(job, strip);
        }
    } while (box_step(box, at, 2));
}

static void lanewise_forward(const cvy_lanewise_t *job, strip_t *strip)
{
    const strip_kernel_t *k = choose_strip_kernel(job);
    const cvy_box_t *box = job->box;
    const cvy_axis_t *axis = job->axis;
    int64_t at[CVY_BOX_AXES] = {0};
    cvy_range_t listed[2] = {{-1, 0}};

    strip->step = k->width > 1 ? job->src_steps->tap[2] : job->src_steps->output[3];
    if (k->permutes)
        strip->first_inputs = first_inputs(job);
    do {
        const cvy_range_t taps[] = {taps_inside(&axis[0], box->axis[1].first + at[1]),
                                    taps_inside(&axis[1], box->axis[2].first + at[2])};

        if (memcmp(taps, listed, sizeof taps) != 0)
            list_lines(strip, job, memcpy(listed, taps, sizeof taps), k->width);
        strip->src = job->src + offset_at(at, job->src_steps->output);
        strip->dst = job->dst + offset_at(at, job->dst_steps);
        for (int64_t w = 0; w < box->axis[3].count; w += STRIP) {
            strip->outputs = (int)min64(STRIP, box->axis[3].count - w);
            find_columns(strip, &axis[2], k, box->axis[3].first + w);
            k->run(job, strip);
            strip->src += STRIP * job->src_steps->output[3];
            strip->dst += STRIP * job->dst_steps[3];
        }
    } while (box_step(box, at, 2));
}

static void lanewise(const cvy_lanewise_t *job)
{
    const cvy_axis_t *axis = job->axis;
    strip_t strip;

    strip.block_bytes = axis[0].kernel * axis[1].kernel * axis[2].kernel * job->ic * VECTOR_BYTES;
    strip.first_inputs = vu_set(0);
    if (job->transposed)
        lanewise_transposed(job, &strip);
    else
        lanewise_forward(job, &strip);
}

#endif
