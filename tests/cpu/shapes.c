#include "shapes.h"

layer_t shaped_layer(shape_t s, cvy_prop_t prop, cvy_algorithm_t algorithm)
{
    const int64_t reach = (s.kernel - 1) * (s.dilation + 1);
    layer_t layer = {
        .conv = {.prop = prop,
                 .algorithm = algorithm,
                 .src = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, s.groups * s.ic)),
                 .weights = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(s.groups, s.oc, s.ic)),
                 .dst = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, s.groups * s.oc))}};
    cvy_conv_desc_t *conv = &layer.conv;

    for (int i = 0; i < s.axes; i++) {
        conv->src.dims[conv->src.ndims++] = s.size;
        conv->weights.dims[conv->weights.ndims++] = s.kernel;
        conv->dst.dims[conv->dst.ndims++] = div_up(s.size, s.stride);
        conv->strides[i] = s.stride;
        conv->dilations[i] = s.dilation;
        conv->pad_begin[i] = reach / 2;
        conv->pad_end[i] = reach - reach / 2;
    }
    return layer;
}

device_t open_cpu(int threads)
{
    device_t cpu = {};

    ASSERT_OK(cvy_engine_create(&cpu.engine, &(cvy_engine_desc_t){.threads = threads}));
    ASSERT_OK(cvy_stream_create(&cpu.stream, cpu.engine));
    return cpu;
}

void close_cpu(device_t cpu)
{
    cvy_stream_destroy(cpu.stream);
    cvy_engine_destroy(cpu.engine);
}
