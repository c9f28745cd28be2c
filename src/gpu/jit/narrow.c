/* Backward-data and deconvolution with few output channels: kernels/narrow.cl. */
#include "gpu/jit/gemm.h"
#include "gpu/jit/patch.h"

enum {
    WARPS = 4,
    WARP_LINES = 4, /* where the tiles are many enough */
    /* With more channels on either side, the nested convolutions are as fast. */
    MAX_DST_CHANNELS = 4,
    MAX_SRC_CHANNELS = 128,
    MAX_ROWS = 64,
    MAX_TAPS = 49,  /* of a phase */
    BUSY_TILES = 4, /* for each multiprocessor */
    MAX_STAGE_CHUNKS = 32,
    STAGE_BYTES = 74 * 1024, /* so that three blocks hide each other's loads */
};

/* The kernel's Narrow. */
typedef struct {
    cvy_patch_args_t tiling;
    int32_t lead[3];
} args_t;

typedef struct {
    cvy_gpu_gemm_form_t form;
    bool mma;
    int stage_chunks;
    cvy_patch_tiling_t tiling;
} plan_t;

static int64_t taps_of(const cvy_axis_t *a)
{
    return div_up(a->kernel, a->stride);
}

static int64_t row_count(const cvy_problem_t *p)
{
    return p->axis[1].stride * p->axis[2].stride * p->oc;
}

static int64_t patch_size(const cvy_problem_t *p, const plan_t *plan, int axis)
{
    return plan->tiling.size[axis] + taps_of(&p->axis[axis]) - 1;
}

static int shared_bytes(const cvy_problem_t *p, const plan_t *plan)
{
    const int64_t weights =
        taps_of(&p->axis[1]) * taps_of(&p->axis[2]) * round_up(row_count(p), 16);

    return (int)(patch_size(p, plan, 1) * patch_size(p, plan, 2) + weights) *
           (plan->stage_chunks | 1) * CVY_GPU_CHUNK_BYTES;
}

/* The zero taps go in front of the kernel if that makes dst start with a whole position. */
static int64_t leading_zeros(const cvy_axis_t *a)
{
    const int64_t wanted = round_up(a->pad, a->stride) - a->pad;

    return a->kernel + wanted <= round_up(a->kernel, a->stride) ? wanted : 0;
}

static cvy_patch_tiling_t lay_out_tiles(const cvy_problem_t *p, int lines)
{
    int64_t positions[3] = {p->axis[0].out};

    for (int i = 1; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        positions[i] = div_up((a->pad + leading_zeros(a)) % a->stride + a->out, a->stride);
    }
    return cvy_patch_tiling(p, positions, lines, MAX_DST_CHANNELS);
}

/* The most channels at a time that fit. Returns whether any do. */
static bool choose_stage(const cvy_pd_t *pd, plan_t *plan)
{
    const int limit = cvy_gpu_traits(pd->engine)->max_shared_bytes, least = plan->mma ? 2 : 1;

    for (plan->stage_chunks = MAX_STAGE_CHUNKS; plan->stage_chunks > least;
         plan->stage_chunks -= least) {
        if (plan->form.chunks % plan->stage_chunks == 0 &&
            shared_bytes(&pd->problem, plan) <= min64(limit, STAGE_BYTES))
            break;
    }
    return shared_bytes(&pd->problem, plan) <= limit;
}

/* Whatever the sizes, so that weights in its form always find it. */
static cvy_status_t accept(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_axis_t *h = &p->axis[1], *w = &p->axis[2];

    REQUIRE(pd, p->flow == CVY_FLOW_TRANSPOSED, "not transposed");
    REQUIRE(pd, pd->depth == 0, "is a part of another convolution");
    REQUIRE(pd, !is_int8(p->src.dtype), "not a floating type");
    REQUIRE(pd, p->groups == 1, "has groups");
    REQUIRE(pd, cvy_gpu_fits_gemm_form(p), "the weights need indices of more than 32 bits");
    TRY(cvy_patch_accept(pd));
    REQUIRE(pd, p->oc <= MAX_DST_CHANNELS && row_count(p) <= MAX_ROWS,
            "more than %d output channels, or %d with their phases", MAX_DST_CHANNELS, MAX_ROWS);
    REQUIRE(pd, p->ic > MAX_DST_CHANNELS && p->ic <= MAX_SRC_CHANNELS,
            "not %d to %d input channels", MAX_DST_CHANNELS + 1, MAX_SRC_CHANNELS);
    REQUIRE(pd,
            h->kernel * w->kernel > 1 &&
                max64(p->axis[0].kernel, taps_of(h) * taps_of(w)) <= MAX_TAPS,
            "one tap, or more than %d in a phase", MAX_TAPS);
    REQUIRE(pd, h->spacing == 1 && w->spacing == 1, "is dilated");
    /* Zero taps spread an infinity to one more output, which only a gradient can afford. */
    for (const cvy_axis_t *a = h; a <= w; a++)
        REQUIRE(pd, a->kernel % a->stride == 0 || (p->is_gradient && a->kernel > a->stride),
                "the phases differ in their taps");
    return CVY_SUCCESS;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    plan_t *plan = (plan_t *)pd->config;

    TRY(accept(pd));
    plan->tiling = lay_out_tiles(p, WARPS * WARP_LINES);

    const int64_t per_unit =
        cvy_patch_tile_count(&plan->tiling) / cvy_gpu_traits(pd->engine)->units;

    REQUIRE(pd,
            row_count(p) > p->oc || p->weights.layout == CVY_PACKED ||
                (per_unit >= BUSY_TILES && p->src.stride.channel == 1),
            "has one phase, and is small or channels-first");
    plan->mma = cvy_gemm_suits_matrix_units(pd);
    TRY(cvy_gpu_use_gemm_weights(pd, plan->mma, &plan->form));
    REQUIRE(pd, choose_stage(pd, plan), "too little shared memory");
    if (per_unit < BUSY_TILES) {
        plan->tiling = lay_out_tiles(p, per_unit > 0 ? 2 * WARPS : WARPS);
        choose_stage(pd, plan);
    }
    cvy_pd_describe(pd, "%s_%dx%dx%d", plan->mma ? "mma" : "fma", plan->tiling.size[1],
                    plan->tiling.size[2], CVY_GPU_CHUNK_BYTES * plan->stage_chunks);
    return CVY_SUCCESS;
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_problem_t *p = &pd->problem;
    const plan_t *plan = (const plan_t *)pd->config;
    const cvy_gpu_constant_t constants[] = {
        {"IC", p->ic},
        {"OC", p->oc},
        {"CHUNKS", plan->form.chunks},
        {"STAGE_CHUNKS", plan->stage_chunks},
        {"TAPS_H", taps_of(&p->axis[1])},
        {"TAPS_W", taps_of(&p->axis[2])},
        {"SHIFTS", taps_of(&p->axis[1])},
        {"PATCH_W", patch_size(p, plan, 2)},
        {"A_TYPE", plan->form.dtype},
        {"A_FRAGMENTS", div_up(row_count(p), 16)},
        {"B_FRAGMENTS", 2 * plan->tiling.lines / WARPS},
        {"B_PAIR_PITCH", plan->tiling.size[1] > 1 ? patch_size(p, plan, 2) : CVY_PATCH_RUN},
        {"SRC_VECTOR", cvy_gpu_channel_vector(&p->src, p->ic, p->ic)},
        {"SRC_CHANNELS_FIRST", p->src.stride.channel != 1},
        {"BLOCKS_PER_UNIT", row_count(p) > 32 ? 2 : 3},
    };
    cvy_text_t source = cvy_patch_begin_source(pd, &plan->tiling);

    cvy_gpu_define_all(&source, constants, COUNT_OF(constants));
    cvy_text_append(&source, "#define UNROLL_STEPS %s\n", plan->mma ? "UNROLL" : "NO_UNROLL");
    cvy_gpu_include_epilogue(&source, p);
    cvy_gemm_include_mma(&source, p, plan->mma);
    cvy_gpu_include(&source, cvy_kernel_matrix_step);
    cvy_gpu_include(&source, cvy_kernel_narrow);
    return cvy_gpu_create_kernel(primitive, &source, "narrow", shared_bytes(p, plan));
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const plan_t *plan = (const plan_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = {.blocks = cvy_patch_tile_count(&plan->tiling),
                               .threads = CVY_PATCH_THREADS};
    args_t args = {.tiling = plan->tiling.args};

    for (int i = 1; i < 3; i++) {
        args.lead[i] = (int32_t)leading_zeros(&primitive->pd->problem.axis[i]);
        args.tiling.pad[i] += args.lead[i];
    }
    return cvy_jit_launch(primitive->pd, primitive->state, exec, &args, sizeof args, &launch);
}

const cvy_impl_t cvy_gpu_jit_narrow = {.name = "jit:narrow",
                                       .init = init,
                                       .create = create,
                                       .execute = execute,
                                       .destroy = cvy_gpu_destroy_kernel};
