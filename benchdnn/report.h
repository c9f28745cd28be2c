/* Everything that a run prints or writes. */
#ifndef BENCHDNN_REPORT_H
#define BENCHDNN_REPORT_H

#include <stdio.h>

#include "result.h"
#include "script.h"

/* Sums over timed cases, each weighted by its count in the network. */
typedef struct {
    int64_t cases;
    double ms, operations, roofline_ms;
} total_t;

typedef struct {
    const plan_t *plan;
    FILE *csv, *html;
    int64_t outcomes[OUTCOME_COUNT], cases_done;
    total_t best;  /* the current case on its fastest implementation */
    total_t batch; /* the cases of `batch_file` so far */
    total_t run;
    text_t batch_file;
    bool table_has_header, progress_shown;
    double start_ms, progress_ms;
} report_t;

/* Fails, with a complaint, if a file cannot be written. */
bool report_open(report_t *report, const plan_t *plan);
/* Prints the totals and the summary. Fails if a file could not be written in full. */
bool report_close(report_t *report);

bool report_wants_roofline(const report_t *report, const case_t *c);
void report_note(report_t *report, const char *format, ...) PRINTF(2);
void report_device(report_t *report, const case_t *c, const cvy_engine_info_t *info);
void report_begin_case(report_t *report, const case_t *c);
void report_result(report_t *report, const result_t *result);
void report_end_case(report_t *report);

#endif
