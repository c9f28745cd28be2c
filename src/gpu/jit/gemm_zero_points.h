/* The host's side of kernels/gemm_zero_points.cl and kernels/pixel_sums.cl. */
#ifndef CVY_GPU_JIT_GEMM_ZERO_POINTS_H
#define CVY_GPU_JIT_GEMM_ZERO_POINTS_H

#include "gpu/source.h"

enum {
    CVY_MAX_BORDER_CLASSES = 6,  /* on one axis */
    CVY_MAX_BORDER_EDGES = 8,    /* likewise */
    CVY_MAX_LISTED_BORDERS = 80, /* over all axes, in a table in shared memory */
};

/* The kernels' Borders. A class is a run of an axis's outputs that have the same taps [low, high)
 * inside src. Each low is an edge, and so is each high short of the kernel's size. */
typedef struct {
    cvy_gpu_divisor_t spacing[3];
    int32_t groups, channels;
    int32_t interior_class; /* over all axes; negative if there is none */
    int32_t class_start[3][CVY_MAX_BORDER_CLASSES];
    int32_t edges[3][CVY_MAX_BORDER_EDGES]; /* as distances in the precompute convolution's table */
} cvy_gemm_borders_t;

/* What a kernel is compiled for, on one axis. */
typedef struct {
    int classes; /* 0 where they are too many to list */
    int edges;
    int32_t low_edges, high_edges; /* four bits for each class; 15 for none */
} cvy_border_axis_t;

typedef struct {
    cvy_gemm_borders_t borders;
    int border_mask;
    cvy_border_axis_t axis[3];
    size_t pixel_sums_at; /* in the scratchpad */
} cvy_gemm_zero_points_t;

static inline int cvy_gemm_class_count(const cvy_gemm_zero_points_t *z)
{
    return z->axis[0].classes * z->axis[1].classes * z->axis[2].classes;
}

/* Asks for the table and the scratchpad that the problem's zero points need, if any. */
cvy_status_t cvy_gemm_plan_zero_points(cvy_pd_t *pd, cvy_gemm_zero_points_t *z);

void cvy_gemm_include_zero_points(cvy_text_t *source, const cvy_gemm_zero_points_t *z);

/* The constants of kernels/hopper_borders.cl that describe the classes. */
void cvy_gemm_define_classes(cvy_text_t *source, const cvy_gemm_zero_points_t *z);

/* Leaves `kernel` alone without a weights zero point. */
cvy_status_t cvy_gemm_compile_pixel_sums(const cvy_pd_t *pd, cvy_gpu_kernel_t **kernel);
cvy_status_t cvy_gemm_launch_pixel_sums(const cvy_pd_t *pd, const cvy_gpu_kernel_t *kernel,
                                        const cvy_exec_t *exec, const cvy_place_t *sums);

#endif
