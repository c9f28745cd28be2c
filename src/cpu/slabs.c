/* Merged phases keep their outputs in the scratchpad, so a large dst goes to them a slab at a time.
 * A slab is a box of cells, and a cell is one output of each phase. */
#include "common/phases.h"
#include "cpu/split.h"

enum { MAX_SLABS = 1024 }; /* roughly; beyond that they grow */

/* The operands have copies too. */
static double cell_bytes(const cvy_problem_t *p)
{
    const cvy_axis_t *a = p->axis;
    int tensors = 1;

    for (int i = 0; i < p->step_count; i++)
        tensors += p->steps[i].kind > CVY_SUM;
    return (double)a[0].stride * (double)a[1].stride * (double)a[2].stride * (double)p->oc *
           sizeof(float) * tensors;
}

static cvy_status_t nest_slab(cvy_pd_t *pd, const cvy_box_t *cells)
{
    cvy_part_t slab = {.problem = pd->problem, .image = cells->axis[0].first};

    slab.problem.batch = cells->axis[0].count;
    for (int i = 0; i < 3; i++) {
        cvy_axis_t *a = &slab.problem.axis[i];
        const cvy_range_t along = cells->axis[i + 1];
        const int64_t cropped = a->pad % a->stride;

        slab.origin[i] = max64(0, along.first * a->stride - cropped);
        a->out = min64(a->out, range_end(along) * a->stride - cropped) - slab.origin[i];
        a->pad += slab.origin[i];
    }
    return cvy_pd_nest_part(pd, "slab", &slab, (const int64_t[]){1, 1, 1}, 0);
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_shape_t cells = {{p->batch}};
    cvy_part_forms_t forms;
    cvy_box_t box;

    REQUIRE(pd, p->flow == CVY_FLOW_TRANSPOSED, "not transposed");
    REQUIRE(pd, pd->depth == 0, "it is nested");
    for (int i = 0; i < 3; i++)
        cells.axis[i + 1] =
            div_up(p->axis[i].pad % p->axis[i].stride + p->axis[i].out, p->axis[i].stride);

    const double budget = (double)CVY_SLAB_BYTES * cvy_max_threads(pd->engine);
    cvy_range_t rest = {0, shape_size(&cells)};

    REQUIRE(pd, (double)rest.count * cell_bytes(p) > budget, "one slab holds all of dst");
    TRY(cvy_pd_use_merged_weights(pd, &forms));

    const cvy_shape_t limit =
        cvy_shape_limit(&cells, max64((int64_t)(budget / cell_bytes(p)), rest.count / MAX_SLABS));

    while (cvy_next_box(&box, &rest, &cells, &limit))
        TRY(nest_slab(pd, &box));
    *(int *)pd->config = pd->child_count;
    cvy_pd_describe_children(pd);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_slabs = {
    .name = "slabs", .init = init, .execute = cvy_run_parts, .any_algorithm = true};
