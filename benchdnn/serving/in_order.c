/* A pass through the network, in which every occurrence of a layer has weights of its own. So they
 * come from as far away as in a real model, where timing one layer keeps them in a cache. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "serving.h"
#include "timing.h"

enum { FEWEST_PASSES = 3 };

typedef struct {
    job_t job;
    candidate_t candidate;
    stopwatch_t stopwatch; /* for its tensors */
    buffer_t weights;
    double fastest;
} step_t;

/* Runs the layer once, on the buffers that all layers share. */
static void prepare_tensors(step_t *step, device_t *device)
{
    step->stopwatch = (stopwatch_t){.device = device, .job = &step->job};
    check(stopwatch_run(&step->stopwatch, &step->candidate, nullptr));
}

static void take_own_weights(step_t *step, device_t *device)
{
    cvy_memory_t *weights = &step->stopwatch.memory[CVY_ARG_WEIGHTS];
    check(buffer_randomize(device, &step->weights, weights->md.dtype, cvy_md_size(&weights->md)));
    weights->handle = step->weights.handle;
    if (step->candidate.packer)
        check(candidate_pack(&step->candidate, device->stream, step->stopwatch.memory));
}

static double run_pass(step_t *steps, int64_t count, const device_t *device)
{
    double total = 0;
    for (step_t *step = steps; step < steps + count; step++) {
        cvy_args_t args = args_of(step->stopwatch.memory);
        double start = now_ms();
        check(cvy_primitive_execute(step->candidate.conv.primitive, device->stream, &args));
        check(cvy_stream_wait(device->stream));
        double ms = now_ms() - start;
        step->fastest = MIN(step->fastest, ms);
        total += ms;
    }
    return total;
}

void measure_in_order(const network_t *network)
{
    int64_t count = count_layers(network);
    step_t *steps = allocate((size_t)count * sizeof *steps), *step = steps;
    device_t device;
    open_device(&device, network);
    for (const case_t *c = network->cases; c < network->cases + network->count; c++) {
        for (int64_t i = 0; i < c->shape.count; i++, step++) {
            *step = (step_t){.job = {.c = *c, .layer = describe(c)}, .fastest = INFINITY};
            step->job.c.mode = MODE_R;
            create_candidate(&step->candidate, &device, &step->job.layer);
            compile_candidate(&step->candidate);
            prepare_tensors(step, &device);
        }
    }
    /* The shared buffers have moved as they grew. */
    for (step = steps; step < steps + count; step++) {
        prepare_tensors(step, &device);
        take_own_weights(step, &device);
    }
    double fastest = INFINITY, start = now_ms();
    for (int pass = 0; pass < FEWEST_PASSES || now_ms() - start < network->cases->max_ms; pass++)
        fastest = fmin(fastest, run_pass(steps, count, &device));
    for (step = steps; step < steps + count; step++) {
        printf("  %9.4f ms %s %s\n", step->fastest, layer_label(&step->job.c),
               cvy_pd_name(step->candidate.conv.pd));
        cvy_buffer_destroy(device.engine, step->weights.handle);
        destroy_candidate(&step->candidate);
    }
    printf("%.4g ms: the fastest pass through %lld layers\n", fastest, (long long)count);
    free(steps);
    device_close(&device);
}
