/* An engine, its stream, and buffers that serve one case after another. */
#ifndef BENCHDNN_DEVICE_H
#define BENCHDNN_DEVICE_H

#include "layer.h"

typedef struct {
    void *handle;
    size_t capacity;
    /* The first `random_bytes` hold random elements of this type, as timing wants them. */
    cvy_dtype_t random_dtype;
    size_t random_bytes;
} buffer_t;

typedef struct {
    cvy_engine_t *engine;
    cvy_stream_t *stream;
    const cvy_engine_info_t *info;
    buffer_t for_verifying[ARG_COUNT], for_timing[ARG_COUNT];
    void *random_pools[CVY_U8 + 1]; /* on the host, by type */
} device_t;

/* Opens the engine that the case names. On failure, cvy_last_error says why. */
bool device_open(device_t *device, const case_t *c);
void device_close(device_t *device);
void device_release_buffers(device_t *device);
size_t device_buffer_bytes(const device_t *device);

/* Growing loses the contents. */
cvy_status_t buffer_reserve(device_t *device, buffer_t *buffer, size_t bytes);
/* Uploads only what is not random already. */
cvy_status_t buffer_randomize(device_t *device, buffer_t *buffer, cvy_dtype_t dtype, size_t bytes);

#endif
