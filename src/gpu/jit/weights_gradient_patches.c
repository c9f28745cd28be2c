/* Backward-weights on the matrix units for depthwise layers, and for those with few input channels:
 * kernels/gradient_patches.cl. */
#include "common/range.h"
#include "gpu/jit/gemm.h"
#include "gpu/jit/patch.h"
#include "gpu/jit/weights_gradient.h"

enum {
    DEPTHWISE_CHANNELS = 32,
    MAX_STEM_CHANNELS = 4,
    MAX_STEM_FRAGMENTS = 4,
    MAX_SUMS = 128,          /* in a thread's registers */
    BLOCK_BYTES = 74 * 1024, /* so that three blocks hide each other's loads */
};

/* Few, so that changing sizes compile few kernels. */
static const int TILE_LINES[] = {16, 14, 7};

typedef struct {
    bool is_depthwise;
    int sums, resident;
    cvy_patch_tiling_t tiling;
    cvy_gpu_gradient_t plan;
} config_t;

static int64_t patch_size(const cvy_problem_t *p, const config_t *c, int axis)
{
    const cvy_axis_t *a = &p->axis[axis];

    return (c->tiling.size[axis] - 1) * a->stride + (a->kernel - 1) * a->spacing + 1;
}

/* In chunks of 16 bytes; odd, so that 8 pixels cover all banks. */
static int dst_pitch(const config_t *c)
{
    return c->tiling.channels / 8 + 1;
}

static int64_t src_pitch_bytes(const cvy_problem_t *p, const config_t *c)
{
    return c->is_depthwise ? 16 * dst_pitch(c) : 2 * p->ic;
}

static double shared_bytes(const cvy_problem_t *p, const config_t *c)
{
    return c->tiling.lines * CVY_PATCH_RUN * dst_pitch(c) * 16 + (double)patch_size(p, c, 1) *
                                                                     (double)patch_size(p, c, 2) *
                                                                     (double)src_pitch_bytes(p, c);
}

static cvy_status_t accept(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    TRY(cvy_gpu_accept_jit_gradient(pd));
    REQUIRE(pd, cvy_patch_suits_halves(pd), "needs a 16-bit type, and NVIDIA's sm_80 or later");
    REQUIRE(pd,
            !cvy_gpu_splits_groups(&p->dst, p->oc) &&
                cvy_gpu_channel_vector(&p->dst, p->oc, p->groups * p->oc) == 8,
            "dst's channels are not contiguous and 16-byte aligned");
    REQUIRE(pd, p->axis[1].kernel > 1, "has one row of taps");
    return cvy_patch_accept(pd);
}

/* The height that wastes least, of those that fit. Returns whether any does. */
static bool choose_tile(const cvy_pd_t *pd, int channels, config_t *c)
{
    const cvy_problem_t *p = &pd->problem;
    const double limit = (double)min64(BLOCK_BYTES, cvy_gpu_traits(pd->engine)->max_shared_bytes);
    const int tile_cost = 2; /* in lines */
    int64_t least = INT64_MAX;

    for (int i = 0; i < COUNT_OF(TILE_LINES); i++) {
        const int64_t cost = div_up(p->axis[1].out, TILE_LINES[i]) * (TILE_LINES[i] + tile_cost);
        config_t trial = *c;

        trial.tiling = cvy_patch_tiling(p, nullptr, TILE_LINES[i], channels);
        if (cost < least && shared_bytes(p, &trial) <= limit) {
            least = cost;
            *c = trial;
        }
    }
    return least < INT64_MAX;
}

/* Splits the tiles over one wave of blocks. */
static cvy_status_t plan_tiles(cvy_pd_t *pd, int channels)
{
    const cvy_problem_t *p = &pd->problem;
    const int units = cvy_gpu_traits(pd->engine)->units;
    config_t *c = (config_t *)pd->config;
    const cvy_patch_args_t *args = &c->tiling.args;

    REQUIRE(pd, choose_tile(pd, channels, c), "a window is too large for shared memory");
    REQUIRE(pd, c->is_depthwise || 2 * args->tile_count >= units, "its tiles are too few");
    c->resident = c->sums > 64 ? 3 : 4;

    const int64_t fitting =
        cvy_gpu_traits(pd->engine)->max_shared_bytes / (int64_t)shared_bytes(p, c);
    const int64_t across = max64(1, args->channel_tiles.value * p->axis[0].kernel);
    const int64_t wave = max64(1, units * min64(c->resident, fitting) / across);
    const int64_t rounds = max64(1, div_up(args->tile_count, wave));

    c->plan = cvy_gpu_plan_gradient(pd, div_up(args->tile_count, rounds));
    cvy_pd_describe(pd, "%dx%dx%d_split%" PRId64, c->tiling.size[1], c->tiling.size[2], channels,
                    c->plan.weights.splits);
    return CVY_SUCCESS;
}

static cvy_status_t init_diagonal(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t sums = 2 * p->axis[1].kernel * round_up(p->axis[2].kernel, 2);
    config_t *c = (config_t *)pd->config;

    TRY(accept(pd));
    REQUIRE(pd, p->ic == 1 && p->oc == 1, "not depthwise");
    REQUIRE(pd, p->src.stride.group == 1 && cvy_gpu_channel_vector(&p->src, 1, p->groups) == 8,
            "src's channels are not contiguous and 16-byte aligned");
    REQUIRE(pd, p->axis[1].stride == 1 && p->axis[2].stride == 1, "H or W has a stride");
    REQUIRE(pd, sums <= MAX_SUMS, "has too many taps");
    *c = (config_t){.is_depthwise = true, .sums = (int)sums};
    return plan_tiles(pd, DEPTHWISE_CHANNELS);
}

static cvy_status_t init_stem(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    config_t *c = (config_t *)pd->config;

    TRY(accept(pd));
    REQUIRE(pd, p->groups == 1 && p->ic <= MAX_STEM_CHANNELS,
            "has groups, or more than %d input channels", MAX_STEM_CHANNELS);

    REQUIRE(pd, p->axis[1].kernel > p->axis[1].stride || p->axis[2].kernel > p->axis[2].stride,
            "its windows do not overlap");

    /* For 16 channels of dst. */
    const int64_t sums = 4 * div_up(p->axis[1].kernel * p->axis[2].kernel * p->ic, 32);

    REQUIRE(pd, sums <= MAX_SUMS, "has too many taps");

    const int64_t all = div_up(p->oc, 16);
    const int64_t fragments = even_part(all, min64(MAX_STEM_FRAGMENTS, MAX_SUMS / sums));

    c->sums = (int)(sums * fragments);
    return plan_tiles(pd, 16 * (int)fragments);
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_problem_t *p = &pd->problem;
    const config_t *c = (const config_t *)pd->config;
    const cvy_gpu_constant_t constants[] = {
        {"TYPE", p->src.dtype},
        {"DEPTHWISE", c->is_depthwise},
        {"PATCH_H", patch_size(p, c, 1)},
        {"PATCH_W", patch_size(p, c, 2)},
        {"SRC_CHANNELS", c->is_depthwise ? DEPTHWISE_CHANNELS : p->ic},
        {"SRC_VECTOR", cvy_gpu_channel_vector(&p->src, p->ic, p->groups * p->ic)},
        {"SRC_CHANNELS_FIRST", p->src.stride.channel != 1},
        {"SRC_PITCH_BYTES", src_pitch_bytes(p, c)},
        {"DST_PITCH", dst_pitch(c)},
        {"SHARED_BYTES", (int64_t)shared_bytes(p, c)},
        {"BLOCKS_PER_UNIT", c->resident},
    };
    cvy_text_t source = cvy_patch_begin_source(pd, &c->tiling);

    cvy_gpu_define_all(&source, constants, COUNT_OF(constants));
    cvy_gemm_include_mma(&source, p, cvy_gemm_suits_matrix_units(pd));
    cvy_gpu_include(&source,
                    c->is_depthwise ? cvy_kernel_gradient_diagonal : cvy_kernel_gradient_stem);
    cvy_gpu_include(&source, cvy_kernel_gradient_patches);
    return cvy_gpu_create_gradient(primitive, &c->plan, &source, "gradient_patches",
                                   (int)shared_bytes(p, c));
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const config_t *c = (const config_t *)primitive->pd->config;
    const cvy_patch_args_t *args = &c->tiling.args;
    cvy_gpu_launch_t launch = {.blocks = c->plan.weights.splits * args->channel_tiles.value *
                                         primitive->pd->problem.axis[0].kernel,
                               .threads = CVY_PATCH_THREADS};

    cvy_gpu_add_param(&launch, args, sizeof *args);
    return cvy_gpu_execute_gradient(primitive, &c->plan, exec, &launch);
}

#define IMPL(name_, init_)                                                                         \
    {.name = (name_),                                                                              \
     .init = (init_),                                                                              \
     .create = create,                                                                             \
     .execute = execute,                                                                           \
     .destroy = cvy_gpu_destroy_gradient}

const cvy_impl_t cvy_gpu_jit_gradient_diagonal = IMPL("jit:diagonal_gradient", init_diagonal);
const cvy_impl_t cvy_gpu_jit_gradient_stem = IMPL("jit:stem_gradient", init_stem);
