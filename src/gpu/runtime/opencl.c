/* OpenCL 1.2, through the ICD loader. */
#include "gpu/runtime/opencl.h"

#include <CL/cl_ext.h>
#include <pthread.h>

#include "common/md.h"
#include "common/os.h"
#include "gpu/runtime/library.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64 };

/* NVIDIA reports 48 KB of local memory, which binds only arguments; measured on an H200. */
enum { HOPPER_STATIC_LOCAL_BYTES = 224 * 1024 };

cvy_status_t cvy_opencl_check(cl_int error, const char *call)
{
    if (error == CL_SUCCESS)
        return CVY_SUCCESS;
    if (error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY)
        return FAIL(CVY_OUT_OF_MEMORY, "cl%s is out of memory (OpenCL error %d)", call, error);
    return FAIL(CVY_RUNTIME_ERROR, "cl%s failed with OpenCL error %d", call, error);
}

#define QUERY(cl, what, value)                                                                     \
    OPENCL_CALL(cl, GetDeviceInfo, (cl)->device, what, sizeof(value), &(value), nullptr)

/* Devices of one type are numbered across the platforms. */
static cvy_status_t find_device(cvy_opencl_t *cl, bool cpu, int index)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;
    int seen = 0;

    if (cl->GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        return FAIL(CVY_NO_DEVICE, "the ICD loader finds no driver");
    for (int i = 0; i < min64(platform_count, MAX_PLATFORMS); i++) {
        cl_device_id devices[MAX_DEVICES];
        cl_uint count = 0;

        if (cl->GetDeviceIDs(platforms[i], cpu ? CL_DEVICE_TYPE_CPU : CL_DEVICE_TYPE_GPU,
                             MAX_DEVICES, devices, &count) != CL_SUCCESS)
            continue;
        const int listed = (int)min64(count, MAX_DEVICES);

        if (index < seen + listed) {
            cl->device = devices[index - seen];
            return CVY_SUCCESS;
        }
        seen += listed;
    }
    return FAIL(CVY_NO_DEVICE, "no %s device %d among %d", cpu ? "CPU" : "GPU", index, seen);
}

/* 0 without cl_nv_device_attribute_query, where the queries fail. */
static int compute_capability(const cvy_opencl_t *cl)
{
    cl_uint major = 0;
    cl_uint minor = 0;

    cl->GetDeviceInfo(cl->device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, sizeof major, &major,
                      nullptr);
    cl->GetDeviceInfo(cl->device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, sizeof minor, &minor,
                      nullptr);
    return (int)(major * 10 + minor);
}

static cvy_status_t describe(cvy_opencl_t *cl, cvy_gpu_device_t *device)
{
    char driver[256] = "";
    char version[256] = "";
    cl_device_type type = 0;
    cl_uint units = 0;
    size_t threads = 0;
    cl_ulong local_bytes = 0;
    cl_ulong cache_bytes = 0;
    cl_device_fp_config arithmetic = 0;

    TRY(QUERY(cl, CL_DEVICE_NAME, device->name));
    TRY(QUERY(cl, CL_DEVICE_GLOBAL_MEM_SIZE, device->memory_bytes));
    TRY(QUERY(cl, CL_DEVICE_MAX_MEM_ALLOC_SIZE, device->max_buffer_bytes));
    TRY(QUERY(cl, CL_DRIVER_VERSION, driver));
    TRY(QUERY(cl, CL_DEVICE_VERSION, version));
    TRY(QUERY(cl, CL_DEVICE_TYPE, type));
    TRY(QUERY(cl, CL_DEVICE_MAX_COMPUTE_UNITS, units));
    TRY(QUERY(cl, CL_DEVICE_MAX_WORK_GROUP_SIZE, threads));
    TRY(QUERY(cl, CL_DEVICE_LOCAL_MEM_SIZE, local_bytes));
    TRY(QUERY(cl, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, cache_bytes));
    TRY(QUERY(cl, CL_DEVICE_SINGLE_FP_CONFIG, arithmetic));

    const int sm = compute_capability(cl);

    device->traits = (cvy_gpu_traits_t){
        .dialect = CVY_DIALECT_OPENCL,
        .sm = sm,
        .is_cpu = (type & CL_DEVICE_TYPE_CPU) != 0,
        .units = (int)units,
        .max_threads = (int)threads,
        .max_shared_bytes =
            sm == 90 ? HOPPER_STATIC_LOCAL_BYTES : (int)min64((int64_t)local_bytes, INT32_MAX),
        .l2_bytes = (int64_t)cache_bytes,
    };
    /* Without -w, some compilers print their warnings. Division is exact by default under CUDA. */
    cl->options = arithmetic & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                      ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                      : "-cl-std=CL1.2 -w";
    device->kind = device->traits.is_cpu ? CVY_RUNTIME_OCL_CPU : CVY_RUNTIME_OCL;
    cvy_text_append(&device->identity, "%s\n%s\n%s\n%s", device->name, version, driver,
                    cl->options);
    return device->identity.status;
}

static cvy_status_t open_device(cvy_gpu_device_t *device, int index)
{
    static const char *const files[] = {"libOpenCL.so.1", nullptr};
    static const cvy_symbol_t symbols[] = {
#define X(name) {"cl" #name, offsetof(cvy_opencl_t, name)},
        CVY_OPENCL_FUNCTIONS(X)
#undef X
    };
    /* PoCL and some ICD loaders race when two threads make their first call. */
    static pthread_mutex_t discovery = PTHREAD_MUTEX_INITIALIZER;
    cvy_opencl_t *cl = device->state = cvy_alloc(sizeof *cl);
    cl_int error = CL_SUCCESS;

    if (!cl)
        return CVY_OUT_OF_MEMORY;
    TRY(cvy_library_load(files, symbols, COUNT_OF(symbols), cl));
    if (device->host.context) {
        TRY(OPENCL_CALL(cl, RetainContext, device->host.context));
        cl->context = device->host.context;
        cl->device = device->host.device;
        return describe(cl, device);
    }
    pthread_mutex_lock(&discovery);
    const cvy_status_t found = find_device(cl, device->kind == CVY_RUNTIME_OCL_CPU, index);
    pthread_mutex_unlock(&discovery);
    TRY(found);
    TRY(describe(cl, device));
    cl->context = cl->CreateContext(nullptr, 1, &cl->device, nullptr, nullptr, &error);
    return cvy_opencl_check(error, "CreateContext");
}

static void close_device(cvy_gpu_device_t *device)
{
    cvy_opencl_t *cl = device->state;

    if (cl->context)
        cl->ReleaseContext(cl->context);
    cvy_free(cl);
}

static cvy_status_t allocate(const cvy_gpu_device_t *device, size_t bytes, void **handle)
{
    const cvy_opencl_t *cl = device->state;
    cl_int error = CL_SUCCESS;

    *handle = cl->CreateBuffer(cl->context, CL_MEM_READ_WRITE, bytes, nullptr, &error);
    if (error == CL_INVALID_BUFFER_SIZE)
        return FAIL(CVY_OUT_OF_MEMORY, "%zu bytes exceed the largest buffer, of %" PRIu64, bytes,
                    device->max_buffer_bytes);
    return cvy_opencl_check(error, "CreateBuffer");
}

static void release(const cvy_gpu_device_t *device, void *handle)
{
    const cvy_opencl_t *cl = device->state;

    cl->ReleaseMemObject(handle);
}

static cvy_status_t adopt_queue(const cvy_opencl_t *cl, cl_command_queue queue)
{
    cl_context context = nullptr;
    cl_device_id device = nullptr;
    cl_command_queue_properties properties = 0;

    EXPECT_GIVEN(queue);
    TRY(OPENCL_CALL(cl, GetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, sizeof(void *), &context,
                    nullptr));
    TRY(OPENCL_CALL(cl, GetCommandQueueInfo, queue, CL_QUEUE_DEVICE, sizeof(void *), &device,
                    nullptr));
    TRY(OPENCL_CALL(cl, GetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, sizeof properties,
                    &properties, nullptr));
    EXPECT(context == cl->context && device == cl->device,
           "queue is on another context or device, expected the engine's");
    EXPECT(!(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
           "queue is out-of-order, expected an in-order one");
    return OPENCL_CALL(cl, RetainCommandQueue, queue);
}

static cvy_status_t open_stream(cvy_stream_t *stream)
{
    const cvy_opencl_t *cl = opencl_of(stream);
    cl_int error = CL_SUCCESS;

    if (stream->is_hosts)
        return adopt_queue(cl, stream->queue);
    stream->queue = cl->CreateCommandQueue(cl->context, cl->device, 0, &error);
    return cvy_opencl_check(error, "CreateCommandQueue");
}

static void close_stream(cvy_stream_t *stream)
{
    /* PoCL crashes if the process exits while it compiles a queued kernel. */
    if (!stream->is_hosts)
        opencl_of(stream)->Finish(stream->queue);
    opencl_of(stream)->ReleaseCommandQueue(stream->queue);
}

static cvy_status_t wait_for(cvy_stream_t *stream)
{
    return OPENCL_CALL(opencl_of(stream), Finish, stream->queue);
}

static cvy_status_t write_buffer(cvy_stream_t *stream, cvy_place_t to, const void *host,
                                 size_t bytes)
{
    TRY(OPENCL_CALL(opencl_of(stream), EnqueueWriteBuffer, stream->queue, to.handle, CL_TRUE,
                    to.offset, bytes, host, 0, nullptr, nullptr));
    /* A blocking write may return as soon as `host` is copied, before other queues can see it. */
    return wait_for(stream);
}

static cvy_status_t read_buffer(cvy_stream_t *stream, cvy_place_t from, void *host, size_t bytes)
{
    return OPENCL_CALL(opencl_of(stream), EnqueueReadBuffer, stream->queue, from.handle, CL_TRUE,
                       from.offset, bytes, host, 0, nullptr, nullptr);
}

static cvy_status_t time_work(cvy_stream_t *stream, cvy_status_t (*work)(void *context),
                              void *context, int rounds, double *ms)
{
    TRY(wait_for(stream));
    for (int round = 0; round < rounds; round++) {
        const double start = cvy_os_milliseconds();

        TRY(work(context));
        TRY(wait_for(stream));
        ms[round] = cvy_os_milliseconds() - start;
    }
    return CVY_SUCCESS;
}

const cvy_gpu_runtime_t cvy_gpu_opencl = {
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .wait = wait_for,
    .write = write_buffer,
    .read = read_buffer,
    .time = time_work,
    .build = cvy_opencl_build,
    .load = cvy_opencl_load,
    .unload = cvy_opencl_unload,
    .launch = cvy_opencl_launch,
};
