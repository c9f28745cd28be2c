/* Backward-weights of depthwise and small groups. A block of the gradient is a chunk of the forward
 * form's blocks. */
#include "cpu/gradient.h"
#include "cpu/lanewise.h"

typedef struct {
    cvy_gradient_plan_t plan;
    cvy_lanewise_plan_t lanewise;
    size_t dst; /* in scratch, after the window */
} config_t;

static cvy_range_t chunk_blocks(const cvy_lanewise_plan_t *plan, int64_t index)
{
    return range_from((cvy_range_t){0, plan->form.blocks}, index * plan->chunk, plan->chunk);
}

static void accumulate(const cvy_gradient_t *g, int64_t index, cvy_range_t pixels, char *sums,
                       char *scratch)
{
    const cvy_problem_t *p = g->problem;
    const config_t *c = PD_CONFIG(config_t, g->pd);
    const cvy_range_t blocks = chunk_blocks(&c->lanewise, index);
    const int64_t channel = blocks.first * c->lanewise.form.oc;
    int64_t steps[CVY_BOX_AXES];
    cvy_box_t box;

    for (int64_t pixel = pixels.first; cvy_next_box(&box, &pixels, &g->dst.shape, &c->lanewise.box);
         pixel = pixels.first) {
        cvy_lanewise_t work = cvy_lanewise_open(g->pd, &c->lanewise, &g->src, &box, blocks,
                                                (cvy_zero_points_t){}, scratch);
        const cvy_tile_t staged = {scratch + c->dst,
                                   blocks.count * c->lanewise.form.width * CVY_UNIT_BYTES,
                                   box_size(&box), work.groups * p->oc};

        work.weights = sums;
        work.dst = channel_address(&g->dst, channel) + corner_offset(&g->dst, &box);
        work.dst_steps = g->dst.step;
        if (!c->lanewise.dst_in_place) {
            cvy_tensor_load(g->kernels, &g->dst, pixel, channel, &staged);
            dense_steps(&box, staged.pitch, steps);
            work.dst = staged.data;
            work.dst_steps = steps;
        }
        g->kernels->lanewise(&work);
    }
}

static void store(const cvy_gradient_t *g, int64_t index, char *sums, char *)
{
    const cvy_problem_t *p = g->problem;
    const cvy_lanewise_plan_t *plan = &PD_CONFIG(config_t, g->pd)->lanewise;
    const cvy_range_t blocks = chunk_blocks(plan, index);

    for (int64_t b = blocks.first; b < range_end(blocks); b++, sums += plan->form.panel_bytes) {
        const cvy_range_t outputs = panel_channels(&plan->form, p, b, 0);

        store_gradient(g,
                       &(cvy_tile_t){sums, plan->form.width * CVY_UNIT_BYTES, tap_count(p) * p->ic,
                                     outputs.count},
                       0, 0, outputs.first);
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    return cvy_gradient_execute(primitive, exec, &(cvy_gradient_method_t){accumulate, store});
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    config_t *c = PD_CONFIG(config_t, pd);
    const cvy_lanewise_plan_t *plan = &c->lanewise;

    TRY(cvy_gradient_init(pd));
    TRY(cvy_lanewise_plan(pd, &c->lanewise));

    const int64_t pitch = plan->chunk * plan->form.width * CVY_UNIT_BYTES;

    scratch_add(&c->plan.weights.scratch, plan->window.bytes);
    c->dst = scratch_add(&c->plan.weights.scratch,
                         !c->lanewise.dst_in_place ? shape_size(&plan->box) * pitch : 0);
    cvy_gradient_plan(pd, &c->plan, pixel_count(p), div_up(plan->form.blocks, plan->chunk),
                      plan->chunk * plan->form.panel_bytes,
                      (double)plan->chunk * ((double)(tap_count(p) * p->ic) * CVY_MULTIPLY_CYCLES +
                                             CVY_FETCH_CYCLES));
    cvy_pd_describe(pd, "%s", pd_isa(pd)->name);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_gradient_lanewise = {
    .name = "cpu:lanewise_bwd_weights", .init = init, .execute = execute};
