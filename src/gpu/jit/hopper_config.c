/* The configurations of the Hopper kernel that fit a problem. */
#include "gpu/jit/hopper.h"

/* Blocks per warpgroup, warpgroups per team, teams. */
static const int TEAM_SHAPES[][3] = {{1, 1, 1}, {1, 2, 1}, {2, 2, 1}, {1, 1, 2}, {2, 1, 2}};
static const int TILE_PIXELS[] = {8,   16,  32,  48,  64,  80,  96, 112,
                                  128, 144, 160, 192, 208, 224, 256};
static const int GATHER_SPANS[] = {32, 64, 128, 256};
static const int SPLITS[] = {1, 2, 3, 4, 6, 8};

enum {
    MAX_STAGES = 16,
    MAX_STAGE_TAPS = 11,
    BUFFER_BYTES = 8192,       /* of an epilogue, without padding */
    MAX_HALO = 64,             /* positions */
    SPARSE_WIDTH = 100,        /* from which most runs of 32 pixels have no border */
    UNIT_RESERVE = 1024,       /* shared memory that the driver keeps for each block */
    PARTITION_REGISTERS = 512, /* for one lane of all warps on a quarter of a multiprocessor */
    MOVED_REGISTERS = 232,
    MAX_GATHERED = 72, /* registers of loads under way; more are slower than two steps */
};

typedef struct {
    const cvy_problem_t *p;
    const cvy_gemm_t *gemm;
    const cvy_gpu_traits_t *traits;
    cvy_hopper_load_t load;
    bool even_dst;
    cvy_ranking_t *ranking;
} search_t;

static int largest_divisor(int64_t n, int limit, int multiple_of)
{
    for (int d = limit / multiple_of * multiple_of; d > 0; d -= multiple_of) {
        if (n % d == 0)
            return d;
    }
    return 0;
}

/* A producer's registers for the loads that it has under way. */
static double gathered_registers(const search_t *s, const cvy_hopper_config_t *c)
{
    const int64_t planes = c->stage_rows * c->stage_chunks;
    const int64_t items = div_up(planes * c->span / c->src_run, c->producer_threads);
    const double loads = (c->by_channel ? 1 : s->load.src_fill) * 16 / s->load.piece_bytes;

    return (double)items * (c->src_run == 4 ? 2 * loads : loads < 4 ? 4 : loads);
}

static bool fit_registers(const search_t *s, cvy_hopper_config_t *c)
{
    const int groups = cvy_hopper_consumer_groups(c);
    const int warps = (4 * groups + c->producer_threads / 32) * c->blocks_per_unit;
    int64_t limit = min64(255, PARTITION_REGISTERS / div_up(warps, 4) / 8 * 8);
    int needed = c->group_blocks * c->pixels / 2 + 36;

    if (c->store == CVY_STORE_STAGED)
        needed += 20 * c->group_blocks;
    if (c->store == CVY_STORE_PLANES || c->has_residual)
        needed += 12;
    if (is_int8(s->p->src.dtype))
        needed += c->store == CVY_STORE_STAGED ? 24 * c->group_blocks : c->lists_borders ? 24 : 12;
    if (c->feed == CVY_FEED_GATHER &&
        gathered_registers(s, c) > (double)min64(MAX_GATHERED, limit - 48))
        return false;
    c->moves_registers =
        c->feed != CVY_FEED_GATHER && groups == 2 && c->blocks_per_unit == 1 && needed + 8 > limit;
    if (c->moves_registers) {
        c->producer_threads = 128;
        limit = MOVED_REGISTERS;
    }
    if (needed > limit)
        return false;
    if (c->lists_borders && !c->sparse_borders)
        c->early_pixels = (int)min64(c->own_pixels, 32 + (limit - needed) / 24 * 32);

    const int64_t used =
        round_up(c->feed == CVY_FEED_GATHER ? max64(needed, (int64_t)gathered_registers(s, c) + 48)
                                            : needed + c->early_pixels / 2,
                 8);
    const int64_t fitting =
        PARTITION_REGISTERS / used * 4 / (4 * groups + c->producer_threads / 32);

    c->fitting_blocks = c->moves_registers ? 1 : (int)max64(c->blocks_per_unit, fitting);
    return true;
}

/* Resident weights need each block to keep its channels, and a pair to keep its pixels. */
static bool fit_grid(const search_t *s, cvy_hopper_config_t *c)
{
    const int64_t channel_tiles = cvy_gemm_channel_tiles(s->gemm, 64 * cvy_hopper_tile_blocks(c));
    const int64_t slots = s->traits->units * c->blocks_per_unit;
    const int64_t multiple = c->resident ? channel_tiles : c->paired ? 2 : 1;

    if (c->paired && channel_tiles / s->gemm->sets % 2)
        return false;
    c->blocks =
        (int)(c->split > 1 ? c->tiles * c->split : min64(c->tiles, slots) / multiple * multiple);
    if (c->resident && (c->blocks == 0 || c->blocks == c->tiles))
        return false;
    return c->teams == 1 || c->tiles > c->blocks;
}

/* In the order of kernels/hopper_pipeline.cl. Swizzled parts start at multiples of 1024. */
static bool fit_shared_memory(const search_t *s, cvy_hopper_config_t *c)
{
    const int groups = cvy_hopper_consumer_groups(c), blocks = cvy_hopper_tile_blocks(c);
    const int budget =
        (s->traits->max_shared_bytes + UNIT_RESERVE) / c->blocks_per_unit - UNIT_RESERVE;
    const int classes = cvy_gemm_class_count(&s->gemm->zero_points);
    const int border_table = c->lists_borders ? 272 + c->group_blocks * classes * 80 * 4 : 0;
    const int sums = c->split > 1 ? c->split * blocks * 64 * c->own_pixels * 4 : 0;
    const int pixel =
        c->store == CVY_STORE_STAGED ? (c->store_channels + 4) * 4 : 64 * (int)s->load.dst_size;

    c->bytes.src_stage = (int)round_up(c->stage_rows * c->stage_chunks * c->span * 16, 1024);
    c->bytes.weights_stage = blocks * cvy_hopper_step_columns(c) * 1024;
    c->bytes.buffer = c->batch_pixels * pixel;
    /* An odd number of chunks to a channel avoids bank conflicts. */
    if (c->store == CVY_STORE_PLANES)
        c->bytes.buffer = 64 * 16 * (c->batch_pixels / 8 | 1);
    if (c->has_residual)
        c->bytes.buffer = c->group_blocks * c->own_pixels * pixel / 2;
    c->bytes.buffers_at = 1024;
    c->bytes.borders_at = c->bytes.buffers_at + groups * 2 * c->bytes.buffer;
    c->bytes.sums_at = c->bytes.borders_at + groups * border_table;
    c->bytes.src_at = (int)round_up(c->bytes.sums_at + sums, 1024);

    const int64_t resident = c->resident ? (int64_t)c->steps * c->bytes.weights_stage : 0;
    const int64_t free = budget - c->bytes.src_at - resident;
    const int64_t all_steps = div_up(c->steps, c->split) * div_up(c->tiles * c->split, c->blocks);
    const int stage = c->bytes.src_stage + (c->resident ? 0 : c->bytes.weights_stage);

    if (free < min64(all_steps, 2) * stage)
        return false;
    c->stages = (int)min64(min64(free / stage, MAX_STAGES), all_steps);
    c->bytes.weights_at = c->bytes.src_at + c->stages * c->bytes.src_stage;
    c->bytes.total = c->bytes.src_at + c->stages * stage + (int)resident;
    c->fitting_blocks = (int)min64(c->fitting_blocks, (s->traits->max_shared_bytes + UNIT_RESERVE) /
                                                          (c->bytes.total + UNIT_RESERVE));
    return true;
}

static void offer(search_t *s, cvy_hopper_config_t c)
{
    const int halo = (c.stage_taps - 1) * c.tap_shift;

    if (c.feed != CVY_FEED_GATHER)
        c.span = (int)round_up(c.pixels + halo, c.paired ? 16 : 8);
    c.skips_padding =
        s->load.useful_steps < 0.95 && !c.resident && c.split == 1 && c.stage_rows == 1;
    c.pads_with_zero_point = c.lists_borders && c.feed == CVY_FEED_GATHER && !c.by_channel &&
                             !c.skips_padding && !s->p->src_zero_point.per_channel;
    c.sparse_borders = c.pads_with_zero_point || (c.lists_borders && c.width >= SPARSE_WIDTH);
    if (fit_registers(s, &c) && fit_grid(s, &c) && fit_shared_memory(s, &c))
        cvy_ranking_offer(s->ranking, &c);
}

static void vary_schedule(search_t *s, cvy_hopper_config_t c)
{
    const bool persistent = c.split == 1 && c.tiles > s->traits->units;

    for (c.blocks_per_unit = 1; c.blocks_per_unit <= 2; c.blocks_per_unit++) {
        for (int resident = 0; resident <= persistent; resident++) {
            c.resident = resident;
            c.paired = false;
            offer(s, c);
            c.paired = true;
            if (c.feed != CVY_FEED_GATHER && c.split == 1 && c.pixels >= 96)
                offer(s, c);
        }
    }
}

static void vary_store(search_t *s, cvy_hopper_config_t c)
{
    const int batch = BUFFER_BYTES / 64 / (int)s->load.dst_size;

    c.batch_pixels = (int)min64(
        c.own_pixels, c.store == CVY_STORE_STAGED ? BUFFER_BYTES / 4 / c.store_channels : batch);
    vary_schedule(s, c);

    if (c.store == CVY_STORE_TRANSPOSED && !c.has_residual && s->even_dst && c.stage_taps == 1 &&
        c.own_pixels >= 64) {
        c.store = CVY_STORE_BULK;
        c.batch_pixels = largest_divisor(c.own_pixels, batch, 8);
        vary_schedule(s, c);
    }
}

static void vary_split(search_t *s, cvy_hopper_config_t c)
{
    const int fragments = c.pixels / 8;

    c.tiles = div_up(cvy_gemm_positions(s->p, c.width), c.pixels) *
              cvy_gemm_channel_tiles(s->gemm, 64 * cvy_hopper_tile_blocks(&c));
    for (int i = 0; i < COUNT_OF(SPLITS); i++) {
        c.split = SPLITS[i];
        c.own_pixels = 8 * (int)div_up(fragments, c.split);
        if (c.split > 1 &&
            (c.teams > 1 || c.split > c.steps || c.tiles * c.split > 2 * s->traits->units))
            break;
        if (c.pixels % c.own_pixels == 0)
            vary_store(s, c);
    }
}

static void vary_tile(search_t *s, cvy_hopper_config_t c)
{
    const bool gathers = c.feed == CVY_FEED_GATHER;
    const int64_t positions = cvy_gemm_positions(s->p, c.width);
    /* wgmma's int8 widths go in steps of 16. */
    const int granule = is_int8(s->p->src.dtype) ? 16 : 8;
    const int halo = (int)round_up((c.stage_taps - 1) * c.tap_shift, granule);

    c.steps = (int)(s->gemm->row_chunks / cvy_hopper_step_columns(&c));
    for (int i = 0; i < (gathers ? COUNT_OF(GATHER_SPANS) : COUNT_OF(TILE_PIXELS)); i++) {
        c.span = gathers ? GATHER_SPANS[i] : 0;
        c.pixels = gathers ? c.span - halo : TILE_PIXELS[i];
        if (c.pixels <= 0)
            continue;
        for (int j = 0; j < COUNT_OF(TEAM_SHAPES); j++) {
            c.group_blocks = TEAM_SHAPES[j][0];
            c.team_groups = TEAM_SHAPES[j][1];
            c.teams = TEAM_SHAPES[j][2];
            if (cvy_hopper_tile_blocks(&c) >= 2 * s->gemm->blocks ||
                cvy_ranking_prunes(s->ranking, &c))
                continue;
            for (int threads = 128; threads <= (gathers ? 256 : 128); threads *= 2) {
                c.producer_threads = gathers ? threads : 32;
                vary_split(s, c);
            }
        }
        if (c.pixels >= positions)
            break;
    }
}

/* The copy engine takes the widest rows that it can, or less when a stage holds several taps.
 * Gathering wants many loads in flight: more chunks, or, with few channels, all of kh. */
static void vary_stage(search_t *s, cvy_hopper_config_t c)
{
    const int chunks = s->gemm->form.chunks, kernel_h = (int)s->p->axis[1].kernel;

    c.stage_rows = 1;
    if (c.feed != CVY_FEED_GATHER) {
        c.stage_chunks = chunks % 8 == 0 ? 8 : chunks % 4 == 0 ? 4 : 2;
        vary_tile(s, c);
        while (c.stage_chunks > (c.stage_taps > 8 ? 2 : 4) && c.stage_taps > 1) {
            c.stage_chunks /= 2;
            vary_tile(s, c);
        }
        return;
    }
    for (int limit = 32, previous = 0; limit >= 4; limit /= 2, previous = c.stage_chunks) {
        c.stage_chunks = chunks == 1 ? 1 : largest_divisor(chunks, limit, 2);
        if (c.stage_chunks != previous)
            vary_tile(s, c);
    }
    c.stage_rows = largest_divisor(kernel_h, 8, 1);
    c.by_channel = false;
    if (c.stage_rows > 1 && c.stage_chunks == chunks && c.stage_taps == s->gemm->form.taps_w)
        vary_tile(s, c);
}

static void vary_taps(search_t *s, int taps)
{
    const cvy_gpu_gemm_form_t *form = &s->gemm->form;
    const cvy_axis_t *w = &s->p->axis[2];
    const int64_t distance = form->fold * w->spacing, halo = (taps - 1) * distance / w->stride;

    if (taps > 1 && (distance % w->stride || halo > MAX_HALO))
        return;

    cvy_hopper_config_t c = {.stage_taps = taps,
                             .tap_shift = taps > 1 ? (int)halo / (taps - 1) : 0};
    cvy_hopper_suit_layouts(s->p, s->gemm, true, &c);
    c.lists_borders = c.store != CVY_STORE_STAGED && s->gemm->zero_points.border_mask;
    vary_stage(s, c);
    /* Without runs, a kernel suits images of every size. */
    if (c.src_run * c.dst_run > 1) {
        cvy_hopper_suit_layouts(s->p, s->gemm, false, &c);
        vary_stage(s, c);
    }
}

void cvy_hopper_search(cvy_ranking_t *ranking, const cvy_pd_t *pd)
{
    const cvy_hopper_plan_t *plan = (const cvy_hopper_plan_t *)pd->config;
    const cvy_gemm_t *gemm = &plan->gemm;
    const cvy_problem_t *p = &pd->problem;
    uint32_t pixel_bytes;
    search_t s = {
        .p = p,
        .gemm = gemm,
        .traits = cvy_gpu_traits(pd->engine),
        .load = plan->load,
        .even_dst =
            cvy_gemm_pixels_even(p, false, &pixel_bytes) && !cvy_gpu_splits_groups(&p->dst, p->oc),
        .ranking = ranking,
    };
    /* With one chunk to a tap, an instruction takes two taps. */
    const int granule = gemm->form.chunks == 1 ? 2 : 1;
    const int shared_taps = largest_divisor(gemm->form.taps_w, MAX_STAGE_TAPS, granule);

    if (granule == 1)
        vary_taps(&s, 1);
    if (shared_taps > 1)
        vary_taps(&s, shared_taps);
}
