#include "mock_cuda.h"

#include <cuda.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Drivers export both versions, and only this one exists before CUDA 12.8. */
#undef cuEventElapsedTime

enum { SHARED_BYTES = 227 * 1024, DEFAULT_SHARED_BYTES = 48 * 1024 };

struct CUstream_st {
    CUgraph capture;
};
struct CUgraph_st {
    int launches;
};
struct CUfunc_st {
    int shared_bytes;
    bool large_clusters;
};

mock_cuda_t mock_cuda;
static thread_local int context_depth;
static thread_local CUstreamCaptureMode capture_mode;
static atomic_int captures;

int mock_cuda_thread_is_clean(void)
{
    return context_depth == 0 && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

/* null is the default stream, which cannot be captured. */
static CUgraph capture_of(CUstream stream)
{
    return stream ? stream->capture : nullptr;
}

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "mock CUDA: %s expects %s\n", __func__, #condition);                   \
            return CUDA_ERROR_INVALID_VALUE;                                                       \
        }                                                                                          \
    } while (0)

#define FALLIBLE()                                                                                 \
    do {                                                                                           \
        if (mock_cuda.fail_in > 0 && --mock_cuda.fail_in == 0)                                     \
            return CUDA_ERROR_UNKNOWN;                                                             \
    } while (0)

#define IN_CONTEXT()                                                                               \
    do {                                                                                           \
        EXPECT(context_depth > 0);                                                                 \
        FALLIBLE();                                                                                \
    } while (0)

static CUresult create(void *handle, size_t bytes)
{
    void *object = nullptr;

    IN_CONTEXT();
    EXPECT(captures == 0 || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    if (bytes > (size_t)80 << 30 || posix_memalign(&object, 256, bytes) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    memset(object, 0, bytes < 256 ? bytes : 256);
    memcpy(handle, &object, sizeof object);
    mock_cuda.objects++;
    return CUDA_SUCCESS;
}

static CUresult destroy(void *object)
{
    EXPECT(context_depth > 0 && object);
    free(object);
    mock_cuda.objects--;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags)
{
    EXPECT(Flags == 0);
    return CUDA_SUCCESS;
}

/* NVRTC asks for the driver's private tables, to reach its disk cache. */
CUresult cuGetExportTable(const void **ppExportTable, const CUuuid *)
{
    *ppExportTable = nullptr;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_UNKNOWN ? "CUDA_ERROR_UNKNOWN" : "an error of the mock";
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    *driverVersion = 13000;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    EXPECT(ordinal == 0);
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    snprintf(name, (size_t)len, "mock H100 %d", dev);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
    EXPECT(dev == 0);
    *bytes = (size_t)80 << 30;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    EXPECT(dev == 0);
    FALLIBLE();
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *pi = 1024; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *pi = 132; break;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *pi = 50 << 20; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *pi = SHARED_BYTES; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *pi = 9; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *pi = 0; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    EXPECT(dev == 0);
    FALLIBLE();
    *pctx = (CUcontext)&mock_cuda;
    mock_cuda.objects++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    EXPECT(dev == 0);
    mock_cuda.objects--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    EXPECT(ctx == (CUcontext)&mock_cuda);
    context_depth++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    EXPECT(context_depth > 0);
    context_depth--;
    *pctx = (CUcontext)&mock_cuda;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    IN_CONTEXT();
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    EXPECT(bytesize > 0);
    return create(dptr, bytesize);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    return destroy((void *)dptr);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    IN_CONTEXT();
    EXPECT(hStream);
    memcpy((void *)dstDevice, srcHost, ByteCount);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    return cuMemcpyHtoDAsync((CUdeviceptr)dstHost, (void *)srcDevice, ByteCount, hStream);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    EXPECT(Flags == CU_STREAM_NON_BLOCKING);
    return create(phStream, sizeof **phStream);
}

CUresult cuStreamDestroy(CUstream hStream)
{
    return destroy(hStream);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    IN_CONTEXT();
    EXPECT(!capture_of(hStream));
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    const CUstreamCaptureMode before = capture_mode;

    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    EXPECT(!hStream->capture && mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    const CUresult result = create(&hStream->capture, sizeof *hStream->capture);

    captures += result == CUDA_SUCCESS;
    return result;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    EXPECT(hStream->capture);
    *phGraph = hStream->capture;
    hStream->capture = nullptr;
    captures--;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    IN_CONTEXT();
    *captureStatus =
        capture_of(hStream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    return destroy(hGraph);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    EXPECT(flags == 0);
    const CUresult result = create(phGraphExec, sizeof *hGraph);

    if (result == CUDA_SUCCESS)
        *(CUgraph)*phGraphExec = *hGraph;
    return result;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    IN_CONTEXT();
    EXPECT(!hStream->capture);
    mock_cuda.launches += ((CUgraph)hGraphExec)->launches;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    return destroy(hGraphExec);
}

/* The clock counts launches, at 1 ms each. */
CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    EXPECT(Flags == CU_EVENT_DEFAULT);
    return create(phEvent, sizeof(int));
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    IN_CONTEXT();
    EXPECT(!hStream->capture);
    *(int *)hEvent = mock_cuda.launches;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    IN_CONTEXT();
    *pMilliseconds = (float)(*(int *)hEnd - *(int *)hStart);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    return destroy(hEvent);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    EXPECT(memcmp(image, ELFMAG, SELFMAG) == 0 && ((Elf64_Ehdr *)image)->e_machine == EM_CUDA);
    const CUresult result = create(module, sizeof(struct CUfunc_st));

    mock_cuda.modules += result == CUDA_SUCCESS;
    return result;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    IN_CONTEXT();
    EXPECT(name[0]);
    *hfunc = (CUfunction)hmod;
    (*hfunc)->shared_bytes = DEFAULT_SHARED_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    mock_cuda.modules--;
    return destroy(hmod);
}

CUresult cuFuncSetAttribute(CUfunction hfunc, CUfunction_attribute attrib, int value)
{
    IN_CONTEXT();
    if (attrib == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
        hfunc->large_clusters = value != 0;
        return CUDA_SUCCESS;
    }
    EXPECT(attrib == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= SHARED_BYTES);
    hfunc->shared_bytes = value;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra)
{
    unsigned cluster = 1;
    int overlaps = 0;

    IN_CONTEXT();
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttributeValue *value = &config->attrs[i].value;

        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            EXPECT(value->clusterDim.y == 1 && value->clusterDim.z == 1);
            cluster = value->clusterDim.x;
        } else {
            EXPECT(config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
            overlaps = value->programmaticStreamSerializationAllowed;
        }
    }
    EXPECT(kernelParams && !extra);
    EXPECT(config->gridDimX >= 1 && config->gridDimY == 1 && config->gridDimZ == 1);
    EXPECT(config->blockDimX >= 1 && config->blockDimX <= 1024);
    EXPECT(config->blockDimY == 1 && config->blockDimZ == 1);
    EXPECT(config->sharedMemBytes <= (unsigned)f->shared_bytes);
    EXPECT(cluster >= 1 && cluster <= (f->large_clusters ? 16 : 8));
    EXPECT(config->gridDimX % cluster == 0);
    mock_cuda.last_launch = (typeof(mock_cuda.last_launch)){config->gridDimX,
                                                            config->blockDimX,
                                                            config->sharedMemBytes,
                                                            cluster,
                                                            overlaps,
                                                            config->hStream,
                                                            f};
    if (capture_of(config->hStream))
        config->hStream->capture->launches++;
    else
        mock_cuda.launches++;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    const CUlaunchConfig config = {gridDimX,  gridDimY,       gridDimZ, blockDimX, blockDimY,
                                   blockDimZ, sharedMemBytes, hStream,  nullptr,   0};

    return cuLaunchKernelEx(&config, f, kernelParams, extra);
}

/* The rules that both kinds of map share. The map comes back as all ones. */
static CUresult encode(CUtensorMap *map, CUtensorMapDataType type, unsigned rank, void *address,
                       const cuuint64_t *dims, const cuuint64_t *strides, const cuuint32_t *steps,
                       unsigned row, CUtensorMapSwizzle swizzle)
{
    static const unsigned element_bytes[] = {[CU_TENSOR_MAP_DATA_TYPE_UINT8] = 1,
                                             [CU_TENSOR_MAP_DATA_TYPE_UINT16] = 2,
                                             [CU_TENSOR_MAP_DATA_TYPE_UINT32] = 4};
    static const unsigned max_row_bytes[] = {[CU_TENSOR_MAP_SWIZZLE_NONE] = 1024,
                                             [CU_TENSOR_MAP_SWIZZLE_32B] = 32,
                                             [CU_TENSOR_MAP_SWIZZLE_64B] = 64,
                                             [CU_TENSOR_MAP_SWIZZLE_128B] = 128};

    IN_CONTEXT();
    EXPECT((uintptr_t)map % 64 == 0 && address && (uintptr_t)address % 16 == 0);
    EXPECT(type <= CU_TENSOR_MAP_DATA_TYPE_UINT32 && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B);
    EXPECT(rank >= 1 && rank <= 5);
    EXPECT(row >= 1 && row <= 256 && row * element_bytes[type] % 16 == 0);
    EXPECT(row * element_bytes[type] <= max_row_bytes[swizzle]);
    for (unsigned i = 0; i < rank; i++) {
        EXPECT(dims[i] >= 1 && dims[i] <= UINT64_C(1) << 32);
        EXPECT(steps[i] >= 1 && steps[i] <= 8);
        EXPECT(i == 0 || (strides[i - 1] % 16 == 0 && strides[i - 1] < UINT64_C(1) << 40));
    }
    memset(map, 0xff, sizeof *map);
    return CUDA_SUCCESS;
}

#define EXPECT_PLAIN_MODES()                                                                       \
    EXPECT(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&                                          \
           l2Promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B &&                                    \
           oobFill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                cuuint32_t tensorRank, void *globalAddress,
                                const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion, CUtensorMapFloatOOBfill oobFill)
{
    EXPECT_PLAIN_MODES();
    for (unsigned i = 0; i < tensorRank; i++)
        EXPECT(boxDim[i] >= 1 && boxDim[i] <= 256);
    return encode(tensorMap, tensorDataType, tensorRank, globalAddress, globalDim, globalStrides,
                  elementStrides, boxDim[0], swizzle);
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                 cuuint32_t tensorRank, void *globalAddress,
                                 const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                 const int *pixelBoxLowerCorner, const int *pixelBoxUpperCorner,
                                 cuuint32_t channelsPerPixel, cuuint32_t pixelsPerColumn,
                                 const cuuint32_t *elementStrides, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion l2Promotion,
                                 CUtensorMapFloatOOBfill oobFill)
{
    static const int corner_limits[] = {[3] = 32768, [4] = 128, [5] = 16};

    EXPECT_PLAIN_MODES();
    EXPECT(tensorRank >= 3 && tensorRank <= 5);
    EXPECT(pixelsPerColumn >= 1 && pixelsPerColumn <= 1024);
    for (unsigned i = 0; i < tensorRank - 2; i++) {
        const int limit = corner_limits[tensorRank];
        const int lower = pixelBoxLowerCorner[i];
        const int upper = pixelBoxUpperCorner[i];

        EXPECT(lower >= -limit && lower < limit && upper >= -limit && upper < limit);
        EXPECT((int64_t)globalDim[i + 1] + upper - lower > 0);
    }
    return encode(tensorMap, tensorDataType, tensorRank, globalAddress, globalDim, globalStrides,
                  elementStrides, channelsPerPixel, swizzle);
}
