#include "cpu/parallel.h"

#ifdef _OPENMP
#include <omp.h>
#endif

#include "common/os.h"

int cvy_default_threads(void)
{
#ifdef _OPENMP
    return (int)min64(omp_get_max_threads(), CVY_MAX_THREADS);
#else
    return 1;
#endif
}

void cvy_parallel_for(const cvy_exec_t *exec, int64_t count, void (*task)(int64_t i, void *context),
                      void *context)
{
    const int threads = cvy_max_threads(exec->stream->engine);

    if (count > 1 && threads > 1 && exec->pool.parallel_for) {
        exec->pool.parallel_for(exec->pool.context, count, task, context);
        return;
    }
#ifdef _OPENMP
    /* After a fork, OpenMP would wait for the parent's threads. The team keeps its size whatever
     * the count, since changing it makes and ends threads. */
    if (count > 1 && threads > 1 && !cvy_os_is_forked()) {
        if (count <= threads) { /* task i stays on thread i, with what that has cached */
#pragma omp parallel for num_threads(threads) schedule(static, 1)
            for (int64_t i = 0; i < count; i++)
                task(i, context);
            return;
        }
#pragma omp parallel for num_threads(threads) schedule(dynamic)
        for (int64_t i = 0; i < count; i++)
            task(i, context);
        return;
    }
#endif
    for (int64_t i = 0; i < count; i++)
        task(i, context);
}

typedef struct {
    int64_t count, length;
    void (*run)(int64_t begin, int64_t end, void *context);
    void *context;
} ranges_t;

static void run_range(int64_t i, void *context)
{
    const ranges_t *ranges = context;

    ranges->run(i * ranges->length, min64((i + 1) * ranges->length, ranges->count),
                ranges->context);
}

void cvy_parallel_ranges(const cvy_exec_t *exec, int64_t count, int64_t grain,
                         void (*run)(int64_t begin, int64_t end, void *context), void *context)
{
    enum { TASKS_PER_THREAD = 4 }; /* enough to even out ranges of unequal cost */
    const int64_t tasks = (int64_t)cvy_max_threads(exec->stream->engine) * TASKS_PER_THREAD;
    ranges_t ranges = {count, max64(max64(grain, 1), div_up(count, tasks)), run, context};

    cvy_parallel_for(exec, div_up(count, ranges.length), run_range, &ranges);
}
