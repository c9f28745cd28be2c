#include "device.h"

#include <stdlib.h>

#include "data.h"

/* Large enough that uploads run at full speed. */
enum { POOL_BYTES = 4 << 20 };

bool device_open(device_t *device, const case_t *c)
{
    *device = (device_t){};
    cvy_engine_desc_t desc = {};
    if (c->engine_kind == CVY_GPU)
        desc = (cvy_engine_desc_t){.kind = CVY_GPU,
                                   .runtime = (cvy_runtime_t)c->runtime,
                                   .index = (int32_t)c->device_index};
    cvy_status_t status = cvy_engine_create(&device->engine, &desc);
    if (status == CVY_NO_DEVICE && c->auto_engine)
        status = cvy_engine_create(&device->engine, &(cvy_engine_desc_t){.kind = CVY_CPU});
    if (status != CVY_SUCCESS)
        return false;
    device->info = cvy_engine_info(device->engine);
    return cvy_stream_create(&device->stream, device->engine) == CVY_SUCCESS;
}

static void buffer_release(device_t *device, buffer_t *buffer)
{
    if (buffer->handle)
        cvy_buffer_destroy(device->engine, buffer->handle);
    *buffer = (buffer_t){};
}

void device_release_buffers(device_t *device)
{
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        buffer_release(device, &device->for_verifying[arg]);
        buffer_release(device, &device->for_timing[arg]);
    }
}

size_t device_buffer_bytes(const device_t *device)
{
    size_t bytes = 0;
    for (int arg = 0; arg < ARG_COUNT; arg++)
        bytes += device->for_verifying[arg].capacity + device->for_timing[arg].capacity;
    return bytes;
}

void device_close(device_t *device)
{
    device_release_buffers(device);
    for (int dtype = 0; dtype < COUNT(device->random_pools); dtype++)
        free(device->random_pools[dtype]);
    cvy_stream_destroy(device->stream);
    cvy_engine_destroy(device->engine);
    *device = (device_t){};
}

cvy_status_t buffer_reserve(device_t *device, buffer_t *buffer, size_t bytes)
{
    if (buffer->handle && bytes <= buffer->capacity)
        return CVY_SUCCESS;
    buffer_release(device, buffer);
    TRY(cvy_buffer_create(&buffer->handle, device->engine, MAX(bytes, 1)));
    buffer->capacity = bytes;
    return CVY_SUCCESS;
}

static const void *random_pool(device_t *device, cvy_dtype_t dtype)
{
    if (!device->random_pools[dtype]) {
        int64_t count = (int64_t)(POOL_BYTES / cvy_dtype_size(dtype));
        cvy_md_t md = cvy_md_strided(dtype, CVY_DIMS(count), CVY_DIMS(1));
        tensor_t tensor = tensor_create(dtype, view_of(&md, false, 0));
        fill_at_random(&tensor);
        device->random_pools[dtype] = allocate(POOL_BYTES);
        tensor_store(&tensor, &tensor.view, device->random_pools[dtype]);
        tensor_free(&tensor);
    }
    return device->random_pools[dtype];
}

cvy_status_t buffer_randomize(device_t *device, buffer_t *buffer, cvy_dtype_t dtype, size_t bytes)
{
    TRY(buffer_reserve(device, buffer, bytes));
    if (buffer->random_dtype != dtype)
        buffer->random_bytes = 0;
    buffer->random_dtype = dtype;
    while (buffer->random_bytes < bytes) {
        size_t count = MIN(bytes - buffer->random_bytes, POOL_BYTES);
        TRY(cvy_buffer_write(device->stream, buffer->handle, buffer->random_bytes,
                             random_pool(device, dtype), count));
        buffer->random_bytes += count;
    }
    return CVY_SUCCESS;
}
