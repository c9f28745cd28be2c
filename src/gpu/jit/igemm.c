/* Implicit GEMM on any device: kernels/igemm.cl, with mma.sync or FMA as its matrix step. */

#include "gpu/jit/gemm.h"
#include "gpu/jit/ranking.h"
#include "gpu/jit/rates.h"

typedef struct {
    int channels, pixels;
    int a_fragments, b_fragments; /* a warp's share, in 16 channels and in 8 pixels */
    int slices;                   /* of the reduction */
} shape_t;

static const shape_t SHAPES[] = {
    {128, 256, 4, 8, 1}, {128, 128, 4, 8, 1}, {64, 256, 4, 8, 1}, {128, 128, 4, 4, 1},
    {128, 64, 4, 4, 1},  {64, 128, 4, 4, 1},  {64, 128, 2, 4, 1}, {64, 64, 2, 4, 1},
    {32, 128, 2, 4, 1},  {64, 32, 2, 2, 1},   {32, 64, 2, 2, 1},  {16, 128, 1, 4, 1},
    {32, 32, 1, 2, 1},   {16, 64, 1, 2, 1},   {128, 64, 4, 4, 2}, {64, 64, 4, 4, 2},
    {64, 64, 4, 4, 4},   {64, 32, 4, 4, 4},   {64, 32, 4, 4, 8},  {32, 32, 2, 4, 4},
    {32, 32, 2, 4, 8},   {32, 16, 2, 2, 8},
};

enum {
    MAX_HELD_REGISTERS = 64, /* for src on its way to shared memory */
    REGISTER_FILE = 65536,
    OTHER_REGISTERS = 56,
};

typedef struct {
    shape_t shape;
    int stage_chunks, stages, blocks_per_unit;
} config_t;

typedef struct {
    bool mma, async;
    cvy_gemm_t gemm;
    config_t config;
    cvy_gemm_args_t args;
} plan_t;

static_assert(sizeof(plan_t) <= CVY_CONFIG_BYTES, "the plan lives in the pd");

static int thread_count(shape_t s)
{
    return 32 * (s.channels / (16 * s.a_fragments)) * (s.pixels / (8 * s.b_fragments)) * s.slices;
}

static int shared_bytes(const config_t *c)
{
    const shape_t s = c->shape;
    const int stage = 16 * (c->stage_chunks * s.channels + (c->stage_chunks + 1) * s.pixels);
    return (int)max64(c->stages * stage, 4 * s.slices * s.pixels * (s.channels + 4));
}

static int piece_bytes(const cvy_problem_t *p, const plan_t *plan)
{
    return plan->gemm.src_vector * (int)cvy_dtype_size(p->src.dtype);
}

/* Whether the FMA step widens its operands, which takes registers and code. */
static bool unpacks(const cvy_problem_t *p, const plan_t *plan)
{
    return !plan->mma && p->src.dtype != CVY_F32;
}

static int held_registers(const cvy_problem_t *p, const plan_t *plan, const config_t *c)
{
    const int bytes = piece_bytes(p, plan);
    const int items = c->shape.pixels * c->stage_chunks / thread_count(c->shape);
    return plan->async && bytes >= 4 ? 0 : items * 16 / (int)min64(bytes, 4);
}

static double predict(const cvy_pd_t *pd, const void *config)
{
    const plan_t *plan = (const plan_t *)pd->config;
    const config_t *c = config;
    const cvy_igemm_rates_t *r = &cvy_gpu_rates.igemm;
    const cvy_problem_t *p = &pd->problem;
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    const shape_t s = c->shape;
    const int64_t tiles =
        div_up(pixel_count(p), s.pixels) * cvy_gemm_channel_tiles(&plan->gemm, s.channels);
    const double per_unit = (double)div_up(tiles, traits->units);
    const double together = fmin(per_unit, c->blocks_per_unit);
    const double steps = (double)div_up(plan->gemm.row_chunks, c->stage_chunks);

    const double chunk_products = (double)s.channels * s.pixels * c->stage_chunks;
    const double products =
        chunk_products /
        (plan->mma ? r->mma_products : r->fma_products * (double)cvy_dtype_size(p->src.dtype));
    const double fragment_loads =
        chunk_products * (plan->mma ? 1 : 4) * (1.0 / s.a_fragments + 2.0 / s.b_fragments) / 128;
    const double pieces = s.pixels * c->stage_chunks * 16.0 / piece_bytes(p, plan);
    const double loads =
        blend((s.channels + s.pixels) * c->stage_chunks * 16 / r->load_rate, pieces * r->piece);
    /* Few warps cannot keep the multiprocessor busy. */
    const double idling = 1 + r->warps / (together * thread_count(s) / 32);
    /* A long unrolled loop outgrows the instruction cache. */
    const double code = plan->mma ? 0 : chunk_products / thread_count(s) * r->code;
    const double busy =
        blend((products + r->fragment * fragment_loads + pieces * r->piece_issue + r->step) *
                  (idling + code),
              loads);
    const double exposed = r->latency / (held_registers(p, plan, c) ? 1 : c->stages - 1);
    const double step = blend(busy + r->barrier / together, exposed / together);
    const double store = s.channels * s.pixels * (r->store + s.slices * r->store_slice);
    const double bytes =
        (double)(pixel_count(p) * p->groups) *
        (double)(p->ic * cvy_dtype_size(p->src.dtype) + p->oc * cvy_dtype_size(p->dst.dtype));

    return r->launch +
           blend(per_unit * (steps * step + store * idling) + ceil(per_unit / together) * r->block,
                 bytes / r->dram_rate);
}

static void offer(cvy_ranking_t *ranking, const cvy_pd_t *pd, const plan_t *plan, config_t c)
{
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    const int threads = thread_count(c.shape), held = held_registers(&pd->problem, plan, &c);
    const int accumulators = 4 * c.shape.a_fragments * c.shape.b_fragments;
    const int registers = accumulators * (plan->mma ? 5 : 6) / 4 + held + OTHER_REGISTERS +
                          (unpacks(&pd->problem, plan) ? 16 * c.shape.a_fragments : 0);

    if (threads > traits->max_threads || shared_bytes(&c) > traits->max_shared_bytes ||
        held > MAX_HELD_REGISTERS || registers > 255 || (!plan->mma && accumulators > 64))
        return;
    if (c.stage_chunks < c.shape.slices * (plan->mma ? 2 : 1) ||
        c.shape.pixels * c.stage_chunks < threads)
        return;
    /* A processor gains nothing from large tiles, and is slow to compile them. */
    if (traits->is_cpu && accumulators > 32)
        return;
    c.blocks_per_unit = (int)max64(1, min64(REGISTER_FILE / (threads * round_up(registers, 8)),
                                            traits->max_shared_bytes / (shared_bytes(&c) + 512)));
    cvy_ranking_offer(ranking, &c);
}

static void search(cvy_ranking_t *ranking, const cvy_pd_t *pd)
{
    const plan_t *plan = (const plan_t *)pd->config;

    for (int i = 0; i < COUNT_OF(SHAPES); i++) {
        for (int chunks = 4; chunks <= (SHAPES[i].slices > 1 ? 16 : 8); chunks *= 2) {
            const int64_t steps = div_up(plan->gemm.row_chunks, chunks);
            for (int stages = 2; stages <= (plan->async ? min64(4, steps + 1) : 2); stages++)
                offer(ranking, pd, plan, (config_t){SHAPES[i], chunks, stages, 0});
        }
    }
}

static const cvy_family_t FAMILY = {search, predict, sizeof(config_t), sizeof(config_t), 0};

static cvy_gemm_tile_t tile_of(const cvy_problem_t *p, const plan_t *plan)
{
    const shape_t s = plan->config.shape;
    return (cvy_gemm_tile_t){.channels = s.channels,
                             .pixels = s.pixels,
                             .width = p->axis[2].out,
                             .slices = s.slices,
                             .store_threads = thread_count(s),
                             .store_channels = s.channels};
}

static cvy_status_t init(cvy_pd_t *pd, bool mma)
{
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    plan_t *plan = (plan_t *)pd->config;
    const config_t *c = &plan->config;
    /* An OpenCL CPU device is for testing, so it runs the form that the matrix units get. */
    const bool matrix_form = mma || (traits->is_cpu && pd->problem.src.dtype != CVY_F32);

    plan->mma = mma;
    plan->async = traits->sm >= 80;
    TRY(cvy_gemm_plan(pd, matrix_form, &plan->gemm));
    TRY(cvy_ranking_choose(pd, &FAMILY, &plan->config));
    cvy_pd_describe(pd, "%dx%dx%d_w%dx%d_s%d", c->shape.channels, c->shape.pixels,
                    16 * c->stage_chunks, thread_count(c->shape) / 32 / c->shape.slices,
                    c->shape.slices, c->stages);
    return cvy_gemm_fill_args(pd, &plan->gemm, tile_of(&pd->problem, plan), &plan->args);
}

static cvy_status_t init_mma(cvy_pd_t *pd)
{
    REQUIRE(pd, cvy_gpu_traits(pd->engine)->sm >= 80, "needs NVIDIA's sm_80 or later");
    REQUIRE(pd, cvy_gemm_suits_matrix_units(pd), "f32 under strict fpmath");
    return init(pd, true);
}

static cvy_status_t init_fma(cvy_pd_t *pd)
{
    return init(pd, false);
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_problem_t *p = &pd->problem;
    const plan_t *plan = (const plan_t *)pd->config;
    const config_t *c = &plan->config;
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    cvy_text_t source = cvy_gemm_begin_source(pd, &plan->gemm, tile_of(p, plan));

    cvy_gemm_include_gather(&source, p, &plan->gemm);
    cvy_gpu_define(&source, "A_TYPE", plan->gemm.form.dtype);
    cvy_gpu_define(&source, "A_FRAGMENTS", c->shape.a_fragments);
    cvy_gpu_define(&source, "B_FRAGMENTS", c->shape.b_fragments);
    cvy_gpu_define(&source, "STAGE_CHUNKS", c->stage_chunks);
    cvy_gpu_define(&source, "STAGES", c->stages);
    cvy_gpu_define(&source, "ASYNC", plan->async);
    cvy_gpu_define(&source, "BLOCKS_PER_UNIT", c->blocks_per_unit);
    cvy_gpu_define(&source, "SHARED_BYTES", shared_bytes(c));
    cvy_text_append(&source, "#define UNROLL_STEPS %s\n",
                    !traits->is_cpu && !unpacks(p, plan) ? "UNROLL" : "NO_UNROLL");
    if (is_int8(p->src.dtype) && traits->sm >= 61)
        cvy_text_append(&source, "#define DP4A \"dp4a.%c32.%c32\"\n",
                        p->weights.dtype == CVY_S8 ? 's' : 'u', p->src.dtype == CVY_S8 ? 's' : 'u');
    cvy_gemm_include_mma(&source, p, plan->mma);
    cvy_gpu_include(&source, cvy_kernel_matrix_step);
    cvy_gpu_include(&source, cvy_kernel_igemm);
    return cvy_gemm_create(primitive, &source, "igemm", shared_bytes(c));
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const plan_t *plan = (const plan_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = {.blocks = plan->args.tile_count,
                               .threads = thread_count(plan->config.shape)};

    return cvy_gemm_launch(primitive, exec, &plan->gemm, &plan->args, &launch);
}

const cvy_impl_t cvy_gpu_jit_mma =
    CVY_JIT_IMPL("jit:mma", init_mma, create, execute, cvy_gemm_destroy);
const cvy_impl_t cvy_gpu_jit_fma =
    CVY_JIT_IMPL("jit:fma", init_fma, create, execute, cvy_gemm_destroy);
