#include "common/zero_points.h"

#include <string.h>

#include "common/activation.h"
#include "common/pd.h"

enum { PIXEL, CONVOLUTION, SCAN }; /* the children, in order */

void cvy_pd_use_zp_table(cvy_pd_t *pd)
{
    pd->zp.wanted = pd->problem.src_zero_point.dtype != CVY_UNDEF;
}

int64_t cvy_zp_table_bytes(const cvy_problem_t *p)
{
    return tap_count(p) * p->groups * p->oc * (int64_t)sizeof(int32_t);
}

/* One pixel, padded so that each output meets it with exactly one tap. */
static cvy_problem_t precompute_problem(const cvy_problem_t *p, int64_t batch)
{
    cvy_problem_t q = {.flow = CVY_FLOW_FORWARD,
                       .axes = p->axes,
                       .batch = batch,
                       .groups = p->groups,
                       .ic = p->ic,
                       .oc = p->oc,
                       .weights = p->weights};

    for (int axis = 0; axis < 3; axis++) {
        const int64_t kernel = p->axis[axis].kernel;

        q.axis[axis] = (cvy_axis_t){
            .in = 1, .out = kernel, .kernel = kernel, .stride = 1, .spacing = 1, .pad = kernel - 1};
    }
    q.src = cvy_dense_activation(&q, false, CVY_U8, CVY_CHANNELS_LAST);
    q.dst = cvy_dense_activation(&q, true, CVY_S32, CVY_CHANNELS_LAST);
    return q;
}

static cvy_status_t nest_step(cvy_pd_t *pd, const cvy_impl_t *impl, const cvy_problem_t *problem,
                              const cvy_zp_config_t *config)
{
    cvy_pd_t step = {.engine = pd->engine, .impl = impl, .problem = *problem};
    cvy_pd_t *child = nullptr;

    memcpy(step.config, config, sizeof *config);
    TRY(cvy_request_copy(&child, &step));
    return cvy_pd_adopt(pd, child);
}

cvy_status_t cvy_zp_nest(cvy_pd_t *pd, const cvy_problem_t *p, const cvy_zp_config_t *config)
{
    const cvy_engine_ops_t *ops = pd->engine->ops;
    const int64_t batch = config->zero_point == CVY_UNDEF ? 1 : sizeof(int32_t);
    const cvy_problem_t precompute = precompute_problem(p, batch);

    pd->zp.computed = true;
    pd->zp.child = pd->child_count;
    pd->zp.pixel = cvy_pd_reserve(pd, (size_t)(batch * p->groups * p->ic));
    pd->zp.sums = cvy_pd_reserve(pd, (size_t)(batch * cvy_zp_table_bytes(p)));
    TRY(nest_step(pd, ops->zp_pixel, &precompute, config));
    TRY(cvy_pd_nest_convolution(pd, "zp_precompute", &precompute, true));
    return nest_step(pd, ops->zp_scan, &precompute, config);
}

cvy_status_t cvy_zp_compute(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                            cvy_place_t weights, cvy_place_t table)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_place_t pixel = cvy_place_after(exec->scratchpad, (int64_t)pd->zp.pixel);
    const cvy_place_t sums = cvy_place_after(exec->scratchpad, (int64_t)pd->zp.sums);

    TRY(cvy_run_child(primitive, pd->zp.child + PIXEL, exec,
                      &(cvy_exec_t){.src_zero_point = exec->src_zero_point, .dst = pixel}));
    TRY(cvy_run_child(primitive, pd->zp.child + CONVOLUTION, exec,
                      &(cvy_exec_t){.src = pixel, .weights = weights, .dst = sums}));
    return cvy_run_reorder(primitive, pd->zp.child + SCAN, exec, sums, table);
}
