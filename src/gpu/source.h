/* The start of every kernel's source, and the values that kernels share with the host. */
#ifndef CVY_GPU_SOURCE_H
#define CVY_GPU_SOURCE_H

#include "gpu/gpu.h"
#include "kernel_files.h" /* generated: kernels/NAME.cl is the string cvy_kernel_NAME */

/* kernels/dialect.cl and kernels/types.cl, with the constants that they need. */
cvy_text_t cvy_gpu_begin_source(const cvy_engine_t *engine);

/* A cvy_dtype_t is also the kernels' constant for that type. */
void cvy_gpu_define(cvy_text_t *source, const char *name, int64_t value);
typedef struct {
    const char *name;
    int64_t value;
} cvy_gpu_constant_t;

void cvy_gpu_define_all(cvy_text_t *source, const cvy_gpu_constant_t *constants, int count);
void cvy_gpu_include(cvy_text_t *source, const char *file);

/* The create and destroy of a primitive whose state is its one kernel. */
cvy_status_t cvy_gpu_create_kernel(cvy_primitive_t *primitive, cvy_text_t *source,
                                   const char *entry, int shared_bytes);
void cvy_gpu_destroy_kernel(cvy_primitive_t *primitive);

/* A launch's `overlaps`, for a kernel that calls await_previous_launch. */
bool cvy_gpu_can_overlap(const cvy_engine_t *engine);

/* The kernels' Divisor: n / value = (umulhi(n, multiplier) + n) >> shift. */
typedef struct {
    int32_t value;
    uint32_t multiplier, shift;
} cvy_gpu_divisor_t;

/* For 0 < value < 2^31. */
cvy_gpu_divisor_t cvy_gpu_divisor(int64_t value);

/* The most neighbouring channels, a power of two within 16 bytes, that make an aligned vector in
 * every pixel and in every run of `channels`. A run may span several groups of `group_channels`. */
int cvy_gpu_channel_vector(const cvy_activation_t *tensor, int64_t group_channels,
                           int64_t channels);

/* Whether channel c of the whole tensor is not simply at c * stride.channel. */
static inline bool cvy_gpu_splits_groups(const cvy_activation_t *tensor, int64_t group_channels)
{
    return tensor->stride.group != group_channels * tensor->stride.channel;
}

#endif
