/* A case on its way through the driver, with the implementations that it runs on. */
#ifndef BENCHDNN_JOB_H
#define BENCHDNN_JOB_H

#include "device.h"
#include "result.h"

/* A primitive descriptor, and its primitive once that is compiled. */
typedef struct {
    cvy_pd_t *pd;
    cvy_primitive_t *primitive;
    double create_ms;
    char *error; /* why there is no primitive */
} program_t;

typedef struct candidate {
    program_t conv;
    /* Packs the weights. Candidates that want the same form share the first one's. */
    program_t own_packer;
    const program_t *packer;
    bool name_is_ambiguous; /* an earlier implementation's name holds this one's */
    bool failed;
    text_t details; /* of the failure */
    struct candidate *next;
} candidate_t;

typedef struct {
    case_t c;
    layer_t layer;
    text_t skipped; /* the reason, if it is */
    text_t error;   /* why it failed before any implementation ran */
    text_t notes;   /* for -v1 */
    candidate_t *candidates;
    /* For --verify-with=gpu-ref. */
    layer_t bare_layer;
    candidate_t reference;
} job_t;

/* Describes the case and walks the iterator, unless the case is only to be listed. */
job_t *job_create(const case_t *c, const device_t *device);
void job_destroy(job_t *job);

/* Puts the job's programs into `programs`, unless that is null, and counts them. */
int job_programs(job_t *job, program_t **programs);
/* Any number of threads may compile at once. */
void program_compile(program_t *program);

/* What an execution must pass for each of the driver's arguments; all zero if nothing. */
cvy_md_t candidate_md(const candidate_t *candidate, const layer_t *layer, int arg);
/* `memory` has an entry for each of the driver's arguments. */
cvy_status_t candidate_pack(const candidate_t *candidate, cvy_stream_t *stream,
                            const cvy_memory_t *memory);
cvy_args_t args_of(const cvy_memory_t *memory);

#endif
