/* The kernel cache, over a runtime that only counts. */
#include "gpu/kernel_cache.h"

#include <pthread.h>
#include <unistd.h>

#include "support.h"

enum { THREADS = 4 };

static atomic_int builds, programs;
static pthread_barrier_t all_building;

/* The entry's name says how the compiler behaves. */
static cvy_status_t build(const cvy_gpu_device_t *device, const char *source, const char *entry,
                          int dynamic_shared_bytes, void **program)
{
    (void)dynamic_shared_bytes;
    builds++;
    if (strcmp(entry, "together") == 0)
        pthread_barrier_wait(&all_building);
    else if (strcmp(entry, "quick") != 0)
        usleep(50000);
    if (strcmp(entry, "broken") == 0)
        return FAIL(CVY_COMPILE_ERROR, "%s is broken", source);
    programs++;
    *program = device->kernels;
    return CVY_SUCCESS;
}

static void unload(const cvy_gpu_device_t *device, void *program)
{
    ck_assert_ptr_eq(program, device->kernels);
    programs--;
}

cvy_status_t cvy_gpu_select_device(cvy_gpu_device_t *device, const cvy_engine_desc_t *desc)
{
    static const cvy_gpu_runtime_t counting = {.build = build, .unload = unload};

    device->runtime = &counting;
    device->kind = desc->runtime;
    return CVY_SUCCESS;
}

typedef struct {
    cvy_engine_t *engine;
    const char *entry;
    int number;
    cvy_status_t status;
    cvy_gpu_kernel_t *kernel;
} request_t;

static void *serve(void *context)
{
    request_t *request = context;
    cvy_text_t source = {0};

    cvy_text_append(&source, "kernel %d", request->number);
    request->status =
        cvy_gpu_compile(request->engine, &source, request->entry, 0, &request->kernel);
    return NULL;
}

static cvy_engine_t *open_engine(void)
{
    cvy_engine_t *engine = NULL;

    builds = 0;
    ASSERT_OK(cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = CVY_GPU}));
    return engine;
}

static void close_engine(cvy_engine_t *engine)
{
    cvy_engine_destroy(engine);
    ck_assert_int_eq(programs, 0);
}

/* Thread i asks for kernel i * step. */
static void ask_at_once(const char *entry, int step, cvy_status_t expected)
{
    cvy_engine_t *engine = open_engine();
    pthread_t threads[THREADS];
    request_t requests[THREADS];

    for (int i = 0; i < THREADS; i++) {
        requests[i] = (request_t){.engine = engine, .entry = entry, .number = i * step};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, serve, &requests[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_int_eq(requests[i].status, expected);
        cvy_gpu_kernel_release(requests[i].kernel);
    }
    close_engine(engine);
}

START_TEST(threads_that_ask_for_one_kernel_compile_it_once)
{
    ask_at_once("slow", 0, CVY_SUCCESS);
    ck_assert_int_eq(builds, 1);
}

START_TEST(different_kernels_compile_in_parallel)
{
    pthread_barrier_init(&all_building, NULL, THREADS);
    ask_at_once("together", 1, CVY_SUCCESS);
    ck_assert_int_eq(builds, THREADS);
}

START_TEST(a_failure_reaches_every_thread_that_waited)
{
    ask_at_once("broken", 0, CVY_COMPILE_ERROR);
}

static cvy_gpu_kernel_t *take(cvy_engine_t *engine, int number)
{
    request_t request = {.engine = engine, .entry = "quick", .number = number};

    serve(&request);
    ASSERT_OK(request.status);
    return request.kernel;
}

START_TEST(only_the_oldest_idle_kernels_are_dropped)
{
    enum { HELD = -1, FAVOURITE = -2, OTHERS = 3 * CVY_MAX_IDLE_KERNELS };
    cvy_engine_t *engine = open_engine();
    cvy_gpu_kernel_t *held = take(engine, HELD);

    for (int i = 0; i < OTHERS; i++) {
        cvy_gpu_kernel_release(take(engine, i));
        cvy_gpu_kernel_release(take(engine, FAVOURITE));
    }
    ck_assert_int_eq(programs, CVY_MAX_IDLE_KERNELS + 1);
    ck_assert_ptr_eq(take(engine, HELD), held);
    ck_assert_int_eq(builds, OTHERS + 2);
    cvy_gpu_kernel_release(take(engine, 0));
    ck_assert_int_eq(builds, OTHERS + 3);
    cvy_gpu_kernel_release(held);
    cvy_gpu_kernel_release(held);
    close_engine(engine);
}

TESTS(threads_that_ask_for_one_kernel_compile_it_once, different_kernels_compile_in_parallel,
      a_failure_reaches_every_thread_that_waited, only_the_oldest_idle_kernels_are_dropped)
