/* A 3x3 convolution with a fused ReLU, on the CPU, or with the argument `gpu` on a GPU. */
#include <string.h>

#include "example.h"

enum { SIZE = 4 };

int main(int argc, char **argv)
{
    const float image[SIZE][SIZE] = {{0, 0, 9, 9}, {0, 0, 9, 9}, {0, 0, 9, 9}, {0, 0, 9, 9}};
    const float sobel[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
    float edges[SIZE][SIZE];

    const int on_gpu = argc > 1 && strcmp(argv[1], "gpu") == 0;
    cvy_engine_t *engine = nullptr;
    cvy_stream_t *stream = nullptr;

    check(cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = on_gpu ? CVY_GPU : CVY_CPU}));
    check(cvy_stream_create(&stream, engine));

    /* Describe it, and leave the weights' layout to the library. */
    const cvy_conv_desc_t conv = {
        .src = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 1, SIZE, SIZE)),
        .weights = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(1, 1, 3, 3)),
        .dst = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 1, SIZE, SIZE)),
        .pad_begin = {1, 1},
        .pad_end = {1, 1},
    };
    const cvy_attr_t attr = {.post_ops = &(cvy_post_op_t){.kind = CVY_RELU}, .post_op_count = 1};
    cvy_pd_t *pd = nullptr;
    cvy_primitive_t *primitive = nullptr;

    check(cvy_pd_create(&pd, engine, &conv, &attr));
    check(cvy_primitive_create(&primitive, pd));

    const cvy_args_t args = {
        .src = new_memory(engine, stream, conv.src, image),
        .weights = pack_weights(engine, stream, cvy_pd_md(pd, CVY_ARG_WEIGHTS), sobel),
        .dst = new_memory(engine, stream, conv.dst, nullptr),
    };

    check(cvy_primitive_execute(primitive, stream, &args));
    check(cvy_buffer_read(stream, args.dst.handle, 0, edges, sizeof edges));
    printf("%s on %s\n", cvy_pd_name(pd), cvy_engine_info(engine)->device);
    for (int y = 0; y < SIZE; y++)
        printf("%g %g %g %g\n", edges[y][0], edges[y][1], edges[y][2], edges[y][3]);

    cvy_buffer_destroy(engine, args.src.handle);
    cvy_buffer_destroy(engine, args.weights.handle);
    cvy_buffer_destroy(engine, args.dst.handle);
    cvy_primitive_destroy(primitive);
    cvy_pd_destroy(pd);
    cvy_stream_destroy(stream);
    cvy_engine_destroy(engine);
    return EXIT_SUCCESS;
}
