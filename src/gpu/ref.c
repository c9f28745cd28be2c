/* The definition, for every flow: one thread for each element that is written. */
#include "gpu/generic.h"

static cvy_status_t init(cvy_pd_t *pd)
{
    REQUIRE(pd, pd->problem.algorithm != CVY_WINOGRAD, "not a Winograd algorithm");

    if (pd->problem.flow == CVY_FLOW_WEIGHTS)
        return cvy_pd_use_strided_weights(pd);
    return cvy_gpu_use_any_weights(pd);
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    cvy_text_t source = cvy_gpu_begin_generic_source(primitive->pd);

    if (p->flow != CVY_FLOW_WEIGHTS) {
        cvy_gpu_include(&source, cvy_kernel_ref);
        return cvy_gpu_create_kernel(primitive, &source, "ref", 0);
    }
    cvy_gpu_define(&source, "BIAS_TYPE", p->bias);
    cvy_gpu_define(&source, "BIAS_SUMS_SRC", p->bias_sums_src);
    cvy_gpu_include(&source, cvy_kernel_ref_weights);
    return cvy_gpu_create_kernel(primitive, &source, "ref_weights", 0);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_problem_t *p = &primitive->pd->problem;

    if (p->flow != CVY_FLOW_WEIGHTS)
        return cvy_gpu_launch_generic(primitive, exec, pixel_count(p) * p->groups * p->oc);
    const int64_t biases = !p->bias ? 0 : p->bias_sums_src ? p->ic : p->oc;

    return cvy_gpu_launch_generic(primitive, exec,
                                  p->groups * (p->oc * p->ic * tap_count(p) + biases));
}

const cvy_impl_t cvy_gpu_ref = {.name = "ref",
                                .init = init,
                                .create = create,
                                .execute = execute,
                                .destroy = cvy_gpu_destroy_kernel};
