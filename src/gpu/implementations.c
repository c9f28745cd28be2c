/* The GPU's implementations. A new one is declared here, and takes its place in a list. */
#include "gpu/implementations.h"

#include "gpu/weights.h"

const cvy_impl_t *const cvy_gpu_convolutions[] = {
    NULL,
};

const cvy_impl_t *const cvy_gpu_reorders[] = {
    &cvy_gpu_pack,
    NULL,
};
