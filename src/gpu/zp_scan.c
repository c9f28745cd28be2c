/* The steps around the precompute convolution, as common/zero_points.h defines them. */
#include "common/zero_points.h"
#include "gpu/implementations.h"
#include "gpu/source.h"

enum { THREADS = 128 }; /* more than any gap, so that one block covers it */

typedef struct {
    int64_t lines, kernel_size, step, stride, channels, taps, batch, gap, gathers;
} scan_args_t;

static cvy_status_t create_kernel(cvy_primitive_t *primitive, cvy_text_t *source, const char *entry)
{
    cvy_gpu_define(source, "THREADS", THREADS);
    cvy_gpu_include(source, cvy_kernel_zp_scan);
    return cvy_gpu_create_kernel(primitive, source, entry, 0);
}

static cvy_status_t launch_kernel(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                                  const cvy_place_t *src, int64_t threads, const void *args,
                                  size_t size)
{
    cvy_gpu_launch_t launch = {.blocks = div_up(threads, THREADS), .threads = THREADS};

    cvy_gpu_add_buffer(&launch, src);
    cvy_gpu_add_buffer(&launch, &exec->dst);
    cvy_gpu_add_param(&launch, args, size);
    return cvy_gpu_launch(exec->stream, primitive->state, &launch);
}

static cvy_status_t create_pixel(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;
    const cvy_dtype_t dtype = ((const cvy_zp_config_t *)pd->config)->zero_point;
    cvy_text_t source = cvy_gpu_begin_source(pd->engine);

    cvy_gpu_define(&source, "ZERO_POINT_TYPE", dtype == CVY_UNDEF ? CVY_U8 : dtype);
    cvy_gpu_define(&source, "IS_SIGNED_BYTE", dtype == CVY_S8);
    cvy_gpu_define(&source, "BATCH", pd->problem.batch);
    return create_kernel(primitive, &source, "zp_pixel");
}

static cvy_status_t write_pixel(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    const int64_t channels = p->groups * p->ic;
    /* A pixel of ones reads nothing, but the parameter must be a buffer. */
    const cvy_place_t *zero_points = p->batch > 1 ? &exec->src_zero_point : &exec->dst;

    return launch_kernel(primitive, exec, zero_points, channels, &channels, sizeof channels);
}

static cvy_status_t create_scan(cvy_primitive_t *primitive)
{
    cvy_text_t source = cvy_gpu_begin_source(primitive->pd->engine);

    return create_kernel(primitive, &source, "zp_scan");
}

static cvy_status_t scan(const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    const cvy_zp_config_t *config = (const cvy_zp_config_t *)primitive->pd->config;
    scan_args_t args = {.stride = p->groups * p->oc,
                        .channels = p->groups * p->oc,
                        .taps = tap_count(p),
                        .batch = p->batch,
                        .gap = config->gap,
                        .gathers = true};

    for (int axis = 2; axis >= 0; axis--) {
        args.kernel_size = p->axis[axis].kernel;
        args.step = config->steps[axis];
        args.lines = args.taps * args.channels / args.kernel_size;
        if (args.gathers || args.step < args.kernel_size)
            TRY(launch_kernel(primitive, exec, &exec->src, args.lines, &args, sizeof args));
        args.gathers = false;
        args.stride *= args.kernel_size;
    }
    return CVY_SUCCESS;
}

const cvy_impl_t cvy_gpu_zp_pixel = {.name = "zp_pixel",
                                     .create = create_pixel,
                                     .execute = write_pixel,
                                     .destroy = cvy_gpu_destroy_kernel};
const cvy_impl_t cvy_gpu_zp_scan = {
    .name = "zp_scan", .create = create_scan, .execute = scan, .destroy = cvy_gpu_destroy_kernel};
