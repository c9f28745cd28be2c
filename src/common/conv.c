/* Validates a convolution's descriptor, and brings it into the one problem form. */
#include <string.h>

#include "common/activation.h"
#include "common/attr.h"
#include "common/weights.h"

/* The weights' dimensions. */
typedef struct {
    int axes, first; /* `first` is where O is */
    int64_t groups, outputs, inputs;
} shape_t;

static cvy_status_t check_ranks(const cvy_conv_desc_t *conv)
{
    const int ndims = conv->src.ndims;

    EXPECT((unsigned)conv->prop <= CVY_BACKWARD_WEIGHTS, "conv.prop is %d, expected a cvy_prop_t",
           (int)conv->prop);
    EXPECT((unsigned)conv->kind <= CVY_DECONVOLUTION, "conv.kind is %d, expected a cvy_conv_kind_t",
           (int)conv->kind);
    EXPECT((unsigned)conv->algorithm <= CVY_WINOGRAD,
           "conv.algorithm is %d, expected a cvy_algorithm_t", (int)conv->algorithm);
    TRY(cvy_check_reserved(conv->reserved, COUNT_OF(conv->reserved), "conv"));
    TRY(cvy_md_check(&conv->src, "src"));
    TRY(cvy_md_check(&conv->weights, "weights"));
    TRY(cvy_md_check(&conv->dst, "dst"));
    EXPECT(ndims >= 3 && ndims <= 5, "src.ndims is %d, expected 3, 4 or 5", ndims);
    EXPECT(conv->dst.ndims == ndims, "dst.ndims is %d, expected src's %d", conv->dst.ndims, ndims);
    EXPECT(conv->weights.ndims == ndims || conv->weights.ndims == ndims + 1,
           "weights.ndims is %d, expected %d, or %d with groups", conv->weights.ndims, ndims,
           ndims + 1);
    return CVY_SUCCESS;
}

static cvy_status_t check_positive(const cvy_md_t *md, int first, const char *name)
{
    for (int d = first; d < md->ndims; d++)
        EXPECT(md->dims[d] > 0, "%s.dims[%d] is 0, expected 1 or more: only the batch may be empty",
               name, d);
    return CVY_SUCCESS;
}

static cvy_status_t check_channels(const cvy_md_t *md, const char *name, int64_t groups,
                                   int64_t channels)
{
    EXPECT(md->dims[1] == groups * channels,
           "%s.dims[1] is %" PRId64 ", expected %" PRId64 ": the weights have %" PRId64
           " group(s) of %" PRId64 " channel(s)",
           name, md->dims[1], groups * channels, groups, channels);
    return CVY_SUCCESS;
}

static cvy_status_t check_range(int64_t value, int64_t least, const char *name, int axis)
{
    EXPECT(value >= least && value <= INT32_MAX,
           "conv.%s[%d] is %" PRId64 ", expected %" PRId64 " to %d", name, axis, value, least,
           INT32_MAX);
    return CVY_SUCCESS;
}

/* The size of dst on an axis where src has `in`. Within these limits nothing overflows. */
static cvy_status_t output_size(int64_t *out, const cvy_conv_desc_t *conv, int axis, int64_t in)
{
    const int dimension = conv->weights.ndims - conv->src.ndims + 2 + axis;
    const int64_t kernel = conv->weights.dims[dimension];

    TRY(check_range(conv->strides[axis], 0, "strides", axis));
    TRY(check_range(conv->dilations[axis], 0, "dilations", axis));
    TRY(check_range(conv->pad_begin[axis], 0, "pad_begin", axis));
    TRY(check_range(conv->pad_end[axis], -INT32_MAX, "pad_end", axis));

    const int64_t stride = max64(conv->strides[axis], 1);
    const int64_t spacing = conv->dilations[axis] + 1;
    const int64_t padding = conv->pad_begin[axis] + conv->pad_end[axis];

    EXPECT(kernel <= CVY_MAX_ELEMENTS / spacing,
           "weights.dims[%d] is %" PRId64 ", expected at most %" PRId64
           ": the dilated kernel overflows",
           dimension, kernel, CVY_MAX_ELEMENTS / spacing);

    const int64_t extent = (kernel - 1) * spacing + 1;

    if (conv->kind == CVY_CONVOLUTION) {
        *out = in + padding < extent ? 0 : (in + padding - extent) / stride + 1;
        return CVY_SUCCESS;
    }
    EXPECT(in <= CVY_MAX_ELEMENTS / stride,
           "src.dims[%d] is %" PRId64 ", expected at most %" PRId64 ": the output overflows",
           2 + axis, in, CVY_MAX_ELEMENTS / stride);
    *out = (in - 1) * stride + extent - padding;
    return CVY_SUCCESS;
}

static cvy_status_t check_geometry(const cvy_conv_desc_t *conv, const shape_t *shape)
{
    TRY(check_positive(&conv->src, 1, "src"));
    TRY(check_positive(&conv->weights, 0, "weights"));
    EXPECT(conv->dst.dims[0] == conv->src.dims[0],
           "dst.dims[0] is %" PRId64 ", expected src's batch of %" PRId64, conv->dst.dims[0],
           conv->src.dims[0]);
    TRY(check_channels(&conv->src, "src", shape->groups, shape->inputs));
    TRY(check_channels(&conv->dst, "dst", shape->groups, shape->outputs));
    for (int axis = 0; axis < shape->axes; axis++) {
        const int d = 2 + axis;
        int64_t out = 0;

        TRY(output_size(&out, conv, axis, conv->src.dims[d]));
        EXPECT(out > 0,
               "src.dims[%d] is %" PRId64
               ", expected enough for one output with a kernel of %" PRId64 ", dilation %" PRId64
               " and padding %" PRId64 " + %" PRId64,
               d, conv->src.dims[d], conv->weights.dims[shape->first + d], conv->dilations[axis],
               conv->pad_begin[axis], conv->pad_end[axis]);
        EXPECT(conv->dst.dims[d] == out, "dst.dims[%d] is %" PRId64 ", expected %" PRId64, d,
               conv->dst.dims[d], out);
    }
    return CVY_SUCCESS;
}

static cvy_status_t sign_bias(cvy_signature_t *signature, const cvy_conv_desc_t *conv)
{
    const cvy_md_t *bias = &conv->bias;

    if (bias->dtype == CVY_UNDEF || conv->prop == CVY_BACKWARD_DATA)
        return CVY_SUCCESS;
    TRY(cvy_md_check(bias, "bias"));
    EXPECT(bias->ndims == 1, "bias.ndims is %d, expected 1", bias->ndims);
    EXPECT(bias->dims[0] == conv->dst.dims[1], "bias.dims[0] is %" PRId64 ", expected %" PRId64,
           bias->dims[0], conv->dst.dims[1]);
    EXPECT(bias->layout != CVY_PACKED, "bias.layout is CVY_PACKED, expected plain");
    if (bias->layout == CVY_STRIDED && bias->dims[0] > 1 && bias->strides[0] != 1)
        return FAIL(CVY_UNIMPLEMENTED, "bias.strides[0] is %" PRId64 ", expected 1",
                    bias->strides[0]);
    signature->md[CVY_ARG_BIAS] = cvy_md_vector(bias->dtype, bias->dims[0]);
    return CVY_SUCCESS;
}

static cvy_status_t sign_tensors(cvy_pd_t *request, const cvy_conv_desc_t *conv, int64_t groups)
{
    static const cvy_arg_t written[] = {CVY_ARG_DST, CVY_ARG_SRC, CVY_ARG_WEIGHTS};
    cvy_signature_t *signature = request->signature;
    cvy_md_t *md = signature->md;

    signature->prop = conv->prop;
    signature->kind = conv->kind;
    signature->written = written[conv->prop];
    signature->exchanged = conv->prop == CVY_BACKWARD_DATA ||
                           (conv->prop == CVY_BACKWARD_WEIGHTS && conv->kind == CVY_DECONVOLUTION);
    TRY(cvy_resolve_activation(&md[CVY_ARG_SRC], &conv->src, "src", request->engine, groups));
    TRY(cvy_resolve_activation(&md[CVY_ARG_DST], &conv->dst, "dst", request->engine, groups));
    EXPECT(conv->weights.groups <= 1,
           "weights.groups is %" PRId64 ", expected 0: weights have a dimension for their groups",
           conv->weights.groups);
    EXPECT(conv->weights.layout != CVY_PACKED || conv->prop != CVY_BACKWARD_WEIGHTS,
           "weights.layout is CVY_PACKED, expected plain for a gradient");
    md[CVY_ARG_WEIGHTS] = cvy_resolve_weights(&conv->weights, request->engine);
    TRY(sign_bias(signature, conv));
    return cvy_md_check_writable(&md[signature->written], cvy_arg_name(signature->written));
}

static void fill_problem(cvy_pd_t *request, const cvy_conv_desc_t *conv, const shape_t *shape)
{
    const cvy_signature_t *signature = request->signature;
    const bool exchanged = signature->exchanged;
    const cvy_md_t *src = &signature->md[exchanged ? CVY_ARG_DST : CVY_ARG_SRC];
    const cvy_md_t *dst = &signature->md[exchanged ? CVY_ARG_SRC : CVY_ARG_DST];
    cvy_problem_t *p = &request->problem;

    if (conv->prop == CVY_BACKWARD_WEIGHTS)
        p->flow = CVY_FLOW_WEIGHTS;
    else if (exchanged == (conv->kind == CVY_DECONVOLUTION))
        p->flow = CVY_FLOW_FORWARD;
    else
        p->flow = CVY_FLOW_TRANSPOSED;
    p->is_gradient = conv->prop != CVY_FORWARD;
    p->algorithm = conv->algorithm;
    cvy_problem_set_weights(p, &signature->md[CVY_ARG_WEIGHTS], shape->axes, exchanged);
    for (int axis = 0; axis < shape->axes; axis++) {
        cvy_axis_t *a = &p->axis[3 - shape->axes + axis];

        a->in = src->dims[2 + axis];
        a->out = dst->dims[2 + axis];
        a->stride = max64(conv->strides[axis], 1);
        a->spacing = conv->dilations[axis] + 1;
        a->pad = conv->pad_begin[axis];
    }
    p->src = cvy_activation(src, p->groups);
    p->dst = cvy_activation(dst, p->groups);
    p->bias = signature->md[CVY_ARG_BIAS].dtype;
    p->bias_sums_src = p->flow == CVY_FLOW_WEIGHTS && exchanged;
    /* An empty batch is dispatched as one image, so that it takes the weights that any other does.
     */
    request->is_empty = src->dims[0] == 0 && p->flow != CVY_FLOW_WEIGHTS;
    p->batch = request->is_empty ? 1 : src->dims[0];
}

static bool is_floating(cvy_dtype_t dtype)
{
    return dtype == CVY_F32 || dtype == CVY_F16 || dtype == CVY_BF16;
}

static cvy_status_t require_dtype(bool condition, const char *name, cvy_dtype_t found,
                                  const char *expected)
{
    if (condition)
        return CVY_SUCCESS;
    return FAIL(CVY_UNIMPLEMENTED, "%s.dtype is %s, expected %s", name, cvy_dtype_name(found),
                expected);
}

static cvy_status_t check_dtypes(const cvy_pd_t *request)
{
    static const char floating[] = "f32, f16 or bf16";
    const cvy_problem_t *p = &request->problem;
    const char *src_name = request->signature->exchanged ? "dst" : "src";
    const char *dst_name = request->signature->exchanged ? "src" : "dst";
    const cvy_dtype_t src = p->src.dtype;
    const cvy_dtype_t weights = p->weights.dtype;

    if (is_int8(src) && p->flow != CVY_FLOW_WEIGHTS) {
        TRY(require_dtype(is_int8(weights), "weights", weights, "s8 or u8 with an int8 input"));
        return require_dtype(!is_int8(p->bias), "bias", p->bias, "f32, f16, bf16 or s32");
    }
    TRY(require_dtype(is_floating(src), src_name, src,
                      p->flow == CVY_FLOW_WEIGHTS ? floating : "f32, f16, bf16, s8 or u8"));
    TRY(require_dtype(is_floating(weights), "weights", weights, floating));
    TRY(require_dtype(p->bias == CVY_UNDEF || is_floating(p->bias), "bias", p->bias, floating));
    if (p->flow == CVY_FLOW_WEIGHTS)
        return require_dtype(p->dst.dtype == src, dst_name, p->dst.dtype, cvy_dtype_name(src));
    return require_dtype(weights == src || src == CVY_F32, "weights", weights, cvy_dtype_name(src));
}

cvy_status_t cvy_conv_request(cvy_pd_t **request, cvy_engine_t *engine, const cvy_conv_desc_t *conv,
                              const cvy_attr_t *attr)
{
    EXPECT_GIVEN(engine);
    EXPECT_GIVEN(conv);
    TRY(check_ranks(conv));

    const int first = conv->weights.ndims - conv->src.ndims;
    const shape_t shape = {.axes = conv->src.ndims - 2,
                           .first = first,
                           .groups = first ? conv->weights.dims[0] : 1,
                           .outputs = conv->weights.dims[first],
                           .inputs = conv->weights.dims[first + 1]};

    TRY(check_geometry(conv, &shape));
    TRY(cvy_attr_check(&attr));
    TRY(cvy_request_create(request, engine, attr->post_op_count));
    TRY(sign_tensors(*request, conv, shape.groups));
    fill_problem(*request, conv, &shape);
    TRY(cvy_attr_sign((*request)->signature, attr));
    TRY(check_dtypes(*request));
    return cvy_attr_apply(*request, attr);
}

/* ---- The weights' form, before the sizes are known ---- */

/* Keeps only the kind of a layout, since strides mean nothing without the sizes. */
static void make_dense(cvy_md_t *md)
{
    cvy_dims_t dims = {.ndims = md->ndims};
    const int32_t alignment = md->alignment;

    if (md->layout != CVY_STRIDED)
        return;
    memcpy(dims.dims, md->dims, sizeof dims.dims);
    *md = cvy_md_group_major(md->dtype, md->strides[1] > 1 ? CVY_CHANNELS_FIRST : CVY_CHANNELS_LAST,
                             dims, md->groups);
    md->alignment = alignment;
}

/* Gives an axis of unknown size a typical one. */
static cvy_status_t assume_axis(cvy_conv_desc_t *conv, int axis)
{
    int64_t *in = &conv->src.dims[2 + axis];
    int64_t *out = &conv->dst.dims[2 + axis];

    if (*in == 0) {
        const int64_t typical = cvy_typical_size(conv->src.ndims - 2);
        const int64_t kernel = conv->weights.dims[conv->weights.ndims - conv->src.ndims + 2 + axis];

        TRY(output_size(out, conv, axis, 1)); /* checks the ranges */
        conv->pad_end[axis] = conv->pad_begin[axis] =
            min64((kernel - 1) * (conv->dilations[axis] + 1) / 2, INT32_MAX);
        *in = conv->kind == CVY_DECONVOLUTION ? typical : typical * max64(conv->strides[axis], 1);
        /* A widely dilated window is meant for an input that holds it. */
        *in = max64(*in, min64(2 * conv->pad_begin[axis], 4 * typical));
    }
    return output_size(out, conv, axis, *in);
}

static cvy_status_t assume_sizes(const cvy_engine_t *engine, cvy_conv_desc_t *conv,
                                 cvy_post_op_t *post_ops, int post_op_count)
{
    /* One image of GNCHW is NCHW, and might get a form that does not serve two. */
    const int64_t least_batch = conv->src.groups > 1 || conv->dst.groups > 1 ? 2 : 1;

    if (cvy_md_elements(&conv->src) > 0 && cvy_md_elements(&conv->dst) > 0 &&
        conv->src.dims[0] >= least_batch)
        return CVY_SUCCESS;
    TRY(check_positive(&conv->weights, 0, "weights"));

    /* On a GPU a form for large inputs costs small ones little, but not the other way round. */
    const int64_t typical_batch = engine && engine->info.kind == CVY_GPU ? 16 : 1;
    const int64_t batch = max64(conv->src.dims[0], conv->dst.dims[0]);

    conv->src.dims[0] = conv->dst.dims[0] = max64(batch ? batch : typical_batch, least_batch);
    for (int axis = 0; axis < conv->src.ndims - 2; axis++)
        TRY(assume_axis(conv, axis));
    make_dense(&conv->src);
    make_dense(&conv->dst);

    const cvy_md_t *written = conv->prop == CVY_BACKWARD_DATA ? &conv->src : &conv->dst;

    for (int i = 0; i < post_op_count; i++) {
        cvy_md_t *operand = &post_ops[i].operand;

        for (int d = 0; d < written->ndims; d++) {
            if (d != 1 && operand->dims[d] != 1)
                operand->dims[d] = written->dims[d];
        }
        make_dense(operand);
    }
    return CVY_SUCCESS;
}

cvy_status_t cvy_conv_weights_md(cvy_md_t *weights, cvy_engine_t *engine,
                                 const cvy_conv_desc_t *conv, const cvy_attr_t *attr)
{
    cvy_post_op_t post_ops[CVY_MAX_POST_OPS];
    cvy_pd_t *pd = nullptr;

    EXPECT_GIVEN(weights);
    EXPECT_GIVEN(conv);
    TRY(check_ranks(conv));
    TRY(cvy_attr_check(&attr));

    cvy_conv_desc_t sized = *conv;
    cvy_attr_t sized_attr = *attr;

    for (int i = 0; i < attr->post_op_count; i++)
        post_ops[i] = attr->post_ops[i];
    sized_attr.post_ops = post_ops;
    sized.weights.layout = CVY_ANY;
    TRY(assume_sizes(engine, &sized, post_ops, attr->post_op_count));
    TRY(cvy_pd_create(&pd, engine, &sized, &sized_attr));
    *weights = cvy_pd_md(pd, CVY_ARG_WEIGHTS);
    cvy_pd_destroy(pd);
    return CVY_SUCCESS;
}
