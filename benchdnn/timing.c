#include "timing.h"

#include <stdlib.h>
#include <unistd.h>

#include "data.h"

/* A round is back-to-back executions between two readings of the clock. On a GPU it is as long as
 * the peer's graph. On the CPU it need only dwarf the cost of reading the clock. */
enum { MAX_ROUND_EXECUTIONS = 20, MAX_ROUNDS = 1000 };
static const double gpu_round_ms = 5, cpu_round_ms = 0.01;

/* A cold cache's copies fill this much, or twice the CPU's last cache if that is more. */
enum { COLD_BYTES = 256 << 20, MAX_COPIES = 8192, COPY_ALIGNMENT = 256 };

typedef struct {
    cvy_status_t (*work)(void *context, int64_t index);
    void *context;
    int64_t executions;
} round_t;

static cvy_status_t enqueue_round(void *context)
{
    const round_t *round = context;
    for (int64_t i = 0; i < round->executions; i++)
        TRY(round->work(round->context, i));
    return CVY_SUCCESS;
}

static cvy_status_t time_by_wall_clock(const device_t *device, round_t *round, double *ms)
{
    double start = now_ms();
    TRY(enqueue_round(round));
    TRY(cvy_stream_wait(device->stream));
    *ms = now_ms() - start;
    return CVY_SUCCESS;
}

static int64_t round_length(const device_t *device, const case_t *c, double estimate_ms)
{
    double ms = device->info->kind == CVY_CPU ? cpu_round_ms : gpu_round_ms;
    if (!c->fixed_times)
        ms = MIN(ms, c->max_ms / 2);
    int64_t executions = (int64_t)CLAMP(ms / estimate_ms, 1, MAX_ROUND_EXECUTIONS);
    while (c->fixed_times % executions)
        executions--;
    return executions;
}

cvy_status_t time_executions(const device_t *device, const case_t *c, int64_t copies,
                             cvy_status_t (*work)(void *context, int64_t index), void *context,
                             timing_t *timing)
{
    /* The first execution pays for loading and allocating, so a second gives the estimate. */
    round_t round = {work, context, 1};
    double estimate;
    TRY(time_by_wall_clock(device, &round, &estimate));
    if (estimate < 100 * c->max_ms)
        TRY(time_by_wall_clock(device, &round, &estimate));
    estimate = MAX(estimate, 1e-5);
    round.executions = copies > 1 ? copies : round_length(device, c, estimate);

    *timing = (timing_t){.min = INFINITY};
    double total = 0, start = now_ms(), executions = (double)round.executions;
    int64_t done = 0, fixed = ceil_div(c->fixed_times, round.executions);
    do {
        double ms[MAX_ROUNDS], affordable = (c->max_ms - total) / (estimate * executions);
        int rounds = (int)CLAMP(fixed ? (double)(fixed - done) : affordable, 1, MAX_ROUNDS);
        TRY(cvy_stream_time(device->stream, enqueue_round, &round, rounds, ms));
        for (int i = 0; i < rounds; i++) {
            total += ms[i];
            timing->min = MIN(timing->min, ms[i] / executions);
            timing->max = MAX(timing->max, ms[i] / executions);
        }
        done += rounds;
        timing->mean = total / ((double)done * executions);
        estimate = MAX(timing->mean, 1e-6);
    } while (fixed ? done < fixed : now_ms() - start < c->max_ms / 2);
    return CVY_SUCCESS;
}

static bool is_cold(const case_t *c, int arg)
{
    if (!case_times(c) || arg_is_quant(arg) || arg == CVY_ARG_SCRATCHPAD ||
        arg == ARG_PLAIN_WEIGHTS)
        return false;
    return c->cold_cache == COLD_ALL || (c->cold_cache == COLD_WEIGHTS && arg == CVY_ARG_WEIGHTS);
}

/* Bytes from one copy to the next; 0 if there is only one. */
static size_t copy_pitch(const case_t *c, int arg, const cvy_md_t *md)
{
    if (!md->dtype || !is_cold(c, arg))
        return 0;
    return (size_t)ceil_div((int64_t)cvy_md_size(md), COPY_ALIGNMENT) * COPY_ALIGNMENT;
}

static int64_t count_copies(const job_t *job, const candidate_t *candidate)
{
    int64_t bytes = 0;
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        cvy_md_t md = candidate_md(candidate, &job->layer, arg);
        bytes += (int64_t)copy_pitch(&job->c, arg, &md);
    }
    if (!bytes)
        return 1;
    int64_t wanted = MAX(COLD_BYTES, 2 * sysconf(_SC_LEVEL3_CACHE_SIZE));
    return CLAMP(ceil_div(wanted, bytes), 2, MAX_COPIES);
}

static void select_copy(const stopwatch_t *s, int64_t copy, cvy_memory_t *memory)
{
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        memory[arg] = s->memory[arg];
        memory[arg].offset = (size_t)copy * copy_pitch(&s->job->c, arg, &memory[arg].md);
    }
}

/* Scales and zero points take the case's own values. */
static cvy_status_t prepare_quant(stopwatch_t *s, int arg, cvy_memory_t *memory)
{
    data_t data;
    data_create_quants(&data, &s->job->c, &s->job->layer, DECIMALS);
    const tensor_t *tensor = &data.tensors[arg];
    size_t bytes = cvy_md_size(&memory->md);
    void *image = allocate(bytes);
    view_t view = view_of(&memory->md, false, 0);
    tensor_store(tensor, &view, image);
    cvy_status_t status = CVY_SUCCESS;
    if (case_quant(&s->job->c, arg)->host_scalar)
        memory->handle = memcpy(&s->host_scalars[arg], image, bytes);
    else
        status = cvy_buffer_write(s->device->stream, memory->handle, 0, image, bytes);
    free(image);
    data_free(&data);
    return status;
}

static cvy_status_t prepare(stopwatch_t *s, int arg, const cvy_md_t *md)
{
    const layer_t *layer = &s->job->layer;
    buffer_t *buffer = &s->device->for_timing[arg];
    size_t bytes = cvy_md_size(md) + (size_t)(s->copies - 1) * copy_pitch(&s->job->c, arg, md);
    bool overwritten = layer_writes(layer, arg) || md->layout == CVY_PACKED ||
                       arg == CVY_ARG_SCRATCHPAD || arg_is_quant(arg);
    if (!overwritten || (arg == (int)layer->output && layer_sum_dtype(layer)))
        TRY(buffer_randomize(s->device, buffer, md->dtype, bytes));
    if (overwritten) {
        TRY(buffer_reserve(s->device, buffer, bytes));
        buffer->random_bytes = 0;
    }
    cvy_memory_t memory = {.md = *md, .handle = buffer->handle};
    if (arg_is_quant(arg))
        TRY(prepare_quant(s, arg, &memory));
    s->memory[arg] = memory;
    return CVY_SUCCESS;
}

static cvy_status_t prepare_all(stopwatch_t *s, const candidate_t *candidate)
{
    int64_t copies = count_copies(s->job, candidate);
    if (copies != s->copies)
        memset(s->memory, 0, sizeof s->memory);
    s->copies = copies;
    bool needs_packing = false;
    for (int arg = 0; arg < ARG_COUNT; arg++) {
        cvy_md_t md = candidate_md(candidate, &s->job->layer, arg);
        if (md_equal(&md, &s->memory[arg].md))
            continue;
        s->memory[arg] = (cvy_memory_t){};
        needs_packing |= md.layout == CVY_PACKED;
        if (md.dtype)
            TRY(prepare(s, arg, &md));
    }
    for (int64_t copy = 0; needs_packing && copy < copies; copy++) {
        cvy_memory_t memory[ARG_COUNT];
        select_copy(s, copy, memory);
        TRY(candidate_pack(candidate, s->device->stream, memory));
    }
    return CVY_SUCCESS;
}

/* Executions differ only in their offsets, which are cheap to set between two of them. */
typedef struct {
    const cvy_primitive_t *primitive;
    cvy_stream_t *stream;
    cvy_args_t args;
    cvy_memory_t memory[ARG_COUNT];
    size_t pitches[ARG_COUNT];
    bool cold;
} execution_t;

static cvy_status_t execute_copy(void *context, int64_t copy)
{
    execution_t *e = context;
    if (e->cold) {
        cvy_memory_t *tensors[] = {&e->args.src, &e->args.weights, &e->args.bias, &e->args.dst};
        for (int arg = 0; arg < ARG_COUNT; arg++)
            (arg <= CVY_ARG_DST ? tensors[arg] : &e->memory[arg])->offset =
                (size_t)copy * e->pitches[arg];
    }
    return cvy_primitive_execute(e->primitive, e->stream, &e->args);
}

cvy_status_t stopwatch_run(stopwatch_t *stopwatch, const candidate_t *candidate, timing_t *timing)
{
    cvy_status_t status = prepare_all(stopwatch, candidate);
    if (status != CVY_SUCCESS) {
        stopwatch->copies = 0;
        return status;
    }
    const case_t *c = &stopwatch->job->c;
    execution_t e = {.primitive = candidate->conv.primitive,
                     .stream = stopwatch->device->stream,
                     .cold = stopwatch->copies > 1};
    select_copy(stopwatch, 0, e.memory);
    e.args = args_of(e.memory);
    for (int arg = 0; arg < ARG_COUNT; arg++)
        e.pitches[arg] = copy_pitch(c, arg, &e.memory[arg].md);
    if (case_times(c))
        return time_executions(stopwatch->device, c, stopwatch->copies, execute_copy, &e, timing);
    TRY(execute_copy(&e, 0));
    return cvy_stream_wait(e.stream);
}
