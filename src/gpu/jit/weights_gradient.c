#include "gpu/jit/weights_gradient.h"

#include <math.h>

#include "gpu/jit/jit.h"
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
    const int64_t parts = t->splits / t->cluster;
    /* On the busiest unit. */
    const int64_t blocks =
        div_up(tile_count(p, t) * t->splits, cvy_jit_cluster_slots(units, t->cluster, 1));
    const double rounds = (double)div_up(blocks, t->resident);
    const double loop =
        (double)t->split_steps * blend((double)blocks * step_cycles, rounds * step_latency);
    const double tile_sums = (double)(blocks * t->tile_sums);
    const double stores =
        tile_sums / (double)(t->merge * t->cluster) * (parts > 1 ? r->store_part : r->store_whole);
    const double exchange = t->cluster > 1 ? rounds * r->cluster + tile_sums * r->cluster_sum : 0;
    const double sums =
        (double)weight_count(p) * ((double)parts * r->sum_part + r->sum_whole) / units;

    return r->launch + blend(loop, streaming) + rounds * r->block + tile_sums * r->stage_sum +
           exchange + stores +
           (parts > 1 ? r->sum_launch + r->sum_depth * log2((double)parts) + sums : 0);
}

void cvy_gpu_offer_splits(cvy_ranking_t *ranking, const cvy_pd_t *pd, const void *config,
                          cvy_gpu_tiling_t *tiling)
{
    const cvy_problem_t *p = &pd->problem;
    const int units = cvy_gpu_traits(pd->engine)->units;

    tiling->pixels = pixel_count(p) / p->axis[2].out * tiling->out_w;
    tiling->splits = 0;
    const int64_t steps = div_up(tiling->pixels, tiling->stage_pixels);

    const int64_t slots = cvy_jit_cluster_slots(units, tiling->cluster, 1);

    /* One part, then as many as fill each number of half waves. */
    for (int64_t halves = 0; halves <= 2 * MAX_ROUNDS * tiling->resident; halves++) {
        const int64_t previous = tiling->splits;
        const int64_t parts =
            max64(1, halves * slots / 2 / tile_count(p, tiling) / tiling->cluster);

        tiling->split_steps = div_up(steps, parts * tiling->cluster);
        tiling->splits = round_up(div_up(steps, tiling->split_steps), tiling->cluster);
        if (tiling->splits != previous && tiling->splits <= steps)
            cvy_ranking_offer(ranking, config);
    }
}

static int store_width(const cvy_problem_t *p, const cvy_gpu_tiling_t *t)
{
    return (int)gcd64(p->ic, t->store_width);
}

/* Whether a kernel can store straight into the weights. */
static bool can_store_weights(const cvy_problem_t *p, int width)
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
           (width == 1 || (w->stride.ic == 1 && strides % width == 0 &&
                           (size_t)w->alignment >= width * cvy_dtype_size(w->dtype)));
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
    const int64_t parts = t->splits / t->cluster, steps = div_up(t->pixels, t->stage_pixels);
    const bool one_pass = parts == 1 && can_store_weights(p, store_width(p, t));
    const cvy_weights_t sums = one_pass ? p->weights : partial_sums(p);
    cvy_gpu_gradient_args_t args = {
        .part_bytes = weight_count(p) * (int64_t)sizeof(float),
        .sums = {(int32_t)sums.stride.group, (int32_t)sums.stride.oc, (int32_t)sums.stride.ic, {}},
        .pixels = (int32_t)t->pixels,
        .split_steps = (int32_t)(steps / t->splits),
        .longer_splits = (int32_t)(steps % t->splits),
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
    return (cvy_gpu_tiled_gradient_t){cvy_gpu_plan_gradient(pd, one_pass ? 0 : parts), args,
                                      tile_count(p, t) * t->splits, t->cluster, store_width(p, t)};
}

cvy_text_t cvy_gpu_begin_gradient_source(const cvy_pd_t *pd, const cvy_gpu_tiled_gradient_t *tiled)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);

    cvy_gpu_define(&source, "TYPE", p->src.dtype);
    cvy_gpu_define(&source, "SUM_TYPE", tiled->plan.weights.splits ? CVY_F32 : p->weights.dtype);
    cvy_gpu_define(&source, "STORE_WIDTH", tiled->store_width);
    cvy_gpu_define(&source, "CLUSTER", tiled->cluster);
    cvy_gpu_define(&source, "AXES", p->axes);
    cvy_gpu_define(&source, "MERGED", tiled->args.merge > 1);
    cvy_gpu_include(&source, cvy_kernel_async_copy);
    cvy_gpu_include(&source, cvy_kernel_gradient);
    return source;
}
