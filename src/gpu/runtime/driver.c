/* CUDA and HIP: one adapter over two symbol tables. */
#include "gpu/runtime/driver.h"

typedef struct {
    void *module, *function;
    unsigned shared_bytes;
    atomic_bool in_graph;
} program_t;

enum { MAX_PORTABLE_CLUSTER = 8 };

static const cvy_driver_t *driver_of(const cvy_stream_t *stream)
{
    return device_of(stream->engine)->state;
}

cvy_status_t cvy_driver_enter(const cvy_driver_t *driver, cvy_driver_scope_t *scope)
{
    const cvy_driver_api_t *api = &driver->api;

    *scope = (cvy_driver_scope_t){.capture_mode = DRIVER_CAPTURE_RELAXED};
    if (driver->is_cuda) {
        TRY(DRIVER_CALL(api, context_push, driver->context));
    } else {
        TRY(DRIVER_CALL(api, current_get, &scope->device));
        TRY(DRIVER_CALL(api, current_set, driver->device));
    }
    api->capture_mode(&scope->capture_mode);
    return CVY_SUCCESS;
}

cvy_status_t cvy_driver_leave(const cvy_driver_t *driver, cvy_driver_scope_t *scope,
                              cvy_status_t status)
{
    void *ours = nullptr;

    driver->api.capture_mode(&scope->capture_mode);
    if (driver->is_cuda)
        driver->api.context_pop(&ours);
    else
        driver->api.current_set(scope->device);
    return status;
}

/* Returns the status of `call`, made inside a scope. */
#define RETURN_SCOPED(driver, call)                                                                \
    do {                                                                                           \
        cvy_driver_scope_t scope;                                                                  \
        TRY(cvy_driver_enter(driver, &scope));                                                     \
        return cvy_driver_leave(driver, &scope, call);                                             \
    } while (0)

/* For the functions that destroy an object, whose failure nobody can act on. */
static void destroy(const cvy_driver_t *driver, int (*function)(void *), void *object)
{
    cvy_driver_scope_t scope;

    if (object && cvy_driver_enter(driver, &scope) == CVY_SUCCESS) {
        function(object);
        cvy_driver_leave(driver, &scope, CVY_SUCCESS);
    }
}

static cvy_status_t describe(const cvy_driver_t *driver, cvy_gpu_device_t *device)
{
#define X(name, cuda_name, cuda, hip_name, hip) const int name = driver->is_cuda ? (cuda) : (hip);
    CVY_DEVICE_ATTRIBUTES(X)
#undef X
    const cvy_driver_api_t *api = &driver->api;
    cvy_gpu_traits_t *traits = &device->traits;
    const int id = driver->device;
    size_t memory = 0;
    int l2_bytes = 0;
    int major = 0;
    int minor = 0;

    TRY(DRIVER_CALL(api, device_name, device->name, (int)sizeof device->name, id));
    TRY(DRIVER_CALL(api, device_memory, &memory, id));
    TRY(DRIVER_CALL(api, device_attribute, &traits->units, UNITS, id));
    TRY(DRIVER_CALL(api, device_attribute, &traits->max_threads, MAX_THREADS, id));
    TRY(DRIVER_CALL(api, device_attribute, &traits->max_shared_bytes, MAX_SHARED_BYTES, id));
    TRY(DRIVER_CALL(api, device_attribute, &l2_bytes, L2_BYTES, id));
    if (driver->is_cuda) {
        TRY(DRIVER_CALL(api, device_attribute, &major, DRIVER_SM_MAJOR, id));
        TRY(DRIVER_CALL(api, device_attribute, &minor, DRIVER_SM_MINOR, id));
    }
    traits->sm = major * 10 + minor;
    traits->l2_bytes = l2_bytes;
    device->memory_bytes = device->max_buffer_bytes = memory;
    return CVY_SUCCESS;
}

static cvy_status_t find_device(cvy_driver_t *driver, void *host_context, int index)
{
    const cvy_driver_api_t *api = &driver->api;
    int count = 0;

    if (DRIVER_CALL(api, init, 0) != CVY_SUCCESS ||
        DRIVER_CALL(api, device_count, &count) != CVY_SUCCESS)
        return CVY_NO_DEVICE;
    if (host_context) {
        driver->context = host_context;
        RETURN_SCOPED(driver, DRIVER_CALL(api, context_device, &driver->device));
    }
    if (index >= count)
        return FAIL(CVY_NO_DEVICE, "no device %d among %d", index, count);
    return DRIVER_CALL(api, device_get, &driver->device, index);
}

static cvy_status_t open_device(cvy_gpu_device_t *device, int index)
{
    cvy_driver_t *driver = device->state = cvy_alloc(sizeof *driver);

    if (!driver)
        return CVY_OUT_OF_MEMORY;
    cvy_driver_api_t *api = &driver->api;

    driver->is_cuda = device->kind == CVY_RUNTIME_CUDA;
    device->traits.dialect = driver->is_cuda ? CVY_DIALECT_CUDA : CVY_DIALECT_HIP;
    TRY(cvy_driver_api_load(api, device->traits.dialect));
    TRY(find_device(driver, device->host.context, index));
    TRY(DRIVER_CALL(api, version, &driver->version));
    TRY(describe(driver, device));
    TRY(driver->is_cuda ? cvy_rtc_load_cuda(&driver->rtc, driver->version / 1000, device->traits.sm)
                        : cvy_rtc_load_hip(&driver->rtc, nullptr));
    cvy_text_append(&device->identity, "%s\n%d\n", device->name, driver->version);
    cvy_rtc_identify(&driver->rtc, &device->identity);
    TRY(device->identity.status);
    if (!driver->is_cuda || driver->context)
        return CVY_SUCCESS;
    return DRIVER_CALL(api, context_retain, &driver->context, driver->device);
}

static void close_device(cvy_gpu_device_t *device)
{
    cvy_driver_t *driver = device->state;

    if (driver->context && !device->host.context)
        driver->api.context_release(driver->device);
    cvy_free(driver);
}

static cvy_status_t allocate(const cvy_gpu_device_t *device, size_t bytes, void **handle)
{
    const cvy_driver_t *driver = device->state;

    RETURN_SCOPED(driver, DRIVER_CALL(&driver->api, allocate, handle, bytes));
}

/* Both drivers wait for queued work before they free memory or unload a module. */
static void release(const cvy_gpu_device_t *device, void *handle)
{
    const cvy_driver_t *driver = device->state;

    destroy(driver, driver->api.release, handle);
}

static cvy_status_t open_stream(cvy_stream_t *stream)
{
    const cvy_driver_t *driver = driver_of(stream);

    if (stream->is_hosts)
        return CVY_SUCCESS;
    RETURN_SCOPED(driver,
                  DRIVER_CALL(&driver->api, stream_create, &stream->queue, DRIVER_NON_BLOCKING));
}

static void close_stream(cvy_stream_t *stream)
{
    const cvy_driver_t *driver = driver_of(stream);

    if (!stream->is_hosts)
        destroy(driver, driver->api.stream_destroy, stream->queue);
}

static cvy_status_t wait_for(cvy_stream_t *stream)
{
    const cvy_driver_t *driver = driver_of(stream);

    RETURN_SCOPED(driver, DRIVER_CALL(&driver->api, stream_wait, stream->queue));
}

static cvy_status_t copy(cvy_stream_t *stream, cvy_place_t place, const void *from_host,
                         void *to_host, size_t bytes)
{
    const cvy_driver_api_t *api = &driver_of(stream)->api;
    char *address = (char *)place.handle + place.offset;

    TRY(to_host ? DRIVER_CALL(api, copy_out, to_host, address, bytes, stream->queue)
                : DRIVER_CALL(api, copy_in, address, from_host, bytes, stream->queue));
    return DRIVER_CALL(api, stream_wait, stream->queue);
}

static cvy_status_t write_buffer(cvy_stream_t *stream, cvy_place_t to, const void *host,
                                 size_t bytes)
{
    RETURN_SCOPED(driver_of(stream), copy(stream, to, host, nullptr, bytes));
}

static cvy_status_t read_buffer(cvy_stream_t *stream, cvy_place_t from, void *host, size_t bytes)
{
    RETURN_SCOPED(driver_of(stream), copy(stream, from, nullptr, host, bytes));
}

typedef struct {
    void *graph, *replay, *start, *end;
} stopwatch_t;

static cvy_status_t capture(cvy_stream_t *stream, cvy_status_t (*work)(void *context),
                            void *context, void **graph)
{
    const cvy_driver_api_t *api = &driver_of(stream)->api;

    TRY(DRIVER_CALL(api, capture_begin, stream->queue, DRIVER_CAPTURE_THREAD_LOCAL));
    const cvy_status_t status = work(context);
    const int error = api->capture_end(stream->queue, graph);

    TRY(status);
    return cvy_driver_check(api, error, "capture_end");
}

static cvy_status_t replay(cvy_stream_t *stream, stopwatch_t *watch, int rounds, double *ms)
{
    const cvy_driver_api_t *api = &driver_of(stream)->api;

    TRY(DRIVER_CALL(api, replay_create, &watch->replay, watch->graph, 0));
    TRY(DRIVER_CALL(api, event_create, &watch->start, 0));
    TRY(DRIVER_CALL(api, event_create, &watch->end, 0));
    /* The first launch uploads the graph. */
    TRY(DRIVER_CALL(api, replay_launch, watch->replay, stream->queue));
    TRY(DRIVER_CALL(api, stream_wait, stream->queue));
    for (int round = 0; round < rounds; round++) {
        float elapsed = 0;

        TRY(DRIVER_CALL(api, event_record, watch->start, stream->queue));
        TRY(DRIVER_CALL(api, replay_launch, watch->replay, stream->queue));
        TRY(DRIVER_CALL(api, event_record, watch->end, stream->queue));
        TRY(DRIVER_CALL(api, stream_wait, stream->queue));
        TRY(DRIVER_CALL(api, event_elapsed, &elapsed, watch->start, watch->end));
        ms[round] = elapsed;
    }
    return CVY_SUCCESS;
}

static cvy_status_t time_work(cvy_stream_t *stream, cvy_status_t (*work)(void *context),
                              void *context, int rounds, double *ms)
{
    const cvy_driver_t *driver = driver_of(stream);
    cvy_driver_scope_t scope;
    stopwatch_t watch = {};

    TRY(cvy_driver_enter(driver, &scope));
    cvy_status_t status = capture(stream, work, context, &watch.graph);

    if (status == CVY_SUCCESS)
        status = replay(stream, &watch, rounds, ms);
    destroy(driver, driver->api.event_destroy, watch.start);
    destroy(driver, driver->api.event_destroy, watch.end);
    destroy(driver, driver->api.replay_destroy, watch.replay);
    destroy(driver, driver->api.graph_destroy, watch.graph);
    return cvy_driver_leave(driver, &scope, status);
}

static cvy_status_t load_module(const cvy_driver_api_t *api, const void *binary, const char *name,
                                program_t *program)
{
    TRY(DRIVER_CALL(api, module_load, &program->module, binary));
    TRY(DRIVER_CALL(api, module_function, &program->function, program->module, name));
    if (program->shared_bytes)
        TRY(DRIVER_CALL(api, function_set, program->function, DRIVER_MAX_DYNAMIC_SHARED,
                        (int)program->shared_bytes));
    return CVY_SUCCESS;
}

static bool is_in_graph(const void *program)
{
    return ((const program_t *)program)->in_graph;
}

static void unload(const cvy_gpu_device_t *device, void *handle)
{
    const cvy_driver_t *driver = device->state;
    program_t *program = handle;

    if (!program->in_graph)
        destroy(driver, driver->api.module_unload, program->module);
    cvy_free(program);
}

static cvy_status_t create_program(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                                   const void *binary, void **result)
{
    const cvy_driver_t *driver = device->state;
    program_t *program = cvy_alloc(sizeof *program);

    if (!program)
        return CVY_OUT_OF_MEMORY;
    program->shared_bytes = driver->is_cuda ? (unsigned)entry->dynamic_shared_bytes : 0;
    const cvy_status_t status = load_module(&driver->api, binary, entry->name, program);

    if (status == CVY_SUCCESS)
        *result = program;
    else
        unload(device, program);
    return status;
}

static cvy_status_t load(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                         const cvy_gpu_binary_t *binary, void **program)
{
    RETURN_SCOPED(device->state, create_program(device, entry, binary->data, program));
}

static cvy_status_t build(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *entry,
                          const char *source, void **program, cvy_gpu_binary_t *binary)
{
    const cvy_driver_t *driver = device->state;
    cvy_driver_scope_t scope;
    cvy_rtc_output_t output;

    TRY(cvy_driver_enter(driver, &scope));
    cvy_status_t status = cvy_rtc_compile(&driver->rtc, source, entry->name, &output);

    if (status == CVY_SUCCESS)
        status = create_program(device, entry, output.binary, program);
    if (status == CVY_SUCCESS && binary) {
        *binary = (cvy_gpu_binary_t){output.binary, output.binary_bytes};
        output.binary = nullptr;
    }
    cvy_rtc_output_release(&output);
    return cvy_driver_leave(driver, &scope, status);
}

static cvy_status_t enqueue(cvy_stream_t *stream, program_t *program,
                            const cvy_gpu_launch_t *launch)
{
    const cvy_driver_api_t *api = &driver_of(stream)->api;
    void **params = (void **)launch->values;
    cvy_launch_attribute_t attributes[2];
    cvy_launch_config_t config = {
        .grid = {(unsigned)launch->blocks, 1, 1},
        .block = {(unsigned)launch->threads, 1, 1},
        .shared_bytes =
            launch->shared_bytes ? (unsigned)launch->shared_bytes : program->shared_bytes,
        .stream = stream->queue,
        .attributes = attributes,
    };
    int capturing = DRIVER_NOT_CAPTURING;

    if (!stream->is_timed)
        TRY(DRIVER_CALL(api, capture_status, stream->queue, &capturing));
    if (capturing != DRIVER_NOT_CAPTURING) {
        program->in_graph = true;
        stream->in_graph = true;
    }
    if (launch->cluster > MAX_PORTABLE_CLUSTER)
        TRY(DRIVER_CALL(api, function_set, program->function, DRIVER_ALLOW_LARGE_CLUSTERS, 1));
    if (launch->cluster > 0)
        attributes[config.attribute_count++] =
            (cvy_launch_attribute_t){DRIVER_LAUNCH_CLUSTER, {(unsigned)launch->cluster, 1, 1}};
    if (launch->overlaps)
        attributes[config.attribute_count++] =
            (cvy_launch_attribute_t){DRIVER_LAUNCH_OVERLAPS, {1}};
    if (config.attribute_count && api->launch_with)
        return DRIVER_CALL(api, launch_with, &config, program->function, params, nullptr);
    return DRIVER_CALL(api, launch, program->function, config.grid[0], 1, 1, config.block[0], 1, 1,
                       config.shared_bytes, config.stream, params, nullptr);
}

static cvy_status_t launch_program(cvy_stream_t *stream, void *program,
                                   const cvy_gpu_launch_t *launch)
{
    RETURN_SCOPED(driver_of(stream), enqueue(stream, program, launch));
}

const cvy_gpu_runtime_t cvy_gpu_driver = {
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
    .load = load,
    .unload = unload,
    .is_in_graph = is_in_graph,
    .launch = launch_program,
};
