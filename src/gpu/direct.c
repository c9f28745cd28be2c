/* Kernels that take any shape at run time, for whatever the generated ones decline. */
#include "gpu/generic.h"
#include "gpu/gradient.h"

/* Backward-weights splits the pixels until each unit has this many threads. */
enum { THREADS_PER_UNIT = 2048, MIN_SPLIT_PIXELS = 32 };

typedef struct {
    cvy_gpu_gradient_t gradient;
    int64_t items, split_pixels;
} weights_config_t;

static int outputs_per_thread(const cvy_problem_t *p)
{
    return p->oc >= 3 ? 4 : 1;
}

static cvy_status_t init_weights(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    TRY(cvy_gpu_accept_gradient(pd));
    const int64_t items = weight_count(p) / p->oc * div_up(p->oc, outputs_per_thread(p));
    const int64_t threads = (int64_t)cvy_gpu_traits(pd->engine)->units * THREADS_PER_UNIT;
    const int64_t split_pixels =
        max64(MIN_SPLIT_PIXELS, div_up(pixel_count(p), div_up(threads, items)));
    const int64_t splits = max64(1, div_up(pixel_count(p), split_pixels));

    *(weights_config_t *)pd->config =
        (weights_config_t){cvy_gpu_plan_gradient(pd, splits), splits * items, split_pixels};
    return CVY_SUCCESS;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    if (pd->problem.flow == CVY_FLOW_WEIGHTS)
        return init_weights(pd);
    REQUIRE(pd, pd->problem.algorithm != CVY_WINOGRAD, "not a Winograd algorithm");

    return cvy_gpu_use_any_weights(pd);
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const weights_config_t *config = (const weights_config_t *)pd->config;
    cvy_text_t source = cvy_gpu_begin_generic_source(pd);

    cvy_gpu_define(&source, "OUTPUTS", outputs_per_thread(&pd->problem));
    if (pd->problem.flow == CVY_FLOW_WEIGHTS) {
        cvy_gpu_include(&source, cvy_kernel_direct_weights);
        return cvy_gpu_create_gradient(primitive, &config->gradient, &source, "direct_weights", 0);
    }
    cvy_gpu_include(&source, cvy_kernel_direct);
    return cvy_gpu_create_kernel(primitive, &source, "direct", 0);
}

static cvy_status_t execute_weights(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const weights_config_t *config = (const weights_config_t *)primitive->pd->config;
    const cvy_gpu_shape_t shape = cvy_gpu_shape(&primitive->pd->problem);
    cvy_gpu_launch_t launch = cvy_gpu_item_launch(primitive->pd->engine, config->items);

    cvy_gpu_add_param(&launch, &shape, sizeof shape);
    cvy_gpu_add_param(&launch, &config->items, sizeof config->items);
    cvy_gpu_add_param(&launch, &config->split_pixels, sizeof config->split_pixels);
    return cvy_gpu_execute_gradient(primitive, &config->gradient, exec, &launch);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_problem_t *p = &primitive->pd->problem;

    if (p->flow == CVY_FLOW_WEIGHTS)
        return execute_weights(primitive, exec);
    return cvy_gpu_launch_generic(
        primitive, exec, pixel_count(p) * p->groups * div_up(p->oc, outputs_per_thread(p)));
}

static void destroy(cvy_primitive_t *primitive)
{
    if (primitive->pd->problem.flow == CVY_FLOW_WEIGHTS)
        cvy_gpu_destroy_gradient(primitive);
    else
        cvy_gpu_destroy_kernel(primitive);
}

const cvy_impl_t cvy_gpu_direct = {
    .name = "direct", .init = init, .create = create, .execute = execute, .destroy = destroy};
