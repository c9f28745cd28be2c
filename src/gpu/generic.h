/* The host's side of kernels/generic.cl, for kernels that take any shape at run time. */
#ifndef CVY_GPU_GENERIC_H
#define CVY_GPU_GENERIC_H

#include "gpu/weights.h"

enum { CVY_GPU_GENERIC_THREADS = 128 };

/* The kernels' Shape. */
typedef struct {
    int64_t batch, groups, ic, oc;
    cvy_axis_t axis[3];
    int64_t tap_step[3];
    cvy_strides_t src, dst;
    cvy_gpu_weights_view_t weights;
} cvy_gpu_shape_t;

cvy_gpu_shape_t cvy_gpu_shape(const cvy_problem_t *p);

/* The dialect and kernels/items.cl. */
cvy_text_t cvy_gpu_begin_item_source(const cvy_engine_t *engine);

/* For a kernel that loops with FOR_EACH_ITEM over `items`. */
cvy_gpu_launch_t cvy_gpu_item_launch(const cvy_engine_t *engine, int64_t items);

/* All that kernels/generic.cl needs, and that file. Except in CVY_FLOW_WEIGHTS, the epilogue too.
 */
cvy_text_t cvy_gpu_begin_generic_source(const cvy_pd_t *pd);

/* Launches primitive->state, whose parameters are SHAPE_PARAMS and then EPILOGUE_PARAMS, or in
 * CVY_FLOW_WEIGHTS BUFFER(bias). */
cvy_status_t cvy_gpu_launch_generic(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                                    int64_t items);

#endif
