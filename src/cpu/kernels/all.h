/* Every kernel, for the vector header that was included before this. */
#ifndef CVY_CPU_KERNELS_ALL_H
#define CVY_CPU_KERNELS_ALL_H

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/int8.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/stage.h"
#include "cpu/kernels/winograd.h"

static void gemm_f32(const cvy_gemm_t *g)
{
    gemm(g, CVY_F32);
}

#define KERNELS                                                                                    \
    {                                                                                              \
        .lanes = LANES, .panel_vectors = PANEL_VECTORS, .stage = stage, .finish = finish,          \
        .post_op = post_op, .add_scaled = add_scaled, .gemm = gemm_f32, .lanewise = lanewise,      \
        .lanewise_gradient = lanewise_gradient, .spread = spread, .evaluate = evaluate,            \
        .reduce = reduce,                                                                          \
    }

#endif
