#include "support/random_layer.h"

#include <pthread.h>
#include <stdlib.h>

enum { MAX_MULTIPLICATIONS = 1 << 21, MAX_ELEMENTS = 1 << 16 };

/* ---- Geometry ---- */

static int64_t random_channels(random_t *random)
{
    return percent(random, 50) ? ONE_OF(random, 4, 8, 16, 16, 24, 32, 32, 64, 72, 128, 144)
                               : between(random, 1, percent(random, 50) ? 5 : 70);
}

/* Appends an axis. Returns false if it has no output. */
static bool add_axis(random_t *random, cvy_conv_desc_t *conv, int axes, bool usual,
                     int usual_kernel)
{
    const int axis = conv->src.ndims - 2;
    const int64_t in = between(random, 1, axes == 1 ? 150 : axes == 2 ? 24 : 8);
    const int64_t kernel = usual ? usual_kernel : between(random, 1, axes == 1 ? 17 : 5);
    const int64_t dilation = usual ? 0 : ONE_OF(random, 0, 0, 0, 1, 2, 3);
    const int64_t extent = (kernel - 1) * (dilation + 1) + 1;
    const int64_t stride = usual ? ONE_OF(random, 1, 1, 1, 2) : ONE_OF(random, 1, 1, 2, 2, 3, 4, 9);
    const int64_t begin = usual ? kernel / 2 : between(random, 0, extent + 1);
    const int64_t end = usual ? kernel / 2 : between(random, -2, extent + 1);
    const int64_t room = in + begin + end - extent;

    conv->strides[axis] = stride;
    conv->dilations[axis] = dilation;
    conv->pad_begin[axis] = begin;
    conv->pad_end[axis] = end;
    conv->src.dims[conv->src.ndims++] = in;
    conv->weights.dims[conv->weights.ndims++] = kernel;
    conv->dst.dims[conv->dst.ndims] = conv->kind == CVY_DECONVOLUTION
                                          ? (in - 1) * stride + extent - begin - end
                                          : (room + stride) / stride;
    return conv->dst.dims[conv->dst.ndims++] > 0;
}

static bool try_geometry(random_t *random, cvy_conv_desc_t *conv, int axes, int family)
{
    const bool usual = percent(random, 40);
    const int usual_kernel = ONE_OF(random, 1, 1, 3, 3, 3, 3, 5, 7);
    const int64_t batch = ONE_OF(random, 1, 1, 2, 3, 5);
    int64_t ic = random_channels(random);
    int64_t oc = random_channels(random);
    int64_t groups = 1;
    bool valid = true;

    if (family < 20) { /* depthwise, sometimes with a multiplier */
        groups = random_channels(random);
        ic = 1;
        oc = ONE_OF(random, 1, 1, 1, 1, 2, 3);
    } else if (family < 30) { /* small groups */
        groups = between(random, 2, 16);
        ic = oc = ONE_OF(random, 2, 3, 4, 8);
    } else if (family < 45) {
        groups = between(random, 2, 4);
    } else if (family < 60) { /* an image's channels on the large side */
        *(conv->kind == CVY_DECONVOLUTION ? &oc : &ic) = between(random, 1, 4);
    }
    conv->src = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(batch, groups * ic));
    conv->dst = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(batch, groups * oc));
    conv->weights =
        cvy_md(CVY_F32, CVY_CHANNELS_FIRST,
               groups > 1 || percent(random, 20) ? CVY_DIMS(groups, oc, ic) : CVY_DIMS(oc, ic));
    for (int axis = 0; axis < axes; axis++)
        valid &= add_axis(random, conv, axes, usual, usual_kernel);

    const cvy_md_t *small = conv->kind == CVY_DECONVOLUTION ? &conv->src : &conv->dst;

    return valid && cvy_md_elements(&conv->src) + cvy_md_elements(&conv->dst) <= MAX_ELEMENTS &&
           cvy_md_elements(small) / small->dims[1] * cvy_md_elements(&conv->weights) <=
               MAX_MULTIPLICATIONS;
}

cvy_conv_desc_t random_geometry(random_t *random, cvy_conv_kind_t kind)
{
    const int axes = ONE_OF(random, 1, 2, 2, 2, 3);
    const int family = (int)between(random, 0, 99);
    cvy_conv_desc_t conv = {.kind = kind};

    while (!try_geometry(random, &conv, axes, family))
        continue;
    return conv;
}

/* ---- Layouts ---- */

/* The dimensions, and last the groups, nested in a usual order or in any, with gaps between. */
static void random_strides(random_t *random, cvy_md_t *md, int64_t groups)
{
    const int gap_chance = ONE_OF(random, 0, 30, 30);
    int order[CVY_MAX_DIMS + 1] = {};
    int count = 0;
    int64_t size = 1;

    if (md->ndims > 1)
        order[count++] = 1;
    for (int d = md->ndims - 1; d >= 0; d--) {
        if (d != 1)
            order[count++] = d;
    }
    order[count++] = CVY_MAX_DIMS;
    for (int swaps = ONE_OF(random, 0, 0, 1, 5); swaps > 0; swaps--) {
        const int64_t i = between(random, 0, count - 1);
        const int64_t j = between(random, 0, count - 1);
        const int moved = order[i];

        order[i] = order[j];
        order[j] = moved;
    }
    md->layout = CVY_STRIDED;
    md->groups = percent(random, 50) ? groups : 1;
    for (int i = 0; i < count; i++) {
        const int d = order[i];
        const int64_t length =
            d == CVY_MAX_DIMS ? md->groups : md->dims[d] / (d == 1 ? md->groups : 1);

        if (percent(random, i == 0 ? gap_chance / 3 : gap_chance))
            size += i == 0 ? 1 : ONE_OF(random, 1, 3, 8, 16);
        *(d == CVY_MAX_DIMS ? &md->group_stride : &md->strides[d]) =
            length == 1 && percent(random, 50) ? between(random, 0, 999) : size;
        size *= length;
    }
}

void random_layout(random_t *random, cvy_md_t *md, int64_t groups)
{
    const int choice = (int)between(random, 0, 99);
    const cvy_layout_t dense = percent(random, 70) ? CVY_CHANNELS_LAST : CVY_CHANNELS_FIRST;
    cvy_dims_t dims = {.ndims = md->ndims};

    memcpy(dims.dims, md->dims, sizeof dims.dims);
    if (choice < 20)
        random_strides(random, md, groups);
    else if (choice < 35 && groups > 1)
        *md = cvy_md_group_major(md->dtype, dense, dims, groups);
    else
        md->layout = dense;
    if (percent(random, 12))
        md->alignment = (int)cvy_dtype_size(md->dtype) << between(random, 0, 2);
}

/* ---- Types and attributes ---- */

static cvy_dtype_t floating_dtype(random_t *random)
{
    return (cvy_dtype_t)ONE_OF(random, CVY_F32, CVY_F32, CVY_F16, CVY_F16, CVY_BF16);
}

static void random_dtypes(random_t *random, cvy_conv_desc_t *conv, bool quantized)
{
    cvy_md_t *read = conv->prop == CVY_BACKWARD_DATA ? &conv->dst : &conv->src;
    cvy_md_t *other = conv->prop == CVY_BACKWARD_DATA ? &conv->src : &conv->dst;
    cvy_dtype_t bias = floating_dtype(random);

    read->dtype = conv->weights.dtype = other->dtype = floating_dtype(random);
    if (quantized) {
        read->dtype = (cvy_dtype_t)ONE_OF(random, CVY_U8, CVY_U8, CVY_S8);
        conv->weights.dtype = (cvy_dtype_t)ONE_OF(random, CVY_S8, CVY_S8, CVY_S8, CVY_U8);
        other->dtype = (cvy_dtype_t)ONE_OF(random, CVY_S32, CVY_S32, CVY_S32, CVY_U8, CVY_U8,
                                           CVY_S8, CVY_F32, CVY_F16, CVY_BF16);
        bias = percent(random, 50) ? CVY_S32 : bias;
    } else if (percent(random, 20)) {
        if (read->dtype == CVY_F32)
            conv->weights.dtype = floating_dtype(random);
        else
            (conv->prop == CVY_BACKWARD_WEIGHTS ? &conv->weights : other)->dtype = CVY_F32;
    }
    if (percent(random, 50))
        conv->bias = cvy_md(bias, CVY_CHANNELS_FIRST, CVY_DIMS(conv->dst.dims[1]));
}

static cvy_quant_t random_quant(random_t *random, int chance, bool is_scale, int channel_mask)
{
    cvy_quant_t quant = {.dtype = CVY_F32};

    if (!percent(random, chance))
        return (cvy_quant_t){};
    if (!is_scale)
        quant.dtype = (cvy_dtype_t)ONE_OF(random, CVY_S32, CVY_S32, CVY_U8, CVY_S8);
    quant.mask = percent(random, 35) ? channel_mask : 0;
    quant.host_scalar = quant.mask == 0 && percent(random, 30);
    return quant;
}

static void random_quants(random_t *random, layer_t *layer, bool raw)
{
    const cvy_conv_desc_t *conv = &layer->conv;
    const bool backward = conv->prop == CVY_BACKWARD_DATA;
    const bool grouped = conv->weights.ndims > conv->src.ndims;
    const int weights_mask = (backward ? 2 : 1) << grouped | grouped;
    const bool quantized = is_int8(conv->weights.dtype);
    const int scale_chance = raw ? 0 : quantized ? 75 : 3;
    cvy_attr_t *attr = &layer->attr;

    attr->src_scale = random_quant(random, scale_chance, true, 0);
    attr->weights_scale = random_quant(random, scale_chance * 5 / 4, true, weights_mask);
    attr->dst_scale = random_quant(random, scale_chance, true, 0);
    if (!quantized)
        return;
    *(backward ? &attr->dst_zero_point : &attr->src_zero_point) =
        random_quant(random, 75, false, 2);
    *(backward ? &attr->src_zero_point : &attr->dst_zero_point) =
        random_quant(random, raw ? 0 : 50, false, 2);
    attr->weights_zero_point = random_quant(random, 20, false, weights_mask);
}

static cvy_post_op_t random_binary(random_t *random, const cvy_md_t *dst, int64_t groups)
{
    const int mask = ONE_OF(random, 0, 2, 2, 31, 31, (int)between(random, 0, 31));
    cvy_post_op_t op = {.operand = {.dtype = floating_dtype(random), .ndims = dst->ndims}};

    op.kind =
        percent(random, 30) ? CVY_ADD : (cvy_post_op_kind_t)between(random, CVY_ADD, CVY_PRELU);
    if (percent(random, 25)) {
        op.operand.dtype = (cvy_dtype_t)between(random, CVY_S32, CVY_U8);
        op.scale = 0.5F;
        op.zero_point = (int32_t)between(random, 0, 9);
    }
    for (int d = 0; d < dst->ndims; d++)
        op.operand.dims[d] = mask >> d & 1 ? dst->dims[d] : 1;
    random_layout(random, &op.operand, mask & 2 ? groups : 1);
    return op;
}

static cvy_post_op_t random_eltwise(random_t *random, cvy_post_op_kind_t kind)
{
    cvy_post_op_t op = {.kind = kind, .alpha = 0.25F, .beta = (float)between(random, 1, 3)};

    if (kind == CVY_RELU && percent(random, 70))
        op.alpha = 0;
    if (kind == CVY_CLIP || kind == CVY_CLIP_V2)
        op.beta *= 20;
    return op;
}

static cvy_post_op_t random_sum(random_t *random, cvy_dtype_t dtype)
{
    cvy_post_op_t op = {.kind = CVY_SUM, .scale = percent(random, 50) ? 0 : 0.5F};

    if (is_int8(dtype)) {
        op.zero_point = ONE_OF(random, 0, 7);
        op.operand.dtype = (cvy_dtype_t)ONE_OF(random, CVY_UNDEF, CVY_S8, CVY_U8);
    }
    return op;
}

/* Steps that are exact on the layer's data, and last perhaps one that rounds: so no comparison or
 * rounding sees a value that differs between implementations. Winograd's do, from the start. */
static void random_post_ops(random_t *random, layer_t *layer, int64_t groups)
{
    const cvy_conv_desc_t *conv = &layer->conv;
    const cvy_md_t *dst = conv->prop == CVY_BACKWARD_DATA ? &conv->src : &conv->dst;
    const int count =
        percent(random, 1) ? CVY_MAX_POST_OPS : ONE_OF(random, 0, 0, 0, 1, 1, 2, 3, 5);

    layer->attr.post_op_count = conv->algorithm == CVY_DIRECT ? count : count % 3;
    for (int i = 0; i < layer->attr.post_op_count; i++) {
        const int choice = (int)between(random, 0, 99);
        cvy_post_op_t *op = &layer->post_ops[i];

        if (choice < 20)
            *op = random_sum(random, dst->dtype);
        else if (conv->algorithm != CVY_DIRECT)
            *op = random_eltwise(random, CVY_RELU);
        else if (choice < 55)
            *op = random_binary(random, dst, groups);
        else if (i == count - 1 && choice < 85)
            *op = random_eltwise(random, (cvy_post_op_kind_t)between(random, CVY_RELU, CVY_TANH));
        else
            *op = random_eltwise(random,
                                 (cvy_post_op_kind_t)ONE_OF(random, CVY_RELU, CVY_RELU, CVY_ABS,
                                                            CVY_CLIP, CVY_LINEAR, CVY_ROUND));
    }
}

/* The least that a host's pool may do: one task at a time, in an order of its own. */
static void run_backwards(void *, int64_t count, void (*task)(int64_t, void *), void *task_context)
{
    while (count > 0)
        task(--count, task_context);
}

typedef struct {
    int64_t first, count;
    void (*task)(int64_t, void *);
    void *context;
} half_t;

static void *run_half(void *context)
{
    const half_t *half = context;

    for (int64_t i = half->first; i < half->count; i += 2)
        half->task(i, half->context);
    return nullptr;
}

/* Neighbouring tasks run on different threads, where ThreadSanitizer sees what they share. */
static void run_on_two_threads(void *, int64_t count, void (*task)(int64_t, void *),
                               void *task_context)
{
    half_t halves[] = {{0, count, task, task_context}, {1, count, task, task_context}};
    pthread_t thread;

    if (pthread_create(&thread, nullptr, run_half, &halves[1]) != 0)
        abort();
    run_half(&halves[0]);
    pthread_join(thread, nullptr);
}

layer_t random_layer(random_t *random, cvy_conv_kind_t kind, cvy_prop_t prop, bool quantized)
{
    layer_t layer = {.conv = random_geometry(random, kind)};
    cvy_conv_desc_t *conv = &layer.conv;
    const int64_t groups = conv->weights.ndims > conv->src.ndims ? conv->weights.dims[0] : 1;

    conv->prop = prop;
    conv->algorithm = percent(random, 25) ? CVY_AUTO : CVY_DIRECT;
    random_dtypes(random, conv, quantized);
    random_layout(random, &conv->src, groups);
    random_layout(random, &conv->dst, groups);
    if (conv->src.layout != CVY_STRIDED && percent(random, 50)) /* most users have one layout */
        conv->dst.layout = conv->src.layout, conv->dst.groups = 0;
    if (percent(random, 65))
        conv->weights.layout = CVY_ANY;
    else
        random_layout(random, &conv->weights, 1);
    if (prop != CVY_BACKWARD_WEIGHTS) {
        const bool raw = (conv->src.dtype == CVY_S32 || conv->dst.dtype == CVY_S32) &&
                         percent(random, 75); /* the accumulator itself */

        random_quants(random, &layer, raw);
        if (!raw)
            random_post_ops(random, &layer, groups);
    }
    layer.attr.fpmath = percent(random, 25) && conv->algorithm == CVY_DIRECT
                            ? (cvy_fpmath_t)between(random, CVY_FPMATH_TF32, CVY_FPMATH_ANY)
                            : CVY_FPMATH_STRICT;
    layer.attr.candidates = ONE_OF(random, 0, 0, 2, 4);
    layer.attr.user_scratchpad = percent(random, 50);
    layer.pool.parallel_for = percent(random, 40)   ? run_backwards
                              : percent(random, 50) ? run_on_two_threads
                                                    : nullptr;
    return layer;
}
