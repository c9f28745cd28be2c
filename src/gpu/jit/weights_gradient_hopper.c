/* Backward-weights with the copy engine and wgmma; kernels/gradient_hopper.cl explains the terms.
 */

#include "gpu/jit/hopper.h"
#include "gpu/jit/rates.h"
#include "gpu/jit/weights_gradient.h"

enum { SLAB = 64, STAGE_PIXELS = 64, ROW_BYTES = 128, BARRIER_BYTES = 16 };
enum { MIN_STAGES = 3, MAX_STAGES = 8, MAX_HALO = 64 };

typedef struct {
    int row_slabs, column_groups, group_slabs, shifts;
} tile_t;

/* Registers allow two consumers with 256 columns each, or three with 192. */
static const tile_t tiles[] = {
    {2, 1, 4, 1}, {2, 1, 3, 1}, {2, 1, 2, 1}, {2, 1, 1, 1}, {3, 1, 3, 1}, {3, 1, 2, 1},
    {3, 1, 1, 1}, {1, 2, 2, 1}, {1, 3, 1, 1}, {1, 2, 1, 1}, {1, 1, 1, 1}, {1, 3, 1, 3},
    {2, 1, 1, 3}, {3, 1, 1, 3}, {1, 2, 1, 4}, {2, 1, 1, 4},
};

static const int CLUSTERS[] = {1, 2, 3, 4, 6, 8};

typedef struct {
    tile_t tile;
    int cluster; /* as in the tiling; with the tile, it names the kernel */
    int halo, stages, shared_bytes;
    cvy_gpu_tiling_t tiling;
    cvy_gpu_tensor_t src, dst;
    cvy_gpu_divisor_t channel_slabs;
    cvy_gpu_tiled_gradient_t tiled;
} config_t;

static_assert(sizeof(config_t) <= CVY_CONFIG_BYTES, "the configuration must fit");

static int consumers(const tile_t *tile)
{
    return tile->row_slabs * tile->column_groups;
}

static int group_columns(const tile_t *tile)
{
    return tile->group_slabs * tile->shifts * SLAB;
}

/* Describes a tensor that windows traverse along `axes`, with `width` of them in a row. Returns
 * whether the copy engine can. */
static bool describe_tensor(const cvy_problem_t *p, const cvy_activation_t *tensor,
                            int64_t channels, const cvy_axis_t *axes, int64_t width, int pixels,
                            cvy_gpu_tensor_t *t)
{
    static const int64_t corner_limits[] = {[1] = 32768, [2] = 128, [3] = 16};
    const int64_t limit = corner_limits[p->axes];

    *t = (cvy_gpu_tensor_t){.element_bytes = 2,
                            .rank = p->axes + 2,
                            .dims = {(uint64_t)(p->groups * channels)},
                            .steps = {1, 1, 1, 1, 1},
                            .swizzle_bytes = ROW_BYTES,
                            .promotion_bytes = 128,
                            .im2col = true,
                            .box = {SLAB, (uint32_t)pixels}};
    for (int i = 0; i < p->axes; i++) {
        const cvy_axis_t *a = &axes[2 - i];
        const int64_t upper = cvy_hopper_upper_corner(a, i == 0 ? width : a->out);

        if (a->stride > CVY_MAX_TMA_STEP || a->pad > limit || upper < -limit || upper >= limit ||
            (a->kernel - 1) * a->spacing >= 2 * limit)
            return false;
        t->dims[i + 1] = (uint64_t)a->in;
        t->strides[i] = (uint64_t)tensor->stride.axis[2 - i] * 2;
        t->steps[i + 1] = (uint32_t)a->stride;
        t->lower[i] = (int)-a->pad;
        t->upper[i] = (int)upper;
    }
    t->dims[p->axes + 1] = (uint64_t)p->batch;
    t->strides[p->axes] = (uint64_t)tensor->stride.batch * 2;

    /* The driver documents strides that grow; a dimension of size 1 may have any. */
    for (int i = 1; i < t->rank; i++)
        if (t->dims[i] == 1)
            t->strides[i - 1] = i == 1 ? (uint64_t)round_up(2 * p->groups * channels, 16)
                                       : t->strides[i - 2] * t->dims[i - 1];
    return true;
}

static bool describe_tensors(const cvy_problem_t *p, config_t *c)
{
    const int64_t width = c->tiling.out_w;
    cvy_axis_t plain[3];

    for (int i = 0; i < 3; i++)
        plain[i] =
            (cvy_axis_t){.in = p->axis[i].out, .out = p->axis[i].out, .kernel = 1, .stride = 1};
    return describe_tensor(p, &p->src, p->ic, p->axis, width, STAGE_PIXELS + c->halo, &c->src) &&
           describe_tensor(p, &p->dst, p->oc, plain, width, STAGE_PIXELS, &c->dst);
}

/* A row needs `halo` more positions than it has pixels. Where one slab serves every tap of W, the
 * next row's begin padding can stand for this one's end padding. */
static int64_t row_width(const cvy_axis_t *w, int shifts, int64_t halo)
{
    const int64_t pad_end = max64(0, w->out + halo - w->pad - w->in);

    return w->out + halo - (w->kernel == shifts ? min64(halo, min64(w->pad, pad_end)) : 0);
}

/* Fills `c`, but for c->tiled, and returns whether the tile fits. */
static bool try_tile(const cvy_pd_t *pd, const tile_t *tile, config_t *c)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t merge = cvy_gpu_gradient_merge(p, SLAB);
    const cvy_axis_t *w = &p->axis[2];
    const int64_t halo = (tile->shifts - 1) * w->spacing;
    const int64_t channel_slabs = div_up(merge * p->ic, SLAB);
    const int src_slabs = tile->column_groups * tile->group_slabs;

    if (tile->shifts > 1 && (w->stride != 1 || w->kernel % tile->shifts != 0 || halo > MAX_HALO))
        return false;
    const int stage_bytes = ROW_BYTES * (tile->row_slabs * STAGE_PIXELS +
                                         src_slabs * (int)round_up(STAGE_PIXELS + halo, 8));

    c->tile = *tile;
    c->halo = (int)halo;
    c->channel_slabs = cvy_gpu_divisor(channel_slabs);
    c->stages = (int)min64(MAX_STAGES, cvy_gpu_traits(pd->engine)->max_shared_bytes /
                                           (stage_bytes + BARRIER_BYTES));
    c->shared_bytes = c->stages * (stage_bytes + BARRIER_BYTES);

    c->tiling = (cvy_gpu_tiling_t){
        .merge = merge,
        .out_w = row_width(w, tile->shifts, halo),
        .row_tiles = div_up(merge * p->oc, tile->row_slabs * SLAB),
        .column_tiles = div_up(channel_slabs * tap_count(p) / tile->shifts, src_slabs),
        .tile_sums = consumers(tile) * SLAB * group_columns(tile),
        .stage_pixels = STAGE_PIXELS,
        .resident = 1,
        .store_width = 4,
    };
    /* In the end the sums take the stages' place. */
    return c->stages >= MIN_STAGES &&
           consumers(tile) * SLAB * (group_columns(tile) + 8) * 4 <= c->stages * stage_bytes &&
           describe_tensors(p, c) &&
           pixel_count(p) / p->axis[2].out * c->tiling.out_w <= INT32_MAX / 2;
}

/* Whether every slab starts at a multiple of 16 bytes, in a tensor whose channels are contiguous.
 */
static bool suits_copy_engine(const cvy_problem_t *p, const cvy_activation_t *tensor,
                              int64_t channels, int64_t merge)
{
    return !cvy_gpu_splits_groups(tensor, channels) &&
           cvy_gpu_channel_vector(tensor, channels, p->groups > merge ? merge * channels : 0) == 8;
}

static void search(cvy_ranking_t *ranking, const cvy_pd_t *pd)
{
    config_t c = {};

    for (int i = 0; i < COUNT_OF(tiles); i++) {
        const bool fits = try_tile(pd, &tiles[i], &c);

        for (int j = 0; fits && j < COUNT_OF(CLUSTERS); j++) {
            c.cluster = c.tiling.cluster = CLUSTERS[j];
            cvy_gpu_offer_splits(ranking, pd, &c, &c.tiling);
        }
    }
}

static double predict(const cvy_pd_t *pd, const void *config)
{
    const cvy_gradient_rates_t *r = &cvy_gpu_rates.gradient;
    const config_t *c = config;
    const double sums = (double)c->tiling.tile_sums,
                 stage_bytes = (double)c->shared_bytes / c->stages;
    const double operand_bytes =
        consumers(&c->tile) * (SLAB + group_columns(&c->tile)) * STAGE_PIXELS * 2;
    const double busy = blend(sums * STAGE_PIXELS / r->wgmma_products,
                              (operand_bytes + stage_bytes) / r->shared_rate);

    /* Those whose rows do not start at half a cache line. */
    const int ragged_slabs =
        (c->dst.strides[0] % (ROW_BYTES / 2) != 0) * c->tile.row_slabs +
        (c->src.strides[0] % (ROW_BYTES / 2) != 0) * c->tile.column_groups * c->tile.group_slabs;
    /* The blocks of a cluster are neighbours that share no operand. */
    const double copy = (stage_bytes / r->copy_rate + ragged_slabs * r->ragged_copy) *
                        (c->cluster > 1 ? r->cluster_copy : 1);

    return cvy_gpu_predict_tiling(pd, &c->tiling, blend(busy, copy) + r->hopper_step, 0);
}

static const cvy_family_t FAMILY = {search, predict, sizeof(config_t), offsetof(config_t, halo), 0};

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    config_t *c = (config_t *)pd->config;

    TRY(cvy_gpu_accept_jit_gradient(pd));
    const int64_t merge = cvy_gpu_gradient_merge(p, SLAB);

    REQUIRE(pd, traits->dialect == CVY_DIALECT_CUDA && traits->sm == 90, "needs CUDA on sm_90");
    REQUIRE(pd, p->src.dtype != CVY_F32, "not a 16-bit type");
    REQUIRE(pd,
            suits_copy_engine(p, &p->src, p->ic, merge) &&
                suits_copy_engine(p, &p->dst, p->oc, merge),
            "channels are not contiguous and 16-byte aligned");
    REQUIRE(pd, min64(merge * p->ic, SLAB) * min64(merge * p->oc, SLAB) >= SLAB * SLAB / 4,
            "too few channels");

    TRY(cvy_ranking_choose(pd, &FAMILY, c));

    c->tiled = cvy_gpu_adopt_tiling(pd, &c->tiling);
    cvy_pd_describe(pd, "%dx%dx%d_taps%d_split%" PRId64 "x%d", c->tile.row_slabs * SLAB,
                    c->tile.column_groups, group_columns(&c->tile), c->tile.shifts,
                    c->tiling.splits / c->cluster, c->cluster);
    return CVY_SUCCESS;
}

/* As the forward kernel's, but with both operands transposed. */
static void define_wgmma(cvy_text_t *source, const char *type, int columns)
{
    const int sums = columns / 2;

    cvy_text_append(source,
                    "#define WGMMA(acc, a, b, accumulate) asm volatile(\"{.reg .pred p; "
                    "setp.ne.b32 p, %%%d, 0; "
                    "wgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%s {%%0",
                    sums + 2, columns, type, type);
    for (int i = 1; i < sums; i++)
        cvy_text_append(source, ", %%%d", i);
    cvy_text_append(source, "}, %%%d, %%%d, p, 1, 1, 1, 1;}\" : \"+f\"(acc[0])", sums, sums + 1);
    for (int i = 1; i < sums; i++)
        cvy_text_append(source, ", \"+f\"(acc[%d])", i);
    cvy_text_append(source, " : \"l\"(a), \"l\"(b), \"r\"((int)(accumulate)))\n");
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const config_t *c = (const config_t *)pd->config;
    const cvy_gpu_constant_t constants[] = {
        {"ROW_SLABS", c->tile.row_slabs},
        {"COLUMN_GROUPS", c->tile.column_groups},
        {"GROUP_SLABS", c->tile.group_slabs},
        {"SHIFTS", c->tile.shifts},
        {"SPACING_W", c->tile.shifts > 1 ? pd->problem.axis[2].spacing : 0},
        {"STAGES", c->stages},
        {"PAIRED", false},
    };
    cvy_text_t source = cvy_gpu_begin_gradient_source(pd, &c->tiled);

    cvy_gpu_define_all(&source, constants, COUNT_OF(constants));
    define_wgmma(&source, cvy_dtype_name(pd->problem.src.dtype), group_columns(&c->tile));
    cvy_gpu_include(&source, cvy_kernel_hopper_ptx);
    cvy_gpu_include(&source, cvy_kernel_gradient_hopper);
    return cvy_gpu_create_gradient(primitive, &c->tiled.plan, &source, "gradient_hopper",
                                   c->shared_bytes);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const config_t *c = (const config_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = {.blocks = c->tiled.blocks,
                               .threads = consumers(&c->tile) * 128 + 32,
                               .cluster = c->cluster > 1 ? c->cluster : 0};
    cvy_gpu_tensor_map_t maps[2];

    TRY(cvy_gpu_encode_tensor_map(primitive->pd->engine, &c->src, exec->src, &maps[0]));
    TRY(cvy_gpu_encode_tensor_map(primitive->pd->engine, &c->dst, exec->dst, &maps[1]));
    cvy_gpu_add_param(&launch, &maps[0], sizeof maps[0]);
    cvy_gpu_add_param(&launch, &maps[1], sizeof maps[1]);
    cvy_gpu_add_param(&launch, &c->tiled.args, sizeof c->tiled.args);
    cvy_gpu_add_param(&launch, &c->channel_slabs, sizeof c->channel_slabs);
    return cvy_gpu_execute_gradient(primitive, &c->tiled.plan, exec, &launch);
}

const cvy_impl_t cvy_gpu_jit_gradient_hopper = {.name = "jit:hopper_gradient",
                                                .init = init,
                                                .create = create,
                                                .execute = execute,
                                                .destroy = cvy_gpu_destroy_gradient,
                                                .has_candidates = true};
