#include "gpu/epilogue.h"

#include <string.h>

#include "common/formulas.h"

/* The bias, the scales and the zero points, in the order of the kernels' enum. */
static const struct {
    const char *type_macro;
    size_t arg, place; /* in cvy_problem_t and cvy_exec_t */
} VALUES[CVY_GPU_VALUE_COUNT] = {
#define VALUE(macro, field) {macro, offsetof(cvy_problem_t, field), offsetof(cvy_exec_t, field)}
    VALUE("BIAS_TYPE", bias),
    VALUE("SRC_SCALE_TYPE", src_scale),
    VALUE("WEIGHTS_SCALE_TYPE", weights_scale),
    VALUE("DST_SCALE_TYPE", dst_scale),
    VALUE("SRC_ZERO_POINT_TYPE", src_zero_point),
    VALUE("WEIGHTS_ZERO_POINT_TYPE", weights_zero_point),
    VALUE("DST_ZERO_POINT_TYPE", dst_zero_point),
#undef VALUE
};

static cvy_quant_arg_t value_at(const cvy_problem_t *p, int index)
{
    if (index == 0)
        return (cvy_quant_arg_t){.dtype = p->bias, .per_channel = true};
    return *(const cvy_quant_arg_t *)((const char *)p + VALUES[index].arg);
}

static bool has_operand(const cvy_step_t *step)
{
    return step->kind >= CVY_SUM;
}

static int count_operands(const cvy_problem_t *p)
{
    int count = 0;
    for (int i = 0; i < p->step_count; i++)
        count += has_operand(&p->steps[i]);
    return count;
}

bool cvy_gpu_has_operands(const cvy_problem_t *p)
{
    return count_operands(p) > 0;
}

bool cvy_gpu_has_only_a_residual(const cvy_problem_t *p)
{
    for (int i = 0; i < p->step_count; i++) {
        const cvy_activation_t *operand = &p->steps[i].operand;

        if (has_operand(&p->steps[i]))
            return count_operands(p) == 1 && operand->alignment >= 16 &&
                   cvy_dtype_size(operand->dtype) == cvy_dtype_size(p->dst.dtype) &&
                   memcmp(&operand->stride, &p->dst.stride, sizeof operand->stride) == 0;
    }
    return false;
}

static bool is_plain_relu(const cvy_step_t *step)
{
    return step->kind == CVY_RELU && step->alpha == 0;
}

static const char *formula_of(const cvy_step_t *step)
{
#define SPELL(kind, expression) [kind] = #expression,
    static const char *const formulas[] = {POST_OP_FORMULAS(SPELL)};
#undef SPELL
    /* Plain ReLU is one instruction, and common enough to be a kernel of its own. */
    if (step->kind == CVY_RELU)
        return is_plain_relu(step) ? "rectify(x)" : "leak(x, a)";
    return formulas[step->kind];
}

static void define_values(cvy_text_t *source, const cvy_problem_t *p)
{
    int host_scalars = 0, per_channel = 0;

    for (int i = 0; i < CVY_GPU_VALUE_COUNT; i++) {
        const cvy_quant_arg_t value = value_at(p, i);
        cvy_gpu_define(source, VALUES[i].type_macro, value.dtype);
        host_scalars |= value.host_scalar << i;
        per_channel |= value.per_channel << i;
    }
    cvy_gpu_define(source, "HOST_SCALARS", host_scalars);
    cvy_gpu_define(source, "PER_CHANNEL", per_channel);

    cvy_text_append(source, "#define EACH_HANDLE(X)");
    for (int i = 0; i < CVY_GPU_VALUE_COUNT + count_operands(p); i++) {
        if (i >= CVY_GPU_VALUE_COUNT || (value_at(p, i).dtype && !(host_scalars >> i & 1)))
            cvy_text_append(source, " X(%d)", i);
    }
    cvy_text_append(source, "\n");
}

static void define_steps(cvy_text_t *source, const cvy_problem_t *p)
{
    cvy_gpu_define(source, "STEP_COUNT", p->step_count);
    cvy_gpu_define(source, "ONLY_RECTIFIES",
                   p->step_count == 0 || (p->step_count == 1 && is_plain_relu(p->steps)));
    cvy_text_append(source, "#define EACH_STEP(X)");
    for (int i = 0, operand = 0; i < p->step_count; i++) {
        const cvy_step_t *step = &p->steps[i];
        const bool reads = has_operand(step);
        cvy_text_append(source, " X(%d, %d, %d, (%s))", i, reads ? operand++ : 0,
                        reads ? step->operand.dtype : CVY_UNDEF, formula_of(step));
    }
    cvy_text_append(source, "\n");
}

static void define_operands(cvy_text_t *source, const cvy_problem_t *p)
{
    int64_t split = 0, by_pixel = 0;
    int count = 0;

    cvy_text_append(source, "#define EACH_OPERAND(X)");
    for (int i = 0; i < p->step_count; i++) {
        const cvy_activation_t *operand = &p->steps[i].operand;
        if (!has_operand(&p->steps[i]))
            continue;
        const int64_t *axis = operand->stride.axis;
        split |= (int64_t)(p->groups > 1 && cvy_gpu_splits_groups(operand, p->oc)) << count;
        by_pixel |= (int64_t)(operand->stride.batch || axis[0] || axis[1] || axis[2]) << count;
        cvy_text_append(source, " X(%d, %d, %d)", count++, operand->dtype,
                        cvy_gpu_channel_vector(operand, p->oc, p->groups * p->oc));
    }
    cvy_text_append(source, "\n");
    cvy_gpu_define(source, "OPERAND_COUNT", count);
    cvy_gpu_define(source, "SPLIT_OPERANDS", split);
    cvy_gpu_define(source, "PIXEL_OPERANDS", by_pixel);
}

void cvy_gpu_include_epilogue(cvy_text_t *source, const cvy_problem_t *p)
{
    cvy_gpu_define(source, "SRC_TYPE", p->src.dtype);
    cvy_gpu_define(source, "WEIGHTS_TYPE", p->weights.dtype);
    cvy_gpu_define(source, "DST_TYPE", p->dst.dtype);
    cvy_gpu_define(source, "STORES_ACCUMULATOR", cvy_stores_accumulator(p));
    define_values(source, p);
    define_steps(source, p);
    define_operands(source, p);
    cvy_text_append(source, "#define FORMULA DEVICE\n");
    cvy_gpu_include(source, cvy_kernel_formulas_scalar);
    cvy_gpu_include(source, cvy_kernel_formulas);
    cvy_gpu_include(source, cvy_kernel_epilogue);
}

static void add_values(cvy_gpu_launch_t *launch, cvy_gpu_epilogue_args_t *args,
                       const cvy_problem_t *p, const cvy_exec_t *exec)
{
    for (int i = 0; i < CVY_GPU_VALUE_COUNT; i++) {
        const cvy_quant_arg_t value = value_at(p, i);
        const cvy_place_t *place = (const void *)((const char *)exec + VALUES[i].place);

        args->values.offset[i] = 0;
        if (value.host_scalar) {
            memcpy(&args->values.offset[i], (const char *)place->handle + place->offset,
                   cvy_dtype_size(value.dtype));
        } else if (value.dtype) {
            args->values.offset[i] = (int64_t)place->offset;
            cvy_gpu_add_param(launch, &place->handle, sizeof place->handle);
        }
    }
    args->values.oc = p->oc;
}

void cvy_gpu_add_epilogue(cvy_gpu_launch_t *launch, cvy_gpu_epilogue_args_t *args,
                          const cvy_problem_t *p, const cvy_exec_t *exec)
{
    int operands = 0;

    add_values(launch, args, p, exec);
    for (int i = 0; i < p->step_count; i++) {
        const cvy_step_t *step = &p->steps[i];
        args->steps[i][0] = has_operand(step) ? step->scale : step->alpha;
        args->steps[i][1] = has_operand(step) ? (float)step->zero_point : step->beta;
        if (!has_operand(step))
            continue;
        const cvy_place_t *place = step->kind == CVY_SUM ? &exec->dst : &exec->operands[i];
        args->operands[operands].offset = (int64_t)place->offset;
        args->operands[operands++].stride = step->operand.stride;
        cvy_gpu_add_param(launch, &place->handle, sizeof place->handle);
    }
    cvy_gpu_add_param(launch, &args->values, sizeof args->values);
    cvy_gpu_add_param(launch, args->steps, max64(p->step_count, 1) * sizeof args->steps[0]);
    cvy_gpu_add_param(launch, args->operands, max64(operands, 1) * sizeof args->operands[0]);
}
