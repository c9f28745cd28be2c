/* The CPU drivers' only way to threads. */
#ifndef CVY_CPU_PARALLEL_H
#define CVY_CPU_PARALLEL_H

#include "common/engine.h"

/* The most tasks that run at once. Fixed when the engine is created, so it can size scratch. */
static inline int cvy_max_threads(const cvy_engine_t *engine)
{
    return engine->info.compute_units;
}

/* Calls task(i, context) once for each i in [0, count), on the execution's pool or else on OpenMP's
 * threads, and returns when all have returned. Tasks may run one by one, in any order. */
void cvy_parallel_for(const cvy_exec_t *exec, int64_t count, void (*task)(int64_t i, void *context),
                      void *context);

/* The same for items too small to be tasks: covers [0, count) with runs of `grain` or more. */
void cvy_parallel_ranges(const cvy_exec_t *exec, int64_t count, int64_t grain,
                         void (*run)(int64_t begin, int64_t end, void *context), void *context);

/* The threads that an engine has by default. */
int cvy_default_threads(void);

#endif
