#include "gpu/jit/patch.h"

cvy_status_t cvy_patch_accept(cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    REQUIRE(pd, cvy_gpu_traits(pd->engine)->max_threads >= CVY_PATCH_THREADS,
            "blocks are too small");
    REQUIRE(pd, cvy_jit_coordinates_fit(p), "an axis reaches beyond 2^28");
    REQUIRE(pd, pixel_count(p) <= 1 << 30 && p->groups * p->oc < 1 << 24,
            "more than 2^30 output pixels, or 2^24 channels");
    return CVY_SUCCESS;
}

bool cvy_patch_suits_halves(const cvy_pd_t *pd)
{
    const cvy_gpu_traits_t *traits = cvy_gpu_traits(pd->engine);

    return cvy_dtype_size(pd->problem.src.dtype) == 2 && (traits->sm >= 80 || traits->is_cpu);
}

cvy_patch_tiling_t cvy_patch_tiling(const cvy_problem_t *p, const int64_t *positions, int lines,
                                    int channels)
{
    const bool one_row = p->axis[1].kernel == 1 && p->axis[1].out == 1;
    cvy_patch_tiling_t t = {
        .lines = lines,
        .size = {1, one_row ? 1 : lines, one_row ? lines * CVY_PATCH_RUN : CVY_PATCH_RUN},
        .channels = channels,
        .args = {.src = p->src.stride,
                 .dst = p->dst.stride,
                 .channel_tiles = cvy_gpu_divisor(div_up(p->groups * p->oc, channels)),
                 .channels = (int32_t)(p->groups * p->oc),
                 .tile_count = (int32_t)p->batch},
    };

    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];

        t.args.tiles[i] =
            cvy_gpu_divisor(max64(1, div_up(positions ? positions[i] : a->out, t.size[i])));
        t.args.tile_count *= t.args.tiles[i].value;
        t.args.in[i] = (int32_t)a->in;
        t.args.out[i] = (int32_t)a->out;
        t.args.pad[i] = (int32_t)a->pad;
    }
    return t;
}

cvy_text_t cvy_patch_begin_source(const cvy_pd_t *pd, const cvy_patch_tiling_t *tiling)
{
    const bool compiles_slowly = cvy_gpu_traits(pd->engine)->is_cpu;
    const cvy_gpu_constant_t constants[] = {
        {"LINES", tiling->lines},
        {"TILE_H", tiling->size[1]},
        {"TILE_W", tiling->size[2]},
        {"TILE_CHANNELS", tiling->channels},
        {"LOAD_BATCH", compiles_slowly ? 2 : 20},
    };
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);

    cvy_gpu_define_all(&source, constants, COUNT_OF(constants));
    cvy_text_append(&source, "#define UNROLL_LOADS %s\n", compiles_slowly ? "NO_UNROLL" : "UNROLL");
    cvy_jit_define_window(&source, &pd->problem);
    cvy_gpu_include(&source, cvy_kernel_async_copy);
    cvy_gpu_include(&source, cvy_kernel_patch);
    return source;
}
