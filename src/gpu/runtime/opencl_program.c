/* Building and launching kernels under OpenCL. */
#include <pthread.h>

#include "gpu/runtime/opencl.h"

typedef struct {
    cl_kernel kernel;
    pthread_mutex_t lock; /* a cl_kernel holds its arguments until it is enqueued */
} program_t;

static cvy_status_t fail_with_log(const cvy_opencl_t *cl, cl_program code, const char *name)
{
    size_t size = 0;

    TRY(OPENCL_CALL(cl, GetProgramBuildInfo, code, cl->device, CL_PROGRAM_BUILD_LOG, 0, nullptr,
                    &size));
    char *log = cvy_alloc(size + 1);

    if (!log)
        return CVY_OUT_OF_MEMORY;
    cl->GetProgramBuildInfo(code, cl->device, CL_PROGRAM_BUILD_LOG, size, log, nullptr);
    cvy_set_error("kernel %s does not compile:\n%s", name, log);
    cvy_free(log);
    return CVY_COMPILE_ERROR;
}

/* The result keeps `code` alive. */
static cvy_status_t create_program(const cvy_opencl_t *cl, cl_program code, const char *name,
                                   void **result)
{
    cl_int error = cl->BuildProgram(code, 1, &cl->device, cl->options, nullptr, nullptr);

    /* NVIDIA answers CL_INVALID_BINARY when its assembler refuses the PTX. */
    if (error == CL_BUILD_PROGRAM_FAILURE || error == CL_INVALID_BINARY)
        return fail_with_log(cl, code, name);
    TRY(cvy_opencl_check(error, "BuildProgram"));
    program_t *program = cvy_alloc(sizeof *program);

    if (!program)
        return CVY_OUT_OF_MEMORY;
    program->kernel = cl->CreateKernel(code, name, &error);
    if (error == CL_SUCCESS) {
        pthread_mutex_init(&program->lock, nullptr);
        *result = program;
    } else {
        cvy_free(program);
    }
    return cvy_opencl_check(error, "CreateKernel");
}

/* Gives none in a context of several devices, where the first query is too small and fails. */
static void export_binary(const cvy_opencl_t *cl, cl_program code, cvy_gpu_binary_t *binary)
{
    size_t bytes = 0;

    if (cl->GetProgramInfo(code, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, nullptr) !=
        CL_SUCCESS)
        return;
    char *data = bytes ? cvy_alloc(bytes) : nullptr;

    if (data &&
        cl->GetProgramInfo(code, CL_PROGRAM_BINARIES, sizeof data, &data, nullptr) == CL_SUCCESS)
        *binary = (cvy_gpu_binary_t){data, bytes};
    else
        cvy_free(data);
}

cvy_status_t cvy_opencl_build(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                              const char *source, void **program, cvy_gpu_binary_t *binary)
{
    const cvy_opencl_t *cl = device->state;
    cl_int error = CL_SUCCESS;
    cl_program code = cl->CreateProgramWithSource(cl->context, 1, &source, nullptr, &error);

    TRY(cvy_opencl_check(error, "CreateProgramWithSource"));
    const cvy_status_t status = create_program(cl, code, entry->name, program);

    if (status == CVY_SUCCESS && binary)
        export_binary(cl, code, binary);
    cl->ReleaseProgram(code);
    return status;
}

cvy_status_t cvy_opencl_load(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                             const cvy_gpu_binary_t *binary, void **program)
{
    const cvy_opencl_t *cl = device->state;
    const unsigned char *data = (const unsigned char *)binary->data;
    cl_int error = CL_SUCCESS;
    cl_program code = cl->CreateProgramWithBinary(cl->context, 1, &cl->device, &binary->bytes,
                                                  &data, nullptr, &error);

    TRY(cvy_opencl_check(error, "CreateProgramWithBinary"));
    const cvy_status_t status = create_program(cl, code, entry->name, program);

    cl->ReleaseProgram(code);
    return status;
}

void cvy_opencl_unload(const cvy_gpu_device_t *device, void *program)
{
    const cvy_opencl_t *cl = device->state;
    program_t *own = program;

    cl->ReleaseKernel(own->kernel);
    pthread_mutex_destroy(&own->lock);
    cvy_free(own);
}

static cvy_status_t enqueue(cvy_stream_t *stream, cl_kernel kernel, const cvy_gpu_launch_t *launch)
{
    const cvy_opencl_t *cl = opencl_of(stream);
    const size_t local = (size_t)launch->threads;
    const size_t global = (size_t)launch->blocks * local;

    for (int i = 0; i < launch->param_count; i++) {
        const cl_int error =
            cl->SetKernelArg(kernel, (cl_uint)i, launch->sizes[i], launch->values[i]);

        if (error != CL_SUCCESS)
            return FAIL(CVY_RUNTIME_ERROR, "clSetKernelArg failed on parameter %d with error %d", i,
                        error);
    }
    return OPENCL_CALL(cl, EnqueueNDRangeKernel, stream->queue, kernel, 1, nullptr, &global, &local,
                       0, nullptr, nullptr);
}

cvy_status_t cvy_opencl_launch(cvy_stream_t *stream, void *program, const cvy_gpu_launch_t *launch)
{
    program_t *own = program;

    pthread_mutex_lock(&own->lock);
    const cvy_status_t status = enqueue(stream, own->kernel, launch);
    pthread_mutex_unlock(&own->lock);
    return status;
}
