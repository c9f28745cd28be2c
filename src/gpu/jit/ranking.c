#include "gpu/jit/ranking.h"

#include <math.h>
#include <string.h>

static size_t entry_size(const cvy_ranking_t *ranking)
{
    return sizeof(double) + (size_t)round_up((int64_t)ranking->size, sizeof(double));
}

static double *time_of(const cvy_ranking_t *ranking, int index)
{
    return (double *)(ranking->entries + index * entry_size(ranking));
}

static void grow(cvy_ranking_t *ranking)
{
    const int capacity = 4 * ranking->capacity + 16;
    unsigned char *entries = cvy_alloc(capacity * entry_size(ranking));

    if (!entries) {
        ranking->status = CVY_OUT_OF_MEMORY;
        return;
    }
    if (ranking->entries)
        memcpy(entries, ranking->entries, ranking->count * entry_size(ranking));
    cvy_free(ranking->entries);
    ranking->entries = entries;
    ranking->capacity = capacity;
}

void cvy_ranking_offer(cvy_ranking_t *ranking, const void *config, double time)
{
    if (ranking->count == ranking->capacity)
        grow(ranking);
    if (ranking->status != CVY_SUCCESS)
        return;
    double *entry = time_of(ranking, ranking->count++);
    entry[0] = time;
    memcpy(entry + 1, config, ranking->size);
}

static cvy_status_t pick(cvy_ranking_t *ranking, cvy_pd_t *pd, void *config)
{
    TRY(ranking->status);
    REQUIRE(pd, pd->candidate < ranking->count, "no configuration fits the device");

    for (int place = 0; place <= pd->candidate; place++) {
        double *best = time_of(ranking, 0);
        for (int i = 1; i < ranking->count; i++) {
            if (*time_of(ranking, i) < *best)
                best = time_of(ranking, i);
        }
        memcpy(config, best + 1, ranking->size);
        *best = INFINITY;
    }
    return CVY_SUCCESS;
}

cvy_status_t cvy_ranking_pick(cvy_ranking_t *ranking, cvy_pd_t *pd, void *config)
{
    const cvy_status_t status = pick(ranking, pd, config);
    cvy_free(ranking->entries);
    return status;
}
