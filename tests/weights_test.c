/* Packed weights: packed once, the same bytes each time, and good for every size. */
#include <stdlib.h>

#include "support/prepared.h"
#include "support/random_layer.h"

static bool is_tuned(const cvy_pd_t *pd)
{
    return !strstr(cvy_pd_name(pd), "ref") && !strstr(cvy_pd_name(pd), "direct");
}

static layer_t quantized_layer(cvy_conv_kind_t kind, int64_t batch, int64_t size, int64_t pad)
{
    layer_t layer = square_layer(batch, 24, 20, size, 3);
    cvy_conv_desc_t *conv = &layer.conv;

    set_dtypes(&layer, CVY_U8, CVY_S8, CVY_S32);
    layer.attr.src_zero_point.dtype = CVY_S32;
    conv->kind = kind;
    for (int axis = 0; axis < 2; axis++) {
        conv->strides[axis] = 2;
        conv->pad_begin[axis] = conv->pad_end[axis] = pad;
        conv->dst.dims[2 + axis] = size == 0                 ? 0
                                   : kind == CVY_CONVOLUTION ? (size + 2 * pad - 3) / 2 + 1
                                                             : 2 * size + 1 - 2 * pad;
    }
    return layer;
}

static void serve_sizes(cvy_conv_kind_t kind)
{
    static const int cases[][4] = {{1, 5, 1, 119}, {3, 12, 0, -7}, {2, 7, 4, 2000000001}};
    const layer_t sizeless = quantized_layer(kind, 0, 0, 0);
    cvy_memory_t packed = {};
    cvy_md_t form;

    ASSERT_OK(cvy_conv_weights_md(&form, device.engine, &sizeless.conv, &sizeless.attr));
    ck_assert_int_eq(form.layout, CVY_PACKED);

    double *weights = new_values(&form);
    const size_t bytes = (size_t)cvy_md_elements(&form) * sizeof *weights;

    for (int64_t i = 0; i < cvy_md_elements(&form); i++)
        weights[i] = (double)(i * 37 % 255 - 127);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        layer_t layer = quantized_layer(kind, cases[i][0], cases[i][1], cases[i][2]);
        prepared_t run;

        layer.conv.weights = form;
        layer.values[CVY_ARG_WEIGHTS] = memcpy(must_allocate(bytes), weights, bytes);
        layer.values[CVY_ARG_SRC_ZERO_POINT] = must_allocate(sizeof(double));
        layer.values[CVY_ARG_SRC_ZERO_POINT][0] = cases[i][3];
        prepare(&run, layer);
        ck_assert_msg(is_tuned(run.pd), "%s is not tuned", cvy_pd_name(run.pd));
        if (i == 0)
            packed = run.buffers.args.weights;
        else
            discard(&device, &run.buffers.args.weights);
        run.buffers.args.weights = packed;
        ASSERT_OK(execute(&run, &run.buffers.args));
        ASSERT_OK(check_result(&device, &run, &run.buffers));
        run.buffers.args.weights.handle = nullptr;
        release_prepared(&run);
    }
    discard(&device, &packed);
    free(weights);
}

START_TEST(one_packing_serves_every_size_padding_and_zero_point)
{
    serve_sizes(CVY_CONVOLUTION);
    if (!compiles_slowly())
        serve_sizes(CVY_DECONVOLUTION);
}

static cvy_status_t pack_over(const device_t *on, cvy_args_t *args, uint8_t *bytes, int garbage)
{
    const size_t size = cvy_md_size(&args->dst.md);

    memset(bytes, garbage, size);
    TRY(cvy_buffer_write(on->stream, args->dst.handle, args->dst.offset, bytes, size));
    TRY(reorder(on, args, nullptr));
    return cvy_buffer_read(on->stream, args->dst.handle, args->dst.offset, bytes, size);
}

/* From another layout and type the second time. */
static cvy_status_t pack_twice(const device_t *on, const layer_t *layer, const cvy_md_t *form,
                               random_t *random)
{
    const size_t size = cvy_md_size(form);
    uint8_t *bytes = must_allocate(2 * size);
    cvy_args_t args = {};
    cvy_status_t status = upload(on, &args.dst, form, nullptr);

    for (int i = 0; i < 2 && status == CVY_SUCCESS; i++) {
        cvy_md_t plain = layer->conv.weights;

        plain.dtype = i == 0 ? plain.dtype : CVY_F32;
        random_layout(random, &plain, 1);
        status = upload(on, &args.src, &plain, layer->values[CVY_ARG_WEIGHTS]);
        if (status == CVY_SUCCESS)
            status = pack_over(on, &args, bytes + (size_t)i * size, 0x55 << i);
        discard(on, &args.src);
    }
    if (status == CVY_SUCCESS && memcmp(bytes, bytes + size, size) != 0)
        status = FAIL(CVY_RUNTIME_ERROR, "family %d packs differently", form->packing.family);
    discard(on, &args.dst);
    free(bytes);
    return status;
}

static cvy_status_t packs_alike(const device_t *on, uint64_t seed)
{
    random_t random = {seed};
    layer_t layer = random_layer(&random, (cvy_conv_kind_t)(seed % 2), (cvy_prop_t)(seed / 2 % 2),
                                 seed % 3 == 0);
    cvy_md_t *weights = &layer.conv.weights;
    const cvy_attr_t attr = attr_of(&layer);
    cvy_md_t form;

    weights->layout = CVY_ANY;
    weights->alignment = 0;

    cvy_status_t status = fill_layer(&layer, seed);

    if (status == CVY_SUCCESS)
        status = cvy_conv_weights_md(&form, on->engine, &layer.conv, &attr);
    if (status == CVY_SUCCESS)
        status = pack_twice(on, &layer, &form, &random);
    release_layer(&layer);
    return status;
}

START_TEST(packing_writes_every_byte_and_the_same_each_time)
{
    check_property(packs_alike, 15);
}

/* The form that was chosen with no sizes, at a random problem's. */
static cvy_status_t sizeless_form_serves(const device_t *on, uint64_t seed)
{
    random_t random = {seed << 8};
    layer_t layer = random_layer(&random, (cvy_conv_kind_t)(seed % 2), (cvy_prop_t)(seed / 2 % 2),
                                 seed % 3 == 0);
    cvy_conv_desc_t sizeless = layer.conv;
    const cvy_attr_t attr = attr_of(&layer);
    cvy_status_t status = fill_layer(&layer, seed);

    for (int d = 0; d < sizeless.src.ndims; d++) {
        if (d != 1)
            sizeless.src.dims[d] = sizeless.dst.dims[d] = 0;
    }
    if (status == CVY_SUCCESS)
        status = cvy_conv_weights_md(&layer.conv.weights, on->engine, &sizeless, &attr);
    if (status == CVY_SUCCESS)
        status = verify_all(on, &layer);
    release_layer(&layer);
    return status;
}

START_TEST(a_form_chosen_without_sizes_serves_any)
{
    check_property(sizeless_form_serves, 15);
}

START_TEST(a_form_is_refused_for_other_weights_and_strides)
{
    layer_t layer = quantized_layer(CVY_DECONVOLUTION, 1, 1, 0);
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(cvy_conv_weights_md(&layer.conv.weights, device.engine, &layer.conv, &layer.attr));
    layer.conv.strides[0] = 3;
    ASSERT_FAILS(create_pd(&pd, &device, &layer), CVY_UNIMPLEMENTED, "packed for other strides");
    layer.conv.weights.dims[0] = layer.conv.dst.dims[1] = 21;
    ASSERT_FAILS(create_pd(&pd, &device, &layer), CVY_INVALID_ARGUMENT, "was not made for");
}

/* Walking through the padding would take 10^13 steps. */
START_TEST(the_precompute_convolution_is_linear_in_the_weights)
{
    const int64_t k = compiles_slowly() || is_sanitized() ? 64 : 192;
    layer_t layer = {.conv = {.src = cvy_md(CVY_U8, CVY_CHANNELS_LAST, CVY_DIMS(1, 1, 2, 2, 2)),
                              .weights = cvy_md(CVY_S8, CVY_ANY, CVY_DIMS(1, 1, k, k, k)),
                              .dst = cvy_md(CVY_S32, CVY_CHANNELS_LAST, CVY_DIMS(1, 1, 1, 1, 1)),
                              .pad_begin = {9, 9, 9},
                              .pad_end = {k - 11, k - 11, k - 11}},
                     .attr.src_zero_point.dtype = CVY_U8};
    prepared_t run;

    prepare(&run, layer);
    ASSERT_OK(execute(&run, &run.buffers.args));
    ASSERT_OK(check_result(&device, &run, &run.buffers));
    release_prepared(&run);
}

SUITE(weights, one_packing_serves_every_size_padding_and_zero_point,
      packing_writes_every_byte_and_the_same_each_time, a_form_chosen_without_sizes_serves_any,
      a_form_is_refused_for_other_weights_and_strides,
      the_precompute_convolution_is_linear_in_the_weights)
