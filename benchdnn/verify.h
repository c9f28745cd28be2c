/* Runs implementations on one data set, between guard zones, and checks what they wrote. */
#ifndef BENCHDNN_VERIFY_H
#define BENCHDNN_VERIFY_H

#include "expect.h"
#include "job.h"

/* What the candidates of a job share, so that each thing is made and uploaded once. */
typedef struct {
    device_t *device;
    const job_t *job;
    data_t data;
    expectation_t expected[CVY_ARG_DST + 1]; /* for the arguments that are written */
    cvy_memory_t memory[ARG_COUNT];          /* as last uploaded */
    uint32_t host_scalars[CVY_ARG_SCRATCHPAD];
    bool reference_is_faulty; /* and so would excuse the same fault in a candidate */
} verifier_t;

/* Call verifier_free whatever this returns. */
cvy_status_t verifier_create(verifier_t *verifier, device_t *device, const job_t *job,
                             data_set_t set);
void verifier_free(verifier_t *verifier);
/* A wrong result marks the candidate as failed. The status is that of the library's calls. */
cvy_status_t verifier_check(verifier_t *verifier, candidate_t *candidate);

#endif
