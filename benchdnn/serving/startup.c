/* One thread creates every layer's primitive and its weights' reorder. A second run of the program
 * finds the disk cache warm. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "serving.h"

void measure_startup(const network_t *network)
{
    int64_t count = count_layers(network);
    candidate_t *candidates = allocate((size_t)count * sizeof *candidates), *next = candidates;
    device_t device;

    double start = now_ms();
    open_device(&device, network);
    double opened = now_ms();
    for (const case_t *c = network->cases; c < network->cases + network->count; c++) {
        layer_t layer = describe(c);
        for (int64_t repeat = 0; repeat < c->shape.count; repeat++)
            create_candidate(next++, &device, &layer);
    }
    double described = now_ms();
    for (int64_t i = 0; i < count; i++)
        compile_candidate(&candidates[i]);
    double ready = now_ms();

    cvy_cache_stats_t stats = cvy_engine_cache_stats(device.engine);
    printf("%" PRId64 " layers ready in %.1f ms (descriptors %.1f), after %.1f ms for the engine; "
           "kernels: %" PRId64 " compiled, %" PRId64 " from disk\n",
           count, ready - opened, described - opened, opened - start, stats.compiled,
           stats.disk_hits);
    for (int64_t i = 0; i < count; i++)
        destroy_candidate(&candidates[i]);
    free(candidates);
    device_close(&device);
}
