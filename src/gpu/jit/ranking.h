/* Picks one of a family's configurations by predicted time. */
#ifndef CVY_GPU_JIT_RANKING_H
#define CVY_GPU_JIT_RANKING_H

#include "common/impl.h"

/* Configurations in the order of their offering. Start from {.size = sizeof(configuration)}. */
typedef struct {
    size_t size;
    int count, capacity;
    unsigned char *entries; /* each a time, then a configuration */
    cvy_status_t status;
} cvy_ranking_t;

void cvy_ranking_offer(cvy_ranking_t *ranking, const void *config, double time);

/* Copies the pd->candidate-th fastest to `config`, or declines. Releases the ranking. */
cvy_status_t cvy_ranking_pick(cvy_ranking_t *ranking, cvy_pd_t *pd, void *config);

#endif
