/* The host's side of kernels/patch.cl. */
#ifndef CVY_GPU_JIT_PATCH_H
#define CVY_GPU_JIT_PATCH_H

#include "gpu/jit/jit.h"

enum { CVY_PATCH_THREADS = 128, CVY_PATCH_RUN = 16 };

/* The kernels' Tiling. */
typedef struct {
    cvy_strides_t src, dst;
    cvy_gpu_divisor_t channel_tiles, tiles[3];
    int32_t in[3], out[3], pad[3];
    int32_t channels, tile_count; /* the tiles of positions */
} cvy_patch_args_t;

typedef struct {
    int lines, size[3], channels; /* of a tile */
    cvy_patch_args_t args;
} cvy_patch_tiling_t;

/* Declines what no such kernel can do. */
cvy_status_t cvy_patch_accept(cvy_pd_t *pd);

/* Whether a kernel for 16-bit types on the matrix units can run. An OpenCL CPU device is for
 * testing, so it runs their twin in FMA. */
bool cvy_patch_suits_halves(const cvy_pd_t *pd);

/* Tiles `positions` on each axis, which are dst's size if that is null, and dst's channels. */
cvy_patch_tiling_t cvy_patch_tiling(const cvy_problem_t *p, const int64_t *positions, int lines,
                                    int channels);

static inline int64_t cvy_patch_tile_count(const cvy_patch_tiling_t *t)
{
    return (int64_t)t->args.tile_count * t->args.channel_tiles.value;
}

/* Everything up to and including kernels/patch.cl. */
cvy_text_t cvy_patch_begin_source(const cvy_pd_t *pd, const cvy_patch_tiling_t *tiling);

#endif
