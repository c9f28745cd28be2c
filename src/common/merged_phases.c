/* A transposed convolution with few output channels, whose phases along one axis become output
 * channels. The nested problem may merge the next axis in turn.
 *
 * With o + pad = m * stride + j and k = t * stride + j, it is a transposed convolution of stride 1
 * from the taps t to the positions m and the channels (j, oc). Stored channels-last with that axis
 * innermost, those are rows of dst with up to stride - 1 extra outputs at either end. So they go to
 * the scratchpad, and a reorder crops them. What the epilogue reads is first given the same shape.
 */
#include "common/activation.h"
#include "common/phases.h"

/* Up to here a phase fills too little of a vector or a tile to run on its own. */
enum { FEW_CHANNELS = 8, MAX_INPUTS = 4 + CVY_MAX_POST_OPS };

/* On the CPU, each slab of dst has primitives of its own for the phases that are left. */
enum { MAX_SLAB_PHASES = 32 };

typedef struct {
    size_t rows; /* in the scratchpad */
    /* The first children each copy one argument into the scratchpad. Then come the convolution and
     * the crop. */
    int input_count;
    struct {
        size_t argument; /* its offset in cvy_exec_t */
        size_t copy;
    } inputs[MAX_INPUTS];
} config_t;

static_assert(sizeof(config_t) <= CVY_CONFIG_BYTES, "the configuration must fit");

/* The innermost that has phases. */
static int merged_axis(const cvy_problem_t *p)
{
    return p->axis[2].stride > 1 ? 2 : p->axis[1].stride > 1 ? 1 : 0;
}

static void pad_kernel(cvy_problem_t *p)
{
    cvy_axis_t *a = &p->axis[merged_axis(p)];

    a->kernel = round_up(a->kernel, a->stride);
}

static cvy_activation_t rows_along(const cvy_problem_t *merged, int axis)
{
    cvy_problem_t exchanged = *merged;

    exchanged.axis[axis] = merged->axis[2];
    exchanged.axis[2] = merged->axis[axis];

    const cvy_activation_t dense =
        cvy_dense_activation(&exchanged, true, merged->dst.dtype, CVY_CHANNELS_LAST);
    cvy_activation_t rows = dense;

    rows.stride.axis[axis] = dense.stride.axis[2];
    rows.stride.axis[2] = dense.stride.axis[axis];
    return rows;
}

static bool make_part(cvy_part_t *part, const cvy_problem_t *p, int64_t index)
{
    const int axis = merged_axis(p);
    const cvy_axis_t *a = &p->axis[axis];
    cvy_problem_t *merged = &part->problem;

    if (index > 0)
        return false;
    *part = (cvy_part_t){.problem = *p};
    merged->oc *= a->stride;
    merged->axis[axis] = (cvy_axis_t){.in = a->in,
                                      .out = div_up(a->pad % a->stride + a->out, a->stride),
                                      .kernel = div_up(a->kernel, a->stride),
                                      .stride = 1,
                                      .spacing = 1,
                                      .pad = a->pad / a->stride};
    merged->dst = rows_along(merged, axis);
    merged->weights.swapped = false;
    merged->weights.stride.axis[axis] *= a->stride;
    part->view = cvy_weights_md(merged, true);
    part->view.groups = a->stride;
    part->view.group_stride = p->weights.stride.axis[axis];
    part->view = cvy_md_resolve(&part->view, 1);
    return true;
}

const cvy_composite_t cvy_merged_phases_form = {
    .family = -2, .part = make_part, .pad_kernel = pad_kernel};

/* A tensor with the dimensions of p's dst. */
static cvy_md_t output_md(const cvy_problem_t *p, const cvy_activation_t *tensor)
{
    const int64_t *strides = tensor->stride.axis;
    cvy_md_t md = cvy_md_strided(
        tensor->dtype, CVY_DIMS(p->batch, p->oc, p->axis[0].out, p->axis[1].out, p->axis[2].out),
        CVY_DIMS(tensor->stride.batch, tensor->stride.channel, strides[0], strides[1], strides[2]));

    md.alignment = tensor->alignment;
    return md;
}

/* The real outputs among merged ones of `dtype`, and the bytes before the first. */
static cvy_md_t cropped_md(const cvy_problem_t *p, const cvy_problem_t *merged, cvy_dtype_t dtype,
                           int64_t *skipped)
{
    const int axis = merged_axis(p);
    cvy_activation_t rows = merged->dst;

    *skipped = p->axis[axis].pad % p->axis[axis].stride * p->oc * (int64_t)cvy_dtype_size(dtype);
    rows.dtype = dtype;
    rows.alignment = cvy_alignment_after(rows.alignment, *skipped);
    rows.stride.axis[axis] = p->oc;
    return output_md(p, &rows);
}

static size_t reserve_rows(cvy_pd_t *pd, const cvy_problem_t *merged, cvy_dtype_t dtype)
{
    return cvy_pd_reserve(pd, (size_t)(pixel_count(merged) * merged->oc) * cvy_dtype_size(dtype));
}

static cvy_status_t nest_input(cvy_pd_t *pd, const cvy_reorder_problem_t *reorder, size_t argument,
                               size_t copy)
{
    config_t *config = (config_t *)pd->config;

    config->inputs[config->input_count].argument = argument;
    config->inputs[config->input_count++].copy = copy;
    return cvy_pd_nest_reorder(pd, "merged_input", reorder);
}

/* Repeats one value for each channel, once for each phase. */
static cvy_status_t repeat_channels(cvy_pd_t *pd, cvy_dtype_t dtype, size_t argument)
{
    const cvy_problem_t *p = &pd->problem;

    if (dtype == CVY_UNDEF)
        return CVY_SUCCESS;

    const cvy_md_t values =
        cvy_md_strided(dtype, CVY_DIMS(p->axis[merged_axis(p)].stride, p->oc), CVY_DIMS(0, 1));
    const cvy_reorder_problem_t reorder = {.src = cvy_md_resolve(&values, 1),
                                           .dst = cvy_md_dense(&values, dtype)};

    return nest_input(pd, &reorder, argument,
                      cvy_pd_reserve(pd, (size_t)cvy_md_span(&reorder.dst)));
}

static cvy_dtype_t if_per_channel(const cvy_quant_arg_t *quant)
{
    return quant->per_channel ? quant->dtype : CVY_UNDEF;
}

static bool is_scalar(const cvy_activation_t *operand)
{
    const int64_t *strides = operand->stride.axis;

    return !(operand->stride.batch || operand->stride.channel || strides[0] || strides[1] ||
             strides[2]);
}

/* Copies an operand to rows of its own; what CVY_SUM reads, to those that will be written. */
static cvy_status_t copy_operand(cvy_pd_t *pd, const cvy_problem_t *merged, int index,
                                 cvy_step_t *step)
{
    const cvy_dtype_t dtype = step->operand.dtype;
    int64_t skipped = 0;

    if (step->kind < CVY_SUM || is_scalar(&step->operand))
        return CVY_SUCCESS;

    const cvy_reorder_problem_t reorder = {.src = output_md(&pd->problem, &step->operand),
                                           .dst =
                                               cropped_md(&pd->problem, merged, dtype, &skipped)};

    TRY(nest_input(
        pd, &reorder, offsetof(cvy_exec_t, operands) + (size_t)index * sizeof(cvy_place_t),
        step->kind == CVY_SUM ? ((config_t *)pd->config)->rows : reserve_rows(pd, merged, dtype)));
    cvy_pd_last_child(pd)->shift.dst = skipped;
    step->operand = merged->dst;
    step->operand.dtype = dtype;
    return CVY_SUCCESS;
}

static cvy_status_t nest_children(cvy_pd_t *pd, cvy_problem_t merged)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_step_t post_ops[CVY_MAX_POST_OPS];
    int64_t skipped = 0;

    ((config_t *)pd->config)->rows = reserve_rows(pd, &merged, p->dst.dtype);
    TRY(repeat_channels(pd, p->bias, offsetof(cvy_exec_t, bias)));
    TRY(repeat_channels(pd, if_per_channel(&p->weights_scale),
                        offsetof(cvy_exec_t, weights_scale)));
    TRY(repeat_channels(pd, if_per_channel(&p->weights_zero_point),
                        offsetof(cvy_exec_t, weights_zero_point)));
    TRY(repeat_channels(pd, if_per_channel(&p->dst_zero_point),
                        offsetof(cvy_exec_t, dst_zero_point)));
    for (int i = 0; i < p->step_count; i++) {
        post_ops[i] = p->steps[i];
        TRY(copy_operand(pd, &merged, i, &post_ops[i]));
    }
    merged.steps = post_ops;
    TRY(cvy_pd_nest_convolution(pd, "merged_phases", &merged, false));

    const cvy_reorder_problem_t crop = {.src = cropped_md(p, &merged, p->dst.dtype, &skipped),
                                        .dst = output_md(p, &p->dst)};

    TRY(cvy_pd_nest_reorder(pd, "crop", &crop));
    cvy_pd_last_child(pd)->shift.src = skipped;
    return CVY_SUCCESS;
}

cvy_status_t cvy_pd_use_merged_weights(cvy_pd_t *pd, cvy_part_forms_t *forms)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_axis_t *a = &p->axis[merged_axis(p)];
    /* Each phase costs a GPU a launch. A CPU gains only along W, where outputs are neighbours. */
    const bool on_gpu = pd->engine->info.kind == CVY_GPU;
    /* Zero taps can make the phases equal, as a network's first layer needs for its gradient. But
     * they spread an infinity to one more output, which only a gradient can afford. */
    const bool may_pad =
        on_gpu && p->is_gradient && a->kernel > a->stride && !p->weights_zero_point.dtype;

    REQUIRE(pd, p->flow == CVY_FLOW_TRANSPOSED, "not transposed");
    REQUIRE(pd, p->groups == 1, "has groups");
    REQUIRE(pd, a->stride > 1, "has one phase");
    REQUIRE(pd, on_gpu || merged_axis(p) == 2, "has one phase along W");
    REQUIRE(pd, on_gpu || p->axis[0].stride * p->axis[1].stride <= MAX_SLAB_PHASES,
            "more than %d phases along D and H", MAX_SLAB_PHASES);
    REQUIRE(pd, a->spacing == 1 && (a->kernel % a->stride == 0 || may_pad),
            "the phases differ in their taps");
    REQUIRE(pd, p->oc <= max64(FEW_CHANNELS, a->stride), "each phase has channels enough");
    return cvy_pd_use_composite_weights(pd, &cvy_merged_phases_form, forms);
}

static cvy_status_t init(cvy_pd_t *pd)
{
    cvy_part_forms_t forms;
    cvy_part_t part;

    TRY(cvy_pd_use_merged_weights(pd, &forms));
    make_part(&part, &pd->problem, 0);
    part.problem.weights = forms.weights[0];
    TRY(nest_children(pd, part.problem));
    cvy_pd_describe_children(pd);
    return CVY_SUCCESS;
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const config_t *config = (const config_t *)primitive->pd->config;
    const cvy_place_t rows = cvy_place_after(exec->scratchpad, (int64_t)config->rows);
    cvy_exec_t args = *exec;

    for (int i = 0; i < config->input_count; i++) {
        cvy_place_t *argument = (cvy_place_t *)((char *)&args + config->inputs[i].argument);
        const cvy_place_t copy = cvy_place_after(exec->scratchpad, (int64_t)config->inputs[i].copy);

        TRY(cvy_run_reorder(primitive, i, exec, *argument, copy));
        *argument = copy;
    }
    args.dst = rows;
    TRY(cvy_run_child(primitive, config->input_count, exec, &args));
    return cvy_run_reorder(primitive, config->input_count + 1, exec, rows, exec->dst);
}

const cvy_impl_t cvy_merged_phases = {
    .name = "merged", .init = init, .execute = execute, .any_algorithm = true};
