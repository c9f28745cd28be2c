/* Predicts the Hopper kernel's time without running it. */
#include <math.h>

#include "gpu/jit/hopper.h"
#include "gpu/jit/rates.h"

#define COST cvy_gpu_rates.hopper

/* The share of an axis's taps that fall inside src, over its outputs. */
static double inside_share(const cvy_axis_t *a)
{
    int64_t inside = 0;

    for (int64_t k = 0; k < a->kernel; k++) {
        const int64_t first = k * a->spacing - a->pad;
        const int64_t low = div_up(max64(0, -first), a->stride);
        inside += max64(0, min64(a->out, div_up(max64(0, a->in - first), a->stride)) - low);
    }
    return (double)inside / (double)(a->out * a->kernel);
}

cvy_hopper_load_t cvy_hopper_load(const cvy_pd_t *pd, const cvy_gemm_t *gemm)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    const double src_size = (double)cvy_dtype_size(p->src.dtype);
    const double dst_size = (double)cvy_dtype_size(p->dst.dtype);
    double touched = (double)p->batch;

    for (int i = 0; i < 3; i++)
        touched *= (double)min64(p->axis[i].in, p->axis[i].out * p->axis[i].kernel);
    return (cvy_hopper_load_t){
        .units = traits->units,
        .l2_bytes = (double)traits->l2_bytes,
        .src_bytes = touched * (double)(p->groups * p->ic) * src_size,
        .weights_bytes = (double)(gemm->sets * gemm->blocks * gemm->row_chunks) * 1024,
        .dst_bytes = (double)pixel_count(p) * (double)(p->groups * p->oc) * dst_size,
        .piece_bytes = gemm->src_vector * src_size,
        .src_fill =
            (double)(gemm->form.fold * gemm->set_ic) * src_size / (16.0 * gemm->form.chunks),
        .dst_fill = (double)gemm->set_oc / (64.0 * (double)gemm->blocks),
        .dst_size = dst_size,
        .useful_steps = inside_share(&p->axis[0]) * inside_share(&p->axis[1]),
        .channel_tiles = (double)(gemm->sets * gemm->blocks),
    };
}

/* A maximum that still grows with the smaller term, as two busy units do slow each other. */
static double blend(double a, double b)
{
    return sqrt(sqrt(a * a * a * a + b * b * b * b));
}

double cvy_hopper_predict(const cvy_pd_t *pd, const void *config)
{
    const cvy_hopper_load_t *load = &((const cvy_hopper_plan_t *)pd->config)->load;
    const cvy_hopper_config_t *c = config;
    const double units = c->split > 2 ? 0.91 * load->units : load->units;
    const double crowd = ceil(c->blocks / units), active = fmin(c->blocks, units);
    const double rounds = ceil((double)c->tiles * c->split / c->blocks);
    const double together = fmin(crowd, c->blocks_per_unit);
    const double steps =
        ceil((double)c->steps / c->split) * (c->skips_padding ? sqrt(load->useful_steps) : 1);

    const double products = cvy_hopper_tile_blocks(c) * cvy_hopper_step_columns(c) / 2.0;
    const double src = c->stage_rows * c->stage_chunks * c->span * 16.0;
    const double weights = c->bytes.weights_stage / (c->resident ? rounds : 1);
    const double fetched = src * load->src_fill / (c->paired ? 2 : 1) + weights;
    const double multiply =
        fmax(products * c->pixels / 2, (products * (2048 + 32 * c->pixels) + src + weights) / 128);
    double fetch = fmax((src + weights) / COST.unit_rate, fetched * active / COST.l2_rate);
    double wait = (COST.latency + multiply) / fmax(1, c->stages - 1);

    if (c->stages >= steps * rounds)
        wait = 0;
    if (c->feed == CVY_FEED_GATHER) {
        const double pieces = src * load->src_fill / load->piece_bytes;
        fetch = fmax(fetch, pieces * COST.gather_piece);
        wait = COST.gather_latency + pieces * COST.gather_piece * 128 / c->producer_threads;
    }

    const double loop = steps * blend(blend(multiply, fetch) * together, fmax(wait, COST.step));
    const double store =
        c->group_blocks *
        (COST.store_block + c->own_pixels *
                                (c->store == CVY_STORE_STAGED ? COST.store_staged
                                 : c->store == CVY_STORE_BULK ? COST.store_bulk
                                                              : COST.store_transposed) *
                                sqrt(c->team_groups));
    const double round = c->teams > 1 || together > 1
                             ? blend(loop, (loop / together + store) / c->teams)
                             : loop + store;
    const double bytes = load->src_bytes + load->weights_bytes + load->dst_bytes;
    const double memory = bytes / (bytes > 0.6 * load->l2_bytes ? COST.dram_rate : COST.l2_rate);
    const double reduce =
        c->split > 1 ? COST.split + COST.split_byte * cvy_hopper_tile_blocks(c) * 256 * c->pixels
                     : 0;
    const double first = COST.latency + loop + store + reduce + (c->paired ? COST.pair : 0);

    return COST.launch + blend(ceil(crowd / together) * (first + (rounds - 1) * round), memory);
}
