#include "layer.h"

#include "number.h"

double md_elements(const cvy_md_t *md)
{
    double count = md->dtype != CVY_UNDEF;
    for (int d = 0; d < md->ndims; d++)
        count *= (double)md->dims[d];
    return count;
}

const cvy_md_t *layer_md(const layer_t *layer, int arg)
{
    const cvy_conv_desc_t *conv = &layer->conv;
    return (const cvy_md_t *[]){&conv->src, &conv->weights, &conv->bias, &conv->dst}[arg];
}

/* Whether each stride steps over all the dimensions with smaller ones. */
static bool strides_are_disjoint(const cvy_md_t *md)
{
    for (int d = 0; d < md->ndims; d++) {
        double reach = 0;
        for (int inner = 0; inner < md->ndims; inner++)
            if (inner != d && md->strides[inner] <= md->strides[d])
                reach += (double)md->strides[inner] * (double)MAX(0, md->dims[inner] - 1);
        if (md->dims[d] > 1 && (double)md->strides[d] <= reach)
            return false;
    }
    return true;
}

static bool lay_out(cvy_md_t *md, const case_t *c, int tensor)
{
    const strides_t *strides = &c->strides[tensor];
    if (!strides->count)
        return tag_apply(c->tag[tensor].letters, md, c->shape.axes,
                         tensor == WEI ? 1 : c->shape.groups);
    if (strides->count != md->ndims)
        return COMPLAIN("%d strides for a tensor of %d dimensions", strides->count, md->ndims);
    md->layout = CVY_STRIDED;
    memcpy(md->strides, strides->values, sizeof md->strides);
    return strides_are_disjoint(md) || COMPLAIN("the strides make elements overlap");
}

static void describe_geometry(cvy_conv_desc_t *conv, const case_t *c)
{
    const shape_t *shape = &c->shape;
    cvy_dims_t src = CVY_DIMS(shape->batch, shape->ic), dst = CVY_DIMS(shape->batch, shape->oc);
    cvy_dims_t weights = shape->grouped ? CVY_DIMS(shape->groups, shape->oc / shape->groups,
                                                   shape->ic / shape->groups)
                                        : CVY_DIMS(shape->oc, shape->ic);
    for (int a = 0; a < shape->axes; a++) {
        const axis_t *axis = &shape->axis[3 - shape->axes + a];
        src.dims[src.ndims++] = axis->in;
        weights.dims[weights.ndims++] = axis->kernel;
        dst.dims[dst.ndims++] = axis->out;
        conv->strides[a] = axis->stride;
        conv->dilations[a] = axis->dilation;
        conv->pad_begin[a] = axis->pad_begin;
        conv->pad_end[a] = axis->pad_end;
    }
    conv->src = cvy_md(c->dtype[SRC], CVY_ANY, src);
    conv->weights = cvy_md(c->dtype[WEI], CVY_ANY, weights);
    conv->dst = cvy_md(c->dtype[DST], CVY_ANY, dst);

    cvy_dtype_t bias = c->direction == BWD_D || c->direction == BWD_W ? CVY_UNDEF : c->bias_dtype;
    if (!bias && (c->direction == FWD_B || c->direction == BWD_WB))
        bias = CVY_F32;
    if (bias)
        conv->bias = cvy_md(bias, CVY_CHANNELS_FIRST, CVY_DIMS(shape->oc));
}

/* The mask of one value for each channel. On weights, those are the channels of the result. */
static int channel_mask(const case_t *c, int tensor)
{
    if (tensor != WEI)
        return 2;
    int channels = c->direction == BWD_D ? 2 : 1;
    return c->shape.grouped ? 1 | channels << 1 : channels;
}

static bool describe_quant(cvy_quant_t *out, const layer_t *layer, const case_t *c, int arg)
{
    const quant_t *quant = case_quant(c, arg);
    int tensor = (arg - CVY_ARG_SRC_SCALE) % 3, channels = channel_mask(c, tensor);
    const cvy_md_t *md = layer_md(layer, tensor == DST ? CVY_ARG_DST : tensor);
    int varying = 0; /* a bit means nothing on a dimension of size 1 */
    for (int d = 0; d < md->ndims; d++)
        varying |= (md->dims[d] != 1) << d;
    int mask = (quant->mask == MASK_PER_OC ? channels : quant->mask) & varying;
    if (mask && (mask != (channels & varying) || (arg_is_scale(arg) && tensor != WEI)))
        return COMPLAIN("unsupported scale or zero-point mask");
    *out = (cvy_quant_t){quant->dtype, mask ? channels : 0, quant->host_scalar, 0};
    return true;
}

static const cvy_quant_t *layer_quant(const layer_t *layer, int arg)
{
    const cvy_attr_t *attr = &layer->attr;
    const cvy_quant_t *all[] = {&attr->src_scale,          &attr->weights_scale,
                                &attr->dst_scale,          &attr->src_zero_point,
                                &attr->weights_zero_point, &attr->dst_zero_point};
    return all[arg - CVY_ARG_SRC_SCALE];
}

int64_t layer_quant_count(const layer_t *layer, int arg)
{
    int tensor = (arg - CVY_ARG_SRC_SCALE) % 3;
    bool along_src = tensor == SRC || (tensor == WEI && layer->output == CVY_ARG_SRC);
    return layer_quant(layer, arg)->mask
               ? (along_src ? &layer->conv.src : &layer->conv.dst)->dims[1]
               : 1;
}

static bool describe_post_op(cvy_post_op_t *out, const post_op_t *op, const case_t *c,
                             const cvy_md_t *dst)
{
    *out = (cvy_post_op_t){.kind = op->kind, .alpha = op->alpha, .beta = op->beta};
    out->scale = op->scale;
    out->zero_point = op->zero_point;
    out->operand.dtype = op->dtype;
    if (op->kind < CVY_ADD)
        return true;
    int mask = op->mask == MASK_PER_OC ? 2 : op->mask == MASK_ALL ? ~0 : op->mask;
    out->operand.ndims = dst->ndims;
    for (int d = 0; d < dst->ndims; d++)
        out->operand.dims[d] = mask >> d & 1 ? dst->dims[d] : 1;
    /* Left to us, the operand lies as dst does. */
    const char *like_dst = dst->layout == CVY_STRIDED && dst->strides[1] > 1 ? "abx" : "axb";
    return tag_apply(*op->tag.letters ? op->tag.letters : like_dst, &out->operand, c->shape.axes,
                     mask & 2 ? c->shape.groups : 1);
}

static bool describe_layouts(layer_t *layer, const case_t *c)
{
    cvy_conv_desc_t *conv = &layer->conv;
    const cvy_md_t *result = conv->prop == CVY_BACKWARD_DATA ? &conv->src : &conv->dst;
    layer->plain_weights = conv->weights;
    tag_apply("abx", &layer->plain_weights, c->shape.axes, 1);
    if (!lay_out(&conv->src, c, SRC) || !lay_out(&conv->weights, c, WEI) ||
        !lay_out(&conv->dst, c, DST))
        return false;
    for (int i = 0; i < c->post_op_count; i++)
        if (!describe_post_op(&layer->post_ops[i], &c->post_ops[i], c, result))
            return false;
    return true;
}

bool layer_describe(layer_t *layer, const case_t *c)
{
    if (c->unsupported)
        return COMPLAIN("unsupported %s", c->unsupported);
    if (c->accumulator && c->accumulator != (is_integer(c->dtype[WEI]) ? CVY_S32 : CVY_F32))
        return COMPLAIN("unsupported attribute");
    for (int a = 0; a < 3; a++)
        if (c->shape.axis[a].pad_begin < 0)
            return COMPLAIN("negative begin padding");
    cvy_prop_t prop = c->direction < BWD_D    ? CVY_FORWARD
                      : c->direction == BWD_D ? CVY_BACKWARD_DATA
                                              : CVY_BACKWARD_WEIGHTS;
    *layer = (layer_t){
        .conv = {.prop = prop,
                 .kind = c->shape.deconv ? CVY_DECONVOLUTION : CVY_CONVOLUTION,
                 .algorithm = (cvy_algorithm_t)c->algorithm},
        .attr = {.post_op_count = c->post_op_count,
                 .fpmath = (cvy_fpmath_t)c->fpmath,
                 .user_scratchpad = c->user_scratchpad,
                 .tune = c->tune,
                 .candidates = (int32_t)c->candidates},
        .first = prop == CVY_BACKWARD_DATA ? CVY_ARG_DST : CVY_ARG_SRC,
        .second = prop == CVY_BACKWARD_WEIGHTS ? CVY_ARG_DST : CVY_ARG_WEIGHTS,
        .output = (cvy_arg_t[]){CVY_ARG_DST, CVY_ARG_SRC, CVY_ARG_WEIGHTS}[prop],
    };
    describe_geometry(&layer->conv, c);
    for (int arg = 0; arg <= CVY_ARG_DST; arg++) {
        const cvy_md_t *md = layer_md(layer, arg);
        /* Strides are worked out for an empty batch too. */
        cvy_md_t filled = *md;
        filled.dims[0] = MAX(1, md->dims[0]);
        if (md_elements(&filled) > 0x1p58)
            return COMPLAIN("not enough memory: needs %.4g GB",
                            md_elements(&filled) * (double)cvy_dtype_size(md->dtype) * 1e-9);
    }
    for (int arg = CVY_ARG_SRC_SCALE; arg_is_quant(arg); arg++)
        if (!describe_quant((cvy_quant_t *)layer_quant(layer, arg), layer, c, arg))
            return false;
    return describe_layouts(layer, c) || COMPLAIN("invalid case: %s", complaint());
}

layer_t layer_without_epilogue(const layer_t *layer)
{
    layer_t bare = *layer;
    bare.conv.algorithm = CVY_DIRECT;
    bare.conv.bias = (cvy_md_t){};
    bare.attr = (cvy_attr_t){.weights_zero_point = layer->attr.weights_zero_point};
    if (layer->first == CVY_ARG_SRC)
        bare.attr.src_zero_point = layer->attr.src_zero_point;
    else
        bare.attr.dst_zero_point = layer->attr.dst_zero_point;
    cvy_md_t *output = (cvy_md_t *)layer_md(&bare, bare.output);
    output->dtype = is_integer(layer_md(layer, layer->first)->dtype) ? CVY_S32 : CVY_F32;
    return bare;
}

cvy_attr_t layer_attr(const layer_t *layer)
{
    cvy_attr_t attr = layer->attr;
    attr.post_ops = layer->post_ops;
    return attr;
}

bool layer_writes(const layer_t *layer, int arg)
{
    return arg == (int)layer->output || (arg == CVY_ARG_BIAS && layer->output == CVY_ARG_WEIGHTS);
}

cvy_dtype_t layer_sum_dtype(const layer_t *layer)
{
    for (const cvy_post_op_t *op = layer->post_ops;
         op < layer->post_ops + layer->attr.post_op_count; op++)
        if (op->kind == CVY_SUM)
            return op->operand.dtype ? op->operand.dtype : layer_md(layer, layer->output)->dtype;
    return CVY_UNDEF;
}

static double md_bytes(const cvy_md_t *md)
{
    return md->dtype ? md_elements(md) * (double)cvy_dtype_size(md->dtype) : 0;
}

double layer_traffic(const layer_t *layer, const shape_t *shape)
{
    int large = shape->deconv ? CVY_ARG_DST : CVY_ARG_SRC;
    double touched = 1, bytes = 0;
    for (const axis_t *axis = shape->axis; axis < shape->axis + 3; axis++) {
        double small = (double)(shape->deconv ? axis->in : axis->out);
        touched *=
            MIN(1, small * (double)axis->kernel / (double)(shape->deconv ? axis->out : axis->in));
    }
    for (int arg = 0; arg <= CVY_ARG_DST; arg++)
        bytes += md_bytes(layer_md(layer, arg)) *
                 (arg == large && !layer_writes(layer, arg) ? touched : 1);
    for (int i = 0; i < layer->attr.post_op_count; i++)
        bytes += md_bytes(layer->post_ops[i].kind == CVY_SUM ? layer_md(layer, layer->output)
                                                             : &layer->post_ops[i].operand);
    return bytes;
}
