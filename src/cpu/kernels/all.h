/* Every kernel, for the vector header that was included before this. */
#ifndef CVY_CPU_KERNELS_ALL_H
#define CVY_CPU_KERNELS_ALL_H

#include "cpu/kernels/dots.h"
#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/int8.h"
#include "cpu/kernels/lanewise.h"
#include "cpu/kernels/planar.h"
#include "cpu/kernels/stage.h"
#include "cpu/kernels/winograd.h"

DEFINE_GEMM(gemm_f32, PRODUCT_F32)
DEFINE_DOTS(dots, PRODUCT_F32)
DEFINE_TRANSFORMS(f32, false)
DEFINE_TRANSFORMS(s16, true)

#define KERNELS                                                                                    \
    {                                                                                              \
        .lanes = LANES,                                                                            \
        .panel_vectors = PANEL_VECTORS,                                                            \
        .stage = stage,                                                                            \
        .finish = finish,                                                                          \
        .post_op = post_op,                                                                        \
        .add_scaled = add_scaled,                                                                  \
        .gemm = gemm_f32,                                                                          \
        .lanewise = lanewise,                                                                      \
        .planar = planar,                                                                          \
        .dots = dots,                                                                              \
        .pair_up = pair_inputs,                                                                    \
        .floats = {spread_f32, evaluate_f32, reduce_f32},                                          \
        .integers = {spread_s16, evaluate_s16, reduce_s16},                                        \
    }

#endif
