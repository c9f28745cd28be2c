/* The library as a guest: the host's allocator and threads, and lifetimes. */
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/ledger.h"
#include "support/prepared.h"

/* On the CPU from the engine on. A GPU's engine stays, with the kernels that it has compiled. */
static cvy_status_t run_from_nothing(const layer_t *layer, result_t *result)
{
    device_t on = {.engine = on_cpu() ? nullptr : device.engine};
    cvy_pd_t *pd = nullptr;
    cvy_status_t status = on_cpu() ? cvy_engine_create(&on.engine, &device_desc) : CVY_SUCCESS;

    *result = (result_t){};
    if (status == CVY_SUCCESS)
        status = cvy_stream_create(&on.stream, on.engine);
    if (status == CVY_SUCCESS)
        status = create_pd(&pd, &on, layer);
    if (status == CVY_SUCCESS)
        status = run_layer(result, &on, layer, pd);
    cvy_pd_destroy(pd);
    cvy_stream_destroy(on.stream);
    if (on_cpu())
        cvy_engine_destroy(on.engine);
    return status;
}

START_TEST(each_allocation_may_fail_without_a_leak)
{
    static ledger_t ledger; /* a block that leaks still points to it */
    layer_t layer = nested_layer();
    result_t expected;
    result_t found;
    cvy_status_t status = CVY_OUT_OF_MEMORY;

    ASSERT_OK(fill_layer(&layer, 1));
    ASSERT_OK(run_from_nothing(&layer, &expected));
    for (ledger.failing_call = 1; status != CVY_SUCCESS; ledger.failing_call++) {
        ledger.calls = 0;
        count_allocations(&ledger);
        status = run_from_nothing(&layer, &found);
        ASSERT_OK(cvy_set_allocator(nullptr));
        ck_assert_int_eq(status,
                         ledger.calls < ledger.failing_call ? CVY_SUCCESS : CVY_OUT_OF_MEMORY);
        ck_assert_int_eq(ledger.live, 0);
        if (status == CVY_SUCCESS)
            ASSERT_OK(compare(&found.md[0], found.values[0], expected.values[0], 0, 0));
        release_result(&found);
    }
    ck_assert_int_gt(ledger.calls, 20);
    release_result(&expected);
    release_layer(&layer);
}

START_TEST(execution_allocates_nothing_once_it_has_a_scratchpad)
{
    for (int users = 0; users < 2; users++) {
        layer_t layer = nested_layer();
        ledger_t ledger = {};
        prepared_t run;

        layer.attr.user_scratchpad = users;
        prepare(&run, layer);

        const cvy_md_t scratchpad = cvy_pd_md(run.pd, CVY_ARG_SCRATCHPAD);

        ck_assert_uint_gt(cvy_md_size(&scratchpad), 0);
        if (!users)
            ASSERT_OK(cvy_stream_reserve_scratchpad(device.stream, cvy_md_size(&scratchpad)));
        count_allocations(&ledger);
        ASSERT_OK(execute(&run, &run.buffers.args));
        ASSERT_OK(cvy_set_allocator(nullptr));
        ck_assert_int_eq(ledger.calls, 0);
        ASSERT_OK(check_result(&device, &run, &run.buffers));
        release_prepared(&run);
    }
}

/* Returns null on success. */
static void *execute_on_own_stream(void *context)
{
    const prepared_t *run = context;
    device_t on = {.engine = device.engine};
    buffers_t buffers = {};
    cvy_status_t status = cvy_stream_create(&on.stream, on.engine);

    if (status == CVY_SUCCESS)
        status = upload_layer(&buffers, &on, &run->layer, run->pd);
    for (int i = 0; i < 20 && status == CVY_SUCCESS; i++)
        status = cvy_primitive_execute(run->primitive, on.stream, &buffers.args);
    if (status == CVY_SUCCESS)
        status = check_result(&on, run, &buffers);
    discard_buffers(&on, &buffers);
    cvy_stream_destroy(on.stream);
    return status == CVY_SUCCESS ? nullptr : strdup(cvy_last_error());
}

START_TEST(eight_threads_execute_one_primitive)
{
    pthread_t threads[8];
    void *errors[COUNT_OF(threads)] = {};
    prepared_t run;

    prepare(&run, nested_layer());
    for (int i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], nullptr, execute_on_own_stream, &run), 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], &errors[i]);
    for (int i = 0; i < COUNT_OF(threads); i++)
        ck_assert_pstr_eq(errors[i], nullptr);
    release_prepared(&run);
}

START_TEST(objects_outlive_those_that_made_them)
{
    prepared_t run = {.layer = square_layer(1, 16, 16, 4, 3)};
    const device_t shared = device;
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(cvy_engine_create(&device.engine, &device_desc));
    ASSERT_OK(cvy_stream_create(&device.stream, device.engine));
    prepare(&run, run.layer);
    ASSERT_OK(create_pd(&pd, &device, &run.layer));
    cvy_engine_destroy(device.engine);
    cvy_pd_destroy(run.pd);
    ASSERT_OK(execute(&run, &run.buffers.args));
    cvy_primitive_destroy(run.primitive); /* with its work perhaps still queued */
    run.primitive = nullptr;
    run.pd = pd;
    ASSERT_OK(check_result(&device, &run, &run.buffers));
    cvy_stream_destroy(device.stream);
    release_prepared(&run); /* the buffers and the descriptor end the engine */
    device = shared;
}

START_TEST(the_threads_floating_point_mode_is_left_alone)
{
    layer_t layer = square_layer(1, 16, 16, 4, 3);
    femode_t before = {};
    femode_t after = {};
    prepared_t run;

    ck_assert_int_eq(fesetround(FE_UPWARD), 0);
    fegetmode(&before);
    prepare(&run, layer);

    const cvy_status_t status = execute(&run, &run.buffers.args);

    fegetmode(&after);
    fesetround(FE_TONEAREST);
    ASSERT_OK(status);
    ASSERT_OK(check_result(&device, &run, &run.buffers));
    release_prepared(&run);
#ifdef __x86_64__
    before.__mxcsr |= FE_ALL_EXCEPT | 2; /* flags, which any arithmetic may raise */
    after.__mxcsr |= FE_ALL_EXCEPT | 2;
#endif
    ck_assert_mem_eq(&before, &after, sizeof before);
}

/* A GPU also keeps kernels, which gpu/kernel_cache_test.c shows to be bounded. */
START_TEST(the_cpu_keeps_nothing_of_100000_shapes)
{
    static ledger_t ledger;
    cvy_status_t status = CVY_SUCCESS;

    count_allocations(&ledger);
    for (int i = 0; on_cpu() && i < 100000 && status == CVY_SUCCESS; i++) {
        const layer_t layer = square_layer(1, 1 + i % 40, 1 + i / 40 % 50, 1 + i / 2000, 3);
        cvy_primitive_t *primitive = nullptr;
        cvy_pd_t *pd = nullptr;

        status = create_pd(&pd, &device, &layer);
        if (status == CVY_SUCCESS)
            status = cvy_primitive_create(&primitive, pd);
        cvy_primitive_destroy(primitive);
        cvy_pd_destroy(pd);
    }
    ASSERT_OK(cvy_set_allocator(nullptr));
    ASSERT_OK(status);
    ck_assert_int_eq(ledger.live, 0);
}

static void counting_pool(void *context, int64_t count, void (*task)(int64_t, void *),
                          void *task_context)
{
    for (int64_t i = 0; i < count; i++, ++*(int *)context)
        task(i, task_context);
}

START_TEST(the_cpu_uses_the_hosts_pool_and_works_in_a_forked_child)
{
    prepared_t run;
    int tasks = 0;
    int status = -1;

    if (!on_cpu())
        return;
    prepare(&run, square_layer(2, 64, 64, 20, 3));

    cvy_args_t args = run.buffers.args;

    ASSERT_OK(execute(&run, &args)); /* OpenMP now has threads, which the child will lack */

    const pid_t child = fork();

    if (child == 0) {
        alarm(60);
        _exit(execute(&run, &args) || check_result(&device, &run, &run.buffers));
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);

    args.pool = (cvy_thread_pool_t){counting_pool, &tasks};
    ASSERT_OK(execute(&run, &args));
    ck_assert_int_gt(tasks, 1);
    release_prepared(&run);
}

SUITE(embedding, each_allocation_may_fail_without_a_leak,
      execution_allocates_nothing_once_it_has_a_scratchpad, eight_threads_execute_one_primitive,
      objects_outlive_those_that_made_them, the_threads_floating_point_mode_is_left_alone,
      the_cpu_keeps_nothing_of_100000_shapes,
      the_cpu_uses_the_hosts_pool_and_works_in_a_forked_child)
