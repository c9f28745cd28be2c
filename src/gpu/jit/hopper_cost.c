/* Predicts the Hopper kernel's time without running it. */

#include "common/range.h"
#include "gpu/jit/hopper.h"
#include "gpu/jit/rates.h"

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
        .dst_bytes = (double)pixel_count(p) * (double)(p->groups * p->oc) * dst_size *
                     (1 + cvy_gpu_has_operands(p)),
        .piece_bytes = gemm->src_vector * src_size,
        .src_fill =
            (double)(gemm->form.fold * gemm->set_ic) * src_size / (16.0 * gemm->form.chunks),

        .dst_size = dst_size,
        .useful_steps = share_inside(&p->axis[0]) * share_inside(&p->axis[1]),
    };
}

/* The blocks that run at once, with `per_unit` of them on a multiprocessor. */
static double count_slots(const cvy_hopper_load_t *load, const cvy_hopper_config_t *c, int per_unit)
{
    return (double)cvy_jit_cluster_slots((int)load->units, c->split, per_unit);
}

/* How the blocks of a launch share the device. */
typedef struct {
    double rounds;   /* tiles of one block */
    double steps;    /* of one tile in one block */
    double together; /* blocks on a multiprocessor */
    double waves;
} schedule_t;

static double predict_step(const cvy_hopper_load_t *load, const cvy_hopper_config_t *c,
                           schedule_t s)
{
    const cvy_hopper_rates_t *r = &cvy_gpu_rates.hopper;
    const double columns = cvy_hopper_step_columns(c) / 2.0;
    const double products = cvy_hopper_tile_blocks(c) * columns;
    const double chunks = c->stage_rows * c->stage_chunks * c->span, src = 16 * chunks;
    const double weights = c->bytes.weights_stage / (c->resident ? s.rounds : 1);
    const double own_share = c->paired ? 0.5 : 1;
    const double multiply =
        blend(products * c->pixels * r->product,
              (products * (2048 + 32 * c->pixels) + src + weights) / r->shared_rate);
    const double from_l2 =
        (src * load->src_fill * own_share + weights) * fmin(c->blocks, load->units);
    double fetch = blend((src + weights) / r->unit_rate, from_l2 / r->l2_rate);
    double serial = r->step + c->group_blocks * columns * r->wgmma + (c->paired ? r->pair_step : 0);

    if (c->feed == CVY_FEED_GATHER) {
        const double pieces = src * load->src_fill / load->piece_bytes / c->src_run;
        const double piece = c->by_channel ? r->gather_by_channel + r->gather_run * (c->src_run - 1)
                                           : r->gather_piece;

        fetch = blend(fetch, pieces * piece + chunks * r->gather_chunk);
        const double gathering =
            r->gather_latency + (pieces + chunks) / c->producer_threads * r->gather_load;

        serial = blend(serial, gathering);
        if (c->stages < s.steps * s.rounds)
            serial = blend(serial, (gathering + weights * r->gather_weights +
                                    multiply * s.together + (s.steps == 1) * r->gather_ring) /
                                       fmax(1, c->stages - 1));
    } else {
        const double row = c->feed == CVY_FEED_ROWS ? r->copied_row : r->copied_window;
        const double copies = 1 + (c->resident ? 0 : cvy_hopper_tile_blocks(c) * c->stage_taps);

        fetch = blend(fetch, c->span * own_share * row);
        serial = blend(serial, copies * r->copy);
        if (c->stages < s.steps * s.rounds)
            serial = blend(serial, (r->ring_latency + multiply) / fmax(1, c->stages - 1));
    }
    return blend(blend(multiply, fetch) * s.together, serial);
}

static double predict_store(const cvy_pd_t *pd, const cvy_hopper_config_t *c, schedule_t s)
{
    const cvy_hopper_rates_t *r = &cvy_gpu_rates.hopper;
    const bool looks_up = c->lists_borders && !c->pads_with_zero_point;
    const double per_pixel[] = {
        [CVY_STORE_STAGED] =
            (pd->problem.dst.stride.channel == 1 ? r->store_staged : r->store_scattered) *
            (c->store_channels + 16) / 80,
        [CVY_STORE_TRANSPOSED] = r->store_transposed,
        [CVY_STORE_BULK] = r->store_bulk,
        [CVY_STORE_PLANES] = r->store_planes + r->store_run / c->dst_run,
    };
    const double pixel =
        per_pixel[c->store] * (is_int8(pd->problem.src.dtype) ? r->store_int8 : 1) +
        (looks_up ? r->store_border : 0) + (c->has_residual ? r->store_residual : 0);
    const double crowding =
        1 + r->store_crowding * (cvy_hopper_consumer_groups(c) * s.together - 1);

    return (r->tile + (looks_up ? r->tile_border : 0)) *
               (1 + r->tile_crowding * (cvy_hopper_consumer_groups(c) * s.together - 1)) +
           c->group_blocks *
               (r->store_block + ceil((double)c->own_pixels / c->batch_pixels) * r->store_batch +
                c->own_pixels * pixel * crowding);
}

/* Data that fit the L2 cache stay there from one launch to the next. */
static double predict_memory(const cvy_hopper_load_t *load, const cvy_hopper_config_t *c)
{
    const cvy_hopper_rates_t *r = &cvy_gpu_rates.hopper;
    const double bytes = load->src_bytes + load->weights_bytes + load->dst_bytes;
    const double excess = bytes / (r->cache_share * load->l2_bytes);
    const double hits = 1 / (1 + excess * excess * excess);

    return bytes * (hits / r->cached_rate + (1 - hits) / r->dram_rate) +
           (double)c->tiles * c->pixels / load->units *
               (c->store == CVY_STORE_BULK ? r->bulk_row
                                           : r->store_row * cvy_hopper_tile_blocks(c)) +
           (double)c->tiles / load->units * r->tile_traffic;
}

double cvy_hopper_predict(const cvy_pd_t *pd, const void *config)
{
    const cvy_hopper_rates_t *r = &cvy_gpu_rates.hopper;
    const cvy_hopper_load_t *load = &((const cvy_hopper_plan_t *)pd->config)->load;
    const cvy_hopper_config_t *c = config;
    const double slots = count_slots(load, c, c->fitting_blocks);
    const schedule_t s = {
        .rounds = ceil((double)c->tiles * c->split / c->blocks),
        .steps =
            ceil((double)c->steps / c->split) * (c->skips_padding ? sqrt(load->useful_steps) : 1),
        .together = fmin(ceil(c->blocks / count_slots(load, c, 1)), c->fitting_blocks),
        .waves = ceil(c->blocks / slots),
    };
    const double loop = s.steps * predict_step(load, c, s), store = predict_store(pd, c, s);
    /* A team fetches its residual during the products. */
    const double residual = c->has_residual
                                ? r->residual_latency + cvy_hopper_tile_blocks(c) * c->own_pixels *
                                                            load->dst_size * r->residual_pixel
                                : 0;
    /* Another team or another block multiplies while this one stores. */
    const double round =
        c->teams > 1 || s.together > 1
            ? blend(loop, (blend(loop / s.together, residual) + store * r->team_overlap) / c->teams)
            : blend(loop, residual) + store;
    const double reduce = c->split > 1
                              ? r->split + r->split_rank * c->split +
                                    r->split_byte * cvy_hopper_tile_blocks(c) * 256 * c->pixels
                              : 0;
    /* A launch sets up behind the one ahead only if both fit. */
    const double exposed = fmin(1, fmax(0, 2 * c->blocks - slots) / c->blocks * 4);
    const double prologue = r->exposed_prologue + c->stages * r->stage_prologue +
                            (c->paired || c->split > 1 ? r->cluster : 0);
    const double wave = r->latency + loop + store + reduce + (s.rounds - 1) * round;

    return r->launch + exposed * prologue * s.waves +
           blend(s.waves * wave, predict_memory(load, c));
}
