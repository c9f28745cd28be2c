#ifndef CVY_GPU_IMPLEMENTATIONS_H
#define CVY_GPU_IMPLEMENTATIONS_H

#include "common/impl.h"

/* Best first, ended by null. */
extern const cvy_impl_t *const cvy_gpu_convolutions[];
extern const cvy_impl_t *const cvy_gpu_reorders[];

extern const cvy_impl_t cvy_gpu_zp_pixel, cvy_gpu_zp_scan;

#endif
