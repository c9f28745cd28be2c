/* Convoy inside a host that owns its OpenCL objects, on PoCL. */
#define CL_TARGET_OPENCL_VERSION 120
#include "convoy_ocl.h"
#include "support.h"

typedef struct {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cvy_engine_t *engine;
} guest_t;

static guest_t open_guest(cl_command_queue_properties properties)
{
    cl_platform_id platforms[8];
    cl_uint count = 0;
    guest_t g = {};

    ck_assert_int_eq(clGetPlatformIDs(8, platforms, &count), CL_SUCCESS);
    for (cl_uint i = 0; i < count && i < 8 && !g.device; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &g.device, nullptr);
    g.context = clCreateContext(nullptr, 1, &g.device, nullptr, nullptr, nullptr);
    g.queue = clCreateCommandQueue(g.context, g.device, properties, nullptr);
    ck_assert_ptr_nonnull(g.queue);
    ASSERT_OK(cvy_ocl_engine_create(&g.engine, g.context, g.device));
    return g;
}

static void close_guest(guest_t *g)
{
    ck_assert_int_eq(clReleaseCommandQueue(g->queue), CL_SUCCESS);
    ck_assert_int_eq(clReleaseContext(g->context), CL_SUCCESS);
    cvy_engine_destroy(g->engine);
}

static cvy_memory_t upload(const guest_t *g, cvy_md_t md, float *values)
{
    return (cvy_memory_t){
        md, clCreateBuffer(g->context, CL_MEM_COPY_HOST_PTR, cvy_md_size(&md), values, nullptr), 0};
}

START_TEST(an_execution_waits_for_the_hosts_event_and_gives_one)
{
    const cvy_conv_desc_t conv = {.src = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(1, 1, 4)),
                                  .weights = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(1, 1, 2)),
                                  .dst = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(1, 1, 3))};
    const float input[] = {1, 2, 3, 4};
    float output[3] = {};
    guest_t g = open_guest(0);
    const cvy_args_t args = {.src = upload(&g, conv.src, (float[4]){}),
                             .weights = upload(&g, conv.weights, (float[]){10, 1}),
                             .dst = upload(&g, conv.dst, output)};
    cl_command_queue other = clCreateCommandQueue(g.context, g.device, 0, nullptr);
    cl_event ready = clCreateUserEvent(g.context, nullptr);
    cl_event done = nullptr;
    cvy_stream_t *stream = nullptr;
    cvy_pd_t *pd = nullptr;
    cvy_primitive_t *primitive = nullptr;

    ck_assert_int_eq(cvy_engine_info(g.engine)->runtime, CVY_RUNTIME_OCL_CPU);
    ASSERT_OK(cvy_ocl_stream_create(&stream, g.engine, g.queue));
    ASSERT_OK(cvy_pd_create(&pd, g.engine, &conv, nullptr));
    ASSERT_OK(cvy_primitive_create(&primitive, pd));
    ASSERT_OK(cvy_primitive_execute(primitive, stream, &args));
    ASSERT_OK(cvy_stream_wait(stream));

    /* The input arrives only after the call, and every object of ours is gone before it runs. */
    ASSERT_OK(cvy_ocl_primitive_execute(primitive, stream, &args, 1, &ready, &done));
    cvy_primitive_destroy(primitive);
    cvy_pd_destroy(pd);
    cvy_stream_destroy(stream);
    close_guest(&g);
    usleep(50000);
    clEnqueueWriteBuffer(other, args.src.handle, CL_TRUE, 0, sizeof input, input, 0, nullptr,
                         nullptr);
    clSetUserEventStatus(ready, CL_COMPLETE);
    clEnqueueReadBuffer(other, args.dst.handle, CL_TRUE, 0, sizeof output, output, 1, &done,
                        nullptr);
    ck_assert(output[0] == 12 && output[1] == 23 && output[2] == 34);
}

START_TEST(an_unfit_queue_is_refused)
{
    guest_t g = open_guest(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    guest_t other = open_guest(0);
    cvy_stream_t *stream = nullptr;

    ASSERT_FAILS(cvy_ocl_stream_create(&stream, g.engine, g.queue), CVY_INVALID_ARGUMENT,
                 "out-of-order");
    ASSERT_FAILS(cvy_ocl_stream_create(&stream, g.engine, other.queue), CVY_INVALID_ARGUMENT,
                 "another context");
    ASSERT_FAILS(cvy_ocl_stream_create(&stream, g.engine, nullptr), CVY_INVALID_ARGUMENT,
                 "queue is NULL");
    close_guest(&g);
    close_guest(&other);
}

START_TEST(our_own_queue_lies_in_the_engines_context)
{
    guest_t g = open_guest(0);
    cvy_stream_t *stream = nullptr;
    cl_command_queue queue = nullptr;
    cl_context context = nullptr;
    cl_device_id id = nullptr;

    ASSERT_OK(cvy_ocl_engine_context(g.engine, &context, &id));
    ck_assert(context == g.context && id == g.device);
    ASSERT_OK(cvy_stream_create(&stream, g.engine));
    ASSERT_OK(cvy_ocl_stream_native(stream, &queue));
    context = nullptr;
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(void *), &context, nullptr);
    ck_assert(queue != g.queue && context == g.context);
    cvy_stream_destroy(stream);
    close_guest(&g);
}

TESTS(an_execution_waits_for_the_hosts_event_and_gives_one, an_unfit_queue_is_refused,
      our_own_queue_lies_in_the_engines_context)
