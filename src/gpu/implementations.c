/* The GPU's implementations. A new one is declared here, and takes its place in a list. */
#include "gpu/implementations.h"

#include "common/phases.h"
#include "gpu/jit/jit.h"
#include "gpu/jit/winograd.h"
#include "gpu/weights.h"

extern const cvy_impl_t cvy_gpu_direct, cvy_gpu_ref, cvy_gpu_reorder;
extern const cvy_impl_t cvy_gpu_jit_gradient_depthwise, cvy_gpu_jit_gradient_hopper,
    cvy_gpu_jit_gradient_gemm, cvy_gpu_jit_gradient_diagonal, cvy_gpu_jit_gradient_stem;

const cvy_impl_t *const cvy_gpu_convolutions[] = {
    /* Forward. */
    &cvy_gpu_jit_diagonal,
    &cvy_gpu_jit_depthwise,
    &cvy_gpu_jit_winograd,
    &cvy_gpu_jit_hopper,
    &cvy_gpu_jit_mma,
    &cvy_gpu_jit_fma,
    /* Transposed; the last two by way of those. */
    &cvy_gpu_jit_narrow,
    &cvy_merged_phases,
    &cvy_phases,
    /* Backward-weights. */
    &cvy_gpu_jit_gradient_diagonal,
    &cvy_gpu_jit_gradient_depthwise,
    &cvy_gpu_jit_gradient_stem,
    &cvy_gpu_jit_gradient_hopper,
    &cvy_gpu_jit_gradient_gemm,
    /* Any flow. */
    &cvy_gpu_direct,
    &cvy_gpu_ref,
    nullptr,
};

const cvy_impl_t *const cvy_gpu_reorders[] = {
    &cvy_gpu_pack, &cvy_gpu_pack_winograd, &cvy_pack_phases, &cvy_gpu_reorder, nullptr,
};
