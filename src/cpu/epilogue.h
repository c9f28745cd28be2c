/* From sums to dst. Where that is only scales, a bias, a residual and a clamp, multiplying kernels
 * do it in registers; otherwise they leave tiles of sums for cvy_epilogue_store. */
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
    int steps;          /* the post-ops that are not folded into a clamp */
    bool one_pass;      /* `first` does it all */
    bool skips_first;   /* `fused` does its work */
    bool skips_last;    /* it would change nothing */
    cvy_affine_t first; /* scales and bias */
    cvy_affine_t last;  /* dst's scale and zero point, and saturation */
    bool writes_dst;    /* kernels do, and leave nothing for cvy_epilogue_store */
    cvy_fused_t fused;  /* what they apply; unless they write dst, at most a bias */
} cvy_epilogue_t;

/* What a kernel can do beyond a bias and a clamp. It finds a residual in operands[0], if there are
 * any `steps`. */
enum { CVY_ADDS_RESIDUAL = 1, CVY_STORES_BYTES = 2, CVY_STORES_BF16 = 4 };

/* Kernels may write dst themselves, `channels` at a time. */
bool cvy_epilogue_fuses(const cvy_problem_t *p, int64_t channels, unsigned abilities);

/* Even then, an execution's scale may not fold into an 8-bit dst's clamp. */
static inline bool needs_sums_scratch(const cvy_problem_t *p, bool fuses)
{
    return !fuses || is_int8(p->dst.dtype);
}

void cvy_epilogue_init(cvy_epilogue_t *e, const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                       bool fuses);

/* What the kernel of the last sums, from `channel` on, applies to them. */
static inline cvy_fused_t epilogue_fused(const cvy_epilogue_t *e, int64_t channel)
{
    cvy_fused_t fused = e->fused;

    if (fused.bias)
        fused.bias += channel * CVY_UNIT_BYTES;
    fused.channel = channel;
    return fused;
}

/* Finishes the sums of consecutive pixels, overwriting them. */
void cvy_epilogue_store(const cvy_epilogue_t *e, const cvy_tile_t *sums, int64_t pixel,
                        int64_t channel);

#endif
