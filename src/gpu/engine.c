/* The GPU engine: a device of one of the runtimes, and its kernels. */
#include <pthread.h>

#include "gpu/implementations.h"
#include "gpu/kernel_cache.h"
#include "gpu/repertoire.h"

/* A driver's threads do not survive a fork, and some drivers then wait for them forever. So the
 * child calls none, not even to release what it has inherited. */
static bool orphaned;

static void note_fork(void)
{
    orphaned = true;
}

static void watch_for_forks(void)
{
    pthread_atfork(nullptr, nullptr, note_fork);
}

cvy_status_t cvy_gpu_check_process(void)
{
    if (orphaned)
        return FAIL(
            CVY_RUNTIME_ERROR,
            "the GPU cannot be used in a process that was forked after a GPU engine was asked for");
    return CVY_SUCCESS;
}

static const cvy_gpu_runtime_t *runtime_of(const cvy_stream_t *stream)
{
    return device_of(stream->engine)->runtime;
}

const cvy_gpu_traits_t *cvy_gpu_traits(const cvy_engine_t *engine)
{
    return &device_of(engine)->traits;
}

static void close_engine(cvy_engine_t *engine)
{
    cvy_gpu_device_t *device = device_of(engine);

    if (orphaned)
        return;
    cvy_kernel_cache_destroy(device);
    cvy_repertoires_destroy(device->repertoires);
    if (device->state)
        device->runtime->close(device);
    cvy_text_release(&device->selection);
    cvy_text_release(&device->identity);
    cvy_free(device);
}

static cvy_status_t open_engine(cvy_engine_t *engine, const cvy_engine_desc_t *desc)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (cvy_gpu_check_process() != CVY_SUCCESS)
        return CVY_NO_DEVICE;
    pthread_once(&once, watch_for_forks); /* even a search that finds nothing may start a driver */
    cvy_gpu_device_t *device = engine->device = cvy_alloc(sizeof *device);

    if (!device)
        return CVY_OUT_OF_MEMORY;
    device->host = engine->host;
    device->repertoires = cvy_repertoires_create();
    cvy_status_t status =
        device->repertoires ? cvy_gpu_select_device(device, desc) : CVY_OUT_OF_MEMORY;

    if (status == CVY_SUCCESS)
        status = cvy_kernel_cache_create(device);
    if (status != CVY_SUCCESS) {
        close_engine(engine);
        return status;
    }
    engine->info = (cvy_engine_info_t){
        .kind = CVY_GPU,
        .runtime = device->kind,
        .device = device->name,
        .selection = device->selection.data,
        .compute_units = device->traits.units,
        .memory_bytes = device->memory_bytes,
        .max_buffer_bytes = device->max_buffer_bytes,
    };
    return CVY_SUCCESS;
}

static cvy_status_t allocate(cvy_engine_t *engine, size_t bytes, void **handle)
{
    TRY(cvy_gpu_check_process());
    return device_of(engine)->runtime->allocate(device_of(engine), bytes, handle);
}

/* OpenCL refuses to copy nothing. */
static cvy_status_t write_buffer(cvy_stream_t *stream, cvy_place_t to, const void *host,
                                 size_t bytes)
{
    TRY(cvy_gpu_check_process());
    return bytes ? runtime_of(stream)->write(stream, to, host, bytes) : CVY_SUCCESS;
}

static cvy_status_t read_buffer(cvy_stream_t *stream, cvy_place_t from, void *host, size_t bytes)
{
    TRY(cvy_gpu_check_process());
    return bytes ? runtime_of(stream)->read(stream, from, host, bytes) : CVY_SUCCESS;
}

static void release(cvy_engine_t *engine, void *handle)
{
    if (!orphaned)
        device_of(engine)->runtime->release(device_of(engine), handle);
}

static cvy_status_t open_stream(cvy_stream_t *stream)
{
    TRY(cvy_gpu_check_process());
    return runtime_of(stream)->open_stream(stream);
}

static void close_stream(cvy_stream_t *stream)
{
    if (stream->queue && !orphaned)
        runtime_of(stream)->close_stream(stream);
}

static cvy_status_t wait_for(cvy_stream_t *stream)
{
    TRY(cvy_gpu_check_process());
    return runtime_of(stream)->wait(stream);
}

static cvy_status_t time_work(cvy_stream_t *stream, cvy_status_t (*work)(void *context),
                              void *context, int rounds, double *ms)
{
    TRY(cvy_gpu_check_process());
    return runtime_of(stream)->time(stream, work, context, rounds, ms);
}

const cvy_engine_ops_t cvy_gpu_engine = {
    .convolutions = cvy_gpu_convolutions,
    .reorders = cvy_gpu_reorders,
    .zp_pixel = &cvy_gpu_zp_pixel,
    .zp_scan = &cvy_gpu_zp_scan,
    .default_alignment = 16,
    .open = open_engine,
    .close = close_engine,
    .allocate = allocate,
    .release = release,
    .open_stream = open_stream,
    .close_stream = close_stream,
    .wait = wait_for,
    .write = write_buffer,
    .read = read_buffer,
    .time = time_work,
    .recall = cvy_kernel_cache_recall,
    .remember = cvy_kernel_cache_remember,
};
