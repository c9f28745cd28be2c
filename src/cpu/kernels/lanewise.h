/* Walks a box of depthwise or small groups, strip by strip, with the variant that fits it. */
#ifndef CVY_CPU_KERNELS_LANEWISE_H
#define CVY_CPU_KERNELS_LANEWISE_H

#include "cpu/kernels/strip.h"

#ifdef HAS_PERMUTE_FOURS
#define FOURS_VARIANTS(X) X(FOURS, 3, 1) X(FOURS, 3, 2)
#else
#define FOURS_VARIANTS(X)
#endif

/* X(gather, width, stride), the best first. */
// clang-format off
#define VARIANTS(X)                                                                                \
    X(OWN, 2, 1) X(OWN, 3, 1) X(OWN, 3, 2) X(OWN, 5, 1) X(OWN, 5, 2) X(OWN, 7, 1) X(OWN, 1, 1)     \
    FOURS_VARIANTS(X) X(PERMUTED, 3, 1) X(PERMUTED, 3, 2) X(PERMUTED, 1, 1)
// clang-format on

/* Only the general variants multiply integers that are not small. A target with bf16 products is
 * given nothing but CVY_UNIT_BF16. */
INLINE void strip_of_any_unit(const cvy_lanewise_t *job, const strip_t *strip, gather_t gather,
                              int width, int stride)
{
#define RUN(type, unit, gradient)                                                                  \
    lanewise_strip(job, strip, (variant_t){type, gather, width, stride, gradient, unit, false})
#ifdef HAS_DOT_BF16
    RUN(gather == OWN ? PRODUCT_F32 : PRODUCT_BF16, CVY_UNIT_BF16, false);
#else
    const bool bytes =
        gather == OWN && (width > 1 ? reads_bytes(width, stride) : job->unit == CVY_UNIT_INT8);
    const bool small = width > 1 || job->small_integers;

    if (job->gradient)
        RUN(PRODUCT_F32, CVY_UNIT_F32, true);
    else if (job->unit == CVY_UNIT_F32)
        RUN(PRODUCT_F32, CVY_UNIT_F32, false);
    else if (gather == OWN && job->unit == CVY_UNIT_BF16)
        RUN(PRODUCT_F32, CVY_UNIT_BF16, false);
    else if (bytes && small)
        RUN(PRODUCT_F32, CVY_UNIT_INT8, false);
    else if (bytes)
        RUN(PRODUCT_S32, CVY_UNIT_INT8, false);
    else if (small)
        RUN(PRODUCT_S16, CVY_UNIT_S32, false);
    else
        RUN(PRODUCT_S32, CVY_UNIT_S32, false);
#endif
#undef RUN
}

#define DEFINE(gather, width, stride)                                                              \
    static void strip_##gather##width##stride(const cvy_lanewise_t *job, const strip_t *strip)     \
    {                                                                                              \
        strip_of_any_unit(job, strip, gather, width, stride);                                      \
    }
VARIANTS(DEFINE)
#undef DEFINE

typedef struct {
    gather_t gather;
    int width, stride;
    void (*run)(const cvy_lanewise_t *job, const strip_t *strip);
} strip_kernel_t;

static bool is_depthwise(const cvy_lanewise_t *job)
{
    return job->ic == 1 && job->oc == 1 && !job->bf16_pairs;
}

static bool can_gather(const cvy_lanewise_t *job, gather_t gather)
{
    switch (gather) {
    case OWN: return is_depthwise(job);
    case FOURS: return job->ic == job->oc && 4 % job->ic == 0;
    default: return true;
    }
}

static bool takes_pairs(const cvy_lanewise_t *job)
{
    return job->unit == CVY_UNIT_S32 && job->small_integers;
}

/* How a variant goes along a row of the kernel, and along one of the box. */
typedef struct {
    const strip_kernel_t *kernel;
    int wide, single;   /* taps in a line of each kind */
    int64_t wide_taps;  /* of a row, that are in wide lines */
    int64_t interleave; /* strips that share a run of outputs, so that dilated taps slide */
} walk_t;

static walk_t walk_with(const cvy_lanewise_t *job, const strip_kernel_t *k)
{
    const cvy_axis_t *w = &job->axis[2];
    const int single = takes_pairs(job) && is_depthwise(job) ? 2 : 1;
    const int wide = (int)round_up(k->width, single);

    if (k->width == 1)
        return (walk_t){k, wide, single, 0, 1};
    return (walk_t){k, wide, single, (w->kernel + wide - k->width) / wide * wide, w->spacing};
}

static bool can_slide(const cvy_lanewise_t *job, const strip_kernel_t *k)
{
    const cvy_axis_t *w = &job->axis[2];

    if (job->taps && (!job->small_integers ||
                      (k->gather == OWN && reads_bytes(k->width, k->stride) == takes_pairs(job))))
        return false;
    return k->stride == w->stride &&
           (takes_longer_kernels(k->gather, k->width, k->stride) ? k->width <= w->kernel
                                                                 : k->width == w->kernel) &&
           (w->spacing == 1 ||
            (w->stride == 1 && w->spacing <= job->box->axis[3].count / (STRIP - 2))) &&
           job->src_steps->output[3] * w->spacing == w->stride * job->src_steps->tap[2];
}

/* The first that leaves the fewest lines. */
static walk_t choose_walk(const cvy_lanewise_t *job)
{
#define ENTRY(gather, width, stride) {gather, width, stride, strip_##gather##width##stride},
    static const strip_kernel_t kernels[] = {VARIANTS(ENTRY)};
#undef ENTRY
    int64_t fewest = INT64_MAX;
    walk_t best = {};

    for (const strip_kernel_t *k = kernels; k < kernels + COUNT_OF(kernels) && fewest > 1; k++) {
        if (!can_gather(job, k->gather) || (k->width > 1 && !can_slide(job, k)))
            continue;

        const walk_t walk = walk_with(job, k);
        const int64_t lines = walk.wide_taps / walk.wide +
                              div_up(max64(0, job->axis[2].kernel - walk.wide_taps), walk.single);

        if (lines < fewest) {
            fewest = lines;
            best = walk;
        }
    }
    return best;
}

/* Each lane's first input channel. */
INLINE vu first_inputs(const cvy_lanewise_t *job)
{
    uint32_t inputs[LANES] = {};

    for (int g = 0; g < job->block_groups; g++)
        for (int o = 0; o < job->oc; o++)
            inputs[g * job->oc + o] = g * job->ic;
    return vu_load(inputs, LANES);
}

/* Lists, from `line` on, the taps of each row that are `apart` within `columns`. Returns the end.
 */
static line_t *list_lines(line_t *line, const cvy_lanewise_t *job, const cvy_range_t taps[2],
                          cvy_range_t columns, int apart)
{
    const int64_t *step = job->src_steps->tap;

    for (int64_t kd = taps[0].first; kd < range_end(taps[0]); kd++) {
        for (int64_t kh = taps[1].first; kh < range_end(taps[1]); kh++) {
            for (int64_t kw = columns.first; kw < range_end(columns); kw += apart) {
                const int64_t tap = (kd * job->axis[1].kernel + kh) * job->axis[2].kernel + kw;

                *line++ = (line_t){kd * step[0] + kh * step[1] + kw * step[2],
                                   (int32_t)(tap * job->ic * VECTOR_BYTES), (int32_t)kw};
            }
        }
    }
    return line;
}

/* A pair of inputs exists if either does. */
INLINE void find_columns(strip_t *strip, const cvy_axis_t *a, const walk_t *walk, int64_t first)
{
    const int64_t before = (walk->single - 1) * a->spacing, size = a->in + before;
    const int64_t start = first * a->stride - a->pad + before;
    const int columns = (strip->outputs - 1) * walk->kernel->stride + walk->kernel->width;
    int64_t kw = 0;

    for (; kw < walk->wide_taps; kw += walk->wide)
        strip->inside[kw] = bits_inside(start + kw * a->spacing, a->spacing, columns, size);
    for (; kw < a->kernel; kw += walk->single)
        strip->inside[kw] = bits_inside(start + kw * a->spacing, a->stride * walk->interleave,
                                        strip->outputs, size);
    strip->whole = strip->outputs == STRIP &&
                   !(inner_columns(walk->kernel->width, walk->kernel->stride) & ~strip->inside[0]);
}

static void upsample_strip(const cvy_lanewise_t *job, const strip_t *strip)
{
    switch (job->axis[2].kernel) {
    case 3:
        lanewise_strip(job, strip,
                       (variant_t){PRODUCT_F32, OWN, 3, UPSAMPLES, false, CVY_UNIT_F32, false});
        break;
    case 4:
        lanewise_strip(job, strip,
                       (variant_t){PRODUCT_F32, OWN, 4, UPSAMPLES, false, CVY_UNIT_F32, false});
        break;
    default:
        lanewise_strip(job, strip,
                       (variant_t){PRODUCT_F32, OWN, CVY_MAX_UPSAMPLING_TAPS, UPSAMPLES, false,
                                   CVY_UNIT_F32, false});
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
    strip->wide_end = strip->lines_end = line;
}

/* A strip starts at an output that takes the first tap, and so may start one before the box. */
static void lanewise_transposed(const cvy_lanewise_t *job, strip_t *strip)
{
    const cvy_box_t *box = job->box;
    const cvy_axis_t *a = &job->axis[2];
    const int before = (int)(a->kernel - 1) / 2;
    int64_t at[CVY_BOX_AXES] = {};

    strip->step = job->src_steps->output[3];
    strip->dst_step = job->dst_steps[3];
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

INLINE vu pair_up(vu low, vu high)
{
    return (low & 0xffff) | high << 16;
}

INLINE void pair_inputs(char *units, int64_t bytes, int64_t next)
{
    int64_t at = 0;

    UNROLL_PARTLY
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        vu_store(units + at, pair_up(vu_load(units + at, LANES), vu_load(units + at + next, LANES)),
                 LANES);
    if (at < bytes) {
        const int n = (int)(bytes - at) / CVY_UNIT_BYTES;

        vu_store(units + at, pair_up(vu_load(units + at, n), vu_load(units + at + next, n)), n);
    }
}

/* Takes their zero points off integer weights, and gives them the form that the strips multiply. */
static void prepare_taps(const cvy_lanewise_t *job, int64_t block_bytes)
{
    const int64_t channels = job->groups * job->oc,
                  width = is_depthwise(job) ? job->axis[2].kernel : job->ic;
    const int64_t block_channels = (int64_t)job->block_groups * job->oc;
    const bool paired = takes_pairs(job), floats = job->small_integers && !paired;
    const char *from = job->weights;
    char *to = job->taps;

    for (int64_t c = 0; c < channels; c += block_channels) {
        const vu zero_points =
            job->zero_points.weights
                ? vu_load(job->zero_points.weights + c, (int)min64(block_channels, channels - c))
                : vu_set(0);

        for (int64_t row = 0; row < block_bytes; row += width * VECTOR_BYTES) {
            vu next = vu_set(0);

            for (int64_t at = row + (width - 1) * VECTOR_BYTES; at >= row; at -= VECTOR_BYTES) {
                const vu tap = vu_load(from + at, LANES) - zero_points;

                vu_store(to + at,
                         floats   ? (vu)vf_from_s32(tap)
                         : paired ? pair_up(tap, next)
                                  : tap,
                         LANES);
                next = tap;
            }
        }
        from += block_bytes;
        to += block_bytes;
    }
}

static void lanewise_forward(const cvy_lanewise_t *job, strip_t *strip)
{
    const walk_t walk = choose_walk(job);
    const cvy_box_t *box = job->box;
    const cvy_axis_t *axis = job->axis;
    const int64_t apart = walk.interleave, width = box->axis[3].count;
    int64_t at[CVY_BOX_AXES] = {};
    cvy_range_t listed[2] = {{-1, 0}};

    strip->step = job->src_steps->tap[2];
    strip->output_step = job->src_steps->output[3] * apart;
    strip->dst_step = job->dst_steps[3] * apart;
    if (!is_depthwise(job))
        strip->first_inputs = first_inputs(job);
    do {
        const cvy_range_t taps[] = {taps_inside(&axis[0], box->axis[1].first + at[1]),
                                    taps_inside(&axis[1], box->axis[2].first + at[2])};
        const char *src = job->src + offset_at(at, job->src_steps->output);
        char *dst = job->dst + offset_at(at, job->dst_steps);

        if (memcmp(taps, listed, sizeof taps) != 0) {
            line_t *line =
                list_lines(strip->lines, job, taps, (cvy_range_t){0, walk.wide_taps}, walk.wide);

            strip->wide_end = line;
            strip->lines_end = list_lines(
                line, job, taps, (cvy_range_t){walk.wide_taps, axis[2].kernel - walk.wide_taps},
                walk.single);
            memcpy(listed, taps, sizeof taps);
        }
        for (int64_t run = 0; run < width; run += STRIP * apart) {
            /* A whole strip that repeats some outputs is faster than most of one. */
            if (apart == 1 && !job->gradient && run > 0 && width - run > STRIP / 2)
                run = min64(run, width - STRIP);
            for (int64_t w = run; w < min64(run + apart, width); w++) {
                strip->outputs =
                    (int)min64(STRIP, apart == 1 ? width - w : div_up(width - w, apart));
                strip->src = src + w * job->src_steps->output[3];
                strip->dst = dst + w * job->dst_steps[3];
                find_columns(strip, &axis[2], &walk, box->axis[3].first + w);
                walk.kernel->run(job, strip);
            }
        }
    } while (box_step(box, at, 2));
}

static void lanewise(const cvy_lanewise_t *job)
{
    const cvy_axis_t *axis = job->axis;
    strip_t strip;

    strip.block_bytes = axis[0].kernel * axis[1].kernel * axis[2].kernel * job->ic * VECTOR_BYTES;
    strip.first_inputs = vu_set(0);
    if (job->taps)
        prepare_taps(job, strip.block_bytes);
    if (job->transposed)
        lanewise_transposed(job, &strip);
    else
        lanewise_forward(job, &strip);
}

#endif
