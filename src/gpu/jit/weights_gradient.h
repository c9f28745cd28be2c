/* What the tiled kernels of backward-weights share: the host's side of kernels/gradient.cl, and the
 * choice of how finely to split the pixels. */
#ifndef CVY_GPU_JIT_WEIGHTS_GRADIENT_H
#define CVY_GPU_JIT_WEIGHTS_GRADIENT_H

#include "gpu/gradient.h"
#include "gpu/jit/ranking.h"

/* A way to tile the problem. */
typedef struct {
    int64_t merge; /* groups in a set */
    int64_t out_w; /* positions in a row of dst: its width, and any of padding */
    int64_t row_tiles, column_tiles, tile_sums;
    int stage_pixels;
    int resident;    /* blocks that a unit holds at once */
    int cluster;     /* blocks that add up their splits among themselves */
    int store_width; /* the most neighbouring sums that a thread can store at once */

    int64_t pixels, splits, split_steps; /* set by cvy_gpu_offer_splits */
} cvy_gpu_tiling_t;

/* The kernels' Gradient. */
typedef struct {
    struct {
        int64_t batch, group;
        int32_t channel, axis[3];
    } tensor[2];
    int64_t part_bytes;
    struct {
        int32_t group, oc, ic, axis[3];
    } sums;
    struct {
        int32_t in, stride, spacing, pad;
        cvy_gpu_divisor_t out, taps;
    } axis[3];
    int32_t pixels, split_steps, longer_splits, merge, set_oc, tap_count;
    cvy_gpu_divisor_t ic, oc, set_ic, column_tiles, row_tiles, sets;
} cvy_gpu_gradient_args_t;

typedef struct {
    cvy_gpu_gradient_t plan;
    cvy_gpu_gradient_args_t args;
    int64_t blocks;
    int cluster, store_width;
} cvy_gpu_tiled_gradient_t;

/* cvy_gpu_accept_gradient, and the limits of kernels that index an image with 32 bits. */
cvy_status_t cvy_gpu_accept_jit_gradient(cvy_pd_t *pd);

/* The most groups that divide them all, and together have at most `channels` on either side. */
int64_t cvy_gpu_gradient_merge(const cvy_problem_t *p, int64_t channels);

/* Offers `config`, which holds `tiling`, with each sensible split of the pixels. */
void cvy_gpu_offer_splits(cvy_ranking_t *ranking, const cvy_pd_t *pd, const void *config,
                          cvy_gpu_tiling_t *tiling);

/* A stage keeps a unit busy for `step_cycles`, and follows its block's last after `step_latency`.
 */
double cvy_gpu_predict_tiling(const cvy_pd_t *pd, const cvy_gpu_tiling_t *tiling,
                              double step_cycles, double step_latency);

/* Ends an init. */
cvy_gpu_tiled_gradient_t cvy_gpu_adopt_tiling(cvy_pd_t *pd, const cvy_gpu_tiling_t *tiling);

/* Up to kernels/gradient.cl. */
cvy_text_t cvy_gpu_begin_gradient_source(const cvy_pd_t *pd, const cvy_gpu_tiled_gradient_t *tiled);

#endif
