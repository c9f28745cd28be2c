/* From sums to dst. Where that is only a bias, a residual and a clamp, multiplying kernels do it in
 * registers; otherwise they leave tiles of sums for cvy_epilogue_store. */
#ifndef CVY_CPU_EPILOGUE_H
#define CVY_CPU_EPILOGUE_H

#include "cpu/tensor.h"

/* One execution's. */
typedef struct {
    const cvy_kernels_t *kernels;
    const cvy_problem_t *problem;
    const cvy_exec_t *exec;
    cvy_tensor_t dst;
    cvy_tensor_t operands[CVY_MAX_POST_OPS];
    int steps;           /* the post-ops that are not folded into a clamp */
    bool one_pass;       /* `first` does it all */
    bool skips_first;    /* `unfused` does its work */
    cvy_affine_t first;  /* scales and bias */
    cvy_affine_t last;   /* dst's scale and zero point, and saturation */
    cvy_fused_t fused;   /* for kernels that write dst */
    cvy_fused_t unfused; /* for the others: at most a bias */
} cvy_epilogue_t;

/* Kernels may write dst themselves, `channels` at a time. One that can add a residual finds it in
 * operands[0], if there are any `steps`. */
bool cvy_epilogue_fuses(const cvy_problem_t *p, int64_t channels, bool adds_residual);

void cvy_epilogue_init(cvy_epilogue_t *e, const cvy_primitive_t *primitive, const cvy_exec_t *exec);

/* What the kernel of the last sums, from `channel` on, applies to them. */
static inline cvy_fused_t epilogue_fused(const cvy_epilogue_t *e, bool writes_dst, int64_t channel)
{
    cvy_fused_t fused = writes_dst ? e->fused : e->unfused;

    if (fused.bias)
        fused.bias += channel * CVY_UNIT_BYTES;
    return fused;
}

/* Finishes the sums of consecutive pixels, overwriting them. */
void cvy_epilogue_store(const cvy_epilogue_t *e, const cvy_tile_t *sums, int64_t pixel,
                        int64_t channel);

#endif
