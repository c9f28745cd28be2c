/* The definition, written out: one sum for each element written. Floating sums are in double, so
 * that this can judge the others. */
#include "cpu/element.h"
#include "cpu/parallel.h"

#define FORMULA static inline
#include "common/formulas_scalar.h"

#include "common/formulas.h"

enum { TASK_MULTIPLICATIONS = 1 << 14 }; /* less is not worth another thread */

typedef struct {
    const cvy_problem_t *p;
    const cvy_exec_t *exec;
    void *src, *weights, *bias, *dst;
} job_t;

typedef struct {
    int64_t image, group, channel, at[3];
} point_t;

/* The indices begin, begin + step ... below end. */
typedef struct {
    int64_t begin, end, step;
} range_t;

static int64_t offset_of(const cvy_activation_t *tensor, const point_t *point)
{
    return point->image * tensor->stride.batch + point->group * tensor->stride.group +
           point->channel * tensor->stride.channel + point->at[0] * tensor->stride.axis[0] +
           point->at[1] * tensor->stride.axis[1] + point->at[2] * tensor->stride.axis[2];
}

static int64_t weights_offset(const cvy_weights_t *w, int64_t group, int64_t oc, const int64_t *tap)
{
    return group * w->stride.group + oc * w->stride.oc + tap[0] * w->stride.axis[0] +
           tap[1] * w->stride.axis[1] + tap[2] * w->stride.axis[2];
}

/* Takes the innermost coordinate, of `size` values, off a flat index. */
static int64_t take(int64_t *index, int64_t size)
{
    const int64_t coordinate = *index % size;

    *index /= size;
    return coordinate;
}

/* The j below `count` with low <= j * factor < high. */
static range_t multiples_within(int64_t low, int64_t high, int64_t factor, int64_t count)
{
    return (range_t){div_up(max64(low, 0), factor), min64(div_up(max64(high, 0), factor), count),
                     1};
}

/* Steps `index` through a box, and tells whether it is still inside. */
static bool next_in_box(int64_t *index, const range_t *box)
{
    for (int axis = 2; axis >= 0; axis--) {
        index[axis] += box[axis].step;
        if (index[axis] < box[axis].end)
            return true;
        index[axis] = box[axis].begin;
    }
    return false;
}

static bool first_in_box(int64_t *index, const range_t *box)
{
    for (int axis = 0; axis < 3; axis++) {
        index[axis] = box[axis].begin;
        if (box[axis].begin >= box[axis].end)
            return false;
    }
    return true;
}

/* ---- Forward and transposed ---- */

/* The taps that reach output `o` from inside the input. */
static range_t taps_of(const cvy_problem_t *p, int axis, int64_t o)
{
    const cvy_axis_t *a = &p->axis[axis];

    if (p->flow == CVY_FLOW_FORWARD) {
        const int64_t low = a->pad - o * a->stride;

        return multiples_within(low, low + a->in, a->spacing, a->kernel);
    }

    const int64_t reach = o + a->pad;
    range_t taps =
        multiples_within(reach - (a->in - 1) * a->stride, reach + 1, a->spacing, a->kernel);

    while (taps.begin < taps.end && (reach - taps.begin * a->spacing) % a->stride != 0)
        taps.begin++;
    taps.step = cvy_tap_step(p, axis);
    return taps;
}

static int64_t input_of(const cvy_problem_t *p, int axis, int64_t o, int64_t tap)
{
    const cvy_axis_t *a = &p->axis[axis];

    return p->flow == CVY_FLOW_FORWARD ? o * a->stride + tap * a->spacing - a->pad
                                       : (o + a->pad - tap * a->spacing) / a->stride;
}

static int32_t zero_point(const cvy_quant_arg_t *arg, cvy_place_t place, int64_t channel)
{
    const void *values = place_address(place);

    if (arg->dtype == CVY_UNDEF || !values)
        return 0;
    return load_integer(arg->dtype, values, arg->per_channel ? channel : 0);
}

static float scale(const cvy_quant_arg_t *arg, cvy_place_t place, int64_t channel)
{
    const float *values = place_address(place);

    return arg->dtype == CVY_UNDEF || !values ? 1.0F : values[arg->per_channel ? channel : 0];
}

/* Over the input channels of one tap, whose first elements are at `x` and `w`. */
static double floating_dot(const job_t *job, int64_t x, int64_t w)
{
    const cvy_problem_t *p = job->p;
    double sum = 0;

    for (int64_t c = 0; c < p->ic; c++) {
        sum += (double)load_element(p->src.dtype, job->src, x + c * p->src.stride.channel) *
               load_element(p->weights.dtype, job->weights, w + c * p->weights.stride.ic);
    }
    return sum;
}

static uint32_t integer_dot(const job_t *job, int64_t x, int64_t w, const point_t *out)
{
    const cvy_problem_t *p = job->p;
    const uint32_t zw = (uint32_t)zero_point(&p->weights_zero_point, job->exec->weights_zero_point,
                                             out->group * p->oc + out->channel);
    uint32_t sum = 0;

    for (int64_t c = 0; c < p->ic; c++) {
        const uint32_t zx = (uint32_t)zero_point(&p->src_zero_point, job->exec->src_zero_point,
                                                 out->group * p->ic + c);

        sum +=
            ((uint32_t)load_integer(p->src.dtype, job->src, x + c * p->src.stride.channel) - zx) *
            ((uint32_t)load_integer(p->weights.dtype, job->weights, w + c * p->weights.stride.ic) -
             zw);
    }
    return sum;
}

static float post_op(const cvy_step_t *step, float x, float y)
{
    const float a = step->alpha;
    const float b = step->beta;

    switch (step->kind) {
#define CASE(kind, formula)                                                                        \
    case kind: return formula;
        POST_OP_FORMULAS(CASE) // NOLINT(bugprone-branch-clone): some kinds share a formula
#undef CASE
    default: return x;
    }
}

static float epilogue(const job_t *job, const point_t *out, float x)
{
    const cvy_problem_t *p = job->p;
    const cvy_exec_t *exec = job->exec;
    const int64_t channel = out->group * p->oc + out->channel;

    x *= scale(&p->src_scale, exec->src_scale, 0) *
         scale(&p->weights_scale, exec->weights_scale, channel);
    if (p->bias != CVY_UNDEF && p->bias != CVY_S32)
        x += load_element(p->bias, job->bias, channel);
    for (int i = 0; i < p->step_count; i++) {
        const cvy_step_t *step = &p->steps[i];
        const void *operand = place_address(exec->operands[i]);
        float y = 0;

        if (step->kind >= CVY_SUM && operand) {
            y = load_element(step->operand.dtype, operand, offset_of(&step->operand, out));
            y = step->scale * (y - (float)step->zero_point);
        }
        x = post_op(step, x, y);
    }
    x /= scale(&p->dst_scale, exec->dst_scale, 0);
    if (p->dst_zero_point.dtype != CVY_UNDEF)
        x += (float)zero_point(&p->dst_zero_point, exec->dst_zero_point, channel);
    return x;
}

static void compute_output(const job_t *job, const point_t *out)
{
    const cvy_problem_t *p = job->p;
    const bool integer = is_int8(p->src.dtype);
    const range_t taps[3] = {taps_of(p, 0, out->at[0]), taps_of(p, 1, out->at[1]),
                             taps_of(p, 2, out->at[2])};
    point_t in = {.image = out->image, .group = out->group};
    uint32_t integer_sum = 0;
    double sum = 0;
    int64_t tap[3];

    for (bool inside = first_in_box(tap, taps); inside; inside = next_in_box(tap, taps)) {
        for (int axis = 0; axis < 3; axis++)
            in.at[axis] = input_of(p, axis, out->at[axis], tap[axis]);

        const int64_t x = offset_of(&p->src, &in);
        const int64_t w = weights_offset(&p->weights, out->group, out->channel, tap);

        if (integer)
            integer_sum += integer_dot(job, x, w, out);
        else
            sum += floating_dot(job, x, w);
    }
    if (p->bias == CVY_S32)
        integer_sum +=
            (uint32_t)load_integer(CVY_S32, job->bias, out->group * p->oc + out->channel);
    if (cvy_stores_accumulator(p))
        ((uint32_t *)job->dst)[offset_of(&p->dst, out)] = integer_sum;
    else
        store_element(p->dst.dtype, job->dst, offset_of(&p->dst, out),
                      epilogue(job, out, integer ? (float)(int32_t)integer_sum : (float)sum));
}

static void compute_outputs(int64_t begin, int64_t end, void *context)
{
    const job_t *job = context;
    const cvy_problem_t *p = job->p;

    for (int64_t i = begin; i < end; i++) {
        int64_t index = i;
        point_t out;

        out.channel = take(&index, p->oc);
        out.group = take(&index, p->groups);
        for (int axis = 2; axis >= 0; axis--)
            out.at[axis] = take(&index, p->axis[axis].out);
        out.image = index;
        compute_output(job, &out);
    }
}

/* ---- The gradients of the weights and the bias ---- */

static double weight_gradient(const job_t *job, point_t in, point_t out, const int64_t *tap)
{
    const cvy_problem_t *p = job->p;
    range_t outputs[3];
    double sum = 0;

    for (int axis = 0; axis < 3; axis++) {
        const cvy_axis_t *a = &p->axis[axis];
        const int64_t low = a->pad - tap[axis] * a->spacing;

        outputs[axis] = multiples_within(low, low + a->in, a->stride, a->out);
    }
    for (bool inside = p->batch > 0 && first_in_box(out.at, outputs); inside;
         inside = next_in_box(out.at, outputs)) {
        for (int axis = 0; axis < 3; axis++) {
            const cvy_axis_t *a = &p->axis[axis];

            in.at[axis] = out.at[axis] * a->stride + tap[axis] * a->spacing - a->pad;
        }

        const int64_t x = offset_of(&p->src, &in);
        const int64_t y = offset_of(&p->dst, &out);

        for (int64_t n = 0; n < p->batch; n++) {
            sum += (double)load_element(p->src.dtype, job->src, x + n * p->src.stride.batch) *
                   load_element(p->dst.dtype, job->dst, y + n * p->dst.stride.batch);
        }
    }
    return sum;
}

static void compute_weights(int64_t begin, int64_t end, void *context)
{
    const job_t *job = context;
    const cvy_problem_t *p = job->p;

    for (int64_t i = begin; i < end; i++) {
        int64_t index = i;
        point_t in = {.channel = take(&index, p->ic)};
        point_t out = {.channel = take(&index, p->oc)};
        int64_t tap[3];

        for (int axis = 2; axis >= 0; axis--)
            tap[axis] = take(&index, p->axis[axis].kernel);
        in.group = out.group = index;
        store_element(p->weights.dtype, job->weights,
                      weights_offset(&p->weights, out.group, out.channel, tap) +
                          in.channel * p->weights.stride.ic,
                      (float)weight_gradient(job, in, out, tap));
    }
}

static void compute_bias(int64_t begin, int64_t end, void *context)
{
    const job_t *job = context;
    const cvy_problem_t *p = job->p;
    const cvy_activation_t *tensor = p->bias_sums_src ? &p->src : &p->dst;
    const void *data = p->bias_sums_src ? job->src : job->dst;
    const int64_t channels = p->bias_sums_src ? p->ic : p->oc;
    range_t box[3];

    for (int axis = 0; axis < 3; axis++)
        box[axis] = (range_t){0, p->bias_sums_src ? p->axis[axis].in : p->axis[axis].out, 1};
    for (int64_t i = begin; i < end; i++) {
        point_t point = {.group = i / channels, .channel = i % channels};
        double sum = 0;

        for (; point.image < p->batch; point.image++) {
            do
                sum += load_element(tensor->dtype, data, offset_of(tensor, &point));
            while (next_in_box(point.at, box));
        }
        store_element(p->bias, job->bias, i, (float)sum);
    }
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    job_t job = {p,
                 exec,
                 place_address(exec->src),
                 place_address(exec->weights),
                 place_address(exec->bias),
                 place_address(exec->dst)};

    if (p->flow != CVY_FLOW_WEIGHTS) {
        cvy_parallel_ranges(exec, pixel_count(p) * p->groups * p->oc,
                            TASK_MULTIPLICATIONS / (p->ic * tap_count(p)), compute_outputs, &job);
        return CVY_SUCCESS;
    }

    const int64_t grain = TASK_MULTIPLICATIONS / max64(pixel_count(p), 1);

    cvy_parallel_ranges(exec, p->groups * p->oc * p->ic * tap_count(p), grain, compute_weights,
                        &job);
    if (p->bias != CVY_UNDEF)
        cvy_parallel_ranges(exec, p->groups * (p->bias_sums_src ? p->ic : p->oc), grain,
                            compute_bias, &job);
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_cpu_reference = {
    .name = "ref", .init = cvy_pd_use_strided_weights, .execute = execute};
