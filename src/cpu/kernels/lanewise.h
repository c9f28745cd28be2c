/* Depthwise and small groups. Each lane is an output channel, and a permutation brings it its
 * group's inputs, one channel at a time. A strip of outputs along W is held in registers; for the
 * common kernel widths each input is loaded once and serves all the taps of a row. */
#ifndef CVY_CPU_KERNELS_LANEWISE_H
#define CVY_CPU_KERNELS_LANEWISE_H

#include "cpu/kernels/multiply.h"

enum { STRIP = 8, WIDEST = 7, GRADIENT_TAPS = 9 };

/* What a kernel is compiled for. Width 1 takes any kernel and stride, tap by tap. */
typedef struct {
    cvy_dtype_t type;
    bool permutes;
    int width, stride;
} variant_t;

typedef struct {
    const char *src;
    char *dst;
    cvy_range_t taps[2]; /* along D and H */
    int outputs;
    const uint32_t *inside; /* for each first tap along W, the columns that exist */
    vu first_inputs;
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

INLINE void multiply_row(sum_t sums[STRIP], variant_t v, const char *src, int64_t step, int n,
                         uint32_t inside, vu inputs, const vu weights[WIDEST])
{
    UNROLL
    for (int i = 0; i < (STRIP - 1) * v.stride + v.width; i++, src += step) {
        if (__builtin_expect(!(inside >> i & 1), 0))
            continue;

        const vu x = v.permutes ? vu_permute(vu_load(src, n), inputs) : vu_load(src, n);

        UNROLL
        for (int t = 0; t < v.width; t++) {
            const int o = (i - t) / v.stride;

            if (i >= t && (i - t) % v.stride == 0 && o < STRIP)
                multiply_add(&sums[o], x, weights[t], v.type);
        }
    }
}

INLINE void lanewise_block(const cvy_lanewise_t *job, variant_t v, const strip_t *strip,
                           int64_t group, const char *weights)
{
    const cvy_steps_t *steps = job->src_steps;
    const int ic = v.permutes ? job->ic : 1, oc = v.permutes ? job->oc : 1;
    const int groups = (int)min64(job->block_groups, job->groups - group);
    const int64_t width = v.width > 1 ? v.width : job->axis[2].kernel;
    const int64_t step = v.width > 1 ? steps->tap[2] : steps->output[3];
    const vu zero_points = v.type == CVY_S32 && job->weights_zero_points
                               ? vu_load(job->weights_zero_points + group * oc, groups * oc)
                               : vu_set(0);
    sum_t sums[STRIP];

    UNROLL
    for (int o = 0; o < STRIP; o++)
        clear(&sums[o]);
    for (int64_t kd = strip->taps[0].first; kd < range_end(strip->taps[0]); kd++) {
        const int64_t first = strip->taps[1].first;
        const char *w = weights + (kd * job->axis[1].kernel + first) * width * ic * VECTOR_BYTES;
        const char *src =
            strip->src + group * ic * CVY_UNIT_BYTES + kd * steps->tap[0] + first * steps->tap[1];

        for (int64_t kh = 0; kh < strip->taps[1].count; kh++, src += steps->tap[1]) {
            for (int64_t kw = 0; kw < width; kw += v.width, w += v.width * ic * VECTOR_BYTES) {
                for (int c = 0; c < ic; c++) {
                    vu row[WIDEST];

                    UNROLL
                    for (int t = 0; t < v.width; t++)
                        row[t] = vu_load(w + (t * ic + c) * VECTOR_BYTES, LANES) - zero_points;
                    multiply_row(sums, v, src + kw * steps->tap[2], step, groups * ic,
                                 strip->inside[kw], strip->first_inputs + c, row);
                }
            }
        }
    }

    const fused_vectors_t fused = load_fused(&job->fused, group * oc, groups * oc);
    const int64_t dst_step = job->dst_steps[3];
    char *dst = strip->dst + group * oc * CVY_UNIT_BYTES;

    UNROLL
    for (int o = 0; o < STRIP; o++, dst += dst_step)
        if (o < strip->outputs)
            vu_store(dst, apply_fused(sum_units(&sums[o], v.type), &fused, v.type), groups * oc);
}

INLINE void find_columns(uint32_t *inside, const cvy_axis_t *a, variant_t v, int64_t first,
                         int outputs)
{
    for (int64_t kw = 0; kw < a->kernel; kw += v.width) {
        const int64_t start = first * a->stride + kw * a->spacing - a->pad;
        const cvy_range_t columns = range_inside(start, v.width > 1 ? a->spacing : a->stride,
                                                 (outputs - 1) * v.stride + v.width, a->in);

        inside[kw] = ((1U << columns.count) - 1) << columns.first;
    }
}

INLINE void lanewise_box(const cvy_lanewise_t *job, variant_t v)
{
    const cvy_box_t *box = job->box;
    const cvy_axis_t *axis = job->axis;
    const int64_t block_bytes =
        axis[0].kernel * axis[1].kernel * axis[2].kernel * job->ic * VECTOR_BYTES;
    uint32_t inside[CVY_MAX_LANEWISE_WIDTH];
    strip_t strip = {.inside = inside, .first_inputs = v.permutes ? first_inputs(job) : vu_set(0)};
    int64_t at[CVY_BOX_AXES] = {0};

    for (; at[3] < box->axis[3].count; at[3] += STRIP) {
        strip.outputs = (int)min64(STRIP, box->axis[3].count - at[3]);
        find_columns(inside, &axis[2], v, box->axis[3].first + at[3], strip.outputs);
        do {
            const char *weights = job->weights;

            strip.src = job->src + offset_at(at, job->src_steps->output);
            strip.dst = job->dst + offset_at(at, job->dst_steps);
            strip.taps[0] = taps_inside(&axis[0], box->axis[1].first + at[1]);
            strip.taps[1] = taps_inside(&axis[1], box->axis[2].first + at[2]);
            for (int64_t g = 0; g < job->groups; g += job->block_groups, weights += block_bytes)
                lanewise_block(job, v, &strip, g, weights);
        } while (box_step(box, at, 2));
    }
}

INLINE void lanewise_as(const cvy_lanewise_t *job, cvy_dtype_t type)
{
    const cvy_axis_t *w = &job->axis[2];
    const bool permutes = job->ic > 1 || job->oc > 1;
    const bool slides = w->spacing == 1 && w->stride <= 2 &&
                        job->src_steps->output[3] == w->stride * job->src_steps->tap[2];
    const int64_t width = slides ? w->kernel : 1;

    if (permutes && width == 3 && w->stride == 1)
        lanewise_box(job, (variant_t){type, true, 3, 1});
    else if (permutes)
        lanewise_box(job, (variant_t){type, true, 1, 1});
    else if (width == 3 && w->stride == 1)
        lanewise_box(job, (variant_t){type, false, 3, 1});
    else if (width == 3)
        lanewise_box(job, (variant_t){type, false, 3, 2});
    else if (width == 5 && w->stride == 1)
        lanewise_box(job, (variant_t){type, false, 5, 1});
    else if (width == 5)
        lanewise_box(job, (variant_t){type, false, 5, 2});
    else if (width == 7 && w->stride == 1)
        lanewise_box(job, (variant_t){type, false, 7, 1});
    else
        lanewise_box(job, (variant_t){type, false, 1, 1});
}

static void lanewise(const cvy_lanewise_t *job, cvy_unit_t unit)
{
    if (unit == CVY_UNIT_F32)
        lanewise_as(job, CVY_F32);
    else
        lanewise_as(job, CVY_S32);
}

/* The sums over the box for GRADIENT_TAPS taps of one input channel of one block. */
INLINE void gradient_sums(vf sums[GRADIENT_TAPS], const cvy_lanewise_t *job, int64_t group,
                          const int64_t offsets[GRADIENT_TAPS], bool permutes, vu inputs)
{
    const int groups = (int)min64(job->block_groups, job->groups - group);
    int64_t at[CVY_BOX_AXES] = {0};

    do {
        const char *src = job->src + offset_at(at, job->src_steps->output);
        const char *dst = job->dst + offset_at(at, job->dst_steps);

        src += group * job->ic * CVY_UNIT_BYTES;
        dst += group * job->oc * CVY_UNIT_BYTES;
        for (int64_t i = 0; i < job->box->axis[3].count; i++) {
            const vf gradient = (vf)vu_load(dst, groups * job->oc);

            UNROLL
            for (int t = 0; t < GRADIENT_TAPS; t++) {
                const vu x = vu_load(src + offsets[t], groups * job->ic);

                sums[t] = vf_fma((vf)(permutes ? vu_permute(x, inputs) : x), gradient, sums[t]);
            }
            src += job->src_steps->output[3];
            dst += job->dst_steps[3];
        }
    } while (box_step(job->box, at, 2));
}

static void lanewise_gradient(const cvy_lanewise_t *job)
{
    const cvy_axis_t *axis = job->axis;
    const cvy_box_t kernel = {
        {{0, 1}, {0, axis[0].kernel}, {0, axis[1].kernel}, {0, axis[2].kernel}}};
    const int64_t taps = box_size(&kernel), *step = job->src_steps->tap;
    const vu inputs = first_inputs(job);
    int64_t k[CVY_BOX_AXES] = {0};

    for (int64_t tap = 0; tap < taps; tap += GRADIENT_TAPS) {
        int64_t offsets[GRADIENT_TAPS]; /* past the last tap they start over, and are dropped */
        vf *weights = (vf *)job->weights + tap * job->ic;

        for (int t = 0; t < GRADIENT_TAPS; t++, box_step(&kernel, k, 3))
            offsets[t] = k[1] * step[0] + k[2] * step[1] + k[3] * step[2];
        for (int64_t g = 0; g < job->groups; g += job->block_groups, weights += taps * job->ic) {
            for (int c = 0; c < job->ic; c++) {
                vf sums[GRADIENT_TAPS] = {0};

                if (job->ic > 1 || job->oc > 1)
                    gradient_sums(sums, job, g, offsets, true, inputs + c);
                else
                    gradient_sums(sums, job, g, offsets, false, inputs);
                UNROLL
                for (int t = 0; t < GRADIENT_TAPS; t++)
                    if (tap + t < taps)
                        weights[t * job->ic + c] += sums[t];
            }
        }
    }
}

#endif
