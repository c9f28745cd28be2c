/* The kernel cache in memory. */
#include "gpu/kernel_cache.h"

#include "fake_device.h"
#include "support.h"

enum { THREADS = 4 };

typedef struct {
    cvy_engine_t *engine;
    const char *entry;
    int number;
    cvy_status_t status;
    cvy_gpu_kernel_t *kernel;
} request_t;

static void *serve(void *context)
{
    request_t *r = context;

    r->status = fake_compile(r->engine, r->entry, r->number, &r->kernel);
    return nullptr;
}

/* Thread i asks for kernel i * step. */
static void ask_at_once(const char *entry, int step, cvy_status_t expected)
{
    cvy_engine_t *engine = fake_open();
    pthread_t threads[THREADS];
    request_t requests[THREADS];

    for (int i = 0; i < THREADS; i++) {
        requests[i] = (request_t){.engine = engine, .entry = entry, .number = i * step};
        ck_assert_int_eq(pthread_create(&threads[i], nullptr, serve, &requests[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], nullptr);
        ck_assert_int_eq(requests[i].status, expected);
        cvy_gpu_kernel_release(requests[i].kernel);
    }
    fake_close(engine);
}

START_TEST(threads_that_ask_for_one_kernel_compile_it_once)
{
    ask_at_once("slow", 0, CVY_SUCCESS);
    ck_assert_int_eq(fake.builds, 1);
}

START_TEST(different_kernels_compile_in_parallel)
{
    pthread_barrier_init(&fake.all_building, nullptr, THREADS);
    ask_at_once("together", 1, CVY_SUCCESS);
    ck_assert_int_eq(fake.builds, THREADS);
}

START_TEST(a_failure_reaches_every_thread_that_waited)
{
    ask_at_once("broken", 0, CVY_COMPILE_ERROR);
}

START_TEST(only_the_oldest_idle_kernels_are_dropped)
{
    enum { HELD = -1, FAVOURITE = -2, OTHERS = 3 * CVY_MAX_IDLE_KERNELS };
    cvy_engine_t *engine = fake_open();
    cvy_gpu_kernel_t *held = nullptr;

    ASSERT_OK(fake_compile(engine, "quick", HELD, &held));
    for (int i = 0; i < OTHERS; i++) {
        ASSERT_OK(fake_use(engine, i));
        ASSERT_OK(fake_use(engine, FAVOURITE));
    }
    ASSERT_OK(fake_use(engine, HELD));
    const cvy_cache_stats_t stats = cvy_engine_cache_stats(engine);

    ck_assert_int_eq(fake.programs, CVY_MAX_IDLE_KERNELS + 1);
    ck_assert_int_eq(fake.builds, OTHERS + 2);
    ck_assert(stats.kernels == fake.programs && stats.compiled == fake.builds);
    ck_assert(stats.memory_hits == OTHERS && stats.disk_hits == 0);
    ASSERT_OK(fake_use(engine, 0));
    ck_assert_int_eq(fake.builds, OTHERS + 3);
    cvy_gpu_kernel_release(held);
    fake_close(engine);
}

START_TEST(a_kernel_in_a_graph_is_never_loaded_twice)
{
    cvy_engine_t *engine = fake_open();

    ASSERT_OK(fake_use(engine, FAKE_CAPTURED));
    for (int i = 0; i < 2 * CVY_MAX_IDLE_KERNELS; i++)
        ASSERT_OK(fake_use(engine, i));
    fake.builds = 0;
    ASSERT_OK(fake_use(engine, FAKE_CAPTURED));
    ck_assert_int_eq(fake.builds, 0);
    fake_close(engine);
}

static cvy_pd_t *describe_layer(cvy_engine_t *engine, int64_t height, int64_t width)
{
    const cvy_conv_desc_t conv = {
        .src = cvy_md(CVY_F16, CVY_CHANNELS_LAST, CVY_DIMS(1, 64, height, width)),
        .weights = cvy_md(CVY_F16, CVY_ANY, CVY_DIMS(64, 64, 3, 3)),
        .dst = cvy_md(CVY_F16, CVY_CHANNELS_LAST, CVY_DIMS(1, 64, height, width)),
        .pad_begin = {1, 1},
        .pad_end = {1, 1},
    };
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(cvy_pd_create(&pd, engine, &conv, nullptr));
    return pd;
}

START_TEST(cached_creation_never_compiles)
{
    cvy_engine_t *engine = fake_open();
    cvy_pd_t *pd = describe_layer(engine, 14, 14);
    cvy_primitive_t *primitive = nullptr;

    ASSERT_FAILS(cvy_primitive_create_cached(&primitive, pd), CVY_NOT_CACHED, "not been compiled");
    ck_assert(!primitive && fake.builds == 0);
    ASSERT_OK(cvy_primitive_create(&primitive, pd));
    cvy_primitive_destroy(primitive);
    ASSERT_OK(cvy_primitive_create_cached(&primitive, pd));
    ck_assert_int_eq(fake.builds, 1);
    cvy_primitive_destroy(primitive);
    cvy_pd_destroy(pd);
    fake_close(engine);
}

TESTS(threads_that_ask_for_one_kernel_compile_it_once, different_kernels_compile_in_parallel,
      a_failure_reaches_every_thread_that_waited, only_the_oldest_idle_kernels_are_dropped,
      a_kernel_in_a_graph_is_never_loaded_twice, cached_creation_never_compiles)
