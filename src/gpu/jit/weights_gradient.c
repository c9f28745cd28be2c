#include "gpu/jit/weights_gradient.h"

#include <math.h>

#include "gpu/jit/rates.h"

enum {
    MAX_ROUNDS = 4, /* of resident blocks, beyond which more splits only cost */
    INDEX_LIMIT = 1 << 29,
};

/* Whether an index within one image, padding included, is sure to fit. */
static bool image_fits(const cvy_problem_t *p, const cvy_strides_t *stride, int64_t channels,
                       bool is_src)
{
    double span =
        (double)p->groups * (double)stride->group + (double)channels * (double)stride->channel;

    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        const double padded = (double)a->out * (double)a->stride +
                              (double)a->kernel * (double)a->spacing + (double)a->pad +
                              (double)a->in;

        span += (is_src ? padded : (double)a->out) * (double)max64(1, stride->axis[i]);
    }
    return span < INDEX_LIMIT;
}

cvy_status_t cvy_gpu_accept_jit_gradient(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    TRY(cvy_gpu_accept_gradient(pd));
    REQUIRE(pd, p->batch > 0, "the batch is empty");
    REQUIRE(pd, p->src.dtype == p->dst.dtype, "src and dst differ in type");
    REQUIRE(pd, pixel_count(p) < INDEX_LIMIT, "2^29 pixels or more");
    REQUIRE(pd,
            image_fits(p, &p->src.stride, p->ic, true) &&
                image_fits(p, &p->dst.stride, p->oc, false),
            "an image is too large for 32-bit indices");
    return CVY_SUCCESS;
}

int64_t cvy_gpu_gradient_merge(const cvy_problem_t *p, int64_t channels)
{
    for (int64_t merge = channels / max64(p->ic, p->oc); merge > 1; merge--)
        if (p->groups % merge == 0)
            return merge;
    return 1;
}

static int64_t tile_count(const cvy_problem_t *p, const cvy_gpu_tiling_t *t)
{
    return p->groups / t->merge * t->row_tiles * t->column_tiles;
}

double cvy_gpu_predict_tiling(const cvy_pd_t *pd, const cvy_gpu_tiling_t *t, double step_cycles,
                              double step_latency)
{
    const cvy_gradient_rates_t *r = &cvy_gpu_rates.gradient;
    const cvy_problem_t *p = &pd->problem;
    const int units = cvy_gpu_traits(pd->engine)->units;
    const int64_t inputs = p->batch * p->axis[0].in * p->axis[1].in * p->axis[2].in;
    const double elements = (double)p->groups * ((double)inputs * (double)p->ic +
                                                 (double)pixel_count(p) * (double)p->oc);
    const double streaming =
        elements * (double)cvy_dtype_size(p->src.dtype) / (units * r->dram_rate);
    const int64_t blocks = div_up(tile_count(p, t) * t->splits, units); /* on the busiest unit */
    const double rounds = (double)div_up(blocks, t->resident);
    const double loop =
        (double)t->split_steps * blend((double)blocks * step_cycles, rounds * step_latency);
    const double stores = (double)(blocks * t->tile_sums) / (double)t->merge *
                          (t->splits > 1 ? r->store_part : r->store_whole);
    const double sums =
        (double)weight_count(p) * ((double)t->splits * r->sum_part + r->sum_whole) / units;

    return r->launch + blend(loop, streaming) + rounds * r->block + stores +
           (t->splits > 1 ? r->sum_launch + r->sum_depth * log2((double)t->splits) + sums : 0);
}

void cvy_gpu_offer_splits(cvy_ranking_t *ranking, const cvy_pd_t *pd, const void *config,
                          cvy_gpu_tiling_t *tiling)
{
    const cvy_problem_t *p = &pd->problem;
    const int units = cvy_gpu_traits(pd->engine)->units;

    tiling->pixels = pixel_count(p) / p->axis[2].out * tiling->out_w;
    tiling->splits = 0;
    const int64_t steps = div_up(tiling->pixels, tiling->stage_pixels);

    /* No split, then as many as fill each number of half waves. */
    for (int64_t halves = 0; halves <= 2 * MAX_ROUNDS * tiling->resident; halves++) {
        const int64_t previous = tiling->splits;

        tiling->split_steps = div_up(steps, max64(1, halves * units / 2 / tile_count(p, tiling)));
        tiling->splits = div_up(steps, tiling->split_steps);
        if (tiling->splits != previous)
            cvy_ranking_offer(ranking, config);
    }
}

static int store_width(const cvy_problem_t *p)
{
    return p->ic % 2 == 0 ? 2 : 1;
}

/* Whether a kernel can store straight into the weights. */
static bool can_store_weights(const cvy_problem_t *p)
{
    const cvy_weights_t *w = &p->weights;
    int64_t last =
        (p->groups - 1) * w->stride.group + (p->oc - 1) * w->stride.oc + (p->ic - 1) * w->stride.ic;
    int64_t strides = (p->groups > 1 ? w->stride.group : 0) | (p->oc > 1 ? w->stride.oc : 0);

    for (int i = 0; i < 3; i++) {
        last += (p->axis[i].kernel - 1) * w->stride.axis[i];
        strides |= w->stride.axis[i];
    }
    return last < INDEX_LIMIT &&
           (store_width(p) == 1 || (w->stride.ic == 1 && strides % 2 == 0 &&
                                    (size_t)w->alignment >= 2 * cvy_dtype_size(w->dtype)));
}

/* The partial sums, as weights. */
static cvy_weights_t partial_sums(const cvy_problem_t *p)
{
    const int64_t tap = p->groups * p->oc * p->ic;
    const int64_t row = tap * p->axis[2].kernel;

    return (cvy_weights_t){
        .stride = {p->oc * p->ic, p->ic, 1, {row * p->axis[1].kernel, row, tap}}};
}

cvy_gpu_tiled_gradient_t cvy_gpu_adopt_tiling(cvy_pd_t *pd, const cvy_gpu_tiling_t *t)
{
    const cvy_problem_t *p = &pd->problem;
    const bool one_pass = t->splits == 1 && can_store_weights(p);
    const cvy_weights_t sums = one_pass ? p->weights : partial_sums(p);
    cvy_gpu_gradient_args_t args = {
        .split_bytes = weight_count(p) * (int64_t)sizeof(float),
        .sums = {(int32_t)sums.stride.group, (int32_t)sums.stride.oc, (int32_t)sums.stride.ic, {0}},
        .pixels = (int32_t)t->pixels,
        .steps = (int32_t)div_up(t->pixels, t->stage_pixels),
        .split_steps = (int32_t)t->split_steps,
        .merge = (int32_t)t->merge,
        .set_oc = (int32_t)(t->merge * p->oc),
        .tap_count = (int32_t)tap_count(p),
        .ic = cvy_gpu_divisor(p->ic),
        .oc = cvy_gpu_divisor(p->oc),
        .set_ic = cvy_gpu_divisor(t->merge * p->ic),
        .column_tiles = cvy_gpu_divisor(t->column_tiles),
        .row_tiles = cvy_gpu_divisor(t->row_tiles),
        .sets = cvy_gpu_divisor(p->groups / t->merge),
    };

    for (int which = 0; which < 2; which++) {
        const cvy_strides_t *stride = which == 0 ? &p->src.stride : &p->dst.stride;

        args.tensor[which].batch = stride->batch;
        args.tensor[which].group = stride->group;
        args.tensor[which].channel = (int32_t)stride->channel;
        for (int i = 0; i < 3; i++)
            args.tensor[which].axis[i] = (int32_t)stride->axis[i];
    }
    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];

        args.sums.axis[i] = (int32_t)sums.stride.axis[i];
        args.axis[i].in = (int32_t)a->in;
        args.axis[i].stride = (int32_t)a->stride;
        args.axis[i].spacing = (int32_t)a->spacing;
        args.axis[i].pad = (int32_t)a->pad;
        args.axis[i].out = cvy_gpu_divisor(i == 2 ? t->out_w : a->out);
        args.axis[i].taps = cvy_gpu_divisor(a->kernel);
    }
    return (cvy_gpu_tiled_gradient_t){cvy_gpu_plan_gradient(pd, one_pass ? 0 : t->splits), args,
                                      tile_count(p, t) * t->splits};
}

cvy_text_t cvy_gpu_begin_gradient_source(const cvy_pd_t *pd, const cvy_gpu_tiled_gradient_t *tiled)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);

    cvy_gpu_define(&source, "TYPE", p->src.dtype);
    cvy_gpu_define(&source, "SUM_TYPE", tiled->plan.weights.splits ? CVY_F32 : p->weights.dtype);
    cvy_gpu_define(&source, "STORE_WIDTH", store_width(p));
    cvy_gpu_define(&source, "AXES", p->axes);
    cvy_gpu_define(&source, "MERGED", tiled->args.merge > 1);
    cvy_gpu_include(&source, cvy_kernel_async_copy);
    cvy_gpu_include(&source, cvy_kernel_gradient);
    return source;
}
