#include "common/attr.h"

#include <stdio.h>

#include "common/activation.h"

static bool is_scale(cvy_arg_t arg)
{
    return arg <= CVY_ARG_DST_SCALE;
}

/* The tensor that a scale or a zero point belongs to. */
static cvy_arg_t tensor_of(cvy_arg_t arg)
{
    static const cvy_arg_t tensors[] = {CVY_ARG_SRC, CVY_ARG_WEIGHTS, CVY_ARG_DST};

    return tensors[(arg - CVY_ARG_SRC_SCALE) % COUNT_OF(tensors)];
}

const cvy_quant_t *cvy_attr_quant(const cvy_attr_t *attr, cvy_arg_t arg)
{
    switch (arg) {
    case CVY_ARG_SRC_SCALE: return &attr->src_scale;
    case CVY_ARG_WEIGHTS_SCALE: return &attr->weights_scale;
    case CVY_ARG_DST_SCALE: return &attr->dst_scale;
    case CVY_ARG_SRC_ZERO_POINT: return &attr->src_zero_point;
    case CVY_ARG_WEIGHTS_ZERO_POINT: return &attr->weights_zero_point;
    default: return &attr->dst_zero_point;
    }
}

static cvy_status_t check_quant(const cvy_quant_t *quant, cvy_arg_t arg)
{
    const char *name = cvy_arg_name(arg);
    const cvy_dtype_t dtype = quant->dtype;

    EXPECT(quant->reserved == 0, "attr.%s.reserved is %d, expected 0", name, quant->reserved);
    if (dtype == CVY_UNDEF) {
        EXPECT(quant->mask == 0 && !quant->host_scalar,
               "attr.%s.dtype is undef, expected a type, since its mask or host_scalar is set",
               name);
        return CVY_SUCCESS;
    }
    EXPECT(is_scale(arg) ? dtype == CVY_F32 : dtype == CVY_S32 || is_int8(dtype),
           "attr.%s.dtype is %s, expected %s", name, cvy_dtype_name(dtype),
           is_scale(arg) ? "f32" : "s32, s8 or u8");
    EXPECT(!quant->host_scalar || quant->mask == 0,
           "attr.%s.mask is %d, expected 0 for a host scalar", name, quant->mask);
    return CVY_SUCCESS;
}

cvy_status_t cvy_attr_check(const cvy_attr_t **attr)
{
    static const cvy_attr_t defaults;

    if (!*attr)
        *attr = &defaults;

    const cvy_attr_t *a = *attr;

    EXPECT(a->post_op_count >= 0 && a->post_op_count <= CVY_MAX_POST_OPS,
           "attr.post_op_count is %d, expected 0 to %d", a->post_op_count, CVY_MAX_POST_OPS);
    EXPECT(a->post_ops || a->post_op_count == 0, "attr.post_ops is NULL, expected %d post-ops",
           a->post_op_count);
    EXPECT((unsigned)a->fpmath <= CVY_FPMATH_ANY, "attr.fpmath is %d, expected a cvy_fpmath_t",
           (int)a->fpmath);
    EXPECT(a->candidates >= 0, "attr.candidates is %d, expected 0 or more", a->candidates);
    for (cvy_arg_t arg = CVY_ARG_SRC_SCALE; arg <= CVY_ARG_DST_ZERO_POINT; arg++)
        TRY(check_quant(cvy_attr_quant(a, arg), arg));
    return cvy_check_reserved(a->reserved, COUNT_OF(a->reserved), "attr");
}

cvy_status_t cvy_attr_sign(cvy_signature_t *signature, const cvy_attr_t *attr)
{
    signature->user_scratchpad = attr->user_scratchpad != 0;
    signature->candidates = attr->candidates;
    signature->tune = attr->tune != 0;
    for (cvy_arg_t arg = CVY_ARG_SRC_SCALE; arg <= CVY_ARG_DST_ZERO_POINT; arg++) {
        const cvy_quant_t *quant = cvy_attr_quant(attr, arg);
        const cvy_md_t *tensor = &signature->md[tensor_of(arg)];
        int64_t count = 1;

        if (quant->dtype == CVY_UNDEF)
            continue;
        EXPECT(tensor->dtype != CVY_UNDEF, "attr.%s is set, expected none: there is no %s",
               cvy_arg_name(arg), cvy_arg_name(tensor_of(arg)));
        EXPECT(quant->mask >= 0 && quant->mask < 1 << tensor->ndims,
               "attr.%s.mask is %d, expected 0 to %d for %d dimensions", cvy_arg_name(arg),
               quant->mask, (1 << tensor->ndims) - 1, tensor->ndims);
        for (int d = 0; d < tensor->ndims; d++)
            count *= quant->mask >> d & 1 ? tensor->dims[d] : 1;
        signature->md[arg] = cvy_md_vector(quant->dtype, count);
        signature->on_host[arg] = quant->host_scalar != 0;
    }
    return CVY_SUCCESS;
}

/* ---- A convolution's scales and zero points ---- */

/* The mask of one value for each channel, or 0 where only a single value is supported. */
static int channel_mask(const cvy_pd_t *request, cvy_arg_t arg)
{
    const cvy_md_t *md = request->signature->md;
    const bool swapped = request->problem.weights.swapped;

    if (tensor_of(arg) != CVY_ARG_WEIGHTS)
        return is_scale(arg) ? 0 : 2;
    if (md[CVY_ARG_WEIGHTS].ndims > md[CVY_ARG_SRC].ndims)
        return swapped ? 5 : 3;
    return swapped ? 2 : 1;
}

static cvy_status_t apply_quant(cvy_quant_arg_t *to, const cvy_pd_t *request,
                                const cvy_attr_t *attr, cvy_arg_t arg)
{
    const cvy_quant_t *quant = cvy_attr_quant(attr, arg);
    const cvy_md_t *tensor = &request->signature->md[tensor_of(arg)];
    const int supported = channel_mask(request, arg);
    int varying = 0; /* a bit means nothing on a dimension of size 1 */

    if (quant->dtype == CVY_UNDEF)
        return CVY_SUCCESS;
    if (request->problem.flow == CVY_FLOW_WEIGHTS)
        return FAIL(CVY_UNIMPLEMENTED, "attr.%s is set, expected none in backward-weights",
                    cvy_arg_name(arg));
    for (int d = 0; d < tensor->ndims; d++)
        varying |= (tensor->dims[d] != 1) << d;

    const int mask = quant->mask & varying;

    if (mask != 0 && mask != (supported & varying)) {
        return supported == 0
                   ? FAIL(CVY_UNIMPLEMENTED, "attr.%s.mask is %d, expected 0", cvy_arg_name(arg),
                          quant->mask)
                   : FAIL(CVY_UNIMPLEMENTED, "attr.%s.mask is %d, expected 0, or %d per channel",
                          cvy_arg_name(arg), quant->mask, supported);
    }
    if (!is_scale(arg) && to != &request->problem.dst_zero_point && !is_int8(tensor->dtype))
        return FAIL(CVY_UNIMPLEMENTED, "attr.%s is set, expected none: %s is %s, not s8 or u8",
                    cvy_arg_name(arg), cvy_arg_name(tensor_of(arg)), cvy_dtype_name(tensor->dtype));
    *to = (cvy_quant_arg_t){quant->dtype, mask != 0, quant->host_scalar != 0};
    return CVY_SUCCESS;
}

static cvy_status_t apply_quants(cvy_pd_t *request, const cvy_attr_t *attr)
{
    cvy_problem_t *p = &request->problem;
    const bool exchanged = request->signature->exchanged;
    cvy_quant_arg_t *const fields[] = {
        exchanged ? &p->dst_scale : &p->src_scale,
        &p->weights_scale,
        exchanged ? &p->src_scale : &p->dst_scale,
        exchanged ? &p->dst_zero_point : &p->src_zero_point,
        &p->weights_zero_point,
        exchanged ? &p->src_zero_point : &p->dst_zero_point,
    };

    for (int i = 0; i < COUNT_OF(fields); i++)
        TRY(apply_quant(fields[i], request, attr, (cvy_arg_t)(CVY_ARG_SRC_SCALE + i)));
    return CVY_SUCCESS;
}

/* ---- Post-ops ---- */

static cvy_status_t apply_operand(cvy_pd_t *request, int index, const cvy_md_t *operand,
                                  const char *name)
{
    const cvy_md_t *dst = &request->signature->md[request->signature->written];
    const int64_t groups = request->problem.groups;
    cvy_md_t *resolved = &request->signature->operands[index];
    cvy_activation_t *activation = &cvy_request_steps(request)[index].operand;

    TRY(cvy_md_check(operand, name));
    EXPECT(operand->ndims == dst->ndims, "%s.ndims is %d, expected %d", name, operand->ndims,
           dst->ndims);
    for (int d = 0; d < dst->ndims; d++)
        EXPECT(operand->dims[d] == 1 || operand->dims[d] == dst->dims[d],
               "%s.dims[%d] is %" PRId64 ", expected 1 or %" PRId64, name, d, operand->dims[d],
               dst->dims[d]);
    TRY(cvy_resolve_activation(resolved, operand, name, request->engine, groups));
    *activation = cvy_activation(resolved, groups);
    if (operand->dims[1] == 1)
        activation->stride.group = activation->stride.channel = 0;
    return CVY_SUCCESS;
}

static cvy_status_t apply_post_op(cvy_pd_t *request, int index, const cvy_post_op_t *op)
{
    const cvy_post_op_kind_t kind = op->kind;
    cvy_step_t *step = &cvy_request_steps(request)[index];
    char name[48];

    (void)snprintf(name, sizeof name, "attr.post_ops[%d]", index);
    EXPECT((kind >= CVY_RELU && kind <= CVY_TANH) || kind == CVY_SUM ||
               (kind >= CVY_ADD && kind <= CVY_PRELU),
           "%s.kind is %d, expected a cvy_post_op_kind_t", name, (int)kind);
    TRY(cvy_check_reserved(op->reserved, COUNT_OF(op->reserved), name));
    *step = (cvy_step_t){.kind = kind,
                         .alpha = op->alpha,
                         .beta = op->beta,
                         .scale = op->scale == 0 ? 1 : op->scale,
                         .zero_point = op->zero_point};
    if (kind < CVY_SUM) {
        EXPECT(step->scale == 1 && op->zero_point == 0,
               "%s has scale %g and zero_point %d, expected none: it has no operand", name,
               (double)op->scale, op->zero_point);
        return CVY_SUCCESS;
    }
    (void)snprintf(name, sizeof name, "attr.post_ops[%d].operand", index);
    if (kind != CVY_SUM)
        return apply_operand(request, index, &op->operand, name);

    step->operand = request->problem.dst;
    if (op->operand.dtype != CVY_UNDEF) {
        EXPECT(cvy_dtype_size(op->operand.dtype) == cvy_dtype_size(step->operand.dtype),
               "%s.dtype is %s, expected a type of the size of %s", name,
               cvy_dtype_name(op->operand.dtype), cvy_dtype_name(step->operand.dtype));
        step->operand.dtype = op->operand.dtype;
    }
    return CVY_SUCCESS;
}

cvy_status_t cvy_attr_apply(cvy_pd_t *request, const cvy_attr_t *attr)
{
    request->problem.fpmath = attr->fpmath;
    if (request->problem.flow == CVY_FLOW_WEIGHTS && attr->post_op_count > 0)
        return FAIL(CVY_UNIMPLEMENTED, "attr.post_op_count is %d, expected 0 in backward-weights",
                    attr->post_op_count);
    for (int i = 0; i < attr->post_op_count; i++)
        TRY(apply_post_op(request, i, &attr->post_ops[i]));
    return apply_quants(request, attr);
}
