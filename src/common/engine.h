/* What src/common needs of a device. src/cpu and src/gpu each supply one table. */
#ifndef CVY_COMMON_ENGINE_H
#define CVY_COMMON_ENGINE_H

#include "common/impl.h"
#include "common/text.h"

typedef struct {
    const cvy_impl_t *const *convolutions; /* best first, ended by null */
    const cvy_impl_t *const *reorders;
    const cvy_impl_t *zp_pixel, *zp_scan; /* see common/zero_points.h */
    int default_alignment;                /* bytes; an element's size where that is more */

    /* Fills engine->info and engine->device. */
    cvy_status_t (*open)(cvy_engine_t *engine, const cvy_engine_desc_t *desc);
    void (*close)(cvy_engine_t *engine);
    cvy_status_t (*allocate)(cvy_engine_t *engine, size_t bytes, void **handle);
    /* Work that is still queued may go on using the buffer. */
    void (*release)(cvy_engine_t *engine, void *handle);
    /* Fills stream->queue, unless that is the host's. */
    cvy_status_t (*open_stream)(cvy_stream_t *stream);
    void (*close_stream)(cvy_stream_t *stream);
    cvy_status_t (*wait)(cvy_stream_t *stream);
    cvy_status_t (*write)(cvy_stream_t *stream, cvy_place_t to, const void *host, size_t bytes);
    cvy_status_t (*read)(cvy_stream_t *stream, cvy_place_t from, void *host, size_t bytes);
    cvy_status_t (*time)(cvy_stream_t *stream, cvy_status_t (*work)(void *context), void *context,
                         int rounds, double *ms);
    /* A tuning's result, for later processes too. null in an engine that does not tune. */
    bool (*recall)(const cvy_engine_t *engine, const cvy_text_t *key, int *winner);
    void (*remember)(const cvy_engine_t *engine, const cvy_text_t *key, int winner);
} cvy_engine_ops_t;

/* The host's own objects, for a GPU engine to use; null where it has given none. */
typedef struct {
    void *context, *device;
} cvy_host_device_t;

struct cvy_engine {
    const cvy_engine_ops_t *ops;
    cvy_engine_info_t info;
    void *device; /* the engine's own */
    cvy_host_device_t host;
    atomic_int references;
};

struct cvy_stream {
    cvy_engine_t *engine;
    void *queue; /* the engine's own */
    void *scratchpad;
    size_t scratchpad_bytes;
    bool is_hosts; /* the queue is */
    /* The host has captured a launch into a graph, which may use the scratchpad at any later time.
     * One that is outgrown is therefore kept, as long as the stream. */
    bool in_graph;
    struct cvy_outgrown *outgrown;
    bool is_timed; /* inside cvy_stream_time, where it may not be waited for */
};

enum { CVY_MAX_THREADS = 4096 };

/* cvy_engine_create and cvy_stream_create, past their checks. `queue` is null for a new one. */
cvy_status_t cvy_engine_open(cvy_engine_t **engine, const cvy_engine_desc_t *desc,
                             cvy_host_device_t host);
cvy_status_t cvy_stream_open(cvy_stream_t **stream, cvy_engine_t *engine, void *const *queue);

/* Released by cvy_engine_destroy. */
cvy_engine_t *cvy_engine_retain(cvy_engine_t *engine);

extern const cvy_engine_ops_t cvy_cpu_engine, cvy_gpu_engine;

#endif
