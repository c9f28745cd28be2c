/* What the GPU engine needs of OpenCL, CUDA or HIP. */
#ifndef CVY_GPU_RUNTIME_RUNTIME_H
#define CVY_GPU_RUNTIME_RUNTIME_H

#include "gpu/gpu.h"

typedef struct cvy_gpu_device cvy_gpu_device_t;

/* A program's one kernel. */
typedef struct {
    const char *name;
    int dynamic_shared_bytes;
} cvy_gpu_entry_t;

typedef struct {
    char *data; /* from cvy_alloc */
    size_t bytes;
} cvy_gpu_binary_t;

/* Queues, buffers and programs are the runtime's own objects. The functions that share a name with
 * one of cvy_engine_ops_t keep its promises. */
typedef struct {
    /* Fills `device` from traits to state, on its host objects if any. CVY_NO_DEVICE: the message
     * says what is missing. */
    cvy_status_t (*open)(cvy_gpu_device_t *device, int index);
    /* Also called after a failed open, if that left a state. */
    void (*close)(cvy_gpu_device_t *device);
    cvy_status_t (*allocate)(const cvy_gpu_device_t *device, size_t bytes, void **handle);
    void (*release)(const cvy_gpu_device_t *device, void *handle);
    cvy_status_t (*open_stream)(cvy_stream_t *stream);
    void (*close_stream)(cvy_stream_t *stream);
    cvy_status_t (*wait)(cvy_stream_t *stream);
    cvy_status_t (*write)(cvy_stream_t *stream, cvy_place_t to, const void *host, size_t bytes);
    cvy_status_t (*read)(cvy_stream_t *stream, cvy_place_t from, void *host, size_t bytes);
    cvy_status_t (*time)(cvy_stream_t *stream, cvy_status_t (*work)(void *context), void *context,
                         int rounds, double *ms);
    /* Unless `binary` is null, it gets what `load` takes, if the runtime can give that. */
    cvy_status_t (*build)(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                          const char *source, void **program, cvy_gpu_binary_t *binary);
    cvy_status_t (*load)(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                         const cvy_gpu_binary_t *binary, void **program);
    /* Launches that are still queued may go on using the program. */
    void (*unload)(const cvy_gpu_device_t *device, void *program);
    /* Whether a host's graph may launch it at any later time. null without graphs. */
    bool (*is_in_graph)(const void *program);
    cvy_status_t (*launch)(cvy_stream_t *stream, void *program, const cvy_gpu_launch_t *launch);
} cvy_gpu_runtime_t;

struct cvy_gpu_device {
    const cvy_gpu_runtime_t *runtime;
    cvy_runtime_t kind; /* never CVY_RUNTIME_AUTO */
    cvy_host_device_t host;

    cvy_gpu_traits_t traits;
    char name[256];
    uint64_t memory_bytes, max_buffer_bytes;
    cvy_text_t identity; /* all that a binary depends on besides its source; empty if unknown */
    void *state;         /* the runtime's own */

    cvy_text_t selection;
    struct cvy_kernel_cache *kernels;
    struct cvy_repertoires *repertoires;
};

extern const cvy_gpu_runtime_t cvy_gpu_opencl, cvy_gpu_driver;

/* Opens the device that `desc` asks for, and says why in device->selection. It is alone in its
 * file, so that a test can link its own in its place. */
cvy_status_t cvy_gpu_select_device(cvy_gpu_device_t *device, const cvy_engine_desc_t *desc);

/* Fails in a process that was forked from one with a GPU engine: no driver works there. */
cvy_status_t cvy_gpu_check_process(void);

static inline cvy_gpu_device_t *device_of(const cvy_engine_t *engine)
{
    return engine->device;
}

#endif
