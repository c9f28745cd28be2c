/* Runs one convolution, as a program outside the project would. */
#include <convoy.h>
#include <stdio.h>

int main(void)
{
    float x[] = {1, 2, 3, 4};
    float w[] = {10, 1};
    float y[3] = {0};
    const cvy_args_t args = {
        .src = {cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(1, 1, 4)), x, 0},
        .weights = {cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(1, 1, 2)), w, 0},
        .dst = {cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(1, 1, 3)), y, 0}};
    const cvy_conv_desc_t conv = {
        .src = args.src.md, .weights = args.weights.md, .dst = args.dst.md};
    cvy_engine_t *engine = NULL;
    cvy_stream_t *stream = NULL;
    cvy_pd_t *pd = NULL;
    cvy_primitive_t *primitive = NULL;

    if (cvy_engine_create(&engine, NULL) || cvy_stream_create(&stream, engine) ||
        cvy_pd_create(&pd, engine, &conv, NULL) || cvy_primitive_create(&primitive, pd) ||
        cvy_primitive_execute(primitive, stream, &args))
        puts(cvy_last_error());
    cvy_primitive_destroy(primitive);
    cvy_pd_destroy(pd);
    cvy_stream_destroy(stream);
    cvy_engine_destroy(engine);
    return y[0] != 12 || y[1] != 23 || y[2] != 34;
}
