#include "roofline.h"

#include "number.h"
#include "options.h"
#include "timing.h"

/* Well beyond any last-level cache. */
enum { COPY_BYTES = 256 << 20 };
static const double probe_ms = 60;

typedef struct {
    program_t program;
    cvy_stream_t *stream;
    cvy_args_t args;
} copy_t;

static cvy_status_t enqueue_copy(void *context, int64_t)
{
    const copy_t *copy = context;
    return cvy_primitive_execute(copy->program.primitive, copy->stream, &copy->args);
}

static cvy_status_t time_copy(device_t *device, copy_t *copy, timing_t *timing)
{
    buffer_t *from = &device->for_timing[CVY_ARG_SRC], *to = &device->for_timing[CVY_ARG_DST];
    TRY(buffer_randomize(device, from, CVY_F32, COPY_BYTES));
    TRY(buffer_reserve(device, to, COPY_BYTES));
    to->random_bytes = 0;
    cvy_md_t md = cvy_md(CVY_F32, CVY_CHANNELS_FIRST, CVY_DIMS(COPY_BYTES / sizeof(float)));
    copy->args = (cvy_args_t){.src = {md, from->handle, 0}, .dst = {md, to->handle, 0}};
    TRY(cvy_reorder_pd_create(&copy->program.pd, device->engine, &md, &md, nullptr));
    TRY(cvy_primitive_create(&copy->program.primitive, copy->program.pd));
    return time_executions(device, &(case_t){.max_ms = probe_ms}, 1, enqueue_copy, copy, timing);
}

/* Times the first implementation of a probe, in the case's types. */
static timing_t time_probe(device_t *device, const job_t *like, const char *problem,
                           double *operations, double *bytes)
{
    case_t c;
    case_set_defaults(&c);
    cvy_dtype_t dtype = layer_md(&like->layer, like->layer.first)->dtype;
    c.dtype[SRC] = c.dtype[DST] = dtype;
    c.dtype[WEI] = is_integer(dtype) ? CVY_S8 : dtype;
    c.fpmath = like->c.fpmath;
    c.direction = FWD_I;
    c.mode = MODE_P;
    c.max_ms = probe_ms;
    shape_parse(&c.shape, problem, false);

    job_t *job = job_create(&c, device);
    timing_t timing = {};
    if (job->candidates && !job->error.length) {
        candidate_t *best = job->candidates;
        program_compile(&best->conv);
        if (best->packer)
            program_compile(&best->own_packer);
        stopwatch_t stopwatch = {.device = device, .job = job};
        if (best->conv.error || best->own_packer.error ||
            stopwatch_run(&stopwatch, best, &timing) != CVY_SUCCESS)
            timing = (timing_t){};
        *operations = shape_operations(&c.shape);
        *bytes = layer_traffic(&job->layer, &c.shape);
    }
    job_destroy(job);
    return timing;
}

static bool is_real_gpu(const device_t *device)
{
    return device->info->kind == CVY_GPU && device->info->runtime != CVY_RUNTIME_OCL_CPU;
}

/* A short probe escapes interruptions, and a long one keeps every core busy. */
static double measure_gflops(device_t *device, const job_t *like)
{
    static const char *const dense[] = {"mb1ic128oc128ih18kh3", "mb2ic256oc256ih34kh3",
                                        "mb64ic512oc512ih34kh3"};
    double best = 0;
    for (int i = is_real_gpu(device); i < 2 + is_real_gpu(device); i++) {
        double operations = 0, bytes = 0;
        timing_t timing = time_probe(device, like, dense[i], &operations, &bytes);
        best = fmax(best, giga_per_second(operations, timing.min));
    }
    return best;
}

/* The better of a copy and a thin 1x1 convolution, since either may be the better tuned. */
static double measure_gbps(device_t *device, const job_t *like)
{
    copy_t copy = {.stream = device->stream};
    timing_t timing = {};
    double copied = time_copy(device, &copy, &timing) == CVY_SUCCESS
                        ? giga_per_second(2.0 * COPY_BYTES, timing.min)
                        : 0;
    cvy_primitive_destroy(copy.program.primitive);
    cvy_pd_destroy(copy.program.pd);

    double operations = 0, bytes = 0;
    const char *thin = is_real_gpu(device) ? "mb64ic64oc64ih256kh1" : "mb64ic16oc16ih256kh1";
    timing = time_probe(device, like, thin, &operations, &bytes);
    return MAX(copied, giga_per_second(bytes, timing.min));
}

roofline_t roofline_of(peaks_t *peaks, device_t *device, const job_t *job)
{
    double *gflops = &peaks->gflops[layer_md(&job->layer, job->layer.first)->dtype][job->c.fpmath];
    roofline_t given = {job->c.peak_gflops, job->c.peak_gbps};
    if (given.gflops == 0 && *gflops == 0)
        *gflops = measure_gflops(device, job);
    if (given.gbps == 0 && peaks->gbps == 0)
        peaks->gbps = measure_gbps(device, job);
    return (roofline_t){given.gflops > 0 ? given.gflops : *gflops,
                        given.gbps > 0 ? given.gbps : peaks->gbps};
}
