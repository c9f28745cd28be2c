#include "support/layer.h"

#include <math.h>
#include <stdlib.h>

#include "common/profile.h"

layer_t square_layer(int64_t batch, int64_t ic, int64_t oc, int64_t size, int64_t kernel)
{
    return (layer_t){
        .conv = {.src = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(batch, ic, size, size)),
                 .weights = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(oc, ic, kernel, kernel)),
                 .dst = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(batch, oc, size, size)),
                 .pad_begin = {kernel / 2, kernel / 2},
                 .pad_end = {(kernel - 1) / 2, (kernel - 1) / 2}}};
}

layer_t nested_layer(void)
{
    layer_t layer = square_layer(2, 16, 4, 5, 2);
    cvy_conv_desc_t *conv = &layer.conv;

    set_dtypes(&layer, CVY_U8, CVY_S8, CVY_S32);
    conv->kind = CVY_DECONVOLUTION;
    conv->weights.layout = CVY_CHANNELS_FIRST;
    conv->strides[0] = conv->strides[1] = 2;
    conv->dst.dims[2] = conv->dst.dims[3] = 9;
    layer.attr.src_zero_point = (cvy_quant_t){.dtype = CVY_S32, .mask = 2};
    return layer;
}

void set_dtypes(layer_t *layer, cvy_dtype_t src, cvy_dtype_t weights, cvy_dtype_t dst)
{
    layer->conv.src.dtype = src;
    layer->conv.weights.dtype = weights;
    layer->conv.dst.dtype = dst;
}

cvy_attr_t attr_of(const layer_t *layer)
{
    cvy_attr_t attr = layer->attr;

    attr.post_ops = layer->post_ops;
    return attr;
}

cvy_status_t create_pd(cvy_pd_t **pd, const device_t *on, const layer_t *layer)
{
    const cvy_attr_t attr = attr_of(layer);

    return cvy_pd_create(pd, on->engine, &layer->conv, &attr);
}

/* The last that the CPU's iterator yields. */
static cvy_status_t create_reference(cvy_pd_t **pd, const layer_t *layer)
{
    const cvy_attr_t attr = attr_of(layer);
    cvy_conv_desc_t conv = layer->conv;
    cvy_pd_iterator_t *iterator = nullptr;
    cvy_pd_t *next = nullptr;

    conv.algorithm = CVY_DIRECT;
    conv.weights.layout = CVY_CHANNELS_LAST;
    TRY(cvy_pd_iterator_create(&iterator, host.engine, &conv, &attr));
    while (cvy_pd_iterator_next(iterator, &next) == CVY_SUCCESS) {
        cvy_pd_destroy(*pd);
        *pd = next;
    }
    cvy_pd_iterator_destroy(iterator);
    return *pd && strcmp(cvy_pd_name(*pd), "ref") == 0
               ? CVY_SUCCESS
               : FAIL(CVY_RUNTIME_ERROR, "ref is not the last");
}

/* ---- Data ---- */

static double power_of_two(random_t *random, int low, int high)
{
    return ldexp(1, (int)between(random, low, high));
}

static double random_value(random_t *random, cvy_dtype_t dtype)
{
    switch (dtype) {
    case CVY_S8: return (double)between(random, INT8_MIN, INT8_MAX);
    case CVY_U8: return (double)between(random, 0, UINT8_MAX);
    case CVY_S32: return (double)between(random, -300, 300);
    default: return (double)between(random, -4, 4);
    }
}

static double random_argument(random_t *random, const cvy_pd_t *pd, cvy_arg_t arg)
{
    const cvy_dtype_t dtype = cvy_pd_md(pd, arg).dtype;
    const bool quantized = is_int8(pd->problem.src.dtype);

    if (arg == CVY_ARG_WEIGHTS_SCALE && quantized) /* brings sums near the range of a byte */
        return power_of_two(random, -12, -9);
    if (arg >= CVY_ARG_SRC_SCALE && arg <= CVY_ARG_DST_SCALE)
        return power_of_two(random, -1, 1);
    if (arg >= CVY_ARG_SRC_ZERO_POINT && dtype == CVY_S32 && pd->problem.dst.dtype == CVY_S32 &&
        pd->problem.dst_zero_point.dtype == CVY_UNDEF && percent(random, 30))
        return (double)between(random, INT32_MIN, INT32_MAX);
    return random_value(random, dtype);
}

static bool multiplies(cvy_post_op_kind_t kind)
{
    return kind == CVY_MUL || kind == CVY_DIV || kind == CVY_PRELU;
}

static bool is_read(const cvy_pd_t *pd, cvy_arg_t arg)
{
    for (int i = 0; i < pd->problem.step_count; i++) {
        if (pd->problem.steps[i].kind == CVY_SUM)
            return true;
    }
    return arg != pd->signature->written &&
           !(arg == CVY_ARG_BIAS && pd->problem.flow == CVY_FLOW_WEIGHTS);
}

static void fill_for(layer_t *layer, const cvy_pd_t *pd, random_t *random)
{
    for (cvy_arg_t arg = CVY_ARG_SRC; arg < CVY_ARG_SCRATCHPAD; arg++) {
        const cvy_md_t md = cvy_pd_md(pd, arg);

        if (md.dtype == CVY_UNDEF || layer->values[arg] || !is_read(pd, arg))
            continue;
        layer->values[arg] = new_values(&md);
        for (int64_t i = cvy_md_elements(&md) - 1; i >= 0; i--)
            layer->values[arg][i] = random_argument(random, pd, arg);
    }
    for (int op = 0; op < layer->attr.post_op_count; op++) {
        const cvy_post_op_t *post_op = &layer->post_ops[op];

        if (post_op->kind < CVY_ADD || layer->operands[op])
            continue;
        layer->operands[op] = new_values(&post_op->operand);
        for (int64_t i = cvy_md_elements(&post_op->operand) - 1; i >= 0; i--) {
            layer->operands[op][i] = multiplies(post_op->kind)
                                         ? power_of_two(random, 0, 2) + post_op->zero_point
                                         : random_value(random, post_op->operand.dtype);
        }
    }
}

cvy_status_t fill_layer(layer_t *layer, uint64_t seed)
{
    cvy_pd_t *pd = nullptr;
    const cvy_status_t status = create_reference(&pd, layer);

    if (status == CVY_SUCCESS)
        fill_for(layer, pd, &(random_t){seed});
    cvy_pd_destroy(pd);
    return status;
}

void release_layer(layer_t *layer)
{
    for (int i = 0; i < CVY_ARG_COUNT; i++) {
        free(layer->values[i]);
        layer->values[i] = nullptr;
    }
    for (int i = 0; i < CVY_MAX_POST_OPS; i++) {
        free(layer->operands[i]);
        layer->operands[i] = nullptr;
    }
}

/* ---- Running ---- */

static cvy_memory_t *argument(cvy_args_t *args, cvy_arg_t arg)
{
    cvy_memory_t *const fields[CVY_ARG_COUNT] = {&args->src,
                                                 &args->weights,
                                                 &args->bias,
                                                 &args->dst,
                                                 &args->src_scale,
                                                 &args->weights_scale,
                                                 &args->dst_scale,
                                                 &args->src_zero_point,
                                                 &args->weights_zero_point,
                                                 &args->dst_zero_point,
                                                 &args->scratchpad};

    return fields[arg];
}

static cvy_status_t upload_packed(const device_t *on, cvy_memory_t *memory, const cvy_md_t *md,
                                  const double *values)
{
    cvy_md_t plain = {.dtype = md->dtype, .ndims = md->ndims};
    cvy_args_t args = {};

    memcpy(plain.dims, md->dims, sizeof plain.dims);
    TRY(upload(on, memory, md, nullptr));
    args.dst = *memory;

    cvy_status_t status = upload(on, &args.src, &plain, values);

    if (status == CVY_SUCCESS)
        status = reorder(on, &args, nullptr);
    if (status == CVY_SUCCESS)
        status = download(on, memory, nullptr);
    discard(on, &args.src);
    return status;
}

static cvy_memory_t host_scalar(int32_t *storage, const cvy_md_t *md, double value)
{
    const float as_float = (float)value;

    if (md->dtype == CVY_F32)
        memcpy(storage, &as_float, sizeof as_float);
    else if (md->dtype == CVY_S32)
        *storage = (int32_t)value;
    else
        *(uint8_t *)storage = (uint8_t)(int)value;
    return (cvy_memory_t){.md = *md, .handle = storage};
}

cvy_status_t upload_layer(buffers_t *buffers, const device_t *on, const layer_t *layer,
                          const cvy_pd_t *pd)
{
    *buffers = (buffers_t){};
    return upload_the_rest(buffers, on, layer, pd);
}

cvy_status_t upload_the_rest(buffers_t *buffers, const device_t *on, const layer_t *layer,
                             const cvy_pd_t *pd)
{
    buffers->args.operands = buffers->operands;
    buffers->args.pool = layer->pool;
    for (cvy_arg_t arg = CVY_ARG_SRC; arg <= CVY_ARG_SCRATCHPAD; arg++) {
        const cvy_md_t md = cvy_pd_md(pd, arg);
        cvy_memory_t *memory = argument(&buffers->args, arg);

        if (md.dtype == CVY_UNDEF || memory->handle ||
            (arg == CVY_ARG_SCRATCHPAD && !layer->attr.user_scratchpad))
            continue;
        if (pd->signature->on_host[arg] && layer->values[arg])
            *memory = host_scalar(&buffers->host_scalars[arg], &md, layer->values[arg][0]);
        else if (md.layout == CVY_PACKED)
            TRY(upload_packed(on, memory, &md, layer->values[arg]));
        else
            TRY(upload(on, memory, &md, layer->values[arg]));
    }
    for (int i = 0; i < layer->attr.post_op_count; i++) {
        if (layer->post_ops[i].kind >= CVY_ADD)
            TRY(upload(on, &buffers->operands[i], &layer->post_ops[i].operand, layer->operands[i]));
    }
    return CVY_SUCCESS;
}

cvy_status_t download_result(result_t *result, const device_t *on, const buffers_t *buffers,
                             const cvy_pd_t *pd)
{
    cvy_args_t args = buffers->args;
    const bool with_bias = pd->problem.flow == CVY_FLOW_WEIGHTS && args.bias.handle;

    for (int i = 0; i <= with_bias; i++) {
        const cvy_memory_t *memory = i == 0 ? argument(&args, pd->signature->written) : &args.bias;

        result->md[i] = memory->md;
        result->values[i] = new_values(&memory->md);
        TRY(download(on, memory, result->values[i]));
    }
    return args.scratchpad.handle ? download(on, &args.scratchpad, nullptr) : CVY_SUCCESS;
}

void discard_buffers(const device_t *on, buffers_t *buffers)
{
    for (cvy_arg_t arg = CVY_ARG_SRC; arg <= CVY_ARG_SCRATCHPAD; arg++) {
        if (argument(&buffers->args, arg)->handle != &buffers->host_scalars[arg])
            discard(on, argument(&buffers->args, arg));
    }
    for (int i = 0; i < CVY_MAX_POST_OPS; i++)
        discard(on, &buffers->operands[i]);
}

cvy_status_t run_layer(result_t *result, const device_t *on, const layer_t *layer, cvy_pd_t *pd)
{
    cvy_primitive_t *primitive = nullptr;
    buffers_t buffers;
    cvy_status_t status = upload_layer(&buffers, on, layer, pd);

    *result = (result_t){};
    if (status == CVY_SUCCESS)
        status = cvy_primitive_create(&primitive, pd);
    if (status == CVY_SUCCESS)
        status = cvy_primitive_execute(primitive, on->stream, &buffers.args);
    if (status == CVY_SUCCESS)
        status = download_result(result, on, &buffers, pd);
    cvy_primitive_destroy(primitive);
    discard_buffers(on, &buffers);
    return status;
}

cvy_status_t run_reference(result_t *result, const layer_t *layer)
{
    device_t on = {.engine = host.engine};
    cvy_pd_t *pd = nullptr;
    cvy_status_t status = create_reference(&pd, layer);

    *result = (result_t){};
    if (status == CVY_SUCCESS)
        status = cvy_stream_create(&on.stream, on.engine);
    if (status == CVY_SUCCESS)
        status = run_layer(result, &on, layer, pd);
    cvy_stream_destroy(on.stream);
    cvy_pd_destroy(pd);
    return status;
}

void release_result(result_t *result)
{
    free(result->values[0]);
    free(result->values[1]);
    *result = (result_t){};
}

/* ---- Judging ---- */

static cvy_status_t judge_one(const device_t *on, const layer_t *layer, cvy_pd_t *pd,
                              judge_t *judge, const void *context)
{
    result_t found;
    cvy_status_t status = run_layer(&found, on, layer, pd);

    if (status == CVY_SUCCESS)
        status = judge(layer, pd, &found, context);
    if (status != CVY_SUCCESS) {
        cvy_text_t line = {};

        cvy_write_benchdnn_line(&line, pd);
        cvy_set_error("%s\n    %s\n    %s", cvy_pd_name(pd), line.data, cvy_last_error());
        cvy_text_release(&line);
    }
    release_result(&found);
    return status;
}

cvy_status_t judge_all(const device_t *on, const layer_t *layer, judge_t *judge,
                       const void *context)
{
    const cvy_attr_t attr = attr_of(layer);
    cvy_pd_iterator_t *iterator = nullptr;
    cvy_status_t status = cvy_pd_iterator_create(&iterator, on->engine, &layer->conv, &attr);
    int judged = 0;

    while (status == CVY_SUCCESS) {
        cvy_pd_t *pd = nullptr;

        status = cvy_pd_iterator_next(iterator, &pd);
        if (status == CVY_SUCCESS) {
            status = judge_one(on, layer, pd, judge, context);
            judged++;
        }
        cvy_pd_destroy(pd);
    }
    cvy_pd_iterator_destroy(iterator);
    if (status != CVY_ITERATOR_END)
        return status;
    return judged > 0 ? CVY_SUCCESS : create_pd(&(cvy_pd_t *){nullptr}, on, layer); /* says why */
}

/* Whether the result depends on the math library or on the order of operations. */
static bool rounds(cvy_post_op_kind_t kind)
{
    return kind < CVY_SUM && kind != CVY_RELU && kind != CVY_ABS && kind != CVY_CLIP &&
           kind != CVY_CLIP_V2 && kind != CVY_LINEAR && kind != CVY_ROUND;
}

cvy_status_t judge_against(const layer_t *layer, const cvy_pd_t *pd, const result_t *found,
                           const void *context)
{
    const result_t *expected = context;
    const cvy_dtype_t dtype = found->md[0].dtype;
    double absolute = 0;
    double relative = 0;

    for (int i = 0; i < layer->attr.post_op_count; i++) {
        if (rounds(layer->post_ops[i].kind))
            absolute = relative = 2e-5;
    }
    /* 1e-5 of the most that the sum can be. */
    if (strstr(cvy_pd_name(pd), "wino") && !is_int8(pd->problem.src.dtype))
        absolute = 1e-5 * 16 * (double)(pd->problem.ic * tap_count(&pd->problem));
    if (absolute > 0) { /* and then storing may round the other way */
        relative += dtype == CVY_F16 ? 0x1p-10 : dtype == CVY_BF16 ? 0x1p-7 : 0;
        absolute += dtype >= CVY_S32 ? 1 : 0;
    }
    TRY(compare(&found->md[0], found->values[0], expected->values[0], absolute, relative));
    if (!expected->values[1])
        return CVY_SUCCESS;
    return compare(&found->md[1], found->values[1], expected->values[1], 0, 0);
}

cvy_status_t verify_all(const device_t *on, const layer_t *layer)
{
    result_t expected;
    cvy_status_t status = run_reference(&expected, layer);

    if (status == CVY_SUCCESS)
        status = judge_all(on, layer, judge_against, &expected);
    release_result(&expected);
    return status;
}
