#include "gpu/jit/ranking.h"

#include <math.h>
#include <string.h>

#include "common/pd.h"
#include "gpu/repertoire.h"

/* By the number of kernels that a layer has: what another must save over the best of them, both in
 * cycles and as a share. With these, sweeps over 1,000 image sizes stay within a repertoire. */
static const struct {
    double cycles, share;
} WORTH_COMPILING[CVY_REPERTOIRE_SIZE + 1] = {
    {0, 0},      {0, 0},       {700, 0.03},  {1500, 0.08},  {3000, 0.15},
    {5000, 0.2}, {9000, 0.25}, {25000, 0.3}, {INFINITY, 1},
};

enum { SETTLED = 3 }; /* kernels, from which on a layer is searched once for each class of size */

typedef struct {
    double time;
    int number; /* in the order of offering, which breaks ties */
    alignas(16) unsigned char config[CVY_CONFIG_BYTES];
} entry_t;

struct cvy_ranking {
    const cvy_pd_t *pd;
    const cvy_family_t *family;
    cvy_repertoire_t repertoire;
    bool only_known;
    int offers;
    struct {
        double time;
        int number;
    } after; /* the previous candidate */
    entry_t best, best_known;
};

static uint32_t hash_bytes(const void *bytes, size_t size)
{
    uint32_t hash = 0;

    for (size_t i = 0; i < size; i += sizeof hash) {
        uint32_t word;
        memcpy(&word, (const char *)bytes + i, sizeof word);
        hash = (hash ^ hash >> 15 ^ word) * UINT32_C(0x9e3779b1);
    }
    return hash;
}

static cvy_kernel_name_t name_of(const cvy_family_t *family, const void *config)
{
    return (cvy_kernel_name_t){hash_bytes(config, family->branch_size),
                               hash_bytes(config, family->key_size)};
}

bool cvy_ranking_prunes(const cvy_ranking_t *ranking, const void *config)
{
    if (!ranking->only_known)
        return false;

    const uint32_t branch = hash_bytes(config, ranking->family->branch_size);
    for (int i = 0; i < ranking->repertoire.count; i++) {
        if (ranking->repertoire.kernels[i].branch == branch)
            return false;
    }
    return true;
}

static void keep_better(entry_t *entry, const cvy_ranking_t *ranking, const void *config,
                        double time)
{
    if (time >= entry->time)
        return;
    entry->time = time;
    entry->number = ranking->offers;
    memcpy(entry->config, config, ranking->family->size);
}

void cvy_ranking_offer(cvy_ranking_t *ranking, const void *config)
{
    const cvy_family_t *family = ranking->family;
    const bool known =
        ranking->repertoire.count > 0 &&
        cvy_repertoire_has(&ranking->repertoire, hash_bytes(config, family->key_size));

    if (ranking->only_known && !known)
        return;

    const double time = family->predict(ranking->pd, config);

    ranking->offers++;
    if (time > ranking->after.time ||
        (time == ranking->after.time && ranking->offers > ranking->after.number))
        keep_better(&ranking->best, ranking, config, time);
    if (known)
        keep_better(&ranking->best_known, ranking, config, time);
}

/* Returns whether anything was offered that comes after the previous candidate. */
static bool search(cvy_ranking_t *ranking, bool only_known)
{
    ranking->only_known = only_known;
    ranking->offers = 0;
    ranking->best.time = ranking->best_known.time = INFINITY;
    ranking->family->search(ranking, ranking->pd);
    return ranking->best.time < INFINITY;
}

static const entry_t *find_candidate(cvy_ranking_t *ranking, int candidate)
{
    for (int place = 0; place <= candidate; place++) {
        if (!search(ranking, false))
            return nullptr;
        ranking->after.time = ranking->best.time;
        ranking->after.number = ranking->best.number;
    }
    return &ranking->best;
}

static const entry_t *find_worthwhile(cvy_ranking_t *ranking)
{
    const cvy_repertoire_t *known = &ranking->repertoire;

    ranking->repertoire = cvy_repertoire_of(ranking->pd);
    if (known->count >= SETTLED && cvy_repertoire_knows_size(known, ranking->pd) &&
        search(ranking, true))
        return &ranking->best;
    if (!search(ranking, false))
        return nullptr;

    const double saving = ranking->best_known.time - ranking->best.time;
    const bool worthwhile = saving >= WORTH_COMPILING[known->count].cycles &&
                            saving >= WORTH_COMPILING[known->count].share * ranking->best.time;
    const entry_t *entry = worthwhile ? &ranking->best : &ranking->best_known;

    cvy_repertoire_add(ranking->pd, name_of(ranking->family, entry->config));
    return entry;
}

cvy_status_t cvy_ranking_choose(cvy_pd_t *pd, const cvy_family_t *family, void *config)
{
    const bool lists = pd->signature && (pd->signature->candidates > 1 || pd->signature->tune);
    cvy_ranking_t ranking = {.pd = pd, .family = family};
    const entry_t *entry = lists || pd->candidate > 0 || family->key_size == 0
                               ? find_candidate(&ranking, pd->candidate)
                               : find_worthwhile(&ranking);

    REQUIRE(pd, entry, "no configuration fits the device");
    memcpy(config, entry->config, family->size);
    return CVY_SUCCESS;
}
