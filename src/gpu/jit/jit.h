/* The families whose kernels are generated for the layer. */
#ifndef CVY_GPU_JIT_JIT_H
#define CVY_GPU_JIT_JIT_H

#include "gpu/source.h"

#define CVY_JIT_IMPL(name_, init_, create_, execute_, destroy_)                                    \
    {.name = (name_),                                                                              \
     .init = (init_),                                                                              \
     .create = (create_),                                                                          \
     .execute = (execute_),                                                                        \
     .destroy = (destroy_),                                                                        \
     .has_candidates = true}

extern const cvy_impl_t cvy_gpu_jit_depthwise, cvy_gpu_jit_hopper, cvy_gpu_jit_mma, cvy_gpu_jit_fma,
    cvy_gpu_jit_narrow, cvy_gpu_jit_diagonal;

/* Whether every coordinate stays below 2^28, so that sums of a few fit an int. */
bool cvy_jit_coordinates_fit(const cvy_problem_t *p);

/* The blocks that run at once in clusters of `cluster`, with `per_unit` on a multiprocessor. */
int cvy_jit_cluster_slots(int units, int cluster, int per_unit);

/* KERNEL_, STRIDE_ and SPACING_, each with D, H and W. */
void cvy_jit_define_window(cvy_text_t *source, const cvy_problem_t *p);

/* Adds src, weights, dst, `args` and the epilogue's parameters to `launch`, and launches `kernel`,
 * which calls await_previous_launch. */
cvy_status_t cvy_jit_launch(const cvy_pd_t *pd, const cvy_gpu_kernel_t *kernel,
                            const cvy_exec_t *exec, const void *args, size_t args_size,
                            cvy_gpu_launch_t *launch);

#endif
