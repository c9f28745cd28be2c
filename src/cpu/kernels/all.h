/* Every kernel, for the vector header that was included before this. */
#ifndef CVY_CPU_KERNELS_ALL_H
#define CVY_CPU_KERNELS_ALL_H

#include "cpu/kernels/dots.h"
#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/int8.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/stage.h"
#include "cpu/kernels/winograd.h"

DEFINE_GEMM(gemm_f32, PRODUCT_F32)
DEFINE_DOTS(dots, PRODUCT_F32)

#define KERNELS                                                                                    \
    {                                                                                              \
        .lanes = LANES, .panel_vectors = PANEL_VECTORS, .stage = stage, .finish = finish,          \
        .post_op = post_op, .add_scaled = add_scaled, .gemm = gemm_f32, .lanewise = lanewise,      \
        .dots = dots, .pair_up = pair_inputs, .spread = spread, .evaluate = evaluate,              \
        .reduce = reduce,                                                                          \
    }

#endif
