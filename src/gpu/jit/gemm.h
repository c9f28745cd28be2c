/* What the two implicit-GEMM families share: the problem as a matrix product, the kernels'
 * arguments, and the source that precedes their main loops. See kernels/gemm.cl. */
#ifndef CVY_GPU_JIT_GEMM_H
#define CVY_GPU_JIT_GEMM_H

#include "gpu/epilogue.h"
#include "gpu/jit/gemm_zero_points.h"
#include "gpu/jit/jit.h"
#include "gpu/weights.h"

typedef struct {
    cvy_gpu_gemm_form_t form;
    int64_t sets;           /* of merged groups */
    int64_t set_ic, set_oc; /* channels in a set */
    int64_t blocks;         /* of 64 output channels, in a set */
    int64_t row_chunks;     /* the reduction's length */
    int src_vector;         /* channels in one load */
    int dst_vector;         /* channels in one store */
    int thread_channels;    /* that a thread takes through the staged epilogue, at least */
    cvy_gemm_zero_points_t zero_points;
} cvy_gemm_t;

typedef struct {
    int channels, pixels;
    int64_t width; /* of the grid of positions: dst's, or more */
    bool widened;
    int slices, store_threads, store_channels; /* see kernels/gemm_store.cl */
} cvy_gemm_tile_t;

/* The kernels' Gemm. */
typedef struct {
    cvy_strides_t src, dst;
    cvy_gpu_divisor_t grid[3];       /* positions on each axis */
    cvy_gpu_divisor_t channel_tiles; /* over all sets */
    cvy_gpu_divisor_t tiles_in_set, group_oc;
    struct {
        int32_t in, kernel, stride, spacing, pad;
    } axis[3];
    uint32_t pixel_bytes; /* in dst, where its pixels are evenly spaced */
    int32_t batch, positions, out_w, tile_count;
    int32_t set_ic, set_oc, blocks, chunks, taps_w, row_chunks;
} cvy_gemm_args_t;

/* Whether the device's matrix units take the problem's types. */
bool cvy_gemm_suits_matrix_units(const cvy_pd_t *pd);

/* Declines what neither family can do, and settles the weights' form. */
cvy_status_t cvy_gemm_plan(cvy_pd_t *pd, bool for_matrix_units, cvy_gemm_t *gemm);

/* Whether pixel number n of src, or of dst, lies n * bytes after the first. */
bool cvy_gemm_pixels_even(const cvy_problem_t *p, bool of_src, uint32_t *bytes);

static inline int64_t cvy_gemm_positions(const cvy_problem_t *p, int64_t width)
{
    return p->batch * p->axis[0].out * p->axis[1].out * width;
}

static inline int64_t cvy_gemm_channel_tiles(const cvy_gemm_t *gemm, int tile_channels)
{
    return gemm->sets * div_up(gemm->set_oc, tile_channels);
}

/* Declines if the tiles are too many to count in 32 bits. */
cvy_status_t cvy_gemm_fill_args(cvy_pd_t *pd, const cvy_gemm_t *gemm, cvy_gemm_tile_t tile,
                                cvy_gemm_args_t *args);

/* Everything up to and including kernels/gemm_store.cl. */
cvy_text_t cvy_gemm_begin_source(const cvy_pd_t *pd, const cvy_gemm_t *gemm, cvy_gemm_tile_t tile);
/* kernels/gemm_gather.cl, which makes the source depend on the channels and the kernel's size. */
void cvy_gemm_include_gather(cvy_text_t *source, const cvy_problem_t *p, const cvy_gemm_t *gemm);

/* PTX's names for the accumulator's, the weights' and src's types, and the k of one instruction. */
typedef struct {
    const char *acc, *weights, *src;
    int k;
} cvy_gemm_ptx_t;

cvy_gemm_ptx_t cvy_gemm_ptx_types(const cvy_problem_t *p);

/* kernels/mma.cl, which is empty unless `mma`. */
void cvy_gemm_include_mma(cvy_text_t *source, const cvy_problem_t *p, bool mma);

/* The create and destroy of a primitive: its kernel, and the one that may have to run before it. */
cvy_status_t cvy_gemm_create(cvy_primitive_t *primitive, cvy_text_t *source, const char *entry,
                             int shared_bytes);
void cvy_gemm_destroy(cvy_primitive_t *primitive);

/* Adds the parameters from ZERO_POINT_PARAMS on, and launches. */
cvy_status_t cvy_gemm_launch(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                             const cvy_gemm_t *gemm, const cvy_gemm_args_t *args,
                             cvy_gpu_launch_t *launch);

#endif
