/* The state of an OpenCL device. */
#ifndef CVY_GPU_RUNTIME_OPENCL_H
#define CVY_GPU_RUNTIME_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "gpu/runtime/runtime.h"

/* clang-format off */
#define CVY_OPENCL_FUNCTIONS(X)                                                                    \
    X(GetPlatformIDs) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateContext) X(RetainContext)           \
    X(ReleaseContext) X(CreateCommandQueue) X(GetCommandQueueInfo) X(RetainCommandQueue)           \
    X(ReleaseCommandQueue) X(Flush) X(Finish) X(CreateBuffer) X(ReleaseMemObject)                  \
    X(EnqueueWriteBuffer) X(EnqueueReadBuffer) X(CreateProgramWithSource)                          \
    X(CreateProgramWithBinary) X(BuildProgram) X(GetProgramInfo) X(GetProgramBuildInfo)            \
    X(ReleaseProgram) X(CreateKernel) X(ReleaseKernel) X(SetKernelArg) X(EnqueueNDRangeKernel)     \
    X(EnqueueBarrierWithWaitList) X(EnqueueMarkerWithWaitList)
/* clang-format on */

typedef struct {
#define X(name) typeof (&cl##name)(name);
    CVY_OPENCL_FUNCTIONS(X)
#undef X
    cl_device_id device;
    cl_context context;
    const char *options;
} cvy_opencl_t;

cvy_status_t cvy_opencl_check(cl_int error, const char *call);

#define OPENCL_CALL(cl, name, ...) cvy_opencl_check((cl)->name(__VA_ARGS__), #name)

static inline const cvy_opencl_t *opencl_of(const cvy_stream_t *stream)
{
    return device_of(stream->engine)->state;
}

/* The runtime's functions on programs. */
cvy_status_t cvy_opencl_build(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                              const char *source, void **program, cvy_gpu_binary_t *binary);
cvy_status_t cvy_opencl_load(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                             const cvy_gpu_binary_t *binary, void **program);
void cvy_opencl_unload(const cvy_gpu_device_t *device, void *program);
cvy_status_t cvy_opencl_launch(cvy_stream_t *stream, void *program, const cvy_gpu_launch_t *launch);

#endif
