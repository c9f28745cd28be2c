/* The Hopper family's source and launch. */
#include "gpu/jit/hopper.h"

typedef cvy_hopper_plan_t plan_t;

static const cvy_family_t FAMILY = {.search = cvy_hopper_search,
                                    .predict = cvy_hopper_predict,
                                    .size = sizeof(cvy_hopper_config_t),
                                    .key_size = offsetof(cvy_hopper_config_t, moves_registers),
                                    .branch_size = offsetof(cvy_hopper_config_t, split)};

static cvy_gemm_tile_t tile_of(const cvy_hopper_config_t *c)
{
    return (cvy_gemm_tile_t){.channels = 64 * cvy_hopper_tile_blocks(c),
                             .pixels = c->pixels,
                             .width = c->width,
                             .widened = c->stage_taps > 1,
                             .slices = 1,
                             .store_threads = 128,
                             .store_channels = c->store_channels};
}

static cvy_gpu_tensor_t src_tensor(const cvy_problem_t *p, const cvy_hopper_config_t *c)
{
    const int size = (int)cvy_dtype_size(p->src.dtype), row_bytes = 16 * c->stage_chunks;
    cvy_gpu_tensor_t t = {
        .element_bytes = size,
        .rounds_to_tf32 = p->src.dtype == CVY_F32,
        .dims = {(uint64_t)(p->groups * p->ic)},
        .steps = {1, 1, 1, 1, 1},
        .swizzle_bytes = row_bytes,
        .promotion_bytes = 128,
        .im2col = c->feed == CVY_FEED_WINDOWS,
        .box = {(uint32_t)(row_bytes / size), (uint32_t)(c->span / (c->paired ? 2 : 1))},
    };

    if (c->feed == CVY_FEED_ROWS) {
        uint32_t bytes;
        cvy_gemm_pixels_even(p, true, &bytes);
        t.rank = 2;
        t.dims[1] = (uint64_t)pixel_count(p);
        t.strides[0] = bytes;
        return t;
    }
    t.rank = p->axes + 2;
    for (int i = 0; i < p->axes; i++) {
        const cvy_axis_t *a = &p->axis[2 - i];
        t.dims[i + 1] = (uint64_t)a->in;
        t.strides[i] = (uint64_t)(p->src.stride.axis[2 - i] * size);
        t.steps[i + 1] = (uint32_t)a->stride;
        t.lower[i] = (int)-a->pad;
        t.upper[i] = (int)cvy_hopper_upper_corner(a, i == 0 ? c->width : a->out);
    }
    t.dims[p->axes + 1] = (uint64_t)p->batch;
    t.strides[p->axes] = (uint64_t)(p->src.stride.batch * size);
    return t;
}

/* The sets are a dimension, so that a block's surplus rows are cut off at its set's end. */
static cvy_gpu_tensor_t dst_tensor(const cvy_problem_t *p, const plan_t *plan)
{
    const int size = (int)cvy_dtype_size(p->dst.dtype);
    const uint64_t set_oc = (uint64_t)plan->gemm.set_oc;
    return (cvy_gpu_tensor_t){
        .element_bytes = size,
        .rank = 3,
        .dims = {set_oc, (uint64_t)plan->gemm.sets, (uint64_t)plan->args.positions},
        .strides = {size * set_oc, plan->args.pixel_bytes},
        .steps = {1, 1, 1},
        .swizzle_bytes = 64 * size,
        .box = {64, 1, (uint32_t)plan->config.batch_pixels},
    };
}

static void describe(cvy_pd_t *pd, const cvy_hopper_config_t *c)
{
    static const char *const feeds[] = {"rows", "windows", "gather"};
    static const char *const stores[] = {"_staged", "", "_bulk", "_planes"};

    cvy_pd_describe(pd, "%s_%dx%dx%d_k%dx%d_w%d+%dx%d_s%d_u%d_split%d%s%s%s", feeds[c->feed],
                    64 * cvy_hopper_tile_blocks(c), c->pixels, 16 * c->stage_chunks, c->stage_rows,
                    c->stage_taps, c->producer_threads / 32, 4 * c->team_groups, c->teams,
                    c->stages, c->blocks_per_unit, c->split, c->paired ? "_paired" : "",
                    c->resident ? "_resident" : "", stores[c->store]);
    if (c->src_run * c->dst_run > 1)
        cvy_pd_describe(pd, "run%dx%d", c->src_run, c->dst_run);
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    plan_t *plan = (plan_t *)pd->config;

    REQUIRE(pd, traits->dialect == CVY_DIALECT_CUDA && traits->sm == 90, "needs CUDA on sm_90");
    REQUIRE(pd, cvy_gemm_suits_matrix_units(pd), "f32 under strict fpmath");
    TRY(cvy_gemm_plan(pd, true, &plan->gemm));
    plan->load = cvy_hopper_load(pd, &plan->gemm);
    TRY(cvy_ranking_choose(pd, &FAMILY, &plan->config));
    TRY(cvy_gemm_fill_args(pd, &plan->gemm, tile_of(&plan->config), &plan->args));

    describe(pd, &plan->config);
    return CVY_SUCCESS;
}

/* Inline PTX has no arrays, so the instruction is written out for its number of accumulators. */
static void define_wgmma(cvy_text_t *source, const cvy_problem_t *p, int pixels)
{
    const cvy_gemm_ptx_t t = cvy_gemm_ptx_types(p);
    const int count = pixels / 2;
    /* Neither operand is negated or transposed, where the type has those options. */
    const char *options = is_int8(p->src.dtype) ? "" : t.k == 8 ? ", 1, 1" : ", 1, 1, 0, 0";

    cvy_text_append(source,
                    "#define WGMMA(acc, a, b, accumulate) asm volatile(\"{.reg .pred p; "
                    "setp.ne.b32 p, %%%d, 0; wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s {",
                    count + 2, pixels, t.k, t.acc, t.weights, t.src);
    for (int i = 0; i < count; i++)
        cvy_text_append(source, "%s%%%d", i ? ", " : "", i);
    cvy_text_append(source, "}, %%%d, %%%d, p%s;}\" : ", count, count + 1, options);
    for (int i = 0; i < count; i++)
        cvy_text_append(source, "%sACC(acc[%d])", i ? ", " : "", i);
    cvy_text_append(source, " : \"l\"(a), \"l\"(b), \"r\"((int)(accumulate)))\n");
}

static void define_config(cvy_text_t *source, const plan_t *plan)
{
    const cvy_hopper_config_t *c = &plan->config;

    const cvy_gpu_constant_t constants[] = {
        {"FEED_ROWS", CVY_FEED_ROWS},
        {"FEED_GATHER", CVY_FEED_GATHER},
        {"FEED", c->feed},
        {"STORE_STAGED", CVY_STORE_STAGED},
        {"STORE_BULK", CVY_STORE_BULK},
        {"STORE_PLANES", CVY_STORE_PLANES},
        {"STORE", c->store},
        {"GROUP_BLOCKS", c->group_blocks},
        {"TEAM_GROUPS", c->team_groups},
        {"TEAMS", c->teams},
        {"SPAN", c->span},
        {"STAGE_ROWS", c->stage_rows},
        {"STAGE_TAPS", c->stage_taps},
        {"STAGE_CHUNKS", c->stage_chunks},
        {"TAP_SHIFT", c->tap_shift},
        {"WHOLE_TAPS",
         c->stage_taps * c->stage_rows == 1 || c->stage_chunks == plan->gemm.form.chunks},
        {"SPARSE_BORDERS", c->sparse_borders},
        {"EARLY_PIXELS", c->early_pixels},
        {"HAS_RESIDUAL", c->has_residual},
        {"BY_CHANNEL", c->by_channel},
        {"PADS_WITH_ZERO_POINT", c->pads_with_zero_point},
        {"SRC_RUN", c->src_run},
        {"DST_RUN", c->dst_run},
        {"SPLIT", c->split},
        {"PAIRED", c->paired},
        {"RESIDENT", c->resident},
        {"SKIPS_PADDING", c->skips_padding},
        {"OWN_PIXELS", c->own_pixels},
        {"BATCH_PIXELS", c->batch_pixels},
        {"BLOCKS_PER_UNIT", c->blocks_per_unit},
        {"PRODUCER_THREADS", c->producer_threads},
        {"MOVES_REGISTERS", c->moves_registers},
        {"SRC_STAGE_BYTES", c->bytes.src_stage},
        {"BUFFER_BYTES", c->bytes.buffer},
        {"BUFFERS_AT", c->bytes.buffers_at},
        {"SUMS_AT", c->bytes.sums_at},
        {"BORDERS_AT", c->bytes.borders_at},
        {"SRC_AT", c->bytes.src_at},
    };
    cvy_gpu_define_all(source, constants, COUNT_OF(constants));
    cvy_gemm_define_classes(source, c->lists_borders ? &plan->gemm.zero_points
                                                     : &(cvy_gemm_zero_points_t){});
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const plan_t *plan = (const plan_t *)pd->config;
    const cvy_hopper_config_t *c = &plan->config;
    cvy_text_t source = cvy_gemm_begin_source(pd, &plan->gemm, tile_of(c));

    if (c->feed == CVY_FEED_GATHER)
        cvy_gemm_include_gather(&source, &pd->problem, &plan->gemm);
    define_config(&source, plan);
    define_wgmma(&source, &pd->problem, c->pixels);
    cvy_gpu_include(&source, cvy_kernel_hopper_ptx);
    cvy_gpu_include(&source, cvy_kernel_hopper_pipeline);
    cvy_gpu_include(&source, cvy_kernel_hopper_producer);
    if (c->feed == CVY_FEED_GATHER)
        cvy_gpu_include(&source, cvy_kernel_hopper_gather);
    cvy_gpu_include(&source, cvy_kernel_hopper_borders);
    cvy_gpu_include(&source, cvy_kernel_hopper_store);
    cvy_gpu_include(&source, cvy_kernel_hopper);
    return cvy_gemm_create(primitive, &source, "hopper",
                           cvy_gpu_traits(pd->engine)->max_shared_bytes);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_engine_t *engine = primitive->pd->engine;
    const plan_t *plan = (const plan_t *)primitive->pd->config;
    const cvy_hopper_config_t *c = &plan->config;
    const cvy_gpu_tensor_t src = src_tensor(&primitive->pd->problem, c);
    const cvy_gpu_tensor_t dst = dst_tensor(&primitive->pd->problem, plan);
    cvy_gpu_tensor_map_t src_map = {{}}, dst_map = {{}};
    const int32_t pipeline[] = {c->stages, c->bytes.weights_at, exec->is_sibling};
    cvy_gpu_launch_t launch = {
        .blocks = c->blocks,
        .threads = 128 * cvy_hopper_consumer_groups(c) + c->producer_threads,
        .shared_bytes = c->bytes.total,
        .cluster = c->paired      ? 2
                   : c->split > 1 ? c->split
                                  : 0,
    };

    if (c->feed != CVY_FEED_GATHER)
        TRY(cvy_gpu_encode_tensor_map(engine, &src, exec->src, &src_map));
    if (c->store == CVY_STORE_BULK)
        TRY(cvy_gpu_encode_tensor_map(engine, &dst, exec->dst, &dst_map));
    cvy_gpu_add_param(&launch, &src_map, sizeof src_map);
    cvy_gpu_add_param(&launch, &dst_map, sizeof dst_map);
    cvy_gpu_add_param(&launch, pipeline, sizeof pipeline);
    return cvy_gemm_launch(primitive, exec, &plan->gemm, &plan->args, &launch);
}

const cvy_impl_t cvy_gpu_jit_hopper =
    CVY_JIT_IMPL("jit:hopper", init, create, execute, cvy_gemm_destroy);
