/* Device selection and the OpenCL runtime, on PoCL. */
#include <pthread.h>
#include <sys/wait.h>

#include "gpu/gpu.h"
#include "support.h"

static cvy_engine_t *open_pocl(void)
{
    const cvy_engine_desc_t desc = {.kind = CVY_GPU, .runtime = CVY_RUNTIME_OCL_CPU};
    cvy_engine_t *engine = nullptr;

    ASSERT_OK(cvy_engine_create(&engine, &desc));
    return engine;
}

static cvy_status_t compile(cvy_engine_t *engine, const char *body, cvy_gpu_kernel_t **kernel)
{
    cvy_text_t source = {};

    cvy_text_append(&source, "__kernel void k(__global int *p, __global int *absent, int n) { %s }",
                    body);
    return cvy_gpu_compile(engine, &source, "k", 0, kernel);
}

START_TEST(without_a_device_each_runtime_gives_its_reason)
{
    cvy_engine_t *engine = nullptr;

    ASSERT_FAILS(cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = CVY_GPU, .index = 999}),
                 CVY_NO_DEVICE, "CUDA: ");
    ck_assert_ptr_nonnull(strstr(cvy_last_error(), "HIP: "));
    ck_assert_ptr_nonnull(strstr(cvy_last_error(), "OpenCL: no GPU device 999"));
}

START_TEST(without_a_driver_the_cpu_engine_works)
{
    const cvy_engine_desc_t desc = {.kind = CVY_GPU, .runtime = CVY_RUNTIME_OCL_CPU};
    cvy_engine_t *engine = nullptr;

    setenv("OCL_ICD_VENDORS", "/nonexistent", 1);
    unsetenv("OCL_ICD_FILENAMES");
    ASSERT_FAILS(cvy_engine_create(&engine, &desc), CVY_NO_DEVICE, "no driver");
    ASSERT_OK(cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = CVY_CPU}));
    cvy_engine_destroy(engine);
}

START_TEST(a_cpu_device_is_taken_only_when_asked_for)
{
    cvy_engine_t *engine = open_pocl();

    ck_assert(cvy_gpu_traits(engine)->is_cpu);
    cvy_engine_destroy(engine);
    const cvy_status_t status = cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = CVY_GPU});

    ck_assert(status == CVY_SUCCESS ? !cvy_gpu_traits(engine)->is_cpu : status == CVY_NO_DEVICE);
    if (status == CVY_SUCCESS)
        cvy_engine_destroy(engine);
}

START_TEST(a_compile_error_carries_the_log)
{
    cvy_engine_t *engine = open_pocl();
    cvy_gpu_kernel_t *kernel = nullptr;

    ck_assert_int_eq(compile(engine, "*p = no_such_name;", &kernel), CVY_COMPILE_ERROR);
    ck_assert_ptr_nonnull(strstr(cvy_last_error(), "no_such_name"));
    cvy_engine_destroy(engine);
}

enum { THREADS = 8, LAUNCHES = 200 };

typedef struct {
    cvy_engine_t *engine;
    int addend, sum;
    cvy_status_t status;
} adder_t;

static cvy_status_t add_repeatedly(adder_t *adder)
{
    cvy_gpu_launch_t launch = {.blocks = 1, .threads = 1};
    cvy_gpu_kernel_t *kernel = nullptr;
    cvy_stream_t *stream = nullptr;
    void *buffer = nullptr;
    void *absent = nullptr;

    TRY(compile(adder->engine, "*p += absent ? 0 : n;", &kernel));
    TRY(cvy_stream_create(&stream, adder->engine));
    TRY(cvy_buffer_create(&buffer, adder->engine, sizeof adder->sum));
    TRY(cvy_buffer_write(stream, buffer, 0, &adder->sum, sizeof adder->sum));
    cvy_gpu_add_param(&launch, &buffer, sizeof buffer);
    cvy_gpu_add_param(&launch, &absent, sizeof absent);
    cvy_gpu_add_param(&launch, &adder->addend, sizeof adder->addend);
    for (int i = 0; i < LAUNCHES; i++)
        TRY(cvy_gpu_launch(stream, kernel, &launch));
    TRY(cvy_buffer_read(stream, buffer, 0, &adder->sum, sizeof adder->sum));
    cvy_buffer_destroy(adder->engine, buffer);
    cvy_stream_destroy(stream);
    cvy_gpu_kernel_release(kernel);
    return CVY_SUCCESS;
}

static void *run_adder(void *context)
{
    adder_t *adder = context;

    adder->status = add_repeatedly(adder);
    return nullptr;
}

START_TEST(threads_that_share_a_kernel_keep_their_own_arguments)
{
    cvy_engine_t *engine = open_pocl();
    pthread_t threads[THREADS];
    adder_t adders[THREADS];

    for (int i = 0; i < THREADS; i++) {
        adders[i] = (adder_t){.engine = engine, .addend = i + 1};
        ck_assert_int_eq(pthread_create(&threads[i], nullptr, run_adder, &adders[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], nullptr);
        ck_assert_int_eq(adders[i].status, CVY_SUCCESS);
        ck_assert_int_eq(adders[i].sum, (i + 1) * LAUNCHES);
    }
    cvy_engine_destroy(engine);
}

START_TEST(a_binary_from_the_disk_cache_runs)
{
    ASSERT_OK(cvy_set_cache_dir("cache", 0));
    for (int warm = 0; warm < 2; warm++) {
        adder_t adder = {.engine = open_pocl(), .addend = 3};

        ASSERT_OK(add_repeatedly(&adder));
        ck_assert_int_eq(adder.sum, 3 * LAUNCHES);
        ck_assert_int_eq(cvy_engine_cache_stats(adder.engine).disk_hits, warm);
        cvy_engine_destroy(adder.engine);
    }
}

START_TEST(a_forked_child_gets_an_error_and_does_not_hang)
{
    adder_t adder = {.engine = open_pocl(), .addend = 1};
    cvy_stream_t *stream = nullptr;
    int status = -1;

    ASSERT_OK(cvy_stream_create(&stream, adder.engine));
    ASSERT_OK(add_repeatedly(&adder));
    const pid_t child = fork();

    if (child == 0) {
        const bool refused = add_repeatedly(&adder) == CVY_RUNTIME_ERROR &&
                             cvy_stream_wait(stream) == CVY_RUNTIME_ERROR &&
                             strstr(cvy_last_error(), "forked");

        cvy_stream_destroy(stream);
        cvy_engine_destroy(adder.engine);
        _exit(!refused);
    }
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
    ASSERT_OK(add_repeatedly(&adder));
    cvy_stream_destroy(stream);
    cvy_engine_destroy(adder.engine);
}

/* Looking for a GPU starts PoCL's threads too. */
START_TEST(a_child_forked_after_a_vain_search_gets_no_device)
{
    cvy_engine_desc_t desc = {.kind = CVY_GPU, .runtime = CVY_RUNTIME_OCL, .index = 999};
    cvy_engine_t *engine = nullptr;
    int status = -1;

    ck_assert_int_eq(cvy_engine_create(&engine, &desc), CVY_NO_DEVICE);
    const pid_t child = fork();

    desc = (cvy_engine_desc_t){.kind = CVY_GPU, .runtime = CVY_RUNTIME_OCL_CPU};
    if (child == 0)
        _exit(cvy_engine_create(&engine, &desc) != CVY_NO_DEVICE ||
              !strstr(cvy_last_error(), "forked"));
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
}

TESTS(a_child_forked_after_a_vain_search_gets_no_device, a_binary_from_the_disk_cache_runs,
      a_forked_child_gets_an_error_and_does_not_hang,
      without_a_device_each_runtime_gives_its_reason, without_a_driver_the_cpu_engine_works,
      a_cpu_device_is_taken_only_when_asked_for, a_compile_error_carries_the_log,
      threads_that_share_a_kernel_keep_their_own_arguments)
