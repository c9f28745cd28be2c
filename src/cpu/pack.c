/* The reorder from strided weights to the forms of form.h. */
#include "cpu/form.h"
#include "cpu/split.h"
#include "cpu/tensor.h"

enum { CHANNELS = 64 }; /* input channels at a time; all those of a block of several groups */

typedef struct {
    cvy_form_t form;
    cvy_split_t split; /* columns: slices of panels */
    cvy_scratch_t scratch;
} config_t;

typedef struct {
    const config_t *config;
    const cvy_kernels_t *kernels;
    const cvy_exec_t *exec;
    cvy_problem_t problem;
    cvy_tensor_t weights;
} job_t;

/* Some input channels of one panel, as widened units [place in the slice][input][width]. */
typedef struct {
    const job_t *job;
    cvy_range_t inputs, outputs;
    char *values;
    int64_t place_bytes;
} piece_t;

static void load_tap(void *context, int place, int64_t tap)
{
    const piece_t *piece = context;
    const job_t *job = piece->job;
    const cvy_form_t *form = &job->config->form;
    const int64_t ic = job->problem.ic, pitch = form->width * CVY_UNIT_BYTES;
    const bool diagonal = form->ic > ic;
    const int64_t columns = diagonal ? job->problem.oc : piece->outputs.count;
    cvy_tile_t tile = {piece->values + place * piece->place_bytes, pitch,
                       min64(piece->inputs.count, ic), columns};

    for (int64_t c = 0; c < piece->outputs.count; c += columns) {
        cvy_tensor_load(job->kernels, &job->weights, tap * ic + piece->inputs.first,
                        piece->outputs.first + c, &tile);
        tile.data += ic * pitch + columns * CVY_UNIT_BYTES;
    }
}

/* Packs widened rows into one of units. In bytes, u8 weights are stored less 128, as s8. */
static void join(uint32_t *to, const uint32_t *from, int width, cvy_unit_t unit, cvy_dtype_t dtype)
{
    const uint32_t *b = from + width, *c = b + width, *d = c + width;
    const uint32_t flip = dtype == CVY_U8 ? 0x80808080 : 0;

    if (unit_channels(unit) == 2) {
        const int shift = unit == CVY_UNIT_S16 ? 16 : 0; /* to the upper half, where a bf16 is */

#pragma omp simd
        for (int i = 0; i < width; i++)
            to[i] = from[i] << shift >> 16 | b[i] << shift;
    } else {
#pragma omp simd
        for (int i = 0; i < width; i++)
            to[i] =
                ((from[i] & 0xff) | (b[i] & 0xff) << 8 | (c[i] & 0xff) << 16 | d[i] << 24) ^ flip;
    }
}

static void pack_piece(piece_t *piece, int64_t slice, char *to)
{
    const job_t *job = piece->job;
    const cvy_form_t *form = &job->config->form;
    const int channels = unit_channels(form->unit);
    const int lanes = form->family == CVY_FORM_DOTS ? job->kernels->lanes : 1; /* along the depth */
    const int64_t units = round_up(div_up(piece->inputs.count, channels), lanes);
    const int64_t pitch = form->width * CVY_UNIT_BYTES;
    char *const values = piece->values;

    piece->place_bytes = units * channels * pitch;
    memset(values, 0, slice_size(form) * piece->place_bytes);
    cvy_slice_visit(form, &job->problem, slice, load_tap, piece);
    for (int64_t u = 0; u < slice_size(form) * units && channels > 1; u++)
        join((uint32_t *)(values + u * pitch), (uint32_t *)(values + u * channels * pitch),
             form->width, form->unit, job->weights.dtype);
    if (form->points > 1) {
        const cvy_patch_t taps = cvy_slice_patch(form, values, units * pitch);

        form_transforms(job->kernels, form)->evaluate(&taps, to, form->point_bytes);
        return;
    }
    if (lanes == 1)
        memcpy(to, values, units * pitch);
    for (int64_t u = 0; u < units && lanes > 1; u += lanes)
        job->kernels->stage(
            &(cvy_tile_t){to + u * pitch, lanes * CVY_UNIT_BYTES, form->width, lanes}, CVY_UNIT_S32,
            &(cvy_run_t){values + u * pitch, CVY_S32, CVY_UNIT_BYTES, pitch}, nullptr);
}

static void pack_task(int64_t task, void *context)
{
    const job_t *job = context;
    const cvy_form_t *form = &job->config->form;
    const cvy_range_t items = cvy_split_columns(&job->config->split, task);
    const int64_t slices = shape_size(&form->slices);
    piece_t piece = {.job = job, .values = scratch_slot(&job->config->scratch, job->exec, task)};

    for (int64_t item = items.first; item < range_end(items); item++) {
        const int64_t panel = item / slices, slice = item % slices;
        char *to = (char *)place_address(job->exec->dst) + panel * form->panel_bytes +
                   slice * form->slice_bytes;

        piece.outputs =
            panel_channels(form, &job->problem, panel / form->panels, panel % form->panels);
        for (int64_t c = 0; c < form->ic; c += CHANNELS) {
            piece.inputs = (cvy_range_t){c, min64(CHANNELS, form->ic - c)};
            pack_piece(&piece, slice,
                       to + c / unit_channels(form->unit) * form->width * CVY_UNIT_BYTES);
        }
    }
}

static cvy_status_t init(cvy_pd_t *pd)
{
    config_t *c = PD_CONFIG(config_t, pd);

    REQUIRE(pd, pd->reorder.dst.layout == CVY_PACKED, "dst is not packed");

    const cvy_problem_t p = cvy_pd_weights_to_pack(pd);

    c->form = cvy_form_of(pd, &p, &pd->reorder.dst.packing);
    REQUIRE(pd, c->form.family, "dst is not in one of %s's forms", pd_isa(pd)->name);

    const int64_t values = slice_size(&c->form) * c->form.width;

    c->split = cvy_split(pd, 1, c->form.blocks * c->form.panels * shape_size(&c->form.slices),
                         (cvy_cost_t){.cell = (double)(values * c->form.ic)});
    scratch_add(&c->scratch, values * CHANNELS * CVY_UNIT_BYTES);
    scratch_reserve(&c->scratch, pd, &c->split);
    return CVY_SUCCESS;
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    cvy_pd_t *pd = primitive->pd;
    job_t job = {
        PD_CONFIG(config_t, pd), pd_isa(pd)->kernels, exec, cvy_pd_weights_to_pack(pd), {}};

    job.weights = cvy_weights_tensor(&job.problem, exec->src);
    cvy_parallel_for(exec, split_tasks(&job.config->split), pack_task, &job);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_pack = {.name = "cpu:pack", .init = init, .execute = execute};
