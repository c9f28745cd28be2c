/* Winograd tiles of any convolution, along H, W or both. With g = gcd(stride, spacing), outputs
 * spacing / g apart and taps stride / g apart form a dense convolution of stride 1. So dilation
 * interleaves tiles, while strides, long kernels and depth add slices (see form.h) to the sum. */
#ifndef CVY_CPU_TILING_H
#define CVY_CPU_TILING_H

#include "cpu/epilogue.h"
#include "cpu/form.h"

typedef struct {
    cvy_form_t form;
    struct {
        int outputs;  /* of a tile */
        int64_t step; /* between them */
    } axis[3];
    /* A cell is the `step` tiles that interleave along W, and so covers consecutive pixels. */
    cvy_shape_t cells;
    cvy_shape_t strip;   /* the most cells that are transformed together; all in one row */
    int64_t strip_bytes; /* of a strip's pixels, with CVY_MAX_PANEL channels */
} cvy_tiling_t;

/* Takes the tiling that the packed weights have, or else the fastest. Under CVY_AUTO, declines
 * where the direct algorithm would be as fast. */
cvy_status_t cvy_choose_tiling(cvy_pd_t *pd, cvy_tiling_t *tiling);

/* Where the transforms of a run of tiles lie. */
typedef struct {
    char *data;
    int64_t tile, point; /* bytes */
} cvy_points_t;

/* Keeps the points of a tile out of each other's cache sets. */
static inline int64_t point_step(int64_t bytes)
{
    return round_up(bytes, 128) + 64;
}

/* Some channels of the tiles of some cells. */
typedef struct {
    const cvy_pd_t *pd;
    const cvy_tiling_t *tiling;
    const cvy_tensor_t *tensor;
    cvy_range_t cells, channels;
    char *scratch; /* of strip_bytes */
} cvy_tiles_t;

/* Transforms the inputs of one slice, and returns the number of tiles. With `rows`, sets `bit` in
 * the taps of each tile that has inputs, and skips those that have none. */
int64_t cvy_spread_tiles(const cvy_tiles_t *tiles, int64_t slice, cvy_points_t to, cvy_row_t *rows,
                         int bit);

/* Transforms outputs, as backward-weights does with their gradients. */
void cvy_evaluate_tiles(const cvy_tiles_t *tiles, cvy_points_t to);

/* Turns sums at the points into outputs, and finishes them. */
void cvy_reduce_tiles(const cvy_tiles_t *tiles, cvy_points_t from, const cvy_epilogue_t *epilogue);

#endif
