/* Backward-weights in two passes. An implementation's kernel splits the pixels and leaves f32
 * partial sums, [split][kd][kh][kw][group][oc][ic], in the scratchpad. The second pass, which is
 * here, adds them in a fixed order, and also computes the bias gradient. */
#ifndef CVY_GPU_GRADIENT_H
#define CVY_GPU_GRADIENT_H

#include "gpu/source.h"

typedef struct {
    int64_t splits; /* 0: the first pass stores the gradient itself */
    size_t offset;  /* in the scratchpad */
} cvy_gpu_partials_t;

typedef struct {
    cvy_gpu_partials_t weights, bias;
} cvy_gpu_gradient_t;

static inline int64_t weight_count(const cvy_problem_t *p)
{
    return p->groups * p->oc * p->ic * tap_count(p);
}

/* Begins an init: declines what the second pass cannot do, and settles the weights' strides. */
cvy_status_t cvy_gpu_accept_gradient(cvy_pd_t *pd);
/* Ends it: books the scratchpad. */
cvy_gpu_gradient_t cvy_gpu_plan_gradient(cvy_pd_t *pd, int64_t splits);

/* The implementation's create, from the source of its first pass, and its destroy. */
cvy_status_t cvy_gpu_create_gradient(cvy_primitive_t *primitive, const cvy_gpu_gradient_t *plan,
                                     cvy_text_t *source, const char *entry, int shared_bytes);
void cvy_gpu_destroy_gradient(cvy_primitive_t *primitive);

/* Runs both passes. The first calls await_previous_launch, and ends its parameters with
 * BUFFER(src), BUFFER(dst) and BUFFER(sums): the partial sums or, if there are none, the weights.
 */
cvy_status_t cvy_gpu_execute_gradient(const cvy_primitive_t *primitive,
                                      const cvy_gpu_gradient_t *plan, const cvy_exec_t *exec,
                                      cvy_gpu_launch_t *launch);

#endif
