/* An engine's compiled kernels, found by their source. cvy_gpu_compile is the way in. */
#ifndef CVY_GPU_KERNEL_CACHE_H
#define CVY_GPU_KERNEL_CACHE_H

#include "gpu/runtime/runtime.h"

/* Kernels that no primitive uses are kept up to this number, the latest used first. */
enum { CVY_MAX_IDLE_KERNELS = 256 };

cvy_status_t cvy_kernel_cache_create(cvy_gpu_device_t *device);
/* No primitive is left by now. */
void cvy_kernel_cache_destroy(cvy_gpu_device_t *device);

/* The engine's recall and remember. A tuning's key stands where a kernel's source does. */
bool cvy_kernel_cache_recall(const cvy_engine_t *engine, const cvy_text_t *key, int *winner);
void cvy_kernel_cache_remember(const cvy_engine_t *engine, const cvy_text_t *key, int winner);

#endif
