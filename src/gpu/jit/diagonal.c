/* Depthwise forward with a large kernel, on the matrix units: kernels/diagonal.cl. It reads
 * jit:depthwise's weights, and leaves to that the sizes at which it would be no faster. */
#include "gpu/jit/gemm.h"
#include "gpu/jit/patch.h"

enum {
    CHANNELS = 32, /* of a tile */
    PIXEL_BYTES = 80,
    MIN_KERNEL = 5,
    MAX_KERNEL = 9, /* its taps stay in registers */
    LINES = 14,
};

/* The share of the tiles' outputs that must exist; measured on an H200. */
static const double MIN_FILL = 0.7;

static int shared_bytes(const cvy_problem_t *p, const cvy_patch_tiling_t *t)
{
    const int64_t patch =
        (t->lines + p->axis[1].kernel - 1) * (CVY_PATCH_RUN + p->axis[2].kernel - 1);

    return (int)(patch + t->lines * CVY_PATCH_RUN) * PIXEL_BYTES;
}

static cvy_status_t init(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);
    cvy_patch_tiling_t *t = (cvy_patch_tiling_t *)pd->config;

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD, "not a forward convolution");
    REQUIRE(pd, p->ic == 1 && p->oc == 1, "not depthwise");
    REQUIRE(pd,
            cvy_patch_suits_halves(pd) && p->weights.dtype == p->src.dtype &&
                p->dst.dtype == p->src.dtype,
            "needs a 16-bit type, and NVIDIA's sm_80 or later");
    REQUIRE(pd, p->axes == 2, "not 2D");
    for (const cvy_axis_t *a = &p->axis[1]; a <= &p->axis[2]; a++)
        REQUIRE(
            pd,
            a->kernel >= MIN_KERNEL && a->kernel <= MAX_KERNEL && a->stride == 1 && a->spacing == 1,
            "needs %d to %d taps on each axis, with no stride or dilation", MIN_KERNEL, MAX_KERNEL);
    REQUIRE(pd,
            p->src.stride.group == 1 && p->dst.stride.group == 1 &&
                cvy_gpu_channel_vector(&p->src, 1, p->groups) == 8 &&
                cvy_gpu_channel_vector(&p->dst, 1, p->groups) == 8,
            "channels are not contiguous and aligned");
    TRY(cvy_patch_accept(pd));
    *t = cvy_patch_tiling(p, nullptr, LINES, CHANNELS);

    const int64_t tiles = cvy_patch_tile_count(t);

    REQUIRE(pd, tiles <= INT32_MAX, "more than 2^31 tiles");
    REQUIRE(pd,
            2 * tiles >= traits->units &&
                (double)(pixel_count(p) * p->groups) >=
                    MIN_FILL * (double)(tiles * LINES * CVY_PATCH_RUN * CHANNELS),
            "its tiles are too few or too empty");
    REQUIRE(pd, shared_bytes(p, t) <= traits->max_shared_bytes, "too little shared memory");
    cvy_pd_describe(pd, "%dx%d", t->size[1], t->size[2]);
    return cvy_gpu_use_depthwise_weights(pd);
}

static cvy_status_t create(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_problem_t *p = &pd->problem;
    const cvy_patch_tiling_t *t = (const cvy_patch_tiling_t *)pd->config;
    const char *type = cvy_dtype_name(p->src.dtype);
    cvy_text_t source = cvy_patch_begin_source(pd, t);

    cvy_gpu_define(&source, "WEIGHTS_PITCH", cvy_gpu_depthwise_pitch(p));
    cvy_gpu_define(&source, "BLOCKS_PER_UNIT", tap_count(p) > 49 ? 2 : 3);
    cvy_text_append(&source,
                    "#define HALF_MMA \"mma.sync.aligned.m16n8k8.row.col.f32.%s.%s.f32\"\n", type,
                    type);
    cvy_gpu_include_epilogue(&source, p);
    cvy_gemm_include_mma(&source, p, cvy_gemm_suits_matrix_units(pd));
    cvy_gpu_include(&source, cvy_kernel_diagonal);
    return cvy_gpu_create_kernel(primitive, &source, "diagonal", shared_bytes(p, t));
}

static cvy_status_t execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_patch_tiling_t *t = (const cvy_patch_tiling_t *)primitive->pd->config;
    cvy_gpu_launch_t launch = {.blocks = cvy_patch_tile_count(t), .threads = CVY_PATCH_THREADS};

    return cvy_jit_launch(primitive->pd, primitive->state, exec, &t->args, sizeof t->args, &launch);
}

const cvy_impl_t cvy_gpu_jit_diagonal = {.name = "jit:diagonal",
                                         .init = init,
                                         .create = create,
                                         .execute = execute,
                                         .destroy = cvy_gpu_destroy_kernel};
