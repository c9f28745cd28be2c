/* Winograd for f32: whether it pays, its tile, and the slabs in which it works through dst. */
#include "gpu/jit/winograd.h"

#include <math.h>

#include "common/pd.h"
#include "common/range.h"
#include "gpu/jit/gemm.h"
#include "gpu/jit/ranking.h"

/* Budgets for a slab and its products. The first keeps either of them within an H100's L2 cache.
 * The others, for tuning, keep both there, or spare launches. */
static const int64_t SLAB_BYTES[] = {64 << 20, 24 << 20, 256 << 20};

enum {
    CPU_SLAB_DIVISOR = 64, /* a processor's cache is that much smaller */
    GEMM_SIDE = 128,       /* of the nested convolution's largest tile */
    /* F(4,3)'s error grows as the root of the terms in a product, and nears 1e-5 beyond these. */
    MAX_TERMS_OF_TILE_4 = 4096,
};

typedef struct {
    int64_t tile, slab_tiles;
} config_t;

/* Child 0 multiplies a whole slab, and child 1 a shorter last one. */
typedef struct {
    int64_t tiles, slab_tiles;
    cvy_winograd_transform_t src, dst;
} plan_t;

typedef struct {
    cvy_gpu_kernel_t *src, *dst;
} kernels_t;

static int64_t count_tiles(const cvy_problem_t *p, int tile)
{
    return p->batch * cvy_winograd_axis_tiles(&p->axis[1], tile) *
           cvy_winograd_axis_tiles(&p->axis[2], tile);
}

/* What one point of one tile takes in src's slab and in the products'. */
static double point_bytes(const cvy_problem_t *p)
{
    return sizeof(float) * (double)(p->groups * (p->axis[0].in * p->ic + p->axis[0].out * p->oc));
}

static int64_t choose_slab(const cvy_pd_t *pd, int tile, int64_t budget)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    const double points = (double)cvy_winograd_points(tile);
    const double fitting =
        (double)budget / (traits->is_cpu ? CPU_SLAB_DIVISOR : 1) / (points * point_bytes(p));
    /* Where ic far exceeds oc, the budget stretches to give each multiprocessor two GEMM tiles. */
    const double filling = 2.0 * traits->units * GEMM_SIDE * GEMM_SIDE /
                           (points * (double)(p->groups * p->oc * p->axis[0].out));
    const int64_t most = (int64_t)fmax(1, fmax(fitting, fmin(filling, 3 * fitting)));
    const int64_t tiles = count_tiles(p, tile);
    int64_t step = GEMM_SIDE / gcd64(GEMM_SIDE, p->axis[0].out);

    if (tiles <= most)
        return tiles;
    /* Slabs of nearly one size, each a whole number of the GEMM's tiles where it can be. */
    while (step > 1 && step > most)
        step /= 2;
    return round_up(even_part(tiles, most / step * step), step);
}

/* ---- Estimates, in cycles. The rates are those of one multiprocessor of an H100. ---- */

static const double FMA_RATE = 85, BYTE_RATE = 16, LAUNCH = 3500;
static const double WORTHWHILE = 0.9; /* of the direct convolution's time */

/* `groups` products of oc x terms weights with terms x pixels of src. */
static double predict_gemm(const cvy_pd_t *pd, int64_t groups, int64_t terms, int64_t pixels)
{
    const double epilogue_terms = 16, least_unit_outputs = 1024;
    const cvy_problem_t *p = &pd->problem;
    const double units = cvy_gpu_traits(pd->engine)->units;
    const double rows = (double)(groups * p->oc);
    const double unit_outputs =
        fmax(rows * (double)round_up(pixels, 32) / units, least_unit_outputs);
    const double weights = sizeof(float) * rows * (double)terms / (BYTE_RATE * units);
    /* Plain weights are read and written again in each execution. */
    const double packing = p->weights.layout == CVY_STRIDED ? 3 * weights : 0;

    return LAUNCH + packing +
           fmax(unit_outputs * ((double)terms + epilogue_terms) / FMA_RATE, weights);
}

static double predict_direct(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    return predict_gemm(pd, p->groups, p->ic * tap_count(p), pixel_count(p));
}

static double predict(const cvy_pd_t *pd, int tile)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t points = cvy_winograd_points(tile), tiles = count_tiles(p, tile);
    const int64_t slabs = div_up(tiles, choose_slab(pd, tile, SLAB_BYTES[0]));
    const double moved =
        point_bytes(p) * (double)(points * tiles + p->batch * p->axis[1].out * p->axis[2].out);

    return moved / (BYTE_RATE * cvy_gpu_traits(pd->engine)->units) +
           LAUNCH * (double)(3 * slabs - 1) +
           predict_gemm(pd, points * p->groups, p->ic * p->axis[0].kernel, tiles * p->axis[0].out);
}

/* ---- The implementation ---- */

static int largest_tile(const cvy_problem_t *p)
{
    return p->ic * p->axis[0].kernel <= MAX_TERMS_OF_TILE_4 ? 4 : 2;
}

static void search(cvy_ranking_t *ranking, const cvy_pd_t *pd)
{
    const cvy_weights_t *weights = &pd->problem.weights;

    for (int tile = 2; tile <= largest_tile(&pd->problem); tile += 2) {
        if (weights->layout == CVY_PACKED && tile != cvy_winograd_packed_tile(&weights->packing))
            continue;
        for (int i = 0; i < COUNT_OF(SLAB_BYTES); i++) {
            const config_t config = {tile, choose_slab(pd, tile, SLAB_BYTES[i])};
            if (i == 0 || config.slab_tiles != choose_slab(pd, tile, SLAB_BYTES[0]))
                cvy_ranking_offer(ranking, &config);
        }
    }
}

static double predict_config(const cvy_pd_t *pd, const void *config)
{
    return predict(pd, (int)((const config_t *)config)->tile);
}

static const cvy_family_t FAMILY = {search, predict_config, sizeof(config_t), 0, 0};

static cvy_status_t choose_config(cvy_pd_t *pd, config_t *config)
{
    const cvy_problem_t *p = &pd->problem;

    /* Weights in our form run at any size, as nothing else reads them. */
    if (p->weights.layout == CVY_PACKED) {
        REQUIRE(pd, cvy_winograd_packed_tile(&p->weights.packing),
                "the weights are packed in another form");
    } else if (p->algorithm == CVY_AUTO) {
        REQUIRE(pd, !cvy_gemm_suits_matrix_units(pd), "the matrix units are faster");
        REQUIRE(pd,
                fmin(predict(pd, 2), predict(pd, largest_tile(p))) <
                    WORTHWHILE * predict_direct(pd),
                "a direct convolution is estimated to be as fast");
    }
    return cvy_ranking_choose(pd, &FAMILY, config);
}

static cvy_status_t nest_products(cvy_pd_t *pd, int tile, int64_t tiles,
                                  const cvy_weights_t *weights)
{
    cvy_problem_t products = cvy_winograd_products(&pd->problem, tile, tiles);

    products.weights = *weights;
    return cvy_pd_nest_convolution(pd, "products", &products, false);
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    plan_t *plan = (plan_t *)pd->config;
    cvy_weights_t weights;
    config_t config;

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD, "not a forward convolution");
    REQUIRE(pd, p->src.dtype == CVY_F32, "src is not f32");
    REQUIRE(pd, p->axis[1].kernel == 3 && p->axis[2].kernel == 3, "not 3x3 on H and W");
    REQUIRE(pd, p->axis[1].stride == 1 && p->axis[2].stride == 1, "H or W has a stride");
    REQUIRE(pd, cvy_jit_coordinates_fit(p), "an axis reaches beyond 2^28");
    REQUIRE(pd, cvy_gpu_fits_gemm_form(p), "the weights need indices of more than 32 bits");
    REQUIRE(pd, pixel_count(p) <= INT32_MAX, "more than 2^31 output pixels");
    TRY(choose_config(pd, &config));

    const int tile = (int)config.tile;
    plan->tiles = count_tiles(p, tile);
    plan->slab_tiles = config.slab_tiles;
    TRY(cvy_winograd_plan_transform(pd, false, tile, plan->slab_tiles, &plan->src));
    TRY(cvy_winograd_plan_transform(pd, true, tile, plan->slab_tiles, &plan->dst));
    TRY(cvy_winograd_use_weights(pd, tile, &weights));
    TRY(nest_products(pd, tile, plan->slab_tiles, &weights));
    if (plan->tiles % plan->slab_tiles)
        TRY(nest_products(pd, tile, plan->tiles % plan->slab_tiles, &weights));
    cvy_pd_describe(pd, "f%d_slabs%" PRId64 ":%s", tile, div_up(plan->tiles, plan->slab_tiles),
                    cvy_pd_name(pd->children[0]));
    return CVY_SUCCESS;
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const plan_t *plan = (const plan_t *)primitive->pd->config;
    kernels_t *kernels = primitive->state = cvy_alloc(sizeof *kernels);

    if (!kernels)
        return CVY_OUT_OF_MEMORY;
    TRY(cvy_winograd_compile_transform(primitive->pd, &plan->src, &kernels->src));
    return cvy_winograd_compile_transform(primitive->pd, &plan->dst, &kernels->dst);
}

static void destroy(cvy_primitive_t *primitive)
{
    kernels_t *kernels = primitive->state;

    if (kernels && kernels->src)
        cvy_gpu_kernel_release(kernels->src);
    if (kernels && kernels->dst)
        cvy_gpu_kernel_release(kernels->dst);
    cvy_free(kernels);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_pd_t *pd = primitive->pd;
    const plan_t *plan = (const plan_t *)pd->config;
    const kernels_t *kernels = primitive->state;

    for (int64_t first = 0; first < plan->tiles; first += plan->slab_tiles) {
        const int64_t tiles = min64(plan->slab_tiles, plan->tiles - first);
        cvy_exec_t products = {.src = cvy_place_after(exec->scratchpad, plan->src.slab_offset),
                               .weights = exec->weights,
                               .dst = cvy_place_after(exec->scratchpad, plan->dst.slab_offset)};

        TRY(cvy_winograd_launch_transform(pd, &plan->src, kernels->src, exec, first, tiles));
        TRY(cvy_run_child(primitive, tiles < plan->slab_tiles, exec, &products));
        TRY(cvy_winograd_launch_transform(pd, &plan->dst, kernels->dst, exec, first, tiles));
    }
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_gpu_jit_winograd = {.name = "jit:winograd",
                                         .init = init,
                                         .create = create,
                                         .execute = execute,
                                         .destroy = destroy,
                                         .has_candidates = true,
                                         .is_winograd = true};
