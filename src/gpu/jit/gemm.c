#include "gpu/jit/gemm.h"

/* Leaves room for the last tile's surplus in 31 bits. */
static const int64_t MAX_POSITIONS = INT64_C(1) << 30;

bool cvy_gemm_suits_matrix_units(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    return cvy_gpu_traits(pd->engine)->sm >= 80 &&
           (p->src.dtype != CVY_F32 || p->fpmath != CVY_FPMATH_STRICT);
}

/* From a window's first element in src to its last, with room for the form's padding. */
static double window_extent(const cvy_problem_t *p)
{
    double extent = (double)(p->ic + 64) * (double)p->src.stride.channel;

    if (p->groups > 1)
        extent += 2.0 * CVY_GPU_BLOCK_ROWS * (double)p->src.stride.group;
    for (int i = 0; i < 3; i++)
        extent += (double)((p->axis[i].kernel + (i == 2 ? 256 : 0)) * p->axis[i].spacing) *
                  (double)p->src.stride.axis[i];
    return extent;
}

cvy_status_t cvy_gemm_plan(cvy_pd_t *pd, bool for_matrix_units, cvy_gemm_t *gemm)
{
    const cvy_problem_t *p = &pd->problem;

    REQUIRE(pd, p->flow == CVY_FLOW_FORWARD, "not a forward convolution");
    REQUIRE(pd, !pd->nested, "multiplies through the padding");

    REQUIRE(pd, cvy_gpu_fits_gemm_form(p), "the weights need indices of more than 32 bits");
    REQUIRE(pd, cvy_jit_coordinates_fit(p), "an axis reaches beyond 2^28");
    REQUIRE(pd, pixel_count(p) <= MAX_POSITIONS, "more than 2^30 output pixels");
    REQUIRE(pd, window_extent(p) < INT32_MAX, "one window of src spans more than 2^31 elements");
    TRY(cvy_gpu_use_gemm_weights(pd, for_matrix_units, &gemm->form));

    const cvy_gpu_weights_view_t view = cvy_gpu_weights_view(p, &p->weights);
    gemm->sets = p->groups / view.merge;
    gemm->set_ic = view.merge * p->ic;
    gemm->set_oc = view.merge * p->oc;
    gemm->blocks = view.blocks;
    gemm->row_chunks = view.row_chunks;
    gemm->thread_channels = cvy_dtype_size(p->dst.dtype) == 4 ? 4 : 8;
    gemm->src_vector = cvy_gpu_channel_vector(&p->src, p->ic, gemm->set_ic);
    gemm->dst_vector =
        (int)min64(gemm->thread_channels, cvy_gpu_channel_vector(&p->dst, p->oc, gemm->set_oc));
    return cvy_gemm_plan_zero_points(pd, &gemm->zero_points);
}

bool cvy_gemm_pixels_even(const cvy_problem_t *p, bool of_src, uint32_t *bytes)
{
    const cvy_activation_t *tensor = of_src ? &p->src : &p->dst;
    int64_t pixels = 1, stride = 0;

    *bytes = 0;
    for (int i = 2; i >= -1; i--) {
        const int64_t size = i < 0 ? p->batch : of_src ? p->axis[i].in : p->axis[i].out;
        const int64_t step = i < 0 ? tensor->stride.batch : tensor->stride.axis[i];
        if (pixels == 1)
            stride = step;
        else if (size > 1 && (step % pixels || step / pixels != stride))
            return false;
        pixels *= size;
    }
    *bytes = (uint32_t)(stride * (int64_t)cvy_dtype_size(tensor->dtype));
    return stride <= UINT32_MAX / 4;
}

cvy_status_t cvy_gemm_fill_args(cvy_pd_t *pd, const cvy_gemm_t *gemm, cvy_gemm_tile_t tile,
                                cvy_gemm_args_t *args)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t positions = cvy_gemm_positions(p, tile.width);
    const int64_t channel_tiles = cvy_gemm_channel_tiles(gemm, tile.channels);
    const int64_t tiles = div_up(positions, tile.pixels) * channel_tiles;

    REQUIRE(pd, positions <= MAX_POSITIONS && tiles <= MAX_POSITIONS, "more than 2^30 tiles");
    *args = (cvy_gemm_args_t){
        .src = p->src.stride,
        .dst = p->dst.stride,
        .channel_tiles = cvy_gpu_divisor(channel_tiles),
        .tiles_in_set = cvy_gpu_divisor(channel_tiles / gemm->sets),
        .group_oc = cvy_gpu_divisor(p->oc),
        .batch = (int32_t)p->batch,
        .positions = (int32_t)positions,
        .out_w = (int32_t)p->axis[2].out,
        .tile_count = (int32_t)tiles,
        .set_ic = (int32_t)gemm->set_ic,
        .set_oc = (int32_t)gemm->set_oc,
        .blocks = (int32_t)gemm->blocks,
        .chunks = gemm->form.chunks,
        .taps_w = gemm->form.taps_w,
        .row_chunks = (int32_t)gemm->row_chunks,
    };
    cvy_gemm_pixels_even(p, false, &args->pixel_bytes);
    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        args->grid[i] = cvy_gpu_divisor(i == 2 ? tile.width : a->out);
        args->axis[i].in = (int32_t)a->in;
        args->axis[i].kernel = (int32_t)a->kernel;
        args->axis[i].stride = (int32_t)a->stride;
        args->axis[i].spacing = (int32_t)a->spacing;
        args->axis[i].pad = (int32_t)a->pad;
    }
    return CVY_SUCCESS;
}

cvy_text_t cvy_gemm_begin_source(const cvy_pd_t *pd, const cvy_gemm_t *gemm, cvy_gemm_tile_t tile)
{
    const cvy_problem_t *p = &pd->problem;
    const bool channels_last = p->dst.stride.channel == 1;
    /* With channels first, a warp runs along the pixels where the registers allow it. */
    const int64_t warp_share = min64(16, max64(4, tile.store_channels / (tile.store_threads / 32)));
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);
    uint32_t pixel_bytes;

    cvy_gpu_include_epilogue(&source, p);
    cvy_gpu_define(&source, "AXES", p->axes);
    cvy_gpu_define(&source, "TILE_CHANNELS", tile.channels);
    cvy_gpu_define(&source, "TILE_PIXELS", tile.pixels);
    cvy_gpu_define(&source, "WIDENED", tile.widened);
    cvy_gpu_define(&source, "STORE_THREADS", tile.store_threads);
    cvy_gpu_define(&source, "SLICES", tile.slices);
    cvy_gpu_define(&source, "MERGED", p->weights_zero_point.dtype && gemm->form.merge > 1);
    cvy_gpu_define(&source, "STORE_CHANNELS", tile.store_channels);
    cvy_gpu_define(&source, "THREAD_CHANNELS", channels_last ? gemm->thread_channels : warp_share);
    cvy_gpu_define(&source, "DST_VECTOR", gemm->dst_vector);
    cvy_gpu_define(&source, "DST_CHANNELS_LAST", channels_last);
    cvy_gpu_define(&source, "DST_SPLITS_GROUPS", cvy_gpu_splits_groups(&p->dst, p->oc));
    cvy_gpu_define(&source, "DST_PIXELS_EVEN", cvy_gemm_pixels_even(p, false, &pixel_bytes));
    cvy_gpu_include(&source, cvy_kernel_async_copy);
    cvy_gpu_include(&source, cvy_kernel_gemm);
    cvy_gemm_include_zero_points(&source, &gemm->zero_points);
    cvy_gpu_include(&source, cvy_kernel_gemm_store);
    return source;
}

void cvy_gemm_include_gather(cvy_text_t *source, const cvy_problem_t *p, const cvy_gemm_t *gemm)
{
    cvy_gpu_define(source, "MERGE", gemm->form.merge);
    cvy_gpu_define(source, "FOLD", gemm->form.fold);
    cvy_gpu_define(source, "CHUNKS", gemm->form.chunks);
    cvy_gpu_define(source, "TAPS_W", gemm->form.taps_w);
    cvy_gpu_define(source, "GROUP_IC", p->ic);
    cvy_jit_define_window(source, p);
    cvy_gpu_define(source, "SRC_VECTOR", gemm->src_vector);
    cvy_gpu_define(source, "SRC_STRIDE_W", p->src.stride.axis[2]);
    cvy_gpu_define(source, "SRC_CHANNELS_LAST", p->src.stride.channel == 1);
    cvy_gpu_define(source, "SRC_SPLITS_GROUPS",
                   gemm->form.merge > 1 && cvy_gpu_splits_groups(&p->src, p->ic));
    cvy_gpu_include(source, cvy_kernel_gemm_gather);
}

cvy_gemm_ptx_t cvy_gemm_ptx_types(const cvy_problem_t *p)
{
    const char *src = p->src.dtype == CVY_F32 ? "tf32" : cvy_dtype_name(p->src.dtype);
    const int k = 2 * CVY_GPU_CHUNK_BYTES / (int)cvy_dtype_size(p->src.dtype);

    if (is_int8(p->src.dtype))
        return (cvy_gemm_ptx_t){"s32", cvy_dtype_name(p->weights.dtype), src, k};
    return (cvy_gemm_ptx_t){"f32", src, src, k};
}

void cvy_gemm_include_mma(cvy_text_t *source, const cvy_problem_t *p, bool mma)
{
    const cvy_gemm_ptx_t t = cvy_gemm_ptx_types(p);

    if (mma)
        cvy_text_append(source,
                        "#define MMA \"mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s\"\n#define "
                        "MMA_ACC \"+%c\"\n",
                        t.k, t.acc, t.weights, t.src, t.acc, is_int8(p->src.dtype) ? 'r' : 'f');
    cvy_gpu_include(source, cvy_kernel_mma);
}

typedef struct {
    cvy_gpu_kernel_t *main, *pixel_sums;
} kernels_t;

cvy_status_t cvy_gemm_create(cvy_primitive_t *primitive, cvy_text_t *source, const char *entry,
                             int shared_bytes)
{
    kernels_t *kernels = primitive->state = cvy_alloc(sizeof *kernels);

    if (!kernels) {
        cvy_text_release(source);
        return CVY_OUT_OF_MEMORY;
    }
    TRY(cvy_gpu_compile(primitive->pd->engine, source, entry, shared_bytes, &kernels->main));
    return cvy_gemm_compile_pixel_sums(primitive->pd, &kernels->pixel_sums);
}

void cvy_gemm_destroy(cvy_primitive_t *primitive)
{
    kernels_t *kernels = primitive->state;

    if (kernels) {
        cvy_gpu_kernel_release(kernels->main);
        cvy_gpu_kernel_release(kernels->pixel_sums);
    }
    cvy_free(kernels);
}

cvy_status_t cvy_gemm_launch(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                             const cvy_gemm_t *gemm, const cvy_gemm_args_t *args,
                             cvy_gpu_launch_t *launch)
{
    const cvy_pd_t *pd = primitive->pd;
    const kernels_t *kernels = primitive->state;
    const cvy_gemm_zero_points_t *z = &gemm->zero_points;
    const cvy_place_t sums = {exec->scratchpad.handle, exec->scratchpad.offset + z->pixel_sums_at};

    if (kernels->pixel_sums)
        TRY(cvy_gemm_launch_pixel_sums(pd, kernels->pixel_sums, exec, &sums));
    if (pd->problem.src_zero_point.dtype || pd->problem.weights_zero_point.dtype)
        cvy_gpu_add_buffer(launch, &exec->zp_table);
    if (z->border_mask || pd->problem.weights_zero_point.dtype) {
        cvy_gpu_add_buffer(launch, &sums);
        cvy_gpu_add_param(launch, &z->borders, sizeof z->borders);
    }
    return cvy_jit_launch(pd, kernels->main, exec, args, sizeof *args, launch);
}
