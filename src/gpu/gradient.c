#include "gpu/gradient.h"

#include "gpu/generic.h"

enum {
    THREADS = CVY_GPU_GENERIC_THREADS,
    THREADS_PER_UNIT = 1024, /* enough to hide the latency of memory */
    MAX_LANES = 32,          /* threads that share one sum */
    MIN_BIAS_PIXELS = 32,    /* for one thread */
};

typedef struct {
    cvy_gpu_kernel_t *first_pass, *sum_weights, *split_bias, *sum_bias;
} kernels_t;

/* As in kernels/gradient_sum.cl. */
typedef struct {
    int64_t stride[6];
    int32_t count, splits, lanes, stores_vectors;
    cvy_gpu_divisor_t dims[5];
} sum_args_t;

/* As in kernels/gradient_bias.cl. */
typedef struct {
    int64_t items, groups, channels, pixels, split_pixels, size[3];
    cvy_strides_t stride;
} bias_args_t;

static int64_t busy_threads(const cvy_pd_t *pd)
{
    return (int64_t)cvy_gpu_traits(pd->engine)->units * THREADS_PER_UNIT;
}

static const cvy_activation_t *bias_source(const cvy_problem_t *p)
{
    return p->bias_sums_src ? &p->src : &p->dst;
}

static bias_args_t bias_args(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    bias_args_t args = {.groups = p->groups,
                        .channels = p->bias_sums_src ? p->ic : p->oc,
                        .pixels = p->batch,
                        .stride = bias_source(p)->stride};
    const int64_t count = args.groups * args.channels;

    for (int i = 0; i < 3; i++) {
        args.size[i] = p->bias_sums_src ? p->axis[i].in : p->axis[i].out;
        args.pixels *= args.size[i];
    }
    args.split_pixels =
        max64(MIN_BIAS_PIXELS, div_up(args.pixels, div_up(busy_threads(pd), count)));
    args.items = max64(1, div_up(args.pixels, args.split_pixels)) * count;
    return args;
}

cvy_status_t cvy_gpu_accept_gradient(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    REQUIRE(pd, p->flow == CVY_FLOW_WEIGHTS, "not backward-weights");
    REQUIRE(pd, p->algorithm != CVY_WINOGRAD, "not a Winograd algorithm");
    REQUIRE(pd, weight_count(p) < 1 << 30, "2^30 weights or more");

    return cvy_pd_use_strided_weights(pd);
}

static cvy_gpu_partials_t reserve(cvy_pd_t *pd, int64_t splits, int64_t count)
{
    return (cvy_gpu_partials_t){splits,
                                cvy_pd_reserve(pd, (size_t)(splits * count) * sizeof(float))};
}

cvy_gpu_gradient_t cvy_gpu_plan_gradient(cvy_pd_t *pd, int64_t splits)
{
    cvy_gpu_gradient_t plan = {.weights = reserve(pd, splits, weight_count(&pd->problem))};

    if (pd->problem.bias) {
        const bias_args_t args = bias_args(pd);
        const int64_t count = args.groups * args.channels;

        plan.bias = reserve(pd, args.items / count, count);
    }
    return plan;
}

/* Neighbouring sums that one thread takes. */
static int sum_width(const cvy_problem_t *p)
{
    return p->ic % 4 == 0 ? 4 : 1;
}

static cvy_status_t compile_sum(cvy_engine_t *engine, cvy_dtype_t dtype, int width,
                                cvy_gpu_kernel_t **kernel)
{
    cvy_text_t source = cvy_gpu_begin_item_source(engine);

    cvy_gpu_define(&source, "SUM_TYPE", dtype);
    cvy_gpu_define(&source, "WIDTH", width);
    cvy_gpu_include(&source, cvy_kernel_gradient_sum);
    return cvy_gpu_compile(engine, &source, "gradient_sum", THREADS * width * (int)sizeof(float),
                           kernel);
}

static cvy_status_t compile_bias(const cvy_pd_t *pd, kernels_t *kernels)
{
    cvy_text_t source = cvy_gpu_begin_item_source(pd->engine);

    cvy_gpu_define(&source, "TYPE", bias_source(&pd->problem)->dtype);
    cvy_gpu_include(&source, cvy_kernel_gradient_bias);
    TRY(cvy_gpu_compile(pd->engine, &source, "gradient_bias", 0, &kernels->split_bias));
    return compile_sum(pd->engine, pd->problem.bias, 1, &kernels->sum_bias);
}

cvy_status_t cvy_gpu_create_gradient(cvy_primitive_t *primitive, const cvy_gpu_gradient_t *plan,
                                     cvy_text_t *source, const char *entry, int shared_bytes)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_problem_t *p = &pd->problem;
    kernels_t *kernels = primitive->state = cvy_alloc(sizeof *kernels);

    if (!kernels) {
        cvy_text_release(source);
        return CVY_OUT_OF_MEMORY;
    }
    TRY(cvy_gpu_compile(pd->engine, source, entry, shared_bytes, &kernels->first_pass));
    if (plan->weights.splits)
        TRY(compile_sum(pd->engine, p->weights.dtype, sum_width(p), &kernels->sum_weights));
    return p->bias ? compile_bias(pd, kernels) : CVY_SUCCESS;
}

void cvy_gpu_destroy_gradient(cvy_primitive_t *primitive)
{
    kernels_t *kernels = primitive->state;

    if (!kernels)
        return;
    cvy_gpu_kernel_release(kernels->first_pass);
    cvy_gpu_kernel_release(kernels->sum_weights);
    cvy_gpu_kernel_release(kernels->split_bias);
    cvy_gpu_kernel_release(kernels->sum_bias);
    cvy_free(kernels);
}

static cvy_place_t place_of(const cvy_exec_t *exec, cvy_gpu_partials_t partials)
{
    return (cvy_place_t){exec->scratchpad.handle, exec->scratchpad.offset + partials.offset};
}

/* `dims` and `strides` are the gradient's, in the partial sums' order from the innermost. */
static cvy_status_t sum(const cvy_pd_t *pd, const cvy_exec_t *exec, const cvy_gpu_kernel_t *kernel,
                        int width, cvy_gpu_partials_t partials, const cvy_place_t *gradient,
                        const int64_t dims[6], const int64_t strides[6])
{
    const cvy_place_t from = place_of(exec, partials);
    sum_args_t args = {.count = 1, .splits = (int32_t)partials.splits, .lanes = 1};

    args.stores_vectors = width > 1 && strides[0] == 1 && pd->problem.weights.alignment >= 16;
    for (int i = 0; i < 6; i++) {
        args.stores_vectors &= i == 0 || dims[i] == 1 || strides[i] % width == 0;
        args.stride[i] = strides[i];
        args.count *= (int32_t)dims[i];
        if (i < COUNT_OF(args.dims))
            args.dims[i] = cvy_gpu_divisor(dims[i]);
    }
    const int64_t items = args.count / width;

    while (args.lanes < MAX_LANES && args.lanes * 4 <= args.splits &&
           args.lanes * items < busy_threads(pd))
        args.lanes *= 2;
    cvy_gpu_launch_t launch = {.blocks = div_up(items * args.lanes, THREADS),
                               .threads = THREADS,
                               .overlaps = cvy_gpu_can_overlap(pd->engine)};

    cvy_gpu_add_buffer(&launch, &from);
    cvy_gpu_add_buffer(&launch, gradient);
    cvy_gpu_add_param(&launch, &args, sizeof args);
    return cvy_gpu_launch(exec->stream, kernel, &launch);
}

static cvy_status_t sum_weights(const cvy_primitive_t *primitive, cvy_gpu_partials_t partials,
                                const cvy_exec_t *exec)
{
    const kernels_t *kernels = primitive->state;
    const cvy_problem_t *p = &primitive->pd->problem;
    const cvy_weights_t *w = &p->weights;
    const int64_t dims[] = {
        p->ic, p->oc, p->groups, p->axis[2].kernel, p->axis[1].kernel, p->axis[0].kernel};
    const int64_t strides[] = {w->stride.ic,      w->stride.oc,      w->stride.group,
                               w->stride.axis[2], w->stride.axis[1], w->stride.axis[0]};

    return sum(primitive->pd, exec, kernels->sum_weights, sum_width(p), partials, &exec->weights,
               dims, strides);
}

static cvy_status_t sum_bias(const cvy_primitive_t *primitive, cvy_gpu_partials_t partials,
                             const cvy_exec_t *exec)
{
    const kernels_t *kernels = primitive->state;
    const cvy_pd_t *pd = primitive->pd;
    const bias_args_t args = bias_args(pd);
    const cvy_place_t to = place_of(exec, partials);
    const int64_t dims[] = {args.groups * args.channels, 1, 1, 1, 1, 1};
    const int64_t strides[6] = {1};
    cvy_gpu_launch_t launch = cvy_gpu_item_launch(pd->engine, args.items);

    cvy_gpu_add_buffer(&launch, pd->problem.bias_sums_src ? &exec->src : &exec->dst);
    cvy_gpu_add_buffer(&launch, &to);
    cvy_gpu_add_param(&launch, &args, sizeof args);
    TRY(cvy_gpu_launch(exec->stream, kernels->split_bias, &launch));
    return sum(pd, exec, kernels->sum_bias, 1, partials, &exec->bias, dims, strides);
}

cvy_status_t cvy_gpu_execute_gradient(const cvy_primitive_t *primitive,
                                      const cvy_gpu_gradient_t *plan, const cvy_exec_t *exec,
                                      cvy_gpu_launch_t *launch)
{
    const kernels_t *kernels = primitive->state;
    const cvy_place_t sums = plan->weights.splits ? place_of(exec, plan->weights) : exec->weights;

    launch->overlaps = cvy_gpu_can_overlap(primitive->pd->engine);
    cvy_gpu_add_buffer(launch, &exec->src);
    cvy_gpu_add_buffer(launch, &exec->dst);
    cvy_gpu_add_buffer(launch, &sums);
    TRY(cvy_gpu_launch(exec->stream, kernels->first_pass, launch));
    if (plan->weights.splits)
        TRY(sum_weights(primitive, plan->weights, exec));
    return plan->bias.splits ? sum_bias(primitive, plan->bias, exec) : CVY_SUCCESS;
}
