/* The reorder from strided weights into a form of gpu/weights.h. */
#include "gpu/weights.h"

enum { THREADS = 128 };

typedef struct {
    int64_t chunk_count, groups, oc, ic, kw;
    cvy_gpu_weights_view_t from, to;
} pack_args_t;

static cvy_weights_t packed_weights(const cvy_pd_t *pd)
{
    const cvy_md_t *dst = &pd->reorder.dst;
    return (cvy_weights_t){.dtype = dst->dtype, .layout = CVY_PACKED, .packing = dst->packing};
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_reorder_problem_t *r = &pd->reorder;

    REQUIRE(pd, r->dst.layout == CVY_PACKED, "dst is not packed");
    REQUIRE(pd, cvy_gpu_knows_packing(&r->dst.packing), "dst's form is not the GPU's");
    REQUIRE(pd, !r->src_scale.dtype && !r->dst_scale.dtype, "has scales");
    REQUIRE(pd, !r->src_zero_point.dtype && !r->dst_zero_point.dtype, "has zero points");

    const cvy_problem_t p = cvy_pd_weights_to_pack(pd);
    const cvy_weights_t packed = packed_weights(pd);
    *(pack_args_t *)pd->config = (pack_args_t){
        .chunk_count = cvy_gpu_form_bytes(&p, &packed) / CVY_GPU_CHUNK_BYTES,
        .groups = p.groups,
        .oc = p.oc,
        .ic = p.ic,
        .kw = p.axis[2].kernel,
        .from = cvy_gpu_weights_view(&p, &p.weights),
        .to = cvy_gpu_weights_view(&p, &packed),
    };
    return CVY_SUCCESS;
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_weights_t packed = packed_weights(pd);
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);

    cvy_gpu_define(&source, "THREADS", THREADS);
    cvy_gpu_define(&source, "FROM_TYPE", pd->reorder.src.dtype);
    cvy_gpu_define(&source, "TO_TYPE", packed.dtype);
    cvy_gpu_include_weights(&source, &packed);
    cvy_gpu_include(&source, cvy_kernel_pack);
    return cvy_gpu_create_kernel(primitive, &source, "pack", 0);
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const pack_args_t *args = (const pack_args_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = {
        .blocks = div_up(args->chunk_count, THREADS),
        .threads = THREADS,
        .overlaps = cvy_gpu_can_overlap(primitive->pd->engine),
    };

    cvy_gpu_add_buffer(&launch, &exec->src);
    cvy_gpu_add_buffer(&launch, &exec->dst);
    cvy_gpu_add_param(&launch, args, sizeof *args);
    return cvy_gpu_launch(exec->stream, primitive->state, &launch);
}

const cvy_impl_t cvy_gpu_pack = {.name = "pack",
                                 .init = init,
                                 .create = create,
                                 .execute = execute,
                                 .destroy = cvy_gpu_destroy_kernel};
