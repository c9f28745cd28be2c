/* OpenCL 1.2, through the ICD loader. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <pthread.h>
#include <time.h>

#include "gpu/runtime/library.h"
#include "gpu/runtime/runtime.h"

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(GetPlatformIDs) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateContext) X(ReleaseContext)          \
    X(CreateCommandQueue) X(ReleaseCommandQueue) X(Finish) X(CreateBuffer) X(ReleaseMemObject)     \
    X(EnqueueWriteBuffer) X(EnqueueReadBuffer) X(CreateProgramWithSource) X(BuildProgram)          \
    X(GetProgramBuildInfo) X(ReleaseProgram) X(CreateKernel) X(ReleaseKernel) X(SetKernelArg)      \
    X(EnqueueNDRangeKernel)
/* clang-format on */

typedef struct {
#define X(name) __typeof__ (&cl##name)(name);
    FUNCTIONS(X)
#undef X
    cl_device_id device;
    cl_context context;
    const char *options;
} opencl_t;

typedef struct {
    cl_kernel kernel;
    pthread_mutex_t lock; /* a cl_kernel holds its arguments until it is enqueued */
} program_t;

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64 };

/* NVIDIA reports 48 KB of local memory, which binds only arguments; measured on an H200. */
enum { HOPPER_STATIC_LOCAL_BYTES = 224 * 1024 };

static const opencl_t *opencl_of(const cvy_stream_t *stream)
{
    return device_of(stream->engine)->state;
}

static cvy_status_t check(cl_int error, const char *call)
{
    if (error == CL_SUCCESS)
        return CVY_SUCCESS;
    if (error == CL_MEM_OBJECT_ALLOCATION_FAILURE || error == CL_OUT_OF_HOST_MEMORY)
        return FAIL(CVY_OUT_OF_MEMORY, "cl%s is out of memory (OpenCL error %d)", call, error);
    return FAIL(CVY_RUNTIME_ERROR, "cl%s failed with OpenCL error %d", call, error);
}

#define CALL(cl, name, ...) check((cl)->name(__VA_ARGS__), #name)
#define QUERY(cl, what, value)                                                                     \
    CALL(cl, GetDeviceInfo, (cl)->device, what, sizeof(value), &(value), NULL)

/* Devices of one type are numbered across the platforms. */
static cvy_status_t find_device(opencl_t *cl, bool cpu, int index)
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
static int compute_capability(const opencl_t *cl)
{
    cl_uint major = 0;
    cl_uint minor = 0;

    cl->GetDeviceInfo(cl->device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, sizeof major, &major,
                      NULL);
    cl->GetDeviceInfo(cl->device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, sizeof minor, &minor,
                      NULL);
    return (int)(major * 10 + minor);
}

static cvy_status_t describe(opencl_t *cl, cvy_gpu_device_t *device)
{
    cl_device_type type = 0;
    cl_uint units = 0;
    size_t threads = 0;
    cl_ulong local_bytes = 0;
    cl_ulong cache_bytes = 0;
    cl_device_fp_config arithmetic = 0;

    TRY(QUERY(cl, CL_DEVICE_NAME, device->name));
    TRY(QUERY(cl, CL_DEVICE_GLOBAL_MEM_SIZE, device->memory_bytes));
    TRY(QUERY(cl, CL_DEVICE_MAX_MEM_ALLOC_SIZE, device->max_buffer_bytes));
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
    return CVY_SUCCESS;
}

static cvy_status_t open_device(cvy_gpu_device_t *device, int index)
{
    static const char *const files[] = {"libOpenCL.so.1", NULL};
    static const cvy_symbol_t symbols[] = {
#define X(name) {"cl" #name, offsetof(opencl_t, name)},
        FUNCTIONS(X)
#undef X
    };
    /* PoCL and some ICD loaders race when two threads make their first call. */
    static pthread_mutex_t discovery = PTHREAD_MUTEX_INITIALIZER;
    opencl_t *cl = device->state = cvy_alloc(sizeof *cl);
    cl_int error = CL_SUCCESS;

    if (!cl)
        return CVY_OUT_OF_MEMORY;
    TRY(cvy_library_load(files, symbols, COUNT_OF(symbols), cl));
    pthread_mutex_lock(&discovery);
    const cvy_status_t found = find_device(cl, device->kind == CVY_RUNTIME_OCL_CPU, index);
    pthread_mutex_unlock(&discovery);
    TRY(found);
    TRY(describe(cl, device));
    cl->context = cl->CreateContext(NULL, 1, &cl->device, NULL, NULL, &error);
    return check(error, "CreateContext");
}

static void close_device(cvy_gpu_device_t *device)
{
    opencl_t *cl = device->state;

    if (cl->context)
        cl->ReleaseContext(cl->context);
    cvy_free(cl);
}

static cvy_status_t allocate(const cvy_gpu_device_t *device, size_t bytes, void **handle)
{
    const opencl_t *cl = device->state;
    cl_int error = CL_SUCCESS;

    *handle = cl->CreateBuffer(cl->context, CL_MEM_READ_WRITE, bytes, NULL, &error);
    if (error == CL_INVALID_BUFFER_SIZE)
        return FAIL(CVY_OUT_OF_MEMORY, "%zu bytes exceed the largest buffer, of %" PRIu64, bytes,
                    device->max_buffer_bytes);
    return check(error, "CreateBuffer");
}

static void release(const cvy_gpu_device_t *device, void *handle)
{
    const opencl_t *cl = device->state;

    cl->ReleaseMemObject(handle);
}

static cvy_status_t open_stream(cvy_stream_t *stream)
{
    const opencl_t *cl = opencl_of(stream);
    cl_int error = CL_SUCCESS;

    stream->queue = cl->CreateCommandQueue(cl->context, cl->device, 0, &error);
    return check(error, "CreateCommandQueue");
}

static void close_stream(cvy_stream_t *stream)
{
    /* PoCL crashes if the process exits while it compiles a queued kernel. */
    opencl_of(stream)->Finish(stream->queue);
    opencl_of(stream)->ReleaseCommandQueue(stream->queue);
}

static cvy_status_t wait_for(cvy_stream_t *stream)
{
    return CALL(opencl_of(stream), Finish, stream->queue);
}

static cvy_status_t write_buffer(cvy_stream_t *stream, cvy_place_t to, const void *host,
                                 size_t bytes)
{
    TRY(CALL(opencl_of(stream), EnqueueWriteBuffer, stream->queue, to.handle, CL_TRUE, to.offset,
             bytes, host, 0, NULL, NULL));
    /* A blocking write may return as soon as `host` is copied, before other queues can see it. */
    return wait_for(stream);
}

static cvy_status_t read_buffer(cvy_stream_t *stream, cvy_place_t from, void *host, size_t bytes)
{
    return CALL(opencl_of(stream), EnqueueReadBuffer, stream->queue, from.handle, CL_TRUE,
                from.offset, bytes, host, 0, NULL, NULL);
}

static double now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static cvy_status_t time_work(cvy_stream_t *stream, cvy_status_t (*work)(void *context),
                              void *context, int rounds, double *ms)
{
    TRY(wait_for(stream));
    for (int round = 0; round < rounds; round++) {
        const double start = now_ms();

        TRY(work(context));
        TRY(wait_for(stream));
        ms[round] = now_ms() - start;
    }
    return CVY_SUCCESS;
}

static cvy_status_t fail_with_log(const opencl_t *cl, cl_program program, const char *entry)
{
    size_t size = 0;

    TRY(CALL(cl, GetProgramBuildInfo, program, cl->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size));
    char *log = cvy_alloc(size + 1);

    if (!log)
        return CVY_OUT_OF_MEMORY;
    cl->GetProgramBuildInfo(program, cl->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    cvy_set_error("kernel %s does not compile:\n%s", entry, log);
    cvy_free(log);
    return CVY_COMPILE_ERROR;
}

static cvy_status_t build_kernel(const opencl_t *cl, cl_program program, const char *entry,
                                 cl_kernel *kernel)
{
    cl_int error = cl->BuildProgram(program, 1, &cl->device, cl->options, NULL, NULL);

    /* NVIDIA answers CL_INVALID_BINARY when its assembler refuses the PTX. */
    if (error == CL_BUILD_PROGRAM_FAILURE || error == CL_INVALID_BINARY)
        return fail_with_log(cl, program, entry);
    TRY(check(error, "BuildProgram"));
    *kernel = cl->CreateKernel(program, entry, &error);
    return check(error, "CreateKernel");
}

static cvy_status_t build(const cvy_gpu_device_t *device, const char *source, const char *entry,
                          int dynamic_shared_bytes, void **result)
{
    const opencl_t *cl = device->state;
    program_t *program = cvy_alloc(sizeof *program);
    cl_int error = CL_SUCCESS;

    (void)dynamic_shared_bytes;
    if (!program)
        return CVY_OUT_OF_MEMORY;
    cl_program text = cl->CreateProgramWithSource(cl->context, 1, &source, NULL, &error);
    cvy_status_t status = check(error, "CreateProgramWithSource");

    if (status == CVY_SUCCESS) {
        status = build_kernel(cl, text, entry, &program->kernel);
        cl->ReleaseProgram(text); /* the kernel keeps it */
    }
    if (status != CVY_SUCCESS) {
        cvy_free(program);
        return status;
    }
    pthread_mutex_init(&program->lock, NULL);
    *result = program;
    return CVY_SUCCESS;
}

static void unload(const cvy_gpu_device_t *device, void *handle)
{
    const opencl_t *cl = device->state;
    program_t *program = handle;

    cl->ReleaseKernel(program->kernel);
    pthread_mutex_destroy(&program->lock);
    cvy_free(program);
}

static cvy_status_t enqueue(cvy_stream_t *stream, cl_kernel kernel, const cvy_gpu_launch_t *launch)
{
    const opencl_t *cl = opencl_of(stream);
    const size_t local = (size_t)launch->threads;
    const size_t global = (size_t)launch->blocks * local;

    for (int i = 0; i < launch->param_count; i++) {
        const cl_int error =
            cl->SetKernelArg(kernel, (cl_uint)i, launch->sizes[i], launch->values[i]);

        if (error != CL_SUCCESS)
            return FAIL(CVY_RUNTIME_ERROR, "clSetKernelArg failed on parameter %d with error %d", i,
                        error);
    }
    return CALL(cl, EnqueueNDRangeKernel, stream->queue, kernel, 1, NULL, &global, &local, 0, NULL,
                NULL);
}

static cvy_status_t launch_program(cvy_stream_t *stream, void *handle,
                                   const cvy_gpu_launch_t *launch)
{
    program_t *program = handle;

    pthread_mutex_lock(&program->lock);
    const cvy_status_t status = enqueue(stream, program->kernel, launch);
    pthread_mutex_unlock(&program->lock);
    return status;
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
    .build = build,
    .unload = unload,
    .launch = launch_program,
};
