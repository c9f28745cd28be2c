/* The definition of backward-weights: a thread for each weight, then one for each bias. Rows and
 * images are summed apart, which keeps the rounding error of a long reduction small. */

DEVICE float weight_gradient(const Shape *s, GLOBAL const char *src, GLOBAL const char *dst,
                             s64 group, s64 oc, s64 ic, s64 kd, s64 kh, s64 kw)
{
    const Run d_run = outputs_of(s->axis[0], kd), h_run = outputs_of(s->axis[1], kh);
    const Run w_run = outputs_of(s->axis[2], kw);
    float total = 0.0f;

    for (s64 n = 0; n < s->batch; n++) {
        float image = 0.0f;
        FOR_RUN (od, id, d_run) {
            FOR_RUN (oh, ih, h_run) {
                float row = 0.0f;
                FOR_RUN (ow, iw, w_run) {
                    const s64 x = element_index(s->src, n, group, ic, id, ih, iw);
                    const s64 y = element_index(s->dst, n, group, oc, od, oh, ow);
                    row = fmaf(load_float(SRC_TYPE, src, x), load_float(DST_TYPE, dst, y), row);
                }
                image += row;
            }
        }
        total += image;
    }
    return total;
}

/* `tensor` is src if BIAS_SUMS_SRC, and else dst. */
DEVICE float bias_gradient(const Shape *s, GLOBAL const char *tensor, s64 bias)
{
#define EXTENT(i) (BIAS_SUMS_SRC ? s->axis[i].in : s->axis[i].out)
    const Strides strides = BIAS_SUMS_SRC ? s->src : s->dst;
    s64 group = bias;
    const s64 channel = take(&group, BIAS_SUMS_SRC ? s->ic : s->oc);
    float total = 0.0f;

    for (s64 n = 0; n < s->batch; n++) {
        float image = 0.0f;
        for (s64 d = 0; d < EXTENT(0); d++) {
            for (s64 h = 0; h < EXTENT(1); h++) {
                float row = 0.0f;
                for (s64 w = 0; w < EXTENT(2); w++)
                    row += load_float(BIAS_SUMS_SRC ? SRC_TYPE : DST_TYPE, tensor,
                                      element_index(strides, n, group, channel, d, h, w));
                image += row;
            }
        }
        total += image;
    }
    return total;
}

KERNEL(THREADS, 4) ref_weights(SHAPE_PARAMS, BUFFER(bias))
{
    const Shape s = shape;
    const s64 weight_count = s.groups * s.oc * s.ic * s.axis[0].kernel_size *
                             s.axis[1].kernel_size * s.axis[2].kernel_size;

    await_previous_launch();
    FOR_EACH_ITEM (item, items) {
        if (BIAS_TYPE != UNDEF && item >= weight_count) {
            const s64 bias = item - weight_count;
            store_float(BIAS_TYPE, ADDRESS(bias), bias,
                        bias_gradient(&s, BIAS_SUMS_SRC ? ADDRESS(src) : ADDRESS(dst), bias));
            continue;
        }
        s64 rest = item;
        const s64 ic = take(&rest, s.ic), oc = take(&rest, s.oc), group = take(&rest, s.groups);
        const s64 kw = take(&rest, s.axis[2].kernel_size), kh = take(&rest, s.axis[1].kernel_size);
        store_float(STORED_TYPE, ADDRESS(weights),
                    weight_index(s.weights, group, oc, ic, rest, kh, kw),
                    weight_gradient(&s, ADDRESS(src), ADDRESS(dst), group, oc, ic, rest, kh, kw));
    }
}
