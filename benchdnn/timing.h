/* Runs implementations on random data, to time them or just once. */
#ifndef BENCHDNN_TIMING_H
#define BENCHDNN_TIMING_H

#include "job.h"

/* What the candidates of a job share. Set the first two fields, and zero the rest. */
typedef struct {
    device_t *device;
    const job_t *job;
    cvy_memory_t memory[ARG_COUNT]; /* as last prepared */
    int64_t copies;                 /* for a cold cache */
    uint32_t host_scalars[CVY_ARG_SCRATCHPAD];
} stopwatch_t;

/* Runs the candidate once; then, if the case is to be timed, times it. */
cvy_status_t stopwatch_run(stopwatch_t *stopwatch, const candidate_t *candidate, timing_t *timing);

/* Times `work` as the case's options say. It enqueues execution number `index` of a round, and a
 * round has a multiple of `copies` executions. */
cvy_status_t time_executions(const device_t *device, const case_t *c, int64_t copies,
                             cvy_status_t (*work)(void *context, int64_t index), void *context,
                             timing_t *timing);

#endif
