/* The first pass of backward-weights for any shape. A thread sums one tap and input channel, for
 * OUTPUTS output channels, over one split of dst's pixels. */

DEVICE s64 position_at(Run outputs, s64 o)
{
    return outputs.position + (o - outputs.first) * outputs.advance;
}

KERNEL(THREADS, 4)
direct_weights(const Shape shape, const s64 items, const s64 split_pixels, BUFFER(src), BUFFER(dst),
               BUFFER(sums))
{
    const Shape s = shape;
    const s64 pixels = s.batch * s.axis[0].out * s.axis[1].out * s.axis[2].out;

    await_previous_launch();
    FOR_EACH_ITEM (item, items) {
        s64 split = item;
        const s64 ic = take(&split, s.ic);
        const s64 first_oc = take(&split, (s.oc + OUTPUTS - 1) / OUTPUTS) * OUTPUTS;
        const s64 first_sum = (split * s.oc + first_oc) * s.ic + ic;
        const s64 group = take(&split, s.groups), kw = take(&split, s.axis[2].kernel_size);
        const s64 kh = take(&split, s.axis[1].kernel_size),
                  kd = take(&split, s.axis[0].kernel_size);
        const Run d = outputs_of(s.axis[0], kd), h = outputs_of(s.axis[1], kh);
        const Run w = outputs_of(s.axis[2], kw);
        const s64 end = min(pixels, (split + 1) * split_pixels);
        float sum[OUTPUTS] = {0.0f};

        for (s64 pixel = split * split_pixels; pixel < end;) {
            s64 n = pixel;
            const s64 first = take(&n, s.axis[2].out), oh = take(&n, s.axis[1].out);
            const s64 od = take(&n, s.axis[0].out), count = min(end - pixel, s.axis[2].out - first);
            pixel += count;
            if (od < d.first || od >= d.end || oh < h.first || oh >= h.end)
                continue;
            for (s64 ow = max(first, w.first); ow < min(first + count, w.end); ow++) {
                const float x = load_float(SRC_TYPE, ADDRESS(src),
                                           element_index(s.src, n, group, ic, position_at(d, od),
                                                         position_at(h, oh), position_at(w, ow)));
                UNROLL
                for (int j = 0; j < OUTPUTS; j++) {
                    const s64 oc = min(first_oc + j, s.oc - 1);
                    const s64 y = element_index(s.dst, n, group, oc, od, oh, ow);
                    sum[j] = fmaf(x, load_float(DST_TYPE, ADDRESS(dst), y), sum[j]);
                }
            }
        }
        UNROLL
        for (int j = 0; j < OUTPUTS; j++)
            if (first_oc + j < s.oc)
                store_float(F32, ADDRESS(sums), first_sum + j * s.ic, sum[j]);
    }
}
