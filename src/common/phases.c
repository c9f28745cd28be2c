/* A transposed convolution as forward ones, with no multiplication by zero.
 *
 * On an axis, o + pad = i * stride + k * spacing. So the taps k = j, j + step, j + 2 * step ...
 * reach the outputs r, r + stride, r + 2 * stride ... with r = (j * spacing - pad) mod stride, and
 * no other taps do. Reversed, they are a forward convolution of stride 1 that writes those outputs:
 * a phase. The weights are packed by the residue j, which padding does not change. */
#include "common/phases.h"

enum { BLANK = CVY_PART_SHAPES - 1 }; /* the shape of the part for outputs that no tap reaches */

static int64_t residue_count(const cvy_problem_t *p, int axis)
{
    return min64(cvy_tap_step(p, axis), p->axis[axis].kernel);
}

static int64_t first_output(const cvy_axis_t *a, int64_t residue)
{
    return ((residue * a->spacing - a->pad) % a->stride + a->stride) % a->stride;
}

/* Has `part` write the outputs first, first + step ... of an axis. There may be none. */
static void select_outputs(cvy_part_t *part, const cvy_problem_t *p, int axis, int64_t first,
                           int64_t step)
{
    const int64_t count = div_up(max64(p->axis[axis].out - first, 0), step);

    part->origin[axis] = first;
    part->problem.axis[axis].out = count;
    part->problem.dst.stride.axis[axis] = count > 1 ? p->dst.stride.axis[axis] * step : 0;
}

static void select_taps(cvy_part_t *part, const cvy_problem_t *p, int axis, int64_t residue)
{
    const cvy_axis_t *a = &p->axis[axis];
    const int64_t step = cvy_tap_step(p, axis);
    const int64_t taps = div_up(a->kernel - residue, step);
    const int64_t last = residue + (taps - 1) * step;
    const int64_t first = first_output(a, residue);

    part->problem.axis[axis] =
        (cvy_axis_t){.in = a->in,
                     .kernel = taps,
                     .stride = 1,
                     .spacing = taps > 1 ? a->spacing * step / a->stride : 1,
                     .pad = (last * a->spacing - first - a->pad) / a->stride};
    select_outputs(part, p, axis, first, a->stride);
    part->problem.weights.stride.axis[axis] = taps > 1 ? -step * p->weights.stride.axis[axis] : 0;
    part->first_weight += last * p->weights.stride.axis[axis];
    part->shape |= (taps < div_up(a->kernel, step)) << axis;
}

/* Outputs that no tap reaches still get their epilogue, from the least convolution there is: one
 * tap on one input channel, which lies in the padding. */
static void select_nothing(cvy_part_t *part, const cvy_problem_t *p)
{
    cvy_problem_t *blank = &part->problem;

    part->shape = BLANK;
    blank->algorithm = CVY_DIRECT;
    blank->ic = blank->weights.stride.ic = 1;
    blank->src_zero_point = blank->weights_zero_point = (cvy_quant_arg_t){};
    for (int axis = 0; axis < 3; axis++) {
        blank->axis[axis] = (cvy_axis_t){.in = 1, .kernel = 1, .stride = 1, .spacing = 1};
        blank->src.stride.axis[axis] = blank->weights.stride.axis[axis] = 0;
        select_outputs(part, p, axis, 0, 1);
    }
    blank->axis[2].pad = -1;
    blank->src.stride.channel = 1;
    blank->src.stride.group = p->groups > 1 ? p->src.stride.group : 1;
}

static bool make_part(cvy_part_t *part, const cvy_problem_t *p, int64_t index)
{
    int64_t reached = 1;
    int64_t phases = 1;

    for (int axis = 0; axis < 3; axis++) {
        reached *= residue_count(p, axis);
        phases *= p->axis[axis].stride;
    }
    if (index >= reached + (reached < phases))
        return false;
    *part = (cvy_part_t){.problem = *p};
    part->problem.flow = CVY_FLOW_FORWARD;
    part->problem.weights.swapped = false;
    /* A form must serve either kind of zero point, and Winograd's do not. */
    if (p->src_zero_point.dtype && p->algorithm == CVY_AUTO)
        part->problem.algorithm = CVY_DIRECT;
    if (index == reached) {
        select_nothing(part, p);
    } else {
        for (int axis = 2; axis >= 0; axis--) {
            select_taps(part, p, axis, index % residue_count(p, axis));
            index /= residue_count(p, axis);
        }
    }
    part->view = cvy_weights_md(&part->problem, true);
    return true;
}

const cvy_composite_t cvy_phases_form = {.family = -1, .part = make_part};

/* Has a tensor of the whole start at the part's first element, and returns the bytes before it. */
static int64_t move_to(cvy_activation_t *tensor, const cvy_part_t *part, const int64_t *origin)
{
    const int64_t *strides = tensor->stride.axis;
    const int64_t bytes = (part->image * tensor->stride.batch + origin[0] * strides[0] +
                           origin[1] * strides[1] + origin[2] * strides[2]) *
                          (int64_t)cvy_dtype_size(tensor->dtype);

    tensor->alignment = cvy_alignment_after(tensor->alignment, bytes);
    if (part->problem.batch == 1)
        tensor->stride.batch = 0;
    return bytes;
}

static int64_t move_to_outputs(cvy_activation_t *tensor, const cvy_part_t *part,
                               const int64_t *steps)
{
    const int64_t bytes = move_to(tensor, part, part->origin);

    for (int axis = 0; axis < 3; axis++)
        tensor->stride.axis[axis] *= part->problem.axis[axis].out > 1 ? steps[axis] : 0;
    return bytes;
}

cvy_status_t cvy_pd_nest_part(cvy_pd_t *pd, const char *role, const cvy_part_t *part,
                              const int64_t *steps, int64_t weights_offset)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_problem_t child = part->problem;
    cvy_step_t post_ops[CVY_MAX_POST_OPS];
    cvy_shift_t shift = {.weights = weights_offset};

    if (pixel_count(&child) == 0)
        return CVY_SUCCESS;
    child.dst = p->dst;
    child.steps = post_ops;
    shift.src = move_to(&child.src, part, (const int64_t[3]){});
    shift.dst = move_to_outputs(&child.dst, part, steps);
    for (int i = 0; i < p->step_count; i++) {
        post_ops[i] = p->steps[i];
        shift.operands[i] = move_to_outputs(&post_ops[i].operand, part, steps);
    }
    TRY(cvy_pd_nest_convolution(pd, role, &child, false));
    cvy_pd_last_child(pd)->shift = shift;
    return CVY_SUCCESS;
}

static cvy_status_t nest_phase(cvy_pd_t *pd, cvy_part_t part, const int64_t *steps,
                               const cvy_part_forms_t *forms, int64_t weights_offset)
{
    part.problem.weights = forms->weights[part.shape];
    return cvy_pd_nest_part(pd, part.shape == BLANK ? "phase_without_taps" : "phase", &part, steps,
                            weights_offset);
}

static bool is_reached(const cvy_problem_t *p, int axis, int64_t output)
{
    for (int64_t residue = 0; residue < residue_count(p, axis); residue++) {
        if (first_output(&p->axis[axis], residue) == output)
            return true;
    }
    return false;
}

/* Covers the unreached outputs within `blank`. A phase that is unreached on one axis takes all of
 * the later axes at once. */
static cvy_status_t nest_blanks(cvy_pd_t *pd, cvy_part_t blank, int axis,
                                const cvy_part_forms_t *forms, int64_t weights_offset)
{
    const cvy_problem_t *p = &pd->problem;
    int64_t steps[3] = {1, 1, 1};

    for (int earlier = 0; earlier <= axis; earlier++)
        steps[earlier] = p->axis[earlier].stride;
    for (int64_t first = 0; first < steps[axis]; first++) {
        select_outputs(&blank, p, axis, first, steps[axis]);
        if (!is_reached(p, axis, first))
            TRY(nest_phase(pd, blank, steps, forms, weights_offset));
        else if (axis < 2)
            TRY(nest_blanks(pd, blank, axis + 1, forms, weights_offset));
    }
    return CVY_SUCCESS;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t strides[3] = {p->axis[0].stride, p->axis[1].stride, p->axis[2].stride};
    cvy_part_forms_t forms;
    cvy_part_t part;
    int64_t offset = 0;

    REQUIRE(pd, p->flow == CVY_FLOW_TRANSPOSED, "not transposed");
    TRY(cvy_pd_use_composite_weights(pd, &cvy_phases_form, &forms));
    for (int64_t i = 0; make_part(&part, p, i); i++) {
        TRY(part.shape == BLANK ? nest_blanks(pd, part, 0, &forms, offset)
                                : nest_phase(pd, part, strides, &forms, offset));
        offset += forms.bytes[part.shape];
    }
    *(int *)pd->config = pd->child_count;
    cvy_pd_describe_children(pd);
    return CVY_SUCCESS;
}

cvy_status_t cvy_run_parts(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    for (int i = 0; i < *(const int *)primitive->pd->config; i++) {
        cvy_exec_t args = *exec;

        args.is_sibling = i > 0 && primitive->pd->child_bytes == 0;
        TRY(cvy_run_child(primitive, i, exec, &args));
    }
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_phases = {
    .name = "phases", .init = init, .execute = cvy_run_parts, .any_algorithm = true};
