#include "gpu/jit/gemm_zero_points.h"

#include "common/zero_points.h"
#include "gpu/epilogue.h"

enum { THREADS = 64, NO_EDGE = 15 };

static int64_t taps_before(const cvy_axis_t *a, int64_t distance)
{
    return min64(div_up(max64(distance, 0), a->spacing), a->kernel);
}

/* The first output whose tap k has reached `position`. */
static int64_t first_reaching(const cvy_axis_t *a, int64_t k, int64_t position)
{
    return div_up(position + a->pad - k * a->spacing, a->stride);
}

/* One axis's classes while they are listed. */
typedef struct {
    cvy_border_axis_t list;
    int32_t *starts, *edges;
    int64_t pitch; /* of a tap in the table */
    int interior;
} lister_t;

static int add_edge(lister_t *l, int64_t tap, bool may_share)
{
    for (int i = 0; may_share && i < l->list.edges; i++) {
        if (l->edges[i] == tap * l->pitch)
            return i;
    }
    l->edges[l->list.edges] = (int32_t)(tap * l->pitch);
    return l->list.edges++;
}

static bool has_room(const lister_t *l)
{
    return l->list.classes < CVY_MAX_BORDER_CLASSES && l->list.edges + 2 <= CVY_MAX_BORDER_EDGES;
}

static void add_class(lister_t *l, int64_t start, int low_edge, int high_edge)
{
    l->list.low_edges |= low_edge << 4 * l->list.classes;
    l->list.high_edges |= high_edge << 4 * l->list.classes;
    l->starts[l->list.classes++] = (int32_t)start;
}

/* A class ends where a tap enters src or leaves it. Returns whether all have been listed. */
static bool list_classes(lister_t *l, const cvy_axis_t *a)
{
    for (int64_t out = 0; out < a->out;) {
        const int64_t first = out * a->stride - a->pad;
        const int64_t low = taps_before(a, -first), high = taps_before(a, a->in - first);
        const bool is_empty = low == high;

        if (!has_room(l))
            return false;
        if (low == 0 && high == a->kernel)
            l->interior = l->list.classes;
        const int low_edge = add_edge(l, is_empty ? 0 : low, true);
        add_class(l, out, low_edge,
                  is_empty           ? low_edge
                  : high < a->kernel ? add_edge(l, high, true)
                                     : NO_EDGE);
        out = min64(low > 0 ? first_reaching(a, low - 1, 0) : a->out,
                    high > 0 ? first_reaching(a, high - 1, a->in) : a->out);
    }

    /* Under a stride, the classes at the end come and go with the axis's length. Filling up with
     * some that have no outputs lets all lengths share a kernel. */
    while (l->interior > 0 && l->list.classes < 2 * l->interior + 1 && has_room(l)) {
        const int low_edge = add_edge(l, 0, true);
        add_class(l, INT32_MAX, low_edge, add_edge(l, 0, false));
    }
    return true;
}

static void list_borders(const cvy_problem_t *p, cvy_gemm_zero_points_t *z)
{
    cvy_gemm_borders_t *b = &z->borders;
    int64_t pitch = p->groups * p->oc;
    int classes = 1;

    if (tap_count(p) * pitch > INT32_MAX)
        return;
    for (int i = 2; i >= 0; pitch *= p->axis[i--].kernel) {
        lister_t l = {
            .starts = b->class_start[i], .edges = b->edges[i], .pitch = pitch, .interior = -1};

        if (!list_classes(&l, &p->axis[i]))
            return;
        z->axis[i] = l.list;
        b->interior_class =
            l.interior < 0 || b->interior_class < 0 ? -1 : b->interior_class + l.interior * classes;
        classes *= l.list.classes;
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
    }
    list_borders(p, z);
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
    cvy_gpu_define(source, "MAX_EDGES", CVY_MAX_BORDER_EDGES);
    cvy_gpu_include(source, cvy_kernel_gemm_zero_points);
}

void cvy_gemm_define_classes(cvy_text_t *source, const cvy_gemm_zero_points_t *z)
{
    for (int i = 0; i < 3; i++) {
        const cvy_border_axis_t *a = &z->axis[i];
        const char name = "DHW"[i];

        cvy_text_append(source,
                        "#define CLASSES_%c %d\n#define EDGES_%c %d\n#define LOW_EDGES_%c %d\n"
                        "#define HIGH_EDGES_%c %d\n",
                        name, a->classes, name, a->edges, name, a->low_edges, name, a->high_edges);
    }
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
