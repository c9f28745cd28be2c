/* Descriptors that are wrong are refused, with the field, what was found and what was expected. */
#include "support/layer.h"

/* Changes one thing in a valid layer, and expects `words` in the refusal. */
#define REFUSED(status, change, words)                                                             \
    do {                                                                                           \
        layer_t layer = square_layer(2, 6, 4, 8, 3);                                               \
        cvy_conv_desc_t *conv = &layer.conv;                                                       \
        cvy_attr_t *attr = &layer.attr;                                                            \
        cvy_post_op_t *op = layer.post_ops;                                                        \
        cvy_pd_t *pd = nullptr;                                                                    \
        (void)conv, (void)attr, (void)op, (void)(change);                                          \
        ASSERT_FAILS(create_pd(&pd, &device, &layer), status, words);                              \
        ck_assert_ptr_null(pd);                                                                    \
    } while (0)
#define WRONG(change, words) REFUSED(CVY_INVALID_ARGUMENT, change, words)
#define UNSUPPORTED(change, words) REFUSED(CVY_UNIMPLEMENTED, change, words)

START_TEST(inconsistent_sizes_are_refused)
{
    WRONG(conv->src.dims[1] = 5, "src.dims[1] is 5, expected 6");
    WRONG(conv->dst.dims[1] = 7, "dst.dims[1] is 7, expected 4");
    WRONG(conv->dst.dims[0] = 3, "dst.dims[0] is 3, expected src's batch of 2");
    WRONG(conv->dst.dims[3] = 9, "dst.dims[3] is 9, expected 8");
    WRONG(conv->strides[0] = 2, "dst.dims[2] is 8, expected 4");
    WRONG((conv->kind = CVY_DECONVOLUTION, conv->strides[1] = 2), "dst.dims[3] is 8, expected 15");
    WRONG(conv->dilations[1] = 9, "src.dims[3] is 8, expected enough for one output");
    WRONG(conv->weights = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(2, 2, 2, 3, 3)),
          "src.dims[1] is 6, expected 4: the weights have 2 group(s)");
    WRONG(conv->bias = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(5)), "bias.dims[0] is 5, expected 4");
    WRONG(conv->dst.ndims = 3, "dst.ndims is 3, expected src's 4");
    WRONG(conv->weights.ndims = 3, "weights.ndims is 3, expected 4, or 5 with groups");
    WRONG(conv->weights.dims[2] = 0, "weights.dims[2] is 0, expected 1 or more");
}

START_TEST(values_out_of_range_are_refused)
{
    WRONG(conv->src.dtype = CVY_UNDEF, "src.dtype is 0");
    WRONG(conv->src.layout = (cvy_layout_t)9, "src.layout is 9");
    WRONG(conv->src.ndims = 7, "src.ndims is 7, expected 1 to 6");
    WRONG(conv->src.dims[0] = -1, "src.dims[0] is -1, expected 0 or more");
    WRONG(conv->src.alignment = 2, "src.alignment is 2");
    WRONG(conv->dst.alignment = 24, "dst.alignment is 24");
    WRONG(conv->pad_begin[0] = -1, "conv.pad_begin[0] is -1, expected 0 to");
    WRONG(conv->strides[1] = -1, "conv.strides[1] is -1");
    WRONG(conv->prop = (cvy_prop_t)3, "conv.prop is 3");
    WRONG(conv->reserved[2] = 1, "conv.reserved[2] is 1, expected 0");
    WRONG(conv->weights.layout = CVY_PACKED, "weights.packing was not made for");
    WRONG(attr->candidates = -1, "attr.candidates is -1");
}

START_TEST(sizes_that_overflow_are_refused)
{
    WRONG(conv->src.dims[0] = INT64_MAX / 2, "overflows");
    WRONG((conv->src.dims[2] = conv->src.dims[3] = INT64_C(1) << 32),
          "src.dims[3] is 4294967296, expected at most");
    WRONG(conv->dilations[0] = INT64_MAX, "conv.dilations[0] is 9223372036854775807");
    WRONG(conv->pad_end[0] = INT64_MIN, "conv.pad_end[0] is -9223372036854775808");
    WRONG(conv->src = cvy_md_strided(CVY_F32, CVY_DIMS(2, 6, 8, 8), CVY_DIMS(1, 1, INT64_MAX, 1)),
          "src.strides[2] is 9223372036854775807, expected at most");
}

/* Its taps times its pixels pass 2^63, which UBSan would report. */
START_TEST(the_largest_gradients_are_planned_without_overflow)
{
    const int64_t in = 1 << 23, kernel = 1 << 20, out = in - kernel + 1;
    const cvy_conv_desc_t conv = {
        .prop = CVY_BACKWARD_WEIGHTS,
        .src = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 1, in, in)),
        .weights = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(1, 1, kernel, kernel)),
        .dst = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 1, out, out)),
    };
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(cvy_pd_create(&pd, host.engine, &conv, nullptr));
    cvy_pd_destroy(pd);
}

/* The second output would read 2^61 bytes further on. */
START_TEST(the_largest_strides_are_planned_without_overflow)
{
    const cvy_conv_desc_t conv = {
        .src = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 1 << 28, 2)),
        .weights = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(64, 1 << 28, 1)),
        .dst = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 64, 1)),
        .strides = {INT32_MAX},
    };
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(cvy_pd_create(&pd, host.engine, &conv, nullptr));
    cvy_pd_destroy(pd);
}

START_TEST(bad_strides_are_refused)
{
    const cvy_dims_t src = CVY_DIMS(2, 6, 8, 8);
    const cvy_dims_t dst = CVY_DIMS(2, 4, 8, 8);

    WRONG(conv->dst = cvy_md_strided(CVY_F32, dst, CVY_DIMS(256, 1, 32, 3)),
          "dst.strides[3] is 3, expected at least 4");
    WRONG(conv->dst = cvy_md_strided(CVY_F32, dst, CVY_DIMS(0, 1, 32, 4)), "dst.strides[0] is 0");
    WRONG((conv->prop = CVY_BACKWARD_DATA,
           conv->src = cvy_md_strided(CVY_F32, src, CVY_DIMS(384, 64, 7, 1))),
          "src.strides[2] is 7, expected at least 8");
    WRONG(conv->src = cvy_md_strided(CVY_F32, src, CVY_DIMS(384, -1, 48, 6)),
          "src.strides[1] is -1");
    WRONG(conv->src = cvy_md_group_major(CVY_F32, CVY_CHANNELS_LAST, src, 4),
          "src.groups is 4, expected a divisor of the 6 channels");
    WRONG(conv->src = cvy_md_group_major(CVY_F32, CVY_CHANNELS_LAST, src, 2),
          "src.groups is 2, expected 0 or the weights' 1");
}

START_TEST(unsupported_types_are_named)
{
    UNSUPPORTED(conv->src.dtype = CVY_U8, "weights.dtype is f32, expected s8 or u8");
    UNSUPPORTED(conv->src.dtype = CVY_F16, "weights.dtype is f32, expected f16");
    UNSUPPORTED(conv->src.dtype = CVY_S32, "src.dtype is s32");
    UNSUPPORTED(conv->bias = cvy_md(CVY_S32, CVY_ANY, CVY_DIMS(4)), "bias.dtype is s32");
    UNSUPPORTED((conv->prop = CVY_BACKWARD_WEIGHTS, conv->dst.dtype = CVY_F16), "dst.dtype is f16");
}

START_TEST(bad_scales_and_zero_points_name_their_argument)
{
    const cvy_quant_t per_channel = {.dtype = CVY_F32, .mask = 2};

    UNSUPPORTED(attr->src_scale = per_channel, "attr.src_scale.mask is 2, expected 0");
    UNSUPPORTED(attr->weights_scale = per_channel,
                "attr.weights_scale.mask is 2, expected 0, or 1 per channel");
    UNSUPPORTED(attr->src_zero_point.dtype = CVY_S32, "attr.src_zero_point is set, expected none");
    UNSUPPORTED((conv->prop = CVY_BACKWARD_WEIGHTS, attr->dst_scale.dtype = CVY_F32),
                "attr.dst_scale is set, expected none in backward-weights");
    WRONG(attr->dst_scale.dtype = CVY_F16, "attr.dst_scale.dtype is f16, expected f32");
    WRONG(attr->dst_zero_point.dtype = CVY_F32, "attr.dst_zero_point.dtype is f32");
    WRONG(attr->weights_scale.mask = 1, "attr.weights_scale.dtype is undef");
    WRONG((attr->dst_scale = per_channel, attr->dst_scale.mask = 16), "attr.dst_scale.mask is 16");
    WRONG((attr->src_scale = per_channel, attr->src_scale.host_scalar = 1), "for a host scalar");
}

START_TEST(bad_post_ops_are_refused)
{
    WRONG(attr->post_op_count = 33, "attr.post_op_count is 33, expected 0 to 32");
    WRONG(attr->post_op_count = 1, "attr.post_ops[0].kind is 0");
    WRONG((attr->post_op_count = 1, op->kind = CVY_ADD), "attr.post_ops[0].operand.dtype");
    WRONG((attr->post_op_count = 1, op->kind = CVY_ADD,
           op->operand = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(1, 3, 1, 1))),
          "attr.post_ops[0].operand.dims[1] is 3, expected 1 or 4");
    WRONG((attr->post_op_count = 1, op->kind = CVY_SUM, op->operand.dtype = CVY_F16),
          "operand.dtype is f16, expected a type of the size of f32");
    WRONG((attr->post_op_count = 1, op->kind = CVY_RELU, op->scale = 2), "it has no operand");
}

START_TEST(null_pointers_are_refused)
{
    cvy_pd_t *pd = nullptr;

    ASSERT_FAILS(cvy_pd_create(&pd, device.engine, nullptr, nullptr), CVY_INVALID_ARGUMENT,
                 "conv is NULL");
    ASSERT_FAILS(cvy_pd_create(&pd, nullptr, nullptr, nullptr), CVY_INVALID_ARGUMENT,
                 "engine is NULL");
    ASSERT_FAILS(cvy_primitive_create(nullptr, pd), CVY_INVALID_ARGUMENT, "primitive is NULL");
    ASSERT_FAILS(cvy_stream_wait(nullptr), CVY_INVALID_ARGUMENT, "stream is NULL");
}

START_TEST(a_size_spans_the_first_to_the_last_element)
{
    const cvy_dims_t dims = CVY_DIMS(2, 6, 5);
    const struct {
        cvy_md_t md;
        size_t size;
    } cases[] = {
        {cvy_md(CVY_F16, CVY_CHANNELS_LAST, dims), 120},
        {cvy_md_group_major(CVY_S8, CVY_CHANNELS_LAST, dims, 3), 60},
        {cvy_md_strided(CVY_F32, dims, CVY_DIMS(100, 1, 10)), 584},
        {cvy_md_strided(CVY_F32, dims, CVY_DIMS(0, 1, 0)), 24},
        {cvy_md_strided(CVY_F32, dims, CVY_DIMS(30, 5)), 0},
        {cvy_md(CVY_F32, CVY_ANY, dims), 0},
        {cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(0, 6, 5)), 0},
    };

    for (int i = 0; i < COUNT_OF(cases); i++)
        ck_assert_uint_eq(cvy_md_size(&cases[i].md), cases[i].size);
}

SUITE(descriptor, inconsistent_sizes_are_refused, values_out_of_range_are_refused,
      sizes_that_overflow_are_refused, the_largest_gradients_are_planned_without_overflow,
      the_largest_strides_are_planned_without_overflow, bad_strides_are_refused,
      unsupported_types_are_named, bad_scales_and_zero_points_name_their_argument,
      bad_post_ops_are_refused, null_pointers_are_refused,
      a_size_spans_the_first_to_the_last_element)
