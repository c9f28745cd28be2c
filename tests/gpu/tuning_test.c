/* attr.tune, on PoCL. */
#include <stdlib.h>

#include "support.h"

enum { MAX_NAMES = 8, NAME_BYTES = 96 };

typedef struct {
    int count;
    char names[MAX_NAMES][NAME_BYTES];
    cvy_cache_stats_t stats;
} walk_t;

/* The depthwise implementation's candidates, in a new engine. */
static walk_t walk(int tune)
{
    const cvy_engine_desc_t desc = {.kind = CVY_GPU, .runtime = CVY_RUNTIME_OCL_CPU};
    const cvy_conv_desc_t conv = {
        .src = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 3, 4)),
        .weights = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(3, 1, 1, 3)),
        .dst = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 3, 2)),
    };
    const cvy_attr_t attr = {.tune = tune, .candidates = MAX_NAMES};
    cvy_engine_t *engine = nullptr;
    cvy_pd_iterator_t *iterator = nullptr;
    cvy_pd_t *pd = nullptr;
    walk_t result = {};

    ASSERT_OK(cvy_engine_create(&engine, &desc));
    ASSERT_OK(cvy_pd_iterator_create(&iterator, engine, &conv, &attr));
    while (cvy_pd_iterator_next(iterator, &pd) == CVY_SUCCESS) {
        if (strstr(cvy_pd_name(pd), "depthwise"))
            snprintf(result.names[result.count++], NAME_BYTES, "%s", cvy_pd_name(pd));
        cvy_pd_destroy(pd);
    }
    result.stats = cvy_engine_cache_stats(engine);
    cvy_pd_iterator_destroy(iterator);
    cvy_engine_destroy(engine);
    return result;
}

static int occurrences(const walk_t *in, const char *name)
{
    int count = 0;

    for (int i = 0; i < in->count; i++)
        count += strcmp(in->names[i], name) == 0;
    return count;
}

START_TEST(tuning_runs_each_candidate_once_and_is_remembered)
{
    ASSERT_OK(cvy_set_cache_dir("cache", 0));
    const walk_t plain = walk(0), tuned = walk(1), recalled = walk(1);

    ck_assert_int_ge(plain.count, 2);
    ck_assert_int_eq(plain.stats.compiled, 0);
    ck_assert_int_eq(tuned.stats.compiled, plain.count);
    ck_assert_int_eq(recalled.stats.compiled + recalled.stats.disk_hits, 0);

    ck_assert_int_eq(tuned.count, plain.count);
    for (int i = 0; i < plain.count; i++) {
        ck_assert_int_eq(occurrences(&tuned, plain.names[i]), 1);
        ck_assert_str_eq(recalled.names[i], tuned.names[i]);
    }
}

TESTS(tuning_runs_each_candidate_once_and_is_remembered)
