/* Backward-weights for any layout and device: mma.sync on 16-bit types from sm_80, else FMA. */

#include "gpu/jit/gemm.h"
#include "gpu/jit/rates.h"
#include "gpu/jit/weights_gradient.h"

enum { THREADS = 128, WARPS = 4, STAGE_PIXELS = 32, MERGED_CHANNELS = 32 };

/* More loads than this, by one thread for one operand, leave too few registers. */
enum { MAX_PIECES = 16 };

/* `resident` follows from the registers that the accumulators and loads take. */
static const struct {
    int rows, columns, row_warps, resident;
} tiles[] = {
    {128, 128, 2, 2}, {128, 64, 2, 3}, {64, 128, 1, 3}, {64, 64, 2, 4}, {128, 32, 4, 4},
    {32, 128, 1, 4},  {64, 32, 2, 4},  {32, 64, 1, 4},  {32, 32, 2, 4},
};

typedef struct {
    int tile, stages, resident, shared_bytes, src_vector, dst_vector, pieces;
    bool all_async;
    cvy_gpu_tiling_t tiling;
    cvy_gpu_tiled_gradient_t tiled;
} config_t;

static_assert(sizeof(config_t) <= CVY_CONFIG_BYTES, "the configuration must fit");

static bool has_async_copies(const cvy_pd_t *pd)
{
    return cvy_gpu_traits(pd->engine)->sm >= 80;
}

static bool uses_mma(const cvy_pd_t *pd)
{
    return has_async_copies(pd) && pd->problem.src.dtype != CVY_F32;
}

/* Fills `c`, but for c->tiled, and returns whether the tile fits. */
static bool try_tile(const cvy_pd_t *pd, int tile, config_t *c)
{
    const cvy_problem_t *p = &pd->problem;
    const int max_shared = cvy_gpu_traits(pd->engine)->max_shared_bytes;
    const int size = (int)cvy_dtype_size(p->src.dtype);
    const int rows = tiles[tile].rows;
    const int columns = tiles[tile].columns;
    const int64_t merge = cvy_gpu_gradient_merge(p, MERGED_CHANNELS);
    const int stage_bytes = STAGE_PIXELS * ((rows + columns) * size + 2 * 16);

    c->tile = tile;
    c->src_vector = cvy_gpu_channel_vector(&p->src, p->ic, merge * p->ic);
    c->dst_vector = cvy_gpu_channel_vector(&p->dst, p->oc, merge * p->oc);
    const int src_pieces = columns / WARPS / c->src_vector;
    const int dst_pieces = rows / WARPS / c->dst_vector;

    c->pieces = src_pieces + dst_pieces;
    c->all_async = has_async_copies(pd) && min64(c->src_vector, c->dst_vector) * size >= 4;

    c->resident = tiles[tile].resident;
    if (!c->all_async || c->pieces > 8)
        c->resident = (int)max64(2, c->resident - 1);
    c->stages = has_async_copies(pd)
                    ? (int)max64(2, min64(4, (max_shared / c->resident - 1024) / stage_bytes))
                    : 2;
    c->shared_bytes = c->stages * stage_bytes;
    if (src_pieces > MAX_PIECES || dst_pieces > MAX_PIECES || c->shared_bytes > max_shared)
        return false;
    c->resident = (int)min64(c->resident, max_shared / c->shared_bytes);

    c->tiling = (cvy_gpu_tiling_t){
        .merge = merge,
        .out_w = p->axis[2].out,
        .row_tiles = div_up(merge * p->oc, rows),
        .column_tiles = div_up(merge * p->ic * tap_count(p), columns),
        .tile_sums = rows * columns,
        .stage_pixels = STAGE_PIXELS,
        .resident = c->resident,
        .cluster = 1,
        .store_width = 2,
    };
    return true;
}

static void search(cvy_ranking_t *ranking, const cvy_pd_t *pd)
{
    config_t c = {};

    for (int i = 0; i < COUNT_OF(tiles); i++)
        if (try_tile(pd, i, &c))
            cvy_gpu_offer_splits(ranking, pd, &c, &c.tiling);
}

static double predict(const cvy_pd_t *pd, const void *config)
{
    const cvy_gradient_rates_t *r = &cvy_gpu_rates.gradient;
    const config_t *c = config;
    const int rows = tiles[c->tile].rows, columns = tiles[c->tile].columns;
    const int warp_sides =
        rows / tiles[c->tile].row_warps + columns / (WARPS / tiles[c->tile].row_warps);
    /* Per cycle a unit does 1024 products with mma.sync or 128 with FMA. */
    const double products = (double)rows * columns * STAGE_PIXELS / (uses_mma(pd) ? 1024 : 128);
    const double shared = (WARPS * warp_sides + rows + columns) * STAGE_PIXELS *
                          (uses_mma(pd) ? 2 : 16) / r->shared_rate;
    const double step = blend(blend(products, shared) + r->gemm_step + r->piece * c->pieces,
                              (double)c->shared_bytes / c->stages / r->load_rate);

    return cvy_gpu_predict_tiling(pd, &c->tiling, step,
                                  step + r->load_latency / (c->all_async ? c->stages : 1));
}

static const cvy_family_t FAMILY = {search, predict, sizeof(config_t), sizeof(int), 0};

static cvy_status_t init(cvy_pd_t *pd)
{
    config_t *c = (config_t *)pd->config;

    TRY(cvy_gpu_accept_jit_gradient(pd));
    REQUIRE(pd, cvy_gpu_traits(pd->engine)->max_threads >= THREADS, "blocks are too small");
    TRY(cvy_ranking_choose(pd, &FAMILY, c));

    c->tiled = cvy_gpu_adopt_tiling(pd, &c->tiling);
    cvy_pd_describe(pd, "%s_%dx%d_split%" PRId64, uses_mma(pd) ? "mma" : "fma", tiles[c->tile].rows,
                    tiles[c->tile].columns, c->tiling.splits);
    return CVY_SUCCESS;
}

static bool loads_along_channels(const cvy_activation_t *tensor, int vector)
{
    return vector > 1 || (tensor->dtype == CVY_F32 && tensor->stride.channel == 1);
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_problem_t *p = &pd->problem;
    const config_t *c = (const config_t *)pd->config;
    const int row_warps = tiles[c->tile].row_warps;
    cvy_text_t source = cvy_gpu_begin_gradient_source(pd, &c->tiled);

    cvy_gpu_define(&source, "TILE_ROWS", tiles[c->tile].rows);
    cvy_gpu_define(&source, "TILE_COLUMNS", tiles[c->tile].columns);
    cvy_gpu_define(&source, "A_FRAGMENTS", tiles[c->tile].rows / row_warps / 16);
    cvy_gpu_define(&source, "B_FRAGMENTS", tiles[c->tile].columns / (WARPS / row_warps) / 8);
    cvy_gpu_define(&source, "STAGES", c->stages);
    cvy_gpu_define(&source, "BLOCKS_PER_UNIT", c->resident);
    cvy_gpu_define(&source, "ASYNC", has_async_copies(pd));
    cvy_gpu_define(&source, "SRC_VECTOR", c->src_vector);
    cvy_gpu_define(&source, "DST_VECTOR", c->dst_vector);
    cvy_gpu_define(&source, "SRC_ALONG_CHANNELS", loads_along_channels(&p->src, c->src_vector));
    cvy_gpu_define(&source, "DST_ALONG_CHANNELS", loads_along_channels(&p->dst, c->dst_vector));
    cvy_gemm_include_mma(&source, p, uses_mma(pd));
    cvy_gpu_include(&source, cvy_kernel_gradient_step);
    cvy_gpu_include(&source, cvy_kernel_gradient_gemm);
    return cvy_gpu_create_gradient(primitive, &c->tiled.plan, &source, "gradient_gemm",
                                   c->shared_bytes);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const config_t *c = (const config_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = {.blocks = c->tiled.blocks, .threads = THREADS};

    cvy_gpu_add_param(&launch, &c->tiled.args, sizeof c->tiled.args);
    return cvy_gpu_execute_gradient(primitive, &c->tiled.plan, exec, &launch);
}

const cvy_impl_t cvy_gpu_jit_gradient_gemm = {.name = "jit:gradient",
                                              .init = init,
                                              .create = create,
                                              .execute = execute,
                                              .destroy = cvy_gpu_destroy_gradient,
                                              .has_candidates = true};
