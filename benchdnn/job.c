#include "job.h"

#include <stdlib.h>
#include <string.h>

#include "filter.h"
#include "footprint.h"

static cvy_status_t add_packer(job_t *job, cvy_engine_t *engine, candidate_t *candidate)
{
    cvy_md_t form = cvy_pd_md(candidate->conv.pd, CVY_ARG_WEIGHTS);
    if (form.layout != CVY_PACKED)
        return CVY_SUCCESS;
    for (const candidate_t *other = job->candidates; other != candidate; other = other->next) {
        cvy_md_t other_form = cvy_pd_md(other->conv.pd, CVY_ARG_WEIGHTS);
        if (md_equal(&form, &other_form)) {
            candidate->packer = other->packer;
            return CVY_SUCCESS;
        }
    }
    candidate->packer = &candidate->own_packer;
    return cvy_reorder_pd_create(&candidate->own_packer.pd, engine, &job->layer.plain_weights,
                                 &form, nullptr);
}

static cvy_status_t walk(job_t *job, cvy_engine_t *engine, cvy_pd_iterator_t *iterator,
                         double start, text_t *names)
{
    bool takes_all = case_takes_all(&job->c), lists_all = job->c.verbosity > 0;
    candidate_t **tail = &job->candidates;
    while (takes_all || lists_all || !job->candidates) {
        cvy_pd_t *pd;
        TRY(cvy_pd_iterator_next(iterator, &pd));
        const char *name = cvy_pd_name(pd);
        bool ambiguous = strstr(text_string(names), name);
        bool taken = case_accepts(&job->c, name) && (takes_all || !job->candidates);
        text_add(names, "%s,", name);
        if (lists_all)
            text_add(&job->notes, "  %s: %s\n", name, taken ? "taken" : "fits");
        if (!taken) {
            cvy_pd_destroy(pd);
            continue;
        }
        candidate_t *candidate = *tail = allocate(sizeof *candidate);
        *candidate = (candidate_t){.conv = {.pd = pd, .create_ms = now_ms() - start},
                                   .name_is_ambiguous = ambiguous};
        tail = &candidate->next;
        TRY(add_packer(job, engine, candidate));
        start = now_ms();
    }
    return CVY_ITERATOR_END;
}

static void find_candidates(job_t *job, cvy_engine_t *engine)
{
    double start = now_ms();
    cvy_attr_t attr = layer_attr(&job->layer);
    cvy_pd_iterator_t *iterator;
    cvy_status_t status = cvy_pd_iterator_create(&iterator, engine, &job->layer.conv, &attr);
    if (status == CVY_INVALID_ARGUMENT || status == CVY_UNIMPLEMENTED) {
        text_add(&job->skipped, "invalid case: %s", cvy_last_error());
        return;
    }
    if (status != CVY_SUCCESS) {
        text_add(&job->error, "%s", cvy_last_error());
        return;
    }
    text_t names = {};
    if (walk(job, engine, iterator, start, &names) != CVY_ITERATOR_END)
        text_add(&job->error, "%s", cvy_last_error());
    else if (!job->candidates)
        text_add(&job->skipped, names.length ? "filtered out" : "no implementation");
    const char *name, *reason;
    for (int i = 0; job->c.verbosity > 0 &&
                    cvy_pd_iterator_declined(iterator, i, &name, &reason) == CVY_SUCCESS;
         i++)
        text_add(&job->notes, "  %s: declined: %s\n", name, reason);
    text_free(&names);
    cvy_pd_iterator_destroy(iterator);
}

static void find_reference(job_t *job, cvy_engine_t *engine)
{
    job->bare_layer = layer_without_epilogue(&job->layer);
    cvy_attr_t attr = layer_attr(&job->bare_layer);
    cvy_pd_iterator_t *iterator = nullptr;
    cvy_status_t status = cvy_pd_iterator_create(&iterator, engine, &job->bare_layer.conv, &attr);
    while (status == CVY_SUCCESS && !job->reference.conv.pd) {
        cvy_pd_t *pd;
        status = cvy_pd_iterator_next(iterator, &pd);
        if (status == CVY_SUCCESS && strcmp(cvy_pd_name(pd), "ref") == 0)
            job->reference.conv.pd = pd;
        else if (status == CVY_SUCCESS)
            cvy_pd_destroy(pd);
    }
    if (status != CVY_SUCCESS)
        text_add(&job->error, "no ref to verify with: %s",
                 status == CVY_ITERATOR_END ? "it declined" : cvy_last_error());
    cvy_pd_iterator_destroy(iterator);
}

static void program_free(program_t *program)
{
    cvy_primitive_destroy(program->primitive);
    cvy_pd_destroy(program->pd);
    free(program->error);
}

static void candidate_free(candidate_t *candidate)
{
    program_free(&candidate->conv);
    program_free(&candidate->own_packer);
    text_free(&candidate->details);
}

static void drop_candidates(job_t *job)
{
    for (candidate_t *candidate = job->candidates, *next; candidate; candidate = next) {
        next = candidate->next;
        candidate_free(candidate);
        free(candidate);
    }
    job->candidates = nullptr;
}

/* Packed weights and scratchpads can be far larger than the plain tensors. */
static void drop_candidates_unless_they_fit(job_t *job, const cvy_engine_info_t *info)
{
    double weights = 0, scratchpad = 0;
    for (const candidate_t *candidate = job->candidates; candidate; candidate = candidate->next) {
        cvy_md_t form = cvy_pd_md(candidate->conv.pd, CVY_ARG_WEIGHTS);
        cvy_md_t scratch = cvy_pd_md(candidate->conv.pd, CVY_ARG_SCRATCHPAD);
        weights = MAX(weights, candidate->packer ? (double)cvy_md_size(&form) : 0);
        scratchpad = MAX(scratchpad, (double)cvy_md_size(&scratch));
    }
    if (!job->candidates || fits_in_memory(&job->c, &job->layer, weights, scratchpad, info))
        return;
    text_add(&job->skipped, "%s", complaint());
    drop_candidates(job);
}

job_t *job_create(const case_t *c, const device_t *device)
{
    job_t *job = allocate(sizeof *job);
    *job = (job_t){.c = *c};
    job->c.options = duplicate(c->options);
    job->c.file = duplicate(c->file);
    if (c->mode == MODE_L)
        return job;
    if (!layer_describe(&job->layer, c) || !fits_in_memory(c, &job->layer, 0, 0, device->info))
        text_add(&job->skipped, "%s", complaint());
    else
        find_candidates(job, device->engine);
    drop_candidates_unless_they_fit(job, device->info);
    if (job->candidates && case_verifies(c) && c->gpu_ref)
        find_reference(job, device->engine);
    return job;
}

void job_destroy(job_t *job)
{
    drop_candidates(job);
    candidate_free(&job->reference);
    text_free(&job->skipped);
    text_free(&job->error);
    text_free(&job->notes);
    free((char *)job->c.options);
    free((char *)job->c.file);
    free(job);
}

static int list_program(program_t *program, program_t **programs, int count)
{
    if (program->pd && programs)
        programs[count] = program;
    return count + (program->pd != nullptr);
}

int job_programs(job_t *job, program_t **programs)
{
    int count = list_program(&job->reference.conv, programs, 0);
    for (candidate_t *candidate = job->candidates; candidate; candidate = candidate->next) {
        count = list_program(&candidate->conv, programs, count);
        count = list_program(&candidate->own_packer, programs, count);
    }
    return count;
}

void program_compile(program_t *program)
{
    double start = now_ms();
    if (cvy_primitive_create(&program->primitive, program->pd) != CVY_SUCCESS)
        program->error = duplicate(cvy_last_error());
    program->create_ms += now_ms() - start;
}

cvy_md_t candidate_md(const candidate_t *candidate, const layer_t *layer, int arg)
{
    if (arg <= CVY_ARG_SCRATCHPAD)
        return cvy_pd_md(candidate->conv.pd, (cvy_arg_t)arg);
    if (arg == ARG_PLAIN_WEIGHTS)
        return candidate->packer ? layer->plain_weights : (cvy_md_t){};
    int step = arg - ARG_OPERANDS;
    return step < layer->attr.post_op_count && layer->post_ops[step].kind >= CVY_ADD
               ? layer->post_ops[step].operand
               : (cvy_md_t){};
}

cvy_status_t candidate_pack(const candidate_t *candidate, cvy_stream_t *stream,
                            const cvy_memory_t *memory)
{
    cvy_args_t args = {.src = memory[ARG_PLAIN_WEIGHTS], .dst = memory[CVY_ARG_WEIGHTS]};
    return cvy_primitive_execute(candidate->packer->primitive, stream, &args);
}

cvy_args_t args_of(const cvy_memory_t *memory)
{
    return (cvy_args_t){
        .src = memory[CVY_ARG_SRC],
        .weights = memory[CVY_ARG_WEIGHTS],
        .bias = memory[CVY_ARG_BIAS],
        .dst = memory[CVY_ARG_DST],
        .src_scale = memory[CVY_ARG_SRC_SCALE],
        .weights_scale = memory[CVY_ARG_WEIGHTS_SCALE],
        .dst_scale = memory[CVY_ARG_DST_SCALE],
        .src_zero_point = memory[CVY_ARG_SRC_ZERO_POINT],
        .weights_zero_point = memory[CVY_ARG_WEIGHTS_ZERO_POINT],
        .dst_zero_point = memory[CVY_ARG_DST_ZERO_POINT],
        .scratchpad = memory[CVY_ARG_SCRATCHPAD],
        .operands = memory + ARG_OPERANDS,
    };
}
