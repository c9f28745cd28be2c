/* The part of the CUDA driver's and HIP's interfaces that we call, declared here so that building
 * needs neither toolkit. The two agree in all but names and a few numbers. tests/gpu checks both
 * columns against the real headers and libraries. */
#ifndef CVY_GPU_RUNTIME_DRIVER_API_H
#define CVY_GPU_RUNTIME_DRIVER_API_H

#include "gpu/gpu.h"

typedef struct {
    int id;
    alignas(8) unsigned value[16];
} cvy_launch_attribute_t;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    cvy_launch_attribute_t *attributes;
    unsigned attribute_count;
} cvy_launch_config_t;

/* X(field, CUDA's symbol, HIP's symbol, parameters). Each returns 0 or an error. */
/* clang-format off */
#define CVY_SHARED_FUNCTIONS(X)                                                                    \
    X(init, cuInit, hipInit, unsigned flags)                                                       \
    X(version, cuDriverGetVersion, hipDriverGetVersion, int *version)                              \
    X(device_count, cuDeviceGetCount, hipGetDeviceCount, int *count)                               \
    X(device_get, cuDeviceGet, hipDeviceGet, int *device, int index)                               \
    X(device_name, cuDeviceGetName, hipDeviceGetName, char *name, int size, int device)            \
    X(device_memory, cuDeviceTotalMem_v2, hipDeviceTotalMem, size_t *bytes, int device)            \
    X(device_attribute, cuDeviceGetAttribute, hipDeviceGetAttribute,                               \
      int *value, int attribute, int device)                                                       \
    X(allocate, cuMemAlloc_v2, hipMalloc, void **pointer, size_t bytes)                            \
    X(release, cuMemFree_v2, hipFree, void *pointer)                                               \
    X(copy_in, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync,                                           \
      void *to, const void *host, size_t bytes, void *stream)                                      \
    X(copy_out, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync,                                          \
      void *host, void *from, size_t bytes, void *stream)                                          \
    X(stream_create, cuStreamCreate, hipStreamCreateWithFlags, void **stream, unsigned flags)      \
    X(stream_destroy, cuStreamDestroy_v2, hipStreamDestroy, void *stream)                          \
    X(stream_wait, cuStreamSynchronize, hipStreamSynchronize, void *stream)                        \
    X(capture_begin, cuStreamBeginCapture_v2, hipStreamBeginCapture, void *stream, int mode)       \
    X(capture_end, cuStreamEndCapture, hipStreamEndCapture, void *stream, void **graph)            \
    X(capture_status, cuStreamIsCapturing, hipStreamIsCapturing, void *stream, int *status)        \
    X(capture_mode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode,         \
      int *mode)                                                                                   \
    X(graph_destroy, cuGraphDestroy, hipGraphDestroy, void *graph)                                 \
    X(replay_create, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags,                    \
      void **replay, void *graph, unsigned long long flags)                                        \
    X(replay_launch, cuGraphLaunch, hipGraphLaunch, void *replay, void *stream)                    \
    X(replay_destroy, cuGraphExecDestroy, hipGraphExecDestroy, void *replay)                       \
    X(event_create, cuEventCreate, hipEventCreateWithFlags, void **event, unsigned flags)          \
    X(event_record, cuEventRecord, hipEventRecord, void *event, void *stream)                      \
    X(event_elapsed, cuEventElapsedTime, hipEventElapsedTime, float *ms, void *start, void *end)   \
    X(event_destroy, cuEventDestroy_v2, hipEventDestroy, void *event)                              \
    X(module_load, cuModuleLoadData, hipModuleLoadData, void **module, const void *image)          \
    X(module_function, cuModuleGetFunction, hipModuleGetFunction,                                  \
      void **function, void *module, const char *name)                                             \
    X(module_unload, cuModuleUnload, hipModuleUnload, void *module)                                \
    X(launch, cuLaunchKernel, hipModuleLaunchKernel,                                               \
      void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,         \
      unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **params,      \
      void **extra)

/* X(field, symbol, parameters) */
#define CVY_CUDA_FUNCTIONS(X)                                                                      \
    X(error_name, cuGetErrorName, int error, const char **name)                                    \
    X(context_retain, cuDevicePrimaryCtxRetain, void **context, int device)                        \
    X(context_release, cuDevicePrimaryCtxRelease_v2, int device)                                   \
    X(context_push, cuCtxPushCurrent_v2, void *context)                                            \
    X(context_device, cuCtxGetDevice, int *device)                                                 \
    X(context_pop, cuCtxPopCurrent_v2, void **context)                                             \
    X(function_set, cuFuncSetAttribute, void *function, int attribute, int value)                  \
    X(launch_with, cuLaunchKernelEx,                                                               \
      const cvy_launch_config_t *config, void *function, void **params, void **extra)              \
    X(encode_tiled, cuTensorMapEncodeTiled,                                                        \
      void *map, int type, uint32_t rank, void *base, const uint64_t *dims,                        \
      const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave,         \
      int swizzle, int promotion, int fill)                                                        \
    X(encode_im2col, cuTensorMapEncodeIm2col,                                                      \
      void *map, int type, uint32_t rank, void *base, const uint64_t *dims,                        \
      const uint64_t *strides, const int *lower, const int *upper, uint32_t channels,              \
      uint32_t pixels, const uint32_t *steps, int interleave, int swizzle, int promotion, int fill)

/* HIP has a current device where CUDA has a stack of contexts. */
#define CVY_HIP_FUNCTIONS(X)                                                                       \
    X(current_get, hipGetDevice, int *device)                                                      \
    X(current_set, hipSetDevice, int device)

/* X(name, CUDA's name, its value, HIP's name, its value) */
#define CVY_DEVICE_ATTRIBUTES(X)                                                                   \
    X(MAX_THREADS, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1,                                   \
      hipDeviceAttributeMaxThreadsPerBlock, 56)                                                    \
    X(UNITS, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16,                                         \
      hipDeviceAttributeMultiprocessorCount, 63)                                                   \
    X(L2_BYTES, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38, hipDeviceAttributeL2CacheSize, 19)          \
    X(MAX_SHARED_BYTES, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97,                 \
      hipDeviceAttributeMaxSharedMemoryPerBlock, 74)

/* X(name, value, CUDA's name, HIP's name) */
#define CVY_SHARED_CONSTANTS(X)                                                                    \
    X(OUT_OF_MEMORY, 2, CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory)                             \
    X(NON_BLOCKING, 1, CU_STREAM_NON_BLOCKING, hipStreamNonBlocking)                               \
    X(CAPTURE_THREAD_LOCAL, 1, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,                                \
      hipStreamCaptureModeThreadLocal)                                                             \
    X(CAPTURE_RELAXED, 2, CU_STREAM_CAPTURE_MODE_RELAXED, hipStreamCaptureModeRelaxed)             \
    X(NOT_CAPTURING, 0, CU_STREAM_CAPTURE_STATUS_NONE, hipStreamCaptureStatusNone)

/* X(name, value, CUDA's name) */
#define CVY_CUDA_CONSTANTS(X)                                                                      \
    X(SM_MAJOR, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)                                  \
    X(SM_MINOR, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)                                  \
    X(MAX_DYNAMIC_SHARED, 8, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)                      \
    X(ALLOW_LARGE_CLUSTERS, 14, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)               \
    X(LAUNCH_CLUSTER, 4, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)                                    \
    X(LAUNCH_OVERLAPS, 6, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)                   \
    X(MAP_U8, 0, CU_TENSOR_MAP_DATA_TYPE_UINT8)                                                    \
    X(MAP_U16, 1, CU_TENSOR_MAP_DATA_TYPE_UINT16)                                                  \
    X(MAP_U32, 2, CU_TENSOR_MAP_DATA_TYPE_UINT32)                                                  \
    X(MAP_TF32, 11, CU_TENSOR_MAP_DATA_TYPE_TFLOAT32) \
    X(MAP_NO_INTERLEAVE, 0, CU_TENSOR_MAP_INTERLEAVE_NONE)                                         \
    X(MAP_SWIZZLE_32, 1, CU_TENSOR_MAP_SWIZZLE_32B)                                                \
    X(MAP_SWIZZLE_64, 2, CU_TENSOR_MAP_SWIZZLE_64B)                                                \
    X(MAP_SWIZZLE_128, 3, CU_TENSOR_MAP_SWIZZLE_128B)                                              \
    X(MAP_PROMOTE_64, 1, CU_TENSOR_MAP_L2_PROMOTION_L2_64B)                                        \
    X(MAP_PROMOTE_128, 2, CU_TENSOR_MAP_L2_PROMOTION_L2_128B)                                      \
    X(MAP_PROMOTE_256, 3, CU_TENSOR_MAP_L2_PROMOTION_L2_256B)                                      \
    X(MAP_FILL_ZERO, 0, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)

#define CVY_CONSTANT_(name, value, ...) DRIVER_##name = (value),
enum { CVY_SHARED_CONSTANTS(CVY_CONSTANT_) CVY_CUDA_CONSTANTS(CVY_CONSTANT_) };

#define CVY_SHARED_FIELD_(field, cuda, hip, ...) int (*(field))(__VA_ARGS__);
#define CVY_FIELD_(field, symbol, ...) int (*(field))(__VA_ARGS__);
typedef struct {
    CVY_SHARED_FUNCTIONS(CVY_SHARED_FIELD_)
    CVY_CUDA_FUNCTIONS(CVY_FIELD_)
    CVY_HIP_FUNCTIONS(CVY_FIELD_)
    const char *(*hip_error_name)(int error);
} cvy_driver_api_t;
/* clang-format on */

/* `dialect` is CUDA or HIP. The other's own functions stay null. */
cvy_status_t cvy_driver_api_load(cvy_driver_api_t *api, cvy_dialect_t dialect);

/* Turns the result of the function in `field` into a status and a message. */
cvy_status_t cvy_driver_check(const cvy_driver_api_t *api, int error, const char *field);

#define DRIVER_CALL(api, field, ...) cvy_driver_check(api, (api)->field(__VA_ARGS__), #field)

#endif
