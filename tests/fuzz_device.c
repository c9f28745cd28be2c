/* A GPU for the fuzzer, linked in place of the library's device selection: an H100 under CUDA whose
 * compiler takes any source, and which runs nothing. */
#include "gpu/runtime/runtime.h"

static cvy_status_t build(const cvy_gpu_device_t *device, const cvy_gpu_entry_t *, const char *,
                          void **program, cvy_gpu_binary_t *)
{
    *program = (void *)device;
    return CVY_SUCCESS;
}

static void unload(const cvy_gpu_device_t *, void *)
{
}

cvy_status_t cvy_gpu_select_device(cvy_gpu_device_t *device, const cvy_engine_desc_t *)
{
    static const cvy_gpu_runtime_t runtime = {.build = build, .unload = unload};

    device->runtime = &runtime;
    device->kind = CVY_RUNTIME_CUDA;
    device->traits = (cvy_gpu_traits_t){.dialect = CVY_DIALECT_CUDA,
                                        .sm = 90,
                                        .units = 132,
                                        .max_threads = 1024,
                                        .max_shared_bytes = 227 << 10,
                                        .l2_bytes = 50 << 20};
    device->memory_bytes = device->max_buffer_bytes = UINT64_C(80) << 30;
    return CVY_SUCCESS;
}
