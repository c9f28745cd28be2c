/* What came of one case on one implementation. */
#ifndef BENCHDNN_RESULT_H
#define BENCHDNN_RESULT_H

#include "case.h"

typedef enum { PASSED, FAILED, SKIPPED, LISTED, OUTCOME_COUNT } outcome_t;

static inline const char *outcome_name(outcome_t outcome)
{
    return (const char *[]){"PASSED", "FAILED", "SKIPPED", "LISTED"}[outcome];
}

/* Milliseconds for one execution; all zero if it was not timed. */
typedef struct {
    double min, mean, max;
} timing_t;

typedef struct {
    double gflops, gbps; /* zero: unknown */
} roofline_t;

typedef struct {
    const case_t *c;
    outcome_t outcome;
    const char *reason;  /* for SKIPPED */
    const char *details; /* lines on a failure */
    const char *engine, *impl, *repro;
    double operations, bytes, create_ms;
    timing_t time;
    roofline_t roofline;
} result_t;

static inline double giga_per_second(double count, double ms)
{
    return ms > 0 ? count / ms * 1e-6 : 0;
}

/* The shortest time that the roofline allows, as a percentage of the best time. */
static inline double roofline_share(const result_t *r)
{
    if (r->roofline.gflops <= 0 || r->roofline.gbps <= 0)
        return 0;
    return 100 * MAX(giga_per_second(r->operations, r->time.min) / r->roofline.gflops,
                     giga_per_second(r->bytes, r->time.min) / r->roofline.gbps);
}

static inline const char *layer_label(const case_t *c)
{
    return *c->shape.name ? c->shape.name : c->shape.text;
}

#endif
