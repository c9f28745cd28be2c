/* The bias gradient's partial sums: a thread adds up one channel over one split of the pixels. */

typedef struct {
    s64 items, groups, channels, pixels, split_pixels, size[3];
    s64 batch_stride, group_stride, channel_stride, axis_stride[3];
} BiasArgs;

KERNEL(THREADS, 1) gradient_bias(BUFFER(tensor), BUFFER(partials), const BiasArgs a)
{
    await_previous_launch();
    FOR_EACH_ITEM (item, a.items) {
        s64 split = item;
        const s64 channel = take(&split, a.channels), group = take(&split, a.groups);
        const s64 end = min(a.pixels, (split + 1) * a.split_pixels);
        float sum = 0.0f;

        for (s64 pixel = split * a.split_pixels; pixel < end;) {
            s64 n = pixel;
            const s64 w = take(&n, a.size[2]), h = take(&n, a.size[1]), d = take(&n, a.size[0]);
            const s64 count = min(end - pixel, a.size[2] - w);
            const s64 row = n * a.batch_stride + group * a.group_stride +
                            channel * a.channel_stride + d * a.axis_stride[0] +
                            h * a.axis_stride[1];
            for (s64 i = w; i < w + count; i++)
                sum += load_float(TYPE, ADDRESS(tensor), row + i * a.axis_stride[2]);
            pixel += count;
        }
        store_float(F32, ADDRESS(partials), item, sum);
    }
}
