/* Picks one of a family's configurations: the fastest by its cost model, unless one that the layer
 * has used at another size is nearly as fast, and so spares a compilation. */
#ifndef CVY_GPU_JIT_RANKING_H
#define CVY_GPU_JIT_RANKING_H

#include "common/impl.h"

typedef struct cvy_ranking cvy_ranking_t;

typedef struct {
    /* Offers each configuration that fits. */
    void (*search)(cvy_ranking_t *ranking, const cvy_pd_t *pd);
    /* In cycles. Whatever else it needs stays in pd->config, so that it can be asked again. */
    double (*predict)(const cvy_pd_t *pd, const void *config);
    size_t size; /* of a configuration */
    /* Its first key_size bytes, which have no padding, name its kernel. A search may decide the
     * first branch_size of them ahead of the rest. */
    size_t key_size, branch_size;
} cvy_family_t;

/* Copies the pd->candidate-th best to `config`, or declines. */
cvy_status_t cvy_ranking_choose(cvy_pd_t *pd, const cvy_family_t *family, void *config);

void cvy_ranking_offer(cvy_ranking_t *ranking, const void *config);

/* Whether no configuration that starts with this one's branch will be taken. */
bool cvy_ranking_prunes(const cvy_ranking_t *ranking, const void *config);

#endif
