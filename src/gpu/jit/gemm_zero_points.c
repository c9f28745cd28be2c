#include "gpu/jit/gemm_zero_points.h"

#include "common/zero_points.h"
#include "gpu/epilogue.h"

enum { THREADS = 64, MAX_CLASS_TAPS = 1 << 15 };

static int64_t taps_before(const cvy_axis_t *a, int64_t distance)
{
    return min64(div_up(max64(distance, 0), a->spacing), a->kernel);
}

/* The first output whose tap k has reached `position`. */
static int64_t first_reaching(const cvy_axis_t *a, int64_t k, int64_t position)
{
    return div_up(position + a->pad - k * a->spacing, a->stride);
}

/* A class ends where a tap enters src or leaves it. */
static int list_classes(const cvy_axis_t *a, int32_t *starts, int32_t *taps)
{
    int count = 0;

    for (int64_t out = 0; out < a->out; count++) {
        const int64_t first = out * a->stride - a->pad;
        const int64_t low = taps_before(a, -first), high = taps_before(a, a->in - first);

        if (count == CVY_MAX_BORDER_CLASSES || a->kernel >= MAX_CLASS_TAPS)
            return 0;
        starts[count] = (int32_t)out;
        taps[count] = (int32_t)(low | high << 16);
        out = min64(low > 0 ? first_reaching(a, low - 1, 0) : a->out,
                    high > 0 ? first_reaching(a, high - 1, a->in) : a->out);
    }
    return count;
}

/* Under a stride, the classes at an axis's end come and go with its length. Listing as many as it
 * can have, with empty ones last, lets all lengths share a kernel. */
static void pad_classes(const cvy_problem_t *p, cvy_gemm_zero_points_t *z)
{
    for (int i = 0; i < 3 && cvy_gemm_class_count(z) > 0; i++) {
        const cvy_axis_t *a = &p->axis[i];
        const int64_t most = 1 + 2 * min64(div_up(max64(a->pad, 0), a->stride),
                                           div_up(max64(a->pad, 0), a->spacing));

        if (most > CVY_MAX_BORDER_CLASSES ||
            most * cvy_gemm_class_count(z) / z->classes[i] > CVY_MAX_LISTED_BORDERS)
            continue;
        for (; z->classes[i] < most; z->classes[i]++)
            z->borders.class_start[i][z->classes[i]] = INT32_MAX;
    }
}

static int64_t count_pixel_sums(const cvy_problem_t *p)
{
    return p->batch * p->axis[0].in * p->axis[1].in * p->axis[2].in * p->groups;
}

cvy_status_t cvy_gemm_plan_zero_points(cvy_pd_t *pd, cvy_gemm_zero_points_t *z)
{
    const cvy_problem_t *p = &pd->problem;

    if (!p->src_zero_point.dtype && !p->weights_zero_point.dtype)
        return CVY_SUCCESS;
    z->borders.groups = (int32_t)p->groups;
    z->borders.channels = (int32_t)(p->groups * p->oc);
    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        const int64_t last = (a->out - 1) * a->stride + (a->kernel - 1) * a->spacing - a->pad;

        z->border_mask |= (a->pad > 0 || last >= a->in) << i;
        z->borders.spacing[i] = cvy_gpu_divisor(a->spacing);
        z->classes[i] = list_classes(a, z->borders.class_start[i], z->borders.class_taps[i]);
    }
    pad_classes(p, z);
    cvy_pd_use_zp_table(pd);
    if (p->weights_zero_point.dtype) {
        REQUIRE(pd, count_pixel_sums(p) / THREADS < INT32_MAX, "src has too many pixels to sum");
        z->pixel_sums_at = cvy_pd_reserve(pd, (size_t)count_pixel_sums(p) * sizeof(int32_t));
    }
    return CVY_SUCCESS;
}

void cvy_gemm_include_zero_points(cvy_text_t *source, const cvy_gemm_zero_points_t *z)
{
    cvy_gpu_define(source, "BORDERS", z->border_mask);
    cvy_gpu_define(source, "MAX_CLASSES", CVY_MAX_BORDER_CLASSES);
    cvy_gpu_include(source, cvy_kernel_gemm_zero_points);
}

cvy_status_t cvy_gemm_compile_pixel_sums(const cvy_pd_t *pd, cvy_gpu_kernel_t **kernel)
{
    const cvy_problem_t *p = &pd->problem;

    if (!p->weights_zero_point.dtype)
        return CVY_SUCCESS;
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);
    cvy_gpu_define(&source, "THREADS", THREADS);
    cvy_gpu_define(&source, "VECTOR", cvy_gpu_channel_vector(&p->src, p->ic, p->ic));
    cvy_gpu_include_epilogue(&source, p);
    cvy_gpu_include(&source, cvy_kernel_pixel_sums);
    return cvy_gpu_compile(pd->engine, &source, "pixel_sums", 0, kernel);
}

cvy_status_t cvy_gemm_launch_pixel_sums(const cvy_pd_t *pd, const cvy_gpu_kernel_t *kernel,
                                        const cvy_exec_t *exec, const cvy_place_t *sums)
{
    const cvy_problem_t *p = &pd->problem;
    const struct {
        cvy_strides_t src;
        int64_t items, groups, ic, in[3];
    } args = {p->src.stride,
              count_pixel_sums(p),
              p->groups,
              p->ic,
              {p->axis[0].in, p->axis[1].in, p->axis[2].in}};
    cvy_gpu_launch_t launch = {
        .blocks = max64(1, div_up(args.items, THREADS)),
        .threads = THREADS,
        .overlaps = cvy_gpu_can_overlap(pd->engine),
    };
    cvy_gpu_epilogue_args_t epilogue;

    cvy_gpu_add_buffer(&launch, &exec->src);
    cvy_gpu_add_buffer(&launch, sums);
    cvy_gpu_add_param(&launch, &args, sizeof args);
    cvy_gpu_add_epilogue(&launch, &epilogue, p, exec);
    return cvy_gpu_launch(exec->stream, kernel, &launch);
}
