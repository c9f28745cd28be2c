/* The cost models, as a library for fit.py. It is linked with a GPU that only compiles, and with
 * rates of its own, which fit.py changes. */
#include <stdlib.h>
#include <string.h>

#include "gpu/jit/ranking.h"
#undef TRY /* benchdnn has its own */
#include "layer.h"
#include "script.h"

enum { MAX_RATES = 256, MAX_OFFERS = 1 << 14 };

/* In place of src/gpu/jit/rates.c. */
double cvy_gpu_rates[MAX_RATES];

typedef struct {
    double (*predict)(const cvy_pd_t *pd, const void *config);
    cvy_pd_t *pd;
    alignas(16) unsigned char config[CVY_CONFIG_BYTES];
} sample_t;

/* In place of src/gpu/jit/ranking.c: candidates come in the order of their offering. */
struct cvy_ranking {
    size_t size;
    int count;
};

static sample_t offers[MAX_OFFERS], *chosen, *samples;
static int sample_count;

void cvy_ranking_offer(cvy_ranking_t *ranking, const void *config)
{
    if (ranking->count < MAX_OFFERS)
        memcpy(offers[ranking->count++].config, config, ranking->size);
}

bool cvy_ranking_prunes(const cvy_ranking_t *, const void *)
{
    return false;
}

cvy_status_t cvy_ranking_choose(cvy_pd_t *pd, const cvy_family_t *family, void *config)
{
    static cvy_ranking_t ranking;

    if (pd->candidate == 0) {
        ranking = (cvy_ranking_t){.size = family->size};
        family->search(&ranking, pd);
    }
    REQUIRE(pd, pd->candidate < ranking.count, "no more configurations");
    chosen = &offers[pd->candidate];
    chosen->predict = family->predict;
    memcpy(config, chosen->config, family->size);
    return CVY_SUCCESS;
}

typedef struct {
    const char *const *names;
    int count;
    int *indices;
} request_t;

static bool keep_if_named(const request_t *request, cvy_pd_t *pd)
{
    for (int i = 0; i < request->count && pd->impl->has_candidates && !pd->impl->is_winograd; i++) {
        if (request->indices[i] >= 0 || strcmp(request->names[i], pd->name) != 0)
            continue;
        samples = reallocate(samples, (size_t)(sample_count + 1) * sizeof *samples);
        samples[sample_count] = *chosen;
        samples[sample_count].pd = pd;
        request->indices[i] = sample_count++;
        return true;
    }
    return false;
}

static bool take_case(void *context, const case_t *c)
{
    static cvy_engine_t *engine;
    cvy_pd_iterator_t *iterator = nullptr;
    cvy_pd_t *pd = nullptr;
    layer_t layer;

    if (!layer_describe(&layer, c) ||
        (!engine && cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = CVY_GPU})))
        return false;

    cvy_attr_t attr = layer_attr(&layer);

    attr.candidates = MAX_OFFERS;
    if (cvy_pd_iterator_create(&iterator, engine, &layer.conv, &attr) != CVY_SUCCESS)
        return false;
    while (cvy_pd_iterator_next(iterator, &pd) == CVY_SUCCESS) {
        if (!keep_if_named(context, pd))
            cvy_pd_destroy(pd);
    }
    cvy_pd_iterator_destroy(iterator);
    return true;
}

/* Adds a sample for each of the named configurations of the case that benchdnn's `words` describe.
 * An index stays negative if no configuration has that name. */
void add_samples(int word_count, char *const *words, int count, const char *const *names,
                 int *indices)
{
    request_t request = {names, count, indices};
    plan_t plan;

    memset(indices, -1, (size_t)count * sizeof *indices);
    if (script_plan(&plan, word_count, words))
        script_run(&plan, word_count, words, take_case, &request);
}

void predict_samples(int count, const int *indices, double *cycles)
{
    for (int i = 0; i < count; i++) {
        const sample_t *sample = &samples[indices[i]];
        cycles[i] = sample->predict(sample->pd, sample->config);
    }
}
