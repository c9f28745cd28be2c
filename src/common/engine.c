/* The public calls on engines, streams and buffers. */
#include "common/engine.h"

#include "common/md.h"

struct cvy_outgrown {
    void *scratchpad;
    struct cvy_outgrown *next;
};

cvy_status_t cvy_engine_create(cvy_engine_t **engine, const cvy_engine_desc_t *desc)
{
    static const cvy_engine_desc_t defaults;

    EXPECT_GIVEN(engine);
    *engine = nullptr;
    if (!desc)
        desc = &defaults;
    EXPECT((unsigned)desc->kind <= CVY_GPU, "desc.kind is %d, expected CVY_CPU or CVY_GPU",
           (int)desc->kind);
    EXPECT((unsigned)desc->runtime <= CVY_RUNTIME_OCL_CPU,
           "desc.runtime is %d, expected a cvy_runtime_t", (int)desc->runtime);
    EXPECT(desc->index >= 0, "desc.index is %d, expected 0 or more", desc->index);
    EXPECT(desc->threads >= 0 && desc->threads <= CVY_MAX_THREADS,
           "desc.threads is %d, expected 0 to %d", desc->threads, CVY_MAX_THREADS);
    TRY(cvy_check_reserved(desc->reserved, COUNT_OF(desc->reserved), "desc"));
    return cvy_engine_open(engine, desc, (cvy_host_device_t){});
}

cvy_status_t cvy_engine_open(cvy_engine_t **engine, const cvy_engine_desc_t *desc,
                             cvy_host_device_t host)
{
    cvy_engine_t *created = cvy_alloc(sizeof *created);

    if (!created)
        return CVY_OUT_OF_MEMORY;
    created->ops = desc->kind == CVY_CPU ? &cvy_cpu_engine : &cvy_gpu_engine;
    created->info.kind = desc->kind;
    created->host = host;
    atomic_init(&created->references, 1);

    const cvy_status_t status = created->ops->open(created, desc);

    if (status == CVY_SUCCESS)
        *engine = created;
    else
        cvy_free(created);
    return status;
}

cvy_engine_t *cvy_engine_retain(cvy_engine_t *engine)
{
    atomic_fetch_add(&engine->references, 1);
    return engine;
}

void cvy_engine_destroy(cvy_engine_t *engine)
{
    if (engine && atomic_fetch_sub(&engine->references, 1) == 1) {
        engine->ops->close(engine);
        cvy_free(engine);
    }
}

const cvy_engine_info_t *cvy_engine_info(const cvy_engine_t *engine)
{
    return engine ? &engine->info : nullptr;
}

cvy_status_t cvy_stream_create(cvy_stream_t **stream, cvy_engine_t *engine)
{
    EXPECT_GIVEN(stream);
    *stream = nullptr;
    EXPECT_GIVEN(engine);
    return cvy_stream_open(stream, engine, nullptr);
}

cvy_status_t cvy_stream_open(cvy_stream_t **stream, cvy_engine_t *engine, void *const *queue)
{
    cvy_stream_t *created = cvy_alloc(sizeof *created);

    if (!created)
        return CVY_OUT_OF_MEMORY;
    created->engine = engine;
    created->is_hosts = queue != nullptr;
    created->queue = queue ? *queue : nullptr;

    const cvy_status_t status = engine->ops->open_stream(created);

    if (status == CVY_SUCCESS) {
        cvy_engine_retain(engine);
        *stream = created;
    } else {
        cvy_free(created);
    }
    return status;
}

void cvy_stream_destroy(cvy_stream_t *stream)
{
    if (!stream)
        return;

    cvy_engine_t *engine = stream->engine;

    engine->ops->close_stream(stream);
    if (stream->scratchpad)
        engine->ops->release(engine, stream->scratchpad);
    for (struct cvy_outgrown *old = stream->outgrown, *next; old; old = next) {
        next = old->next;
        engine->ops->release(engine, old->scratchpad);
        cvy_free(old);
    }
    cvy_free(stream);
    cvy_engine_destroy(engine);
}

cvy_status_t cvy_stream_wait(cvy_stream_t *stream)
{
    EXPECT_GIVEN(stream);
    return stream->engine->ops->wait(stream);
}

static cvy_status_t keep_for_graphs(cvy_stream_t *stream)
{
    struct cvy_outgrown *old = cvy_alloc(sizeof *old);

    if (!old)
        return CVY_OUT_OF_MEMORY;
    *old = (struct cvy_outgrown){stream->scratchpad, stream->outgrown};
    stream->outgrown = old;
    stream->scratchpad = nullptr;
    stream->scratchpad_bytes = 0;
    return CVY_SUCCESS;
}

cvy_status_t cvy_stream_reserve_scratchpad(cvy_stream_t *stream, size_t bytes)
{
    void *larger = nullptr;

    EXPECT_GIVEN(stream);
    if (bytes <= stream->scratchpad_bytes)
        return CVY_SUCCESS;

    cvy_engine_t *engine = stream->engine;

    if (stream->in_graph && stream->scratchpad)
        TRY(keep_for_graphs(stream));
    stream->in_graph = false;
    TRY(engine->ops->allocate(engine, bytes, &larger));
    if (stream->scratchpad)
        engine->ops->release(engine, stream->scratchpad);
    stream->scratchpad = larger;
    stream->scratchpad_bytes = bytes;
    return CVY_SUCCESS;
}

cvy_status_t cvy_stream_time(cvy_stream_t *stream, cvy_status_t (*work)(void *context),
                             void *context, int rounds, double *ms)
{
    EXPECT_GIVEN(stream);
    EXPECT_GIVEN(work);
    EXPECT_GIVEN(ms);
    EXPECT(rounds > 0, "rounds is %d, expected 1 or more", rounds);

    stream->is_timed = true;
    const cvy_status_t status = stream->engine->ops->time(stream, work, context, rounds, ms);
    stream->is_timed = false;
    return status;
}

cvy_status_t cvy_buffer_create(void **handle, cvy_engine_t *engine, size_t bytes)
{
    EXPECT_GIVEN(handle);
    *handle = nullptr;
    EXPECT_GIVEN(engine);
    TRY(engine->ops->allocate(engine, bytes > 0 ? bytes : 1, handle));
    cvy_engine_retain(engine);
    return CVY_SUCCESS;
}

void cvy_buffer_destroy(cvy_engine_t *engine, void *handle)
{
    if (engine && handle) {
        engine->ops->release(engine, handle);
        cvy_engine_destroy(engine);
    }
}

static cvy_status_t check_copy(const cvy_stream_t *stream, const void *handle, const void *host)
{
    EXPECT_GIVEN(stream);
    EXPECT_GIVEN(handle);
    EXPECT_GIVEN(host);
    return CVY_SUCCESS;
}

cvy_status_t cvy_buffer_write(cvy_stream_t *stream, void *handle, size_t offset, const void *host,
                              size_t bytes)
{
    if (bytes == 0)
        return cvy_stream_wait(stream);
    TRY(check_copy(stream, handle, host));
    return stream->engine->ops->write(stream, (cvy_place_t){handle, offset}, host, bytes);
}

cvy_status_t cvy_buffer_read(cvy_stream_t *stream, void *handle, size_t offset, void *host,
                             size_t bytes)
{
    if (bytes == 0)
        return cvy_stream_wait(stream);
    TRY(check_copy(stream, handle, host));
    return stream->engine->ops->read(stream, (cvy_place_t){handle, offset}, host, bytes);
}
