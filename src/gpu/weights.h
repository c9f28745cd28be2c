/* The GPU's packed forms of weights. Neither depends on a tile, a batch, an input size or padding.
 *
 * The GEMM form holds, for each set of `merge` groups, a matrix with a row per output channel. A
 * row runs over kd, kh, the taps of W and then a tap's channels, in chunks of 16 bytes. Memory is
 * [set][block of 64 rows][chunk][row in the block][16 bytes], padded with zeros. So any range of
 * chunks is one contiguous copy, and is already in the layout that ldmatrix and wgmma read without
 * bank conflicts. In int8, each 16 rows hold their even channels first and then their odd ones, so
 * that the two rows in a lane's fragment are neighbours in dst.
 *
 * The depthwise form is [kd][kh][kw][channel], with the channels padded to a multiple of 16. */
#ifndef CVY_GPU_WEIGHTS_H
#define CVY_GPU_WEIGHTS_H

#include "gpu/source.h"

enum { CVY_GPU_CHUNK_BYTES = 16, CVY_GPU_BLOCK_ROWS = 64 };

typedef struct {
    int32_t dtype; /* as stored: floating weights take the source's type */
    /* Small groups become one, whose matrix is block-diagonal. */
    int32_t merge;
    /* With few input channels, `fold` neighbouring taps of W become one, with their channels side
     * by side. */
    int32_t fold;
    int32_t chunks; /* in one tap */
    int32_t taps_w; /* after folding */
    int32_t tf32;   /* rounded to it */
} cvy_gpu_gemm_form_t;

/* Whether the GEMM form's sizes fit the kernels' 32-bit indices. */
bool cvy_gpu_fits_gemm_form(const cvy_problem_t *p);

/* cvy_pd_use_packed_weights for each form. Matrix units take two chunks at a time, and multiply
 * zeros at little cost, so the form is shaped for them if `for_matrix_units`. */
cvy_status_t cvy_gpu_use_gemm_weights(cvy_pd_t *pd, bool for_matrix_units,
                                      cvy_gpu_gemm_form_t *form);
cvy_status_t cvy_gpu_use_depthwise_weights(cvy_pd_t *pd);

static inline int64_t cvy_gpu_depthwise_pitch(const cvy_problem_t *p)
{
    return round_up(p->groups, 16);
}

/* For kernels that read single weights through kernels/weights.cl, whatever their form. Strided
 * weights and both forms stay as they are, and CVY_ANY becomes strided. */
cvy_status_t cvy_gpu_use_any_weights(cvy_pd_t *pd);

/* Appends kernels/weights.cl, and defines STORED_TYPE. */
void cvy_gpu_include_weights(cvy_text_t *source, const cvy_weights_t *weights);

/* The kernels' WeightsView. In the GEMM form, the strides count columns of a row. */
typedef struct {
    int64_t group, oc, ic, axis[3];
    int64_t merge, fold, rows_in_group, blocks, row_chunks;
} cvy_gpu_weights_view_t;

cvy_gpu_weights_view_t cvy_gpu_weights_view(const cvy_problem_t *p, const cvy_weights_t *weights);

/* The reorder into either form. */
extern const cvy_impl_t cvy_gpu_pack;

/* For it: whether `packing` is one of these forms, and the bytes that the form itself takes. */
bool cvy_gpu_knows_packing(const cvy_packing_t *packing);
int64_t cvy_gpu_form_bytes(const cvy_problem_t *p, const cvy_weights_t *weights);

#endif
