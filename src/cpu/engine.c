/* The CPU engine: its implementations, and host memory behind the engines' interface. */
#include <string.h>

#include "common/os.h"
#include "common/phases.h"
#include "cpu/isa.h"
#include "cpu/parallel.h"

extern const cvy_impl_t cvy_cpu_reference, cvy_cpu_reorder, cvy_cpu_zp_pixel, cvy_cpu_zp_scan;
extern const cvy_impl_t cvy_cpu_planar, cvy_cpu_lanewise, cvy_cpu_winograd, cvy_cpu_gemm,
    cvy_cpu_slabs, cvy_cpu_pack, cvy_cpu_gradient_lanewise, cvy_cpu_gradient_winograd,
    cvy_cpu_gradient_gemm;

static const cvy_impl_t *const convolutions[] = {
    /* Forward. */
    &cvy_cpu_winograd,
    &cvy_cpu_planar,
    &cvy_cpu_lanewise,
    &cvy_cpu_gemm,
    /* Backward-weights. */
    &cvy_cpu_gradient_lanewise,
    &cvy_cpu_gradient_winograd,
    &cvy_cpu_gradient_gemm,
    /* Transposed, by way of the first. */
    &cvy_cpu_slabs,
    &cvy_merged_phases,
    &cvy_phases,
    /* Any flow. */
    &cvy_cpu_reference,
    nullptr,
};

static const cvy_impl_t *const reorders[] = {
    &cvy_cpu_pack,
    &cvy_pack_phases,
    &cvy_cpu_reorder,
    nullptr,
};

static cvy_status_t open_engine(cvy_engine_t *engine, const cvy_engine_desc_t *desc)
{
    cvy_cpu_device_t chosen = {};

    TRY(cvy_choose_isa(&chosen));

    cvy_cpu_device_t *device = cvy_alloc(sizeof *device);

    if (!device)
        return CVY_OUT_OF_MEMORY;
    *device = chosen;
    cvy_os_processor_name(device->name, sizeof device->name);
    engine->device = device;
    engine->info.device = device->name;
    engine->info.selection = device->selection;
    engine->info.compute_units = desc->threads > 0 ? desc->threads : cvy_default_threads();
    engine->info.memory_bytes = engine->info.max_buffer_bytes = cvy_os_memory_bytes();
    return CVY_SUCCESS;
}

static void close_engine(cvy_engine_t *engine)
{
    cvy_free(engine->device);
}

static cvy_status_t allocate(cvy_engine_t *engine, size_t bytes, void **handle)
{
    if (bytes > engine->info.max_buffer_bytes)
        return FAIL(CVY_OUT_OF_MEMORY, "a buffer of %zu bytes exceeds the machine's %" PRIu64,
                    bytes, engine->info.max_buffer_bytes);
    *handle = cvy_alloc(bytes);
    return *handle ? CVY_SUCCESS : CVY_OUT_OF_MEMORY;
}

static void release(cvy_engine_t *, void *handle)
{
    cvy_free(handle);
}

/* A CPU stream has no queue: work is done when its call returns. */
static cvy_status_t nothing_queued(cvy_stream_t *)
{
    return CVY_SUCCESS;
}

static void close_stream(cvy_stream_t *)
{
}

static cvy_status_t write_buffer(cvy_stream_t *, cvy_place_t to, const void *host, size_t bytes)
{
    memmove((char *)to.handle + to.offset, host, bytes);
    return CVY_SUCCESS;
}

static cvy_status_t read_buffer(cvy_stream_t *, cvy_place_t from, void *host, size_t bytes)
{
    memmove(host, (const char *)from.handle + from.offset, bytes);
    return CVY_SUCCESS;
}

static cvy_status_t time_work(cvy_stream_t *, cvy_status_t (*work)(void *context), void *context,
                              int rounds, double *ms)
{
    for (int round = 0; round < rounds; round++) {
        const double start = cvy_os_milliseconds();

        TRY(work(context));
        ms[round] = cvy_os_milliseconds() - start;
    }
    return CVY_SUCCESS;
}

const cvy_engine_ops_t cvy_cpu_engine = {
    .convolutions = convolutions,
    .reorders = reorders,
    .zp_pixel = &cvy_cpu_zp_pixel,
    .zp_scan = &cvy_cpu_zp_scan,
    .default_alignment = 1,
    .open = open_engine,
    .close = close_engine,
    .allocate = allocate,
    .release = release,
    .open_stream = nothing_queued,
    .close_stream = close_stream,
    .wait = nothing_queued,
    .write = write_buffer,
    .read = read_buffer,
    .time = time_work,
};
