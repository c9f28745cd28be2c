/* The calls of convoy_cuda.h, convoy_hip.h and convoy_ocl.h. */
#include "common/md.h"
#include "gpu/runtime/driver.h"
#include "gpu/runtime/opencl.h"

#include "convoy_cuda.h"
#include "convoy_hip.h"
#include "convoy_ocl.h"

static cvy_status_t expect_runtime(const cvy_engine_t *engine, cvy_dialect_t dialect)
{
    static const char *const names[] = {
        [CVY_DIALECT_OPENCL] = "OpenCL", [CVY_DIALECT_CUDA] = "CUDA", [CVY_DIALECT_HIP] = "HIP"};

    EXPECT_GIVEN(engine);
    EXPECT(engine->info.kind == CVY_GPU, "the engine is the CPU's, expected %s", names[dialect]);
    EXPECT(cvy_gpu_traits(engine)->dialect == dialect, "the engine's runtime is %s, expected %s",
           names[cvy_gpu_traits(engine)->dialect], names[dialect]);
    return CVY_SUCCESS;
}

static cvy_status_t wrap_context(cvy_engine_t **engine, cvy_runtime_t runtime, void *context,
                                 void *device)
{
    const cvy_engine_desc_t desc = {.kind = CVY_GPU, .runtime = runtime};
    const cvy_host_device_t host = {context, device};

    EXPECT_GIVEN(engine);
    *engine = nullptr;
    EXPECT_GIVEN(context);
    EXPECT(device || runtime == CVY_RUNTIME_CUDA, "device is NULL");
    return cvy_engine_open(engine, &desc, host);
}

static cvy_status_t wrap_queue(cvy_stream_t **stream, cvy_engine_t *engine, cvy_dialect_t dialect,
                               void *queue)
{
    EXPECT_GIVEN(stream);
    *stream = nullptr;
    TRY(expect_runtime(engine, dialect));
    return cvy_stream_open(stream, engine, &queue);
}

static cvy_status_t expect_stream(const cvy_stream_t *stream, cvy_dialect_t dialect)
{
    EXPECT_GIVEN(stream);
    return expect_runtime(stream->engine, dialect);
}

cvy_status_t cvy_cuda_engine_create(cvy_engine_t **engine, struct CUctx_st *context)
{
    return wrap_context(engine, CVY_RUNTIME_CUDA, context, nullptr);
}

cvy_status_t cvy_cuda_engine_context(const cvy_engine_t *engine, struct CUctx_st **context)
{
    EXPECT_GIVEN(context);
    TRY(expect_runtime(engine, CVY_DIALECT_CUDA));
    *context = ((const cvy_driver_t *)device_of(engine)->state)->context;
    return CVY_SUCCESS;
}

cvy_status_t cvy_cuda_stream_create(cvy_stream_t **stream, cvy_engine_t *engine,
                                    struct CUstream_st *native)
{
    return wrap_queue(stream, engine, CVY_DIALECT_CUDA, native);
}

cvy_status_t cvy_cuda_stream_native(const cvy_stream_t *stream, struct CUstream_st **native)
{
    EXPECT_GIVEN(native);
    TRY(expect_stream(stream, CVY_DIALECT_CUDA));
    *native = stream->queue;
    return CVY_SUCCESS;
}

cvy_status_t cvy_hip_stream_create(cvy_stream_t **stream, cvy_engine_t *engine,
                                   struct ihipStream_t *native)
{
    return wrap_queue(stream, engine, CVY_DIALECT_HIP, native);
}

cvy_status_t cvy_hip_stream_native(const cvy_stream_t *stream, struct ihipStream_t **native)
{
    EXPECT_GIVEN(native);
    TRY(expect_stream(stream, CVY_DIALECT_HIP));
    *native = stream->queue;
    return CVY_SUCCESS;
}

cvy_status_t cvy_ocl_engine_create(cvy_engine_t **engine, cl_context context, cl_device_id device)
{
    return wrap_context(engine, CVY_RUNTIME_OCL, context, device);
}

cvy_status_t cvy_ocl_engine_context(const cvy_engine_t *engine, cl_context *context,
                                    cl_device_id *device)
{
    EXPECT_GIVEN(context);
    EXPECT_GIVEN(device);
    TRY(expect_runtime(engine, CVY_DIALECT_OPENCL));
    const cvy_opencl_t *cl = device_of(engine)->state;

    *context = cl->context;
    *device = cl->device;
    return CVY_SUCCESS;
}

cvy_status_t cvy_ocl_stream_create(cvy_stream_t **stream, cvy_engine_t *engine,
                                   cl_command_queue queue)
{
    return wrap_queue(stream, engine, CVY_DIALECT_OPENCL, queue);
}

cvy_status_t cvy_ocl_stream_native(const cvy_stream_t *stream, cl_command_queue *queue)
{
    EXPECT_GIVEN(queue);
    TRY(expect_stream(stream, CVY_DIALECT_OPENCL));
    *queue = stream->queue;
    return CVY_SUCCESS;
}

cvy_status_t cvy_ocl_primitive_execute(const cvy_primitive_t *primitive, cvy_stream_t *stream,
                                       const cvy_args_t *args, cl_uint count, const cl_event *after,
                                       cl_event *done)
{
    if (done)
        *done = nullptr;
    TRY(expect_stream(stream, CVY_DIALECT_OPENCL));
    TRY(cvy_gpu_check_process());
    EXPECT(count == 0 || after, "after is NULL, expected %u events", count);
    const cvy_opencl_t *cl = opencl_of(stream);

    if (count)
        TRY(OPENCL_CALL(cl, EnqueueBarrierWithWaitList, stream->queue, count, after, nullptr));
    TRY(cvy_primitive_execute(primitive, stream, args));
    if (!done)
        return CVY_SUCCESS;
    TRY(OPENCL_CALL(cl, EnqueueMarkerWithWaitList, stream->queue, 0, nullptr, done));
    /* Another queue may wait for an event only once its own queue has been flushed. */
    cl->Flush(stream->queue);
    return CVY_SUCCESS;
}
