/* ONNX's QLinearConv on the CPU: u8 activations with zero points, s8 weights with a scale for each
 * output channel, and an s32 bias. The weights are packed before the input's length is known. */
#include "example.h"

enum { CHANNELS = 2, LENGTH = 4 };

static cvy_conv_desc_t describe(int64_t length)
{
    return (cvy_conv_desc_t){
        .src = cvy_md(CVY_U8, CVY_CHANNELS_FIRST, CVY_DIMS(1, 1, length)),
        .weights = cvy_md(CVY_S8, CVY_ANY, CVY_DIMS(CHANNELS, 1, 3)),
        .bias = cvy_md(CVY_S32, CVY_CHANNELS_FIRST, CVY_DIMS(CHANNELS)),
        .dst = cvy_md(CVY_U8, CVY_CHANNELS_FIRST, CVY_DIMS(1, CHANNELS, length)),
        .pad_begin = {1},
        .pad_end = {1},
    };
}

int main(void)
{
    uint8_t x[LENGTH] = {102, 104, 108, 116}; /* 1, 2, 4 and 8 */
    float x_scale = 0.5F;
    uint8_t x_zero_point = 100;
    int8_t w[CHANNELS][3] = {{4, 4, 4}, {-8, 0, 8}}; /* a sum and a difference */
    float w_scale[CHANNELS] = {0.25F, 0.125F};
    int32_t bias[CHANNELS] = {80, 0}; /* 10 and 0, in units of x_scale * w_scale */
    uint8_t y[CHANNELS][LENGTH];
    float y_scale = 0.25F;
    uint8_t y_zero_point = 128;

    const cvy_attr_t attr = {
        .src_scale = {.dtype = CVY_F32},
        .weights_scale = {.dtype = CVY_F32, .mask = 1},
        .dst_scale = {.dtype = CVY_F32},
        .src_zero_point = {.dtype = CVY_U8},
        .dst_zero_point = {.dtype = CVY_U8},
    };
    cvy_engine_t *engine = nullptr;
    cvy_stream_t *stream = nullptr;
    cvy_conv_desc_t conv = describe(0);
    cvy_md_t form;

    check(cvy_engine_create(&engine, nullptr));
    check(cvy_stream_create(&stream, engine));
    check(cvy_conv_weights_md(&form, engine, &conv, &attr));

    const cvy_memory_t weights = pack_weights(engine, stream, form, w);
    cvy_pd_t *pd = nullptr;
    cvy_primitive_t *primitive = nullptr;

    conv = describe(LENGTH);
    conv.weights = form;
    check(cvy_pd_create(&pd, engine, &conv, &attr));
    check(cvy_primitive_create(&primitive, pd));

    /* On the CPU a handle is any pointer. */
#define ARGUMENT(arg, pointer)                                                                     \
    {                                                                                              \
        .md = cvy_pd_md(pd, arg), .handle = (pointer)                                              \
    }
    const cvy_args_t args = {
        .src = ARGUMENT(CVY_ARG_SRC, x),
        .weights = weights,
        .bias = ARGUMENT(CVY_ARG_BIAS, bias),
        .dst = ARGUMENT(CVY_ARG_DST, y),
        .src_scale = ARGUMENT(CVY_ARG_SRC_SCALE, &x_scale),
        .weights_scale = ARGUMENT(CVY_ARG_WEIGHTS_SCALE, w_scale),
        .dst_scale = ARGUMENT(CVY_ARG_DST_SCALE, &y_scale),
        .src_zero_point = ARGUMENT(CVY_ARG_SRC_ZERO_POINT, &x_zero_point),
        .dst_zero_point = ARGUMENT(CVY_ARG_DST_ZERO_POINT, &y_zero_point),
    };

    check(cvy_primitive_execute(primitive, stream, &args));
    for (int c = 0; c < CHANNELS; c++) {
        for (int i = 0; i < LENGTH; i++)
            printf("%g%c", y_scale * (float)(y[c][i] - y_zero_point), i + 1 < LENGTH ? ' ' : '\n');
    }

    cvy_buffer_destroy(engine, weights.handle);
    cvy_primitive_destroy(primitive);
    cvy_pd_destroy(pd);
    cvy_stream_destroy(stream);
    cvy_engine_destroy(engine);
    return EXIT_SUCCESS;
}
