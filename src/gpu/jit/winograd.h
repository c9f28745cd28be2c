/* Winograd's F(4x4, 3x3) and F(2x2, 3x3) on H and W, in three launches: src's tiles are transformed
 * into the scratchpad, a nested convolution multiplies them, and the products are transformed into
 * dst. `tile` is the 4 or the 2. */
#ifndef CVY_GPU_JIT_WINOGRAD_H
#define CVY_GPU_JIT_WINOGRAD_H

#include "gpu/source.h"

extern const cvy_impl_t cvy_gpu_jit_winograd, cvy_gpu_pack_winograd;

static inline int64_t cvy_winograd_points(int tile)
{
    return (int64_t)(tile + 2) * (tile + 2);
}

/* On H or W. Under dilation, `spacing` tiles interleave to cover tile * spacing outputs. */
static inline int64_t cvy_winograd_axis_tiles(const cvy_axis_t *a, int tile)
{
    const int64_t run = tile * a->spacing;
    return a->out / run * a->spacing + min64(a->out % run, a->spacing);
}

/* ---- winograd_weights.c ---- */

/* The nested convolution, with CVY_ANY weights. Its batch is `tiles` tiles, its groups are p's at
 * each point, and its one axis is p's D. */
cvy_problem_t cvy_winograd_products(const cvy_problem_t *p, int tile, int64_t tiles);

/* The tile that a packed form is for, or 0 if the form is not Winograd's. */
int cvy_winograd_packed_tile(const cvy_packing_t *packing);

/* cvy_pd_use_packed_weights for the transformed weights; tells the nested convolution's. */
cvy_status_t cvy_winograd_use_weights(cvy_pd_t *pd, int tile, cvy_weights_t *nested);

/* ---- winograd_tiles.c ---- */

/* The kernel that transforms src's tiles, or the one that writes dst's. */
typedef struct {
    bool writes_dst;
    int tile, vector;
    int64_t slab_offset; /* in the scratchpad */
} cvy_winograd_transform_t;

/* Plans it for slabs of up to `tiles` tiles, and books one. */
cvy_status_t cvy_winograd_plan_transform(cvy_pd_t *pd, bool writes_dst, int tile, int64_t tiles,
                                         cvy_winograd_transform_t *transform);
cvy_status_t cvy_winograd_compile_transform(const cvy_pd_t *pd,
                                            const cvy_winograd_transform_t *transform,
                                            cvy_gpu_kernel_t **kernel);
cvy_status_t cvy_winograd_launch_transform(const cvy_pd_t *pd,
                                           const cvy_winograd_transform_t *transform,
                                           const cvy_gpu_kernel_t *kernel, const cvy_exec_t *exec,
                                           int64_t first_tile, int64_t tiles);

#endif
