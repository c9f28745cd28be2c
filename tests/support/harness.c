#include "support/harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "suites.h" /* generated: SUITES(X) has an X(name) for each name_test.c */

enum { SKIPPED = 77, MAX_WORKERS = 32, MAX_FAILURES = 20 };
enum { CPU_THREADS = 3 }; /* odd, so that work splits unevenly on any machine */

device_t device, host;
cvy_engine_desc_t device_desc;

bool on_cpu(void)
{
    return device_desc.kind == CVY_CPU;
}

bool compiles_slowly(void)
{
    return device_desc.runtime == CVY_RUNTIME_OCL_CPU;
}

bool is_sanitized(void)
{
#ifdef CONVOY_SANITIZED
    return true;
#else
    return false;
#endif
}

bool is_full_run(void)
{
    const char *full = getenv("CONVOY_TEST_FULL");

    return full && strcmp(full, "1") == 0;
}

typedef struct {
    property_t *property;
    uint64_t seed, count;
    atomic_ullong next, failures;
} campaign_t;

static void choose_cases(campaign_t *campaign, int share)
{
    const char *cases = getenv("CONVOY_TEST_CASES");
    uint64_t count = on_cpu() ? 3000 : compiles_slowly() ? 8 : 200;
    char *end = "";

    if (is_sanitized() && on_cpu())
        count /= 10;
    if (is_full_run())
        count *= compiles_slowly() ? 3 : 5;
    campaign->seed = cases ? strtoull(cases, &end, 10) : 1;
    if (*end == ':')
        count = strtoull(end + 1, nullptr, 10);
    campaign->count = (count * (uint64_t)share + 99) / 100;
}

static void *work_through(void *context)
{
    campaign_t *campaign = context;
    device_t on = {.engine = device.engine};
    const cvy_status_t opened = cvy_stream_create(&on.stream, on.engine);

    for (uint64_t i = campaign->next++; i < campaign->count && campaign->failures < MAX_FAILURES;
         i = campaign->next++) {
        if (opened != CVY_SUCCESS || campaign->property(&on, campaign->seed + i) != CVY_SUCCESS) {
            fprintf(stderr, "CONVOY_TEST_CASES=%" PRIu64 ":1 fails: %s\n", campaign->seed + i,
                    cvy_last_error());
            campaign->failures++;
        }
    }
    cvy_stream_destroy(on.stream);
    return nullptr;
}

void check_property(property_t *property, int share)
{
    /* On a GPU most of the time goes to compiling, which threads share out. */
    const int64_t workers = on_cpu() ? 1 : min64(sysconf(_SC_NPROCESSORS_ONLN), MAX_WORKERS);
    campaign_t campaign = {.property = property};
    pthread_t threads[MAX_WORKERS];

    choose_cases(&campaign, share);
    for (int i = 1; i < workers; i++)
        ck_assert_int_eq(pthread_create(&threads[i], nullptr, work_through, &campaign), 0);
    work_through(&campaign);
    for (int i = 1; i < workers; i++)
        pthread_join(threads[i], nullptr);
    ck_assert_msg(campaign.failures == 0, "%llu cases failed",
                  (unsigned long long)campaign.failures);
}

Suite *make_suite(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    TCase *all = tcase_create(name);

    for (; *tests; tests++)
        tcase_add_test(all, *tests);
    suite_add_tcase(suite, all);
    return suite;
}

static bool choose_engine(const char *name)
{
    static const char *const runtimes[] = {"gpu", "cuda", "hip", "ocl", "ocl-cpu"};

    device_desc = (cvy_engine_desc_t){.threads = CPU_THREADS};
    for (int i = 0; name && i < COUNT_OF(runtimes); i++) {
        if (strcasecmp(name, runtimes[i]) == 0)
            device_desc = (cvy_engine_desc_t){.kind = CVY_GPU, .runtime = (cvy_runtime_t)i};
    }
    return !name || !on_cpu() || strcasecmp(name, "cpu") == 0;
}

static cvy_status_t open_device(device_t *opened, const cvy_engine_desc_t *desc)
{
    TRY(cvy_engine_create(&opened->engine, desc));
    return cvy_stream_create(&opened->stream, opened->engine);
}

static void close_device(device_t *opened)
{
    cvy_stream_destroy(opened->stream);
    cvy_engine_destroy(opened->engine);
}

#define DECLARE(name) Suite *name##_suite(void);
SUITES(DECLARE)

static bool run_suites(void)
{
    SRunner *runner = srunner_create(nullptr);

#define ADD(name) srunner_add_suite(runner, name##_suite());
    SUITES(ADD)
    srunner_set_fork_status(runner, CK_NOFORK); /* neither OpenMP nor a driver survives a fork */
    printf("Testing on %s\n", cvy_engine_info(device.engine)->device);
    srunner_run_all(runner, CK_ENV);

    const bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;

    srunner_free(runner);
    return passed;
}

int main(void)
{
    int result = EXIT_FAILURE;

    if (!choose_engine(getenv("CONVOY_TEST_ENGINE"))) {
        fprintf(stderr, "CONVOY_TEST_ENGINE must be cpu, gpu, cuda, hip, ocl or ocl-cpu\n");
        return result;
    }

    cvy_status_t status = open_device(&host, &(cvy_engine_desc_t){.threads = 1});

    if (status == CVY_SUCCESS)
        status = open_device(&device, &device_desc);
    if (status == CVY_SUCCESS) {
        result = run_suites() ? EXIT_SUCCESS : EXIT_FAILURE;
    } else {
        fprintf(stderr, "%s\n", cvy_last_error());
        result = status == CVY_NO_DEVICE ? SKIPPED : EXIT_FAILURE;
    }
    close_device(&device);
    close_device(&host);
    return result;
}
