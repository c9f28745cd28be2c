/* Executes what gemm.h describes. */
#include "cpu/gemm.h"

enum {
    FINISH_ROWS = 48
}; /* of the widest panel, whose sums stay in L1 until the epilogue takes them */

/* Narrow panels and small groups have theirs worked out several at a time. */
static const char *border_terms(cvy_gemm_task_t *t, cvy_range_t channels, const char *bias)
{
    const cvy_problem_t *p = &t->job->pd->problem;
    char *terms = t->scratch + t->job->config->at.terms;

    if (channels.first < t->term_channels.first ||
        range_end(channels) > range_end(t->term_channels)) {
        t->term_channels =
            p->weights_zero_point.dtype
                ? channels
                : range_from((cvy_range_t){0, p->groups * p->oc}, channels.first, CVY_MAX_PANEL);
        cvy_border_terms(t->job->pd, t->job->exec, &t->borders, t->term_channels, bias,
                         (void *)terms);
    }
    return terms + (channels.first - t->term_channels.first) * CVY_UNIT_BYTES;
}

/* The last pass over a panel, with its epilogue. */
static void finish_panel(cvy_gemm_task_t *t, cvy_gemm_t gemm, cvy_range_t channels)
{
    const cvy_gemm_job_t *job = t->job;
    const cvy_gemm_plan_t *c = job->config;
    const int64_t rows = gemm.row_count, pitch = c->form.width * CVY_UNIT_BYTES;
    const int64_t part = FINISH_ROWS * (CVY_MAX_PANEL / c->form.width);
    char *const sums = gemm.c;

    gemm.fused = epilogue_fused(&job->epilogue, channels.first);
    if (job->pd->problem.src_zero_point.dtype)
        gemm.fused.bias = border_terms(t, channels, gemm.fused.bias);
    if (job->epilogue.writes_dst) {
        if (job->epilogue.steps)
            gemm.residual = job->epilogue.operands[0].data + (gemm.c - job->epilogue.dst.data);
        c->kernel(&gemm);
        return;
    }
    for (int64_t i = 0; i < rows; i += gemm.row_count) {
        gemm.rows = t->rows + i;
        gemm.input_sums = (const uint32_t *)(t->scratch + c->at.input_sums) + i;
        gemm.row_count = c->groups_borders || rows - i < part * 3 / 2 ? rows - i : part;
        gemm.c = c->panel_sums ? sums : sums - i * pitch;

        c->kernel(&gemm);

        const cvy_tile_t tile = {gemm.c + i * pitch, pitch, gemm.row_count, channels.count};

        cvy_epilogue_store(&job->epilogue, &tile, t->pixel + i, channels.first);
    }
}

static void run_pass(cvy_gemm_task_t *t, int64_t block, cvy_range_t panels, cvy_range_t units,
                     bool first, bool last)
{
    const cvy_gemm_job_t *job = t->job;
    const cvy_gemm_plan_t *c = job->config;
    const cvy_form_t *form = &c->form;
    const cvy_tensor_t *dst = &job->epilogue.dst;
    const int64_t packed = unit_channels(form->unit), channel = units.first * packed;
    const cvy_view_t view = {
        .kernels = job->epilogue.kernels,
        .tensor = &job->src,
        .axis = job->pd->problem.axis,
        .outputs = &t->box,
        .taps = &t->listed_taps,
        .channels = {block * form->ic + channel, min64(units.count * packed, form->ic - channel)},
        .scratch = t->scratch + c->at.window};
    uint32_t *input_sums = (uint32_t *)(t->scratch + c->at.input_sums), factors[CVY_MAX_PANEL];
    cvy_gemm_t gemm = {.a = cvy_window_open(&c->window, &view),
                       .rows = t->rows,
                       .taps = t->taps,
                       .row_count = box_size(&t->box),
                       .depth = units.count * (c->folded ? form->slices.axis[3] : 1),
                       .a_step = CVY_UNIT_BYTES,
                       .b_step = form->width * CVY_UNIT_BYTES,
                       .c_ahead = c->c_ahead,
                       .rows_alike = t->rows_alike,
                       .accumulate = !first,
                       .fused = CVY_UNFUSED,
                       .input_sums = input_sums,
                       .factors = c->needs_input_sums ? factors : nullptr};

    if (c->needs_input_sums)
        int8_gemm(job->pd)->sum_inputs(&gemm, input_sums);
    for (int64_t i = 0; i < panels.count; i++) {
        const int64_t panel = panels.first + i;
        const cvy_range_t channels = panel_channels(form, &job->pd->problem, block, panel);

        gemm.b = (const char *)place_address(job->exec->weights) +
                 (block * form->panels + panel) * form->panel_bytes + units.first * gemm.b_step;
        gemm.c = job->epilogue.writes_dst
                     ? channel_address(dst, channels.first) + corner_offset(dst, &t->box)
                     : t->scratch + c->at.sums + i * c->panel_sums;
        gemm.columns = (int)channels.count;
        gemm.a_ahead = i == 0 ? c->a_ahead : 0;
        gemm.b_ahead = last || i + 1 < panels.count
                           ? form->panel_bytes
                           : units.count * gemm.b_step - i * form->panel_bytes;

        if (c->needs_input_sums)
            cvy_input_sum_factors(job->pd, job->exec, channels, factors);
        if (last)
            finish_panel(t, gemm, channels);
        else
            c->kernel(&gemm);
    }
}

static void run_panels(cvy_gemm_task_t *t, int64_t block, cvy_range_t panels)
{
    const cvy_box_t *reach = &t->reach;
    const cvy_gemm_plan_t *c = t->job->config;
    const cvy_shape_t shape = {
        {1, reach->axis[1].count, reach->axis[2].count, reach->axis[3].count}};
    const cvy_range_t depth = {0, c->form.depth};
    cvy_range_t rest = {0, shape_size(&shape)};
    cvy_box_t taps;

    for (bool first = true; cvy_next_box(&taps, &rest, &shape, &c->taps);) {
        for (int i = 0; i < CVY_BOX_AXES; i++)
            taps.axis[i].first += reach->axis[i].first;
        if (memcmp(&taps, &t->listed_taps, sizeof taps) != 0)
            cvy_list_rows(t, &taps);
        for (int64_t k = 0; k < depth.count; k += c->depth, first = false)
            run_pass(t, block, panels, range_from(depth, k, c->depth), first,
                     rest.count == 0 && k + c->depth >= depth.count);
    }
}

static void run_task(int64_t task, void *context)
{
    const cvy_gemm_job_t *job = context;
    const cvy_gemm_plan_t *c = job->config;
    const cvy_range_t columns = cvy_split_columns(&c->split, task);
    cvy_range_t pixels = cvy_split_rows(&c->split, task);
    cvy_gemm_task_t t;

    t.job = job;
    t.outline = (cvy_outline_t){};
    t.scratch = scratch_slot(&c->scratch, job->exec, task);
    t.rows = (cvy_row_t *)(t.scratch + c->at.rows);
    for (t.pixel = pixels.first; cvy_next_box(&t.box, &pixels, &job->epilogue.dst.shape, &c->box);
         t.pixel = pixels.first) {
        cvy_range_t rest = columns, panels;
        int64_t block = 0;

        cvy_enter_box(&t);
        while (next_panels(&c->form, &rest, c->panels, &block, &panels))
            run_panels(&t, block, panels);
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    cvy_gemm_job_t job;

    job.pd = primitive->pd;
    job.config = PD_CONFIG(cvy_gemm_plan_t, primitive->pd);
    job.exec = exec;
    job.src = cvy_src_tensor(&job.pd->problem, exec->src);
    cvy_epilogue_init(&job.epilogue, primitive, exec, job.config->fuses);
    cvy_parallel_for(exec, split_tasks(&job.config->split), run_task, &job);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_gemm = {.name = "cpu:gemm", .init = cvy_plan_gemm, .execute = execute};
