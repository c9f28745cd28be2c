/* Turns words, from the command line and from batch files, into a stream of cases. */
#ifndef BENCHDNN_SCRIPT_H
#define BENCHDNN_SCRIPT_H

#include "case.h"

/* What reading all the words found. */
typedef struct {
    int64_t cases;  /* in all */
    int64_t chosen; /* by --start and --sample */
    case_t last;    /* the options in force at the end, which set those for the run as a whole */
} plan_t;

/* Checks every word and runs nothing. On failure the complaint names the file and line. */
bool script_plan(plan_t *plan, int count, char *const *words);

/* Gives each chosen case to `take`, until that returns false. The case's strings last only as long
 * as the call. Fails only if a file has changed since the plan was made. */
bool script_run(const plan_t *plan, int count, char *const *words,
                bool (*take)(void *context, const case_t *c), void *context);

#endif
