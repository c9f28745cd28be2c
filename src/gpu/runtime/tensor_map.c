/* Descriptors for Hopper's copy engine. */
#include "gpu/runtime/driver.h"

static int element_type(int bytes)
{
    switch (bytes) {
    case 1: return DRIVER_MAP_U8;
    case 2: return DRIVER_MAP_U16;
    default: return DRIVER_MAP_U32;
    }
}

static int swizzle_mode(int bytes)
{
    switch (bytes) {
    case 32: return DRIVER_MAP_SWIZZLE_32;
    case 64: return DRIVER_MAP_SWIZZLE_64;
    case 128: return DRIVER_MAP_SWIZZLE_128;
    default: return 0;
    }
}

static int promotion_mode(int bytes)
{
    switch (bytes) {
    case 64: return DRIVER_MAP_PROMOTE_64;
    case 128: return DRIVER_MAP_PROMOTE_128;
    case 256: return DRIVER_MAP_PROMOTE_256;
    default: return 0;
    }
}

/* Drivers up to CUDA 13.1 set bit 85 of the descriptor even for a tensor under 128 KB, and the
 * hardware may then fault on addresses outside it. CUTLASS clears the bit in the same way. */
static void mend_small_tensor(const cvy_driver_t *driver, const cvy_gpu_tensor_t *t,
                              cvy_gpu_tensor_map_t *map)
{
    enum { LAST_FAULTY_VERSION = 13010, SMALL_BYTES = 128 * 1024, BIT = 85 };
    uint64_t span = t->dims[0] * (uint64_t)t->element_bytes;

    for (int i = 1; i < t->rank; i++)
        span += (t->dims[i] - 1) * t->strides[i - 1];
    if (driver->version <= LAST_FAULTY_VERSION && span < SMALL_BYTES)
        map->bytes[BIT / 8] &= (unsigned char)~(1U << BIT % 8);
}

static cvy_status_t encode(const cvy_driver_api_t *api, const cvy_gpu_tensor_t *t, void *address,
                           cvy_gpu_tensor_map_t *map)
{
    const int type = t->rounds_to_tf32 ? DRIVER_MAP_TF32 : element_type(t->element_bytes);
    const int swizzle = swizzle_mode(t->swizzle_bytes);
    const int promotion = promotion_mode(t->promotion_bytes);

    if (t->im2col)
        return DRIVER_CALL(api, encode_im2col, map, type, (uint32_t)t->rank, address, t->dims,
                           t->strides, t->lower, t->upper, t->box[0], t->box[1], t->steps,
                           DRIVER_MAP_NO_INTERLEAVE, swizzle, promotion, DRIVER_MAP_FILL_ZERO);
    return DRIVER_CALL(api, encode_tiled, map, type, (uint32_t)t->rank, address, t->dims,
                       t->strides, t->box, t->steps, DRIVER_MAP_NO_INTERLEAVE, swizzle, promotion,
                       DRIVER_MAP_FILL_ZERO);
}

cvy_status_t cvy_gpu_encode_tensor_map(const cvy_engine_t *engine, const cvy_gpu_tensor_t *tensor,
                                       cvy_place_t base, cvy_gpu_tensor_map_t *map)
{
    const cvy_gpu_device_t *device = device_of(engine);
    const cvy_driver_t *driver = device->state;
    cvy_driver_scope_t scope;

    if (device->runtime != &cvy_gpu_driver || !driver->is_cuda)
        return FAIL(CVY_UNIMPLEMENTED, "tensor maps need a CUDA device");
    TRY(cvy_driver_enter(driver, &scope));
    TRY(cvy_driver_leave(driver, &scope,
                         encode(&driver->api, tensor, (char *)base.handle + base.offset, map)));
    mend_small_tensor(driver, tensor, map);
    return CVY_SUCCESS;
}
