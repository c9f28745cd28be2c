/* What a GPU implementation needs of the device: its traits, a compiler and a launch. */
#ifndef CVY_GPU_GPU_H
#define CVY_GPU_GPU_H

#include "common/engine.h"
#include "common/text.h"

typedef enum { CVY_DIALECT_OPENCL, CVY_DIALECT_CUDA, CVY_DIALECT_HIP } cvy_dialect_t;

typedef struct {
    cvy_dialect_t dialect;
    int sm;      /* NVIDIA's compute capability, as in 90, also under OpenCL; 0 for other makers */
    bool is_cpu; /* an OpenCL CPU device */
    int units;   /* multiprocessors */
    int max_threads;      /* in one block */
    int max_shared_bytes; /* for one block; under OpenCL, what a kernel may declare statically */
    int64_t l2_bytes;
} cvy_gpu_traits_t;

const cvy_gpu_traits_t *cvy_gpu_traits(const cvy_engine_t *engine);

typedef struct cvy_gpu_kernel cvy_gpu_kernel_t;

/* Compiles `source`, or finds it in the cache, and takes over its memory. Its one kernel is called
 * `entry`. The source is complete: it includes nothing and needs no option. Under CUDA the kernel
 * is launched with `dynamic_shared_bytes`. Any number of threads may compile at once. */
cvy_status_t cvy_gpu_compile(cvy_engine_t *engine, cvy_text_t *source, const char *entry,
                             int dynamic_shared_bytes, cvy_gpu_kernel_t **kernel);
void cvy_gpu_kernel_release(cvy_gpu_kernel_t *kernel);

enum { CVY_GPU_MAX_PARAMS = 112 };

typedef struct {
    int64_t blocks;   /* the grid has one dimension */
    int threads;      /* in each block */
    int shared_bytes; /* CUDA: fewer dynamic bytes than the kernel was compiled for; 0 for all */
    int cluster;      /* CUDA from sm_90: blocks in a cluster; 0 for none */
    /* CUDA from sm_90: programmatic dependent launch. The kernel may start before the one ahead of
     * it ends, and executes griddepcontrol.wait before it touches global memory. */
    bool overlaps;
    int param_count;
    /* The value of a buffer parameter is its handle, in every runtime. */
    const void *values[CVY_GPU_MAX_PARAMS];
    size_t sizes[CVY_GPU_MAX_PARAMS];
} cvy_gpu_launch_t;

/* `value` must stay in place until the launch. */
static inline void cvy_gpu_add_param(cvy_gpu_launch_t *launch, const void *value, size_t size)
{
    launch->values[launch->param_count] = value;
    launch->sizes[launch->param_count++] = size;
}

/* The two parameters that a kernel declares with BUFFER. */
static inline void cvy_gpu_add_buffer(cvy_gpu_launch_t *launch, const cvy_place_t *place)
{
    cvy_gpu_add_param(launch, &place->handle, sizeof place->handle);
    cvy_gpu_add_param(launch, &place->offset, sizeof place->offset);
}

cvy_status_t cvy_gpu_launch(cvy_stream_t *stream, const cvy_gpu_kernel_t *kernel,
                            const cvy_gpu_launch_t *launch);

/* A tensor as Hopper's copy engine (TMA) sees it, innermost dimension first. Elements outside it
 * read as zero and are not written. */
typedef struct {
    int element_bytes;   /* 1, 2 or 4 */
    bool rounds_to_tf32; /* f32 elements, as they are loaded */
    int rank;
    uint64_t dims[5];
    uint64_t strides[4]; /* in bytes, of dimensions 1 and up */
    uint32_t steps[5];   /* traversal strides, each at least 1 */
    int swizzle_bytes;   /* 0, 32, 64 or 128 */
    int promotion_bytes; /* L2 fetch size: 0, 64, 128 or 256 */
    bool im2col;
    uint32_t box[5];        /* im2col: channels, then pixels */
    int lower[3], upper[3]; /* im2col: the corners, W first */
} cvy_gpu_tensor_t;

typedef struct {
    alignas(64) unsigned char bytes[128];
} cvy_gpu_tensor_map_t;

/* CUDA from sm_90. */
cvy_status_t cvy_gpu_encode_tensor_map(const cvy_engine_t *engine, const cvy_gpu_tensor_t *tensor,
                                       cvy_place_t base, cvy_gpu_tensor_map_t *map);

#endif
