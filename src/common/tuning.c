#include "common/tuning.h"

#include <math.h>

#include "common/profile.h"

enum { CANDIDATES = 12, LAUNCHES = 10, ROUNDS = 3 };

typedef struct {
    cvy_engine_t *engine;
    cvy_stream_t *stream;
    int count;
    cvy_pd_t *pds[CANDIDATES];
    cvy_primitive_t *primitive; /* the one being timed */
    cvy_args_t args;
    cvy_memory_t operands[CVY_MAX_POST_OPS];
    int32_t host_scalar;
    int buffer_count;
    void *buffers[CVY_ARG_COUNT + CVY_MAX_POST_OPS];
} trial_t;

static cvy_status_t list_candidates(trial_t *t, const cvy_pd_t *request, const cvy_impl_t *impl)
{
    for (; t->count < CANDIDATES; t->count++) {
        TRY(cvy_request_copy(&t->pds[t->count], request));
        t->pds[t->count]->candidate = t->count;

        const cvy_status_t status = cvy_pd_init(t->pds[t->count], impl);

        if (status != CVY_SUCCESS)
            return status == CVY_UNIMPLEMENTED ? CVY_SUCCESS : status;
    }
    return CVY_SUCCESS;
}

/* Tensors keep whatever the new buffer holds: that changes every candidate's time alike. */
static cvy_status_t provide(trial_t *t, cvy_memory_t *memory, cvy_md_t md)
{
    memory->md = md;
    if (md.dtype == CVY_UNDEF)
        return CVY_SUCCESS;
    TRY(cvy_buffer_create(&memory->handle, t->engine, cvy_md_size(&md)));
    t->buffers[t->buffer_count++] = memory->handle;
    return CVY_SUCCESS;
}

/* A zero point outside its tensor's range would send a kernel down a slow path. */
static cvy_status_t clear(trial_t *t, const cvy_memory_t *memory)
{
    const size_t bytes = cvy_md_size(&memory->md);
    void *zeros = cvy_alloc(bytes);
    const cvy_status_t status =
        zeros ? cvy_buffer_write(t->stream, memory->handle, 0, zeros, bytes) : CVY_OUT_OF_MEMORY;

    cvy_free(zeros);
    return status;
}

/* Candidates may differ in their scratchpad and in their weights' form. */
static cvy_md_t largest_md(const trial_t *t, cvy_arg_t arg)
{
    cvy_md_t largest = {};

    for (int i = 0; i < t->count; i++) {
        const cvy_md_t md = cvy_pd_md(t->pds[i], arg);
        if (cvy_md_size(&md) > cvy_md_size(&largest))
            largest = md;
    }
    return largest;
}

static cvy_status_t provide_arguments(trial_t *t)
{
    const cvy_pd_t *first = t->pds[0];

    for (cvy_arg_t arg = CVY_ARG_SRC; arg <= CVY_ARG_SCRATCHPAD; arg++) {
        cvy_memory_t *memory = (cvy_memory_t *)cvy_argument(&t->args, arg);
        const cvy_md_t md = largest_md(t, arg);

        if (first->signature->on_host[arg]) {
            *memory = (cvy_memory_t){md, &t->host_scalar, 0};
            continue;
        }
        TRY(provide(t, memory, md));
        if (md.dtype != CVY_UNDEF && arg >= CVY_ARG_SRC_ZERO_POINT && arg <= CVY_ARG_DST_ZERO_POINT)
            TRY(clear(t, memory));
    }
    for (int i = 0; i < first->problem.step_count; i++)
        TRY(provide(t, &t->operands[i], first->signature->operands[i]));
    t->args.operands = t->operands;
    return CVY_SUCCESS;
}

static cvy_status_t launch_many(void *context)
{
    const trial_t *t = context;

    for (int i = 0; i < LAUNCHES; i++)
        TRY(cvy_primitive_execute(t->primitive, t->stream, &t->args));
    return CVY_SUCCESS;
}

static cvy_status_t find_fastest(trial_t *t, int *winner)
{
    double best = INFINITY;

    TRY(cvy_stream_create(&t->stream, t->engine));
    TRY(provide_arguments(t));
    for (int i = 0; i < t->count; i++) {
        double ms[ROUNDS];

        cvy_primitive_destroy(t->primitive);
        t->primitive = nullptr;
        t->args.weights.md = cvy_pd_md(t->pds[i], CVY_ARG_WEIGHTS);
        TRY(cvy_primitive_create(&t->primitive, t->pds[i]));
        TRY(cvy_primitive_execute(t->primitive, t->stream, &t->args));
        TRY(cvy_stream_time(t->stream, launch_many, t, ROUNDS, ms));
        for (int round = 0; round < ROUNDS; round++) {
            if (ms[round] < best) {
                best = ms[round];
                *winner = i;
            }
        }
    }
    return CVY_SUCCESS;
}

/* The key names the candidates too, so an answer holds only for the list that it was found in. */
static cvy_status_t decide(trial_t *t, cvy_text_t *key, int *winner)
{
    const cvy_engine_ops_t *ops = t->engine->ops;

    cvy_write_benchdnn_line(key, t->pds[0]);
    for (int i = 0; i < t->count; i++)
        cvy_text_append(key, " %s", t->pds[i]->name);
    TRY(key->status);
    if (ops->recall(t->engine, key, winner) && *winner >= 0 && *winner < t->count)
        return CVY_SUCCESS;
    TRY(find_fastest(t, winner));
    ops->remember(t->engine, key, *winner);
    return CVY_SUCCESS;
}

cvy_status_t cvy_tune(const cvy_pd_t *request, const cvy_impl_t *impl, int *winner)
{
    trial_t *t = cvy_alloc(sizeof *t);
    cvy_text_t key = {};

    if (!t)
        return CVY_OUT_OF_MEMORY;
    t->engine = request->engine;
    *winner = 0;

    cvy_status_t status = list_candidates(t, request, impl);

    if (status == CVY_SUCCESS && t->count > 1)
        status = decide(t, &key, winner);

    cvy_stream_destroy(t->stream);
    cvy_primitive_destroy(t->primitive);
    for (int i = 0; i < t->buffer_count; i++)
        cvy_buffer_destroy(t->engine, t->buffers[i]);
    for (int i = 0; i < CANDIDATES; i++)
        cvy_pd_destroy(t->pds[i]);
    cvy_text_release(&key);
    cvy_free(t);
    return status;
}
