/* Executes what planar.h describes. */
#include "cpu/planar.h"

#include "cpu/epilogue.h"

typedef struct {
    const cvy_pd_t *pd;
    const cvy_exec_t *exec;
    cvy_tensor_t src;
    cvy_epilogue_t epilogue;
} job_t;

/* Those of all the channels of a pass, one channel after another. */
static void list_taps(const job_t *job, cvy_tap_t *taps)
{
    const cvy_planar_plan_t *c = PD_CONFIG(cvy_planar_plan_t, job->pd);
    const int64_t *step = c->window.steps.tap;
    const cvy_box_t kernel = whole_box(&c->form.slices);

    for (int64_t channel = 0; channel < c->channels; channel++) {
        int64_t at[CVY_BOX_AXES] = {};
        int64_t weight = cvy_form_offset(job->pd, &c->form, 0, 0, channel);

        do {
            *taps++ = (cvy_tap_t){
                channel * c->plane + at[1] * step[0] + at[2] * step[1] + at[3] * step[2], weight};
            weight += c->form.slice_bytes;
        } while (box_step(&kernel, at, 3));
    }
}

static void run_pass(const job_t *job, const cvy_box_t *box, int64_t group, cvy_range_t channels,
                     char *scratch)
{
    const cvy_problem_t *p = &job->pd->problem;
    const cvy_planar_plan_t *c = PD_CONFIG(cvy_planar_plan_t, job->pd);
    const cvy_kernels_t *kernels = job->epilogue.kernels;
    const cvy_box_t kernel = whole_box(&c->form.slices);
    const int64_t outputs = even_part(p->oc, widest_panel(kernels->panel_vectors));
    cvy_planar_t work = {.src = scratch + c->at.planes,
                         .taps = (const cvy_tap_t *)(scratch + c->at.taps),
                         .tap_count = channels.count * tap_count(p),
                         .sums_step = c->sums_plane,
                         .bytes = run_bytes(&c->window, box),
                         .accumulate = channels.first > 0};

    for (int64_t i = 0; i < channels.count; i++)
        cvy_window_open(&c->window,
                        &(cvy_view_t){.kernels = kernels,
                                      .tensor = &job->src,
                                      .axis = p->axis,
                                      .outputs = box,
                                      .taps = &kernel,
                                      .channels = {group * p->ic + channels.first + i, 1},
                                      .scratch = scratch + c->at.planes + i * c->plane});
    for (int64_t o = 0; o < p->oc; o += outputs) {
        work.outputs = (int)min64(outputs, p->oc - o);
        work.bias = epilogue_fused(&job->epilogue, group * p->oc + o).bias;
        work.sums = scratch + c->at.sums + o * c->sums_plane;
        for (int i = 0; i < work.outputs; i++)
            work.weights[i] = (const char *)place_address(job->exec->weights) +
                              cvy_form_offset(job->pd, &c->form, group, o + i, channels.first);
        kernels->planar(&work);
    }
}

/* Closes the gaps between the rows of one channel's sums, and finishes them. */
static void store_channel(const job_t *job, const cvy_box_t *box, int64_t pixel, int64_t channel,
                          char *sums, char *outputs)
{
    const cvy_window_t *window = &PD_CONFIG(cvy_planar_plan_t, job->pd)->window;
    const int64_t width = box->axis[3].count;
    cvy_tile_t all = {sums, CVY_UNIT_BYTES, box_size(box), 1};

    if (run_bytes(window, box) > all.pixels * CVY_UNIT_BYTES) {
        cvy_tile_t rows = {outputs, width * CVY_UNIT_BYTES, box->axis[2].count, width};
        int64_t at[CVY_BOX_AXES] = {};

        do {
            job->epilogue.kernels->stage(&rows, CVY_UNIT_F32,
                                         &(cvy_run_t){sums + offset_at(at, window->steps.output),
                                                      CVY_F32, window->steps.output[2],
                                                      CVY_UNIT_BYTES},
                                         nullptr);
            rows.data += rows.pixels * rows.pitch;
        } while (box_step(box, at, 1));
        all.data = outputs;
    }
    cvy_epilogue_store(&job->epilogue, &all, pixel, channel);
}

static void run_task(int64_t task, void *context)
{
    const job_t *job = context;
    const cvy_problem_t *p = &job->pd->problem;
    const cvy_planar_plan_t *c = PD_CONFIG(cvy_planar_plan_t, job->pd);
    const cvy_range_t groups = cvy_split_columns(&c->split, task), inputs = {0, p->ic};
    char *const scratch = scratch_slot(&c->scratch, job->exec, task);
    cvy_box_t box;

    list_taps(job, (cvy_tap_t *)(scratch + c->at.taps));
    /* Wasted lanes read what no window wrote, where a subnormal number would be slow. */
    memset(scratch + c->at.planes, 0, c->channels * c->plane);
    for (int64_t g = groups.first; g < range_end(groups); g++) {
        cvy_range_t pixels = cvy_split_rows(&c->split, task);

        for (int64_t pixel = pixels.first;
             cvy_next_box(&box, &pixels, &job->epilogue.dst.shape, &c->box); pixel = pixels.first) {
            for (int64_t i = 0; i < p->ic; i += c->channels)
                run_pass(job, &box, g, range_from(inputs, i, c->channels), scratch);
            for (int64_t o = 0; o < p->oc; o++)
                store_channel(job, &box, pixel, g * p->oc + o,
                              scratch + c->at.sums + o * c->sums_plane, scratch + c->at.outputs);
        }
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    job_t job; /* not zeroed: the epilogue is large */

    job.pd = primitive->pd;
    job.exec = exec;
    job.src = cvy_src_tensor(&job.pd->problem, exec->src);
    cvy_epilogue_init(&job.epilogue, primitive, exec, false);
    cvy_parallel_for(exec, split_tasks(&PD_CONFIG(cvy_planar_plan_t, job.pd)->split), run_task,
                     &job);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_planar = {
    .name = "cpu:planar", .init = cvy_plan_planar, .execute = execute};
