/* An engine's compiled kernels, found by their source. cvy_gpu_compile is the way in. */
#ifndef CVY_GPU_KERNEL_CACHE_H
#define CVY_GPU_KERNEL_CACHE_H

#include "gpu/runtime/runtime.h"

/* Kernels that no primitive uses are kept up to this number, the latest used first. */
enum { CVY_MAX_IDLE_KERNELS = 256 };

cvy_status_t cvy_kernel_cache_create(cvy_gpu_device_t *device);
/* Every kernel has been released by now. */
void cvy_kernel_cache_destroy(cvy_gpu_device_t *device);

#endif
