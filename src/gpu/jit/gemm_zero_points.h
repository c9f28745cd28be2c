/* The host's side of kernels/gemm_zero_points.cl and kernels/pixel_sums.cl. */
#ifndef CVY_GPU_JIT_GEMM_ZERO_POINTS_H
#define CVY_GPU_JIT_GEMM_ZERO_POINTS_H

#include "gpu/source.h"

enum {
    CVY_MAX_BORDER_CLASSES = 6,  /* on one axis */
    CVY_MAX_LISTED_BORDERS = 64, /* over all axes, in a table in shared memory */
};

/* The kernels' Borders. A class is a run of an axis's outputs that have the same taps inside src.
 */
typedef struct {
    cvy_gpu_divisor_t spacing[3];
    int32_t groups, channels;
    int32_t class_start[3][CVY_MAX_BORDER_CLASSES];
    int32_t class_taps[3][CVY_MAX_BORDER_CLASSES]; /* low | high << 16 */
} cvy_gemm_borders_t;

typedef struct {
    cvy_gemm_borders_t borders;
    int border_mask;
    int classes[3];       /* 0 where they are too many to list */
    size_t pixel_sums_at; /* in the scratchpad */
} cvy_gemm_zero_points_t;

static inline int cvy_gemm_class_count(const cvy_gemm_zero_points_t *z)
{
    return z->classes[0] * z->classes[1] * z->classes[2];
}

/* Asks for the table and the scratchpad that the problem's zero points need, if any. */
cvy_status_t cvy_gemm_plan_zero_points(cvy_pd_t *pd, cvy_gemm_zero_points_t *z);

void cvy_gemm_include_zero_points(cvy_text_t *source, const cvy_gemm_zero_points_t *z);

/* Leaves `kernel` alone without a weights zero point. */
cvy_status_t cvy_gemm_compile_pixel_sums(const cvy_pd_t *pd, cvy_gpu_kernel_t **kernel);
cvy_status_t cvy_gemm_launch_pixel_sums(const cvy_pd_t *pd, const cvy_gpu_kernel_t *kernel,
                                        const cvy_exec_t *exec, const cvy_place_t *sums);

#endif
