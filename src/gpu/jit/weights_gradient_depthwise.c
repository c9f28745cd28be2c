/* Depthwise backward-weights: a thread per vector of channels, with its sums in registers. */
#include "gpu/jit/weights_gradient.h"

enum {
    THREADS = 128,
    MAX_CHANNEL_LANES = 32,
    MAX_SUMS = 100,    /* in one thread's registers */
    FEW_SUMS = 40,     /* up to here, wider loads are worth more sums, and a fourth block fits */
    MAX_WINDOW = 96,   /* positions of src that one run spans */
    MIN_LANE_ITEMS = 2 /* so that the block's closing sum does not dominate */
};

/* The kernel's Depthwise. */
typedef struct {
    int64_t src_batch, dst_batch;
    int32_t src_group, dst_group, src_axis[2], dst_axis[2];
    int32_t in[3], stride[2], spacing[2], pad[3], out_w;
    int32_t channels, items, split_items;
    int32_t channel_lanes, item_lanes;
    cvy_gpu_divisor_t runs, out_h, out_d, channel_tiles, row_sets, kernel_d;
} args_t;

typedef struct {
    cvy_gpu_gradient_t plan;
    args_t args;
    int64_t blocks, run, rows, vector, resident;
} config_t;

static int64_t sum_count(const cvy_problem_t *p, const config_t *c)
{
    return c->rows * p->axis[2].kernel * c->vector;
}

static int shared_bytes(const cvy_problem_t *p, const config_t *c)
{
    return (int)sum_count(p, c) * THREADS * (int)sizeof(float);
}

static void choose_thread_tile(const cvy_problem_t *p, int64_t max_sums, config_t *c)
{
    const int64_t size = (int64_t)cvy_dtype_size(p->src.dtype);
    const cvy_axis_t *w = &p->axis[2];

    c->run = round_up(w->out, 7) < round_up(w->out, 8) ? 7 : 8;
    c->rows = p->axis[1].kernel;
    c->vector = min64(8 / size, min64(cvy_gpu_channel_vector(&p->src, 1, p->groups),
                                      cvy_gpu_channel_vector(&p->dst, 1, p->groups)));
    while (c->vector > 1 && (c->vector * w->kernel > max_sums ||
                             (c->vector * size > 4 && sum_count(p, c) > FEW_SUMS)))
        c->vector /= 2;
    while (sum_count(p, c) > max_sums || p->axis[1].kernel % c->rows != 0)
        c->rows = min64(c->rows - 1, max_sums);
    c->resident = sum_count(p, c) <= FEW_SUMS && w->stride == 1 ? 4 : 3;
}

static args_t describe_shape(const cvy_problem_t *p, const config_t *c)
{
    const int64_t runs = div_up(p->axis[2].out, c->run);
    args_t args = {
        .src_batch = p->src.stride.batch,
        .dst_batch = p->dst.stride.batch,
        .src_group = (int32_t)p->src.stride.group,
        .dst_group = (int32_t)p->dst.stride.group,
        .out_w = (int32_t)p->axis[2].out,
        .channels = (int32_t)p->groups,
        .items = (int32_t)(pixel_count(p) / p->axis[2].out * runs),
        .runs = cvy_gpu_divisor(runs),
        .out_h = cvy_gpu_divisor(p->axis[1].out),
        .out_d = cvy_gpu_divisor(p->axis[0].out),
        .row_sets = cvy_gpu_divisor(p->axis[1].kernel / c->rows),
        .kernel_d = cvy_gpu_divisor(p->axis[0].kernel),
    };

    for (int i = 0; i < 3; i++) {
        args.in[i] = (int32_t)p->axis[i].in;
        args.pad[i] = (int32_t)p->axis[i].pad;
    }
    for (int i = 0; i < 2; i++) {
        args.src_axis[i] = (int32_t)p->src.stride.axis[i];
        args.dst_axis[i] = (int32_t)p->dst.stride.axis[i];
        args.stride[i] = (int32_t)p->axis[i].stride;
        args.spacing[i] = (int32_t)p->axis[i].spacing;
    }
    return args;
}

/* Splits the items over one wave of blocks, and returns the number of splits. */
static int64_t choose_grid(const cvy_pd_t *pd, config_t *c)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t vectors = p->groups / c->vector;
    /* Where channels are not neighbours in memory, runs are. */
    const int64_t tiles = div_up(vectors, p->src.stride.group == 1 ? MAX_CHANNEL_LANES : 1);
    args_t *args = &c->args;

    args->channel_tiles = cvy_gpu_divisor(tiles);
    args->channel_lanes = (int32_t)div_up(vectors, tiles);
    args->item_lanes = THREADS / args->channel_lanes;

    const int64_t blocks = tiles * args->row_sets.value * args->kernel_d.value;
    const int64_t wave = cvy_gpu_traits(pd->engine)->units * c->resident;
    const int64_t lane_items = div_up(args->items, max64(1, wave / blocks) * args->item_lanes);

    args->split_items = (int32_t)max64(lane_items, MIN_LANE_ITEMS) * args->item_lanes;
    const int64_t splits = div_up(args->items, args->split_items);

    c->blocks = blocks * splits;
    return splits;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    const int64_t max_sums =
        min64(MAX_SUMS, traits->max_shared_bytes / THREADS / (int)sizeof(float));
    const cvy_axis_t *w = &p->axis[2];
    config_t *c = (config_t *)pd->config;

    TRY(cvy_gpu_accept_jit_gradient(pd));
    REQUIRE(pd, p->ic == 1 && p->oc == 1, "not depthwise");
    REQUIRE(pd, traits->max_threads >= THREADS, "blocks are too small");
    REQUIRE(pd, w->kernel <= max_sums / 2, "more than %" PRId64 " taps along W", max_sums / 2);
    REQUIRE(pd, 7 * w->stride + (w->kernel - 1) * w->spacing < MAX_WINDOW,
            "8 outputs span more than %d inputs", MAX_WINDOW);

    choose_thread_tile(p, max_sums, c);
    c->args = describe_shape(p, c);
    c->plan = cvy_gpu_plan_gradient(pd, choose_grid(pd, c));
    cvy_pd_describe(pd, "vector%" PRId64 "_rows%" PRId64 "_run%" PRId64 "_split%" PRId64, c->vector,
                    c->rows, c->run, c->plan.weights.splits);
    return CVY_SUCCESS;
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    const config_t *c = (const config_t *)primitive->pd->config;
    cvy_text_t source = cvy_gpu_begin_source(primitive->pd->engine);

    cvy_gpu_define(&source, "TYPE", p->src.dtype);
    cvy_gpu_define(&source, "VECTOR", c->vector);
    cvy_gpu_define(&source, "ROWS", c->rows);
    cvy_gpu_define(&source, "RUN", c->run);
    cvy_gpu_define(&source, "BLOCKS_PER_UNIT", c->resident);
    cvy_gpu_define(&source, "KERNEL_W", p->axis[2].kernel);
    cvy_gpu_define(&source, "STRIDE_W", p->axis[2].stride);
    cvy_gpu_define(&source, "SPACING_W", p->axis[2].spacing);
    cvy_gpu_define(&source, "SRC_PITCH", p->src.stride.axis[2]);
    cvy_gpu_define(&source, "DST_PITCH", p->dst.stride.axis[2]);
    cvy_gpu_include(&source, cvy_kernel_gradient_depthwise);
    return cvy_gpu_create_gradient(primitive, &c->plan, &source, "gradient_depthwise",
                                   shared_bytes(p, c));
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const config_t *c = (const config_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = {.blocks = c->blocks, .threads = THREADS};

    cvy_gpu_add_param(&launch, &c->args, sizeof c->args);
    return cvy_gpu_execute_gradient(primitive, &c->plan, exec, &launch);
}

const cvy_impl_t cvy_gpu_jit_gradient_depthwise = {.name = "jit:depthwise_gradient",
                                                   .init = init,
                                                   .create = create,
                                                   .execute = execute,
                                                   .destroy = cvy_gpu_destroy_gradient};
