#include "gpu/generic.h"

#include <string.h>

#include "gpu/epilogue.h"

/* HIP counts a grid's threads in 32 bits. */
enum { MAX_BLOCKS = 1 << 22 };

cvy_gpu_shape_t cvy_gpu_shape(const cvy_problem_t *p)
{
    cvy_gpu_shape_t shape = {
        .batch = p->batch,
        .groups = p->groups,
        .ic = p->ic,
        .oc = p->oc,
        .tap_step = {cvy_tap_step(p, 0), cvy_tap_step(p, 1), cvy_tap_step(p, 2)},
        .src = p->src.stride,
        .dst = p->dst.stride,
        .weights = cvy_gpu_weights_view(p, &p->weights),
    };

    memcpy(shape.axis, p->axis, sizeof shape.axis);
    return shape;
}

cvy_text_t cvy_gpu_begin_item_source(const cvy_engine_t *engine)
{
    cvy_text_t source = cvy_gpu_begin_source(engine);

    cvy_gpu_define(&source, "THREADS", CVY_GPU_GENERIC_THREADS);
    cvy_gpu_include(&source, cvy_kernel_items);
    return source;
}

cvy_gpu_launch_t cvy_gpu_item_launch(const cvy_engine_t *engine, int64_t items)
{
    return (cvy_gpu_launch_t){
        .blocks = min64(div_up(items, CVY_GPU_GENERIC_THREADS), MAX_BLOCKS),
        .threads = CVY_GPU_GENERIC_THREADS,
        .overlaps = cvy_gpu_can_overlap(engine),
    };
}

/* Input channels that one load takes: 16 bytes of src if it and the weights allow, or else one. */
static int64_t channels_per_load(const cvy_problem_t *p)
{
    const cvy_weights_t *w = &p->weights;
    const int64_t count = 16 / (int64_t)cvy_dtype_size(p->src.dtype);
    const int64_t *axis = w->stride.axis;

    if (p->flow == CVY_FLOW_WEIGHTS || w->layout != CVY_STRIDED || w->stride.ic != 1 ||
        w->alignment < 16 || cvy_dtype_size(w->dtype) > cvy_dtype_size(p->src.dtype))
        return 1;
    const int64_t strides = w->stride.group | w->stride.oc | axis[0] | axis[1] | axis[2];

    return strides % count == 0 && cvy_gpu_channel_vector(&p->src, p->ic, p->ic) == count ? count
                                                                                          : 1;
}

cvy_text_t cvy_gpu_begin_generic_source(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    cvy_text_t source = cvy_gpu_begin_item_source(pd->engine);

    cvy_gpu_define(&source, "TRANSPOSED", p->flow == CVY_FLOW_TRANSPOSED);
    cvy_gpu_define(&source, "CHANNELS_PER_LOAD", channels_per_load(p));
    if (p->flow == CVY_FLOW_WEIGHTS) {
        cvy_gpu_define(&source, "SRC_TYPE", p->src.dtype);
        cvy_gpu_define(&source, "DST_TYPE", p->dst.dtype);
    } else {
        cvy_gpu_include_epilogue(&source, p);
    }
    cvy_gpu_include_weights(&source, &p->weights);
    cvy_gpu_include(&source, cvy_kernel_generic);
    return source;
}

cvy_status_t cvy_gpu_launch_generic(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                                    int64_t items)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    const cvy_gpu_shape_t shape = cvy_gpu_shape(p);
    cvy_gpu_launch_t launch = cvy_gpu_item_launch(primitive->pd->engine, items);
    cvy_gpu_epilogue_args_t epilogue;

    cvy_gpu_add_buffer(&launch, &exec->src);
    cvy_gpu_add_buffer(&launch, &exec->weights);
    cvy_gpu_add_buffer(&launch, &exec->dst);
    cvy_gpu_add_param(&launch, &shape, sizeof shape);
    cvy_gpu_add_param(&launch, &items, sizeof items);
    if (p->flow == CVY_FLOW_WEIGHTS)
        cvy_gpu_add_buffer(&launch, &exec->bias);
    else
        cvy_gpu_add_epilogue(&launch, &epilogue, p, exec);
    return cvy_gpu_launch(exec->stream, primitive->state, &launch);
}
