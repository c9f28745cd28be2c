/* How work is split, counted with a pool that runs the tasks one by one, backwards. */
#include <math.h>

#include "shapes.h"

typedef struct {
    const float *written; /* starts as NaN */
    int64_t elements;
    int64_t calls, tasks, done, most; /* `most` elements written by one task */
} count_t;

static void run_and_count(void *context, int64_t tasks, void (*task)(int64_t, void *),
                          void *task_context)
{
    count_t *count = context;

    count->calls++;
    count->tasks = max64(count->tasks, tasks);
    while (tasks > 0) {
        int64_t done = 0;

        task(--tasks, task_context);
        for (int64_t i = 0; i < count->elements; i++)
            done += !isnan(count->written[i]);
        count->most = max64(count->most, done - count->done);
        count->done = done;
    }
}

static count_t count_tasks(shape_t shape, cvy_prop_t prop, cvy_algorithm_t algorithm)
{
    const device_t cpu = open_cpu(64);
    layer_t layer = shaped_layer(shape, prop, algorithm);
    count_t count = {};
    cvy_primitive_t *primitive = nullptr;
    cvy_pd_t *pd = nullptr;
    buffers_t buffers;

    layer.pool = (cvy_thread_pool_t){run_and_count, &count};
    ASSERT_OK(fill_layer(&layer, 1));
    ASSERT_OK(create_pd(&pd, &cpu, &layer));
    ASSERT_OK(cvy_primitive_create(&primitive, pd));
    ASSERT_OK(upload_layer(&buffers, &cpu, &layer, pd));

    const cvy_memory_t *written = prop == CVY_FORWARD ? &buffers.args.dst : &buffers.args.weights;

    count.written = (const float *)((char *)written->handle + written->offset);
    count.elements = cvy_md_elements(&written->md);
    ASSERT_OK(cvy_primitive_execute(primitive, cpu.stream, &buffers.args));
    discard_buffers(&cpu, &buffers);
    cvy_primitive_destroy(primitive);
    cvy_pd_destroy(pd);
    release_layer(&layer);
    close_cpu(cpu);
    return count;
}

START_TEST(sixty_four_threads_share_one_image_evenly)
{
    static const struct {
        shape_t shape;
        cvy_algorithm_t algorithm;
    } cases[] = {
        {{2, 1, 3, 32, 224, 3, 2, 0}, CVY_DIRECT},     {{2, 1, 64, 64, 56, 1, 1, 0}, CVY_DIRECT},
        {{2, 1, 64, 256, 14, 3, 1, 0}, CVY_DIRECT},    {{2, 1, 256, 2048, 7, 1, 1, 0}, CVY_DIRECT},
        {{2, 32, 4, 4, 56, 3, 1, 0}, CVY_DIRECT},      {{2, 192, 1, 1, 28, 7, 1, 0}, CVY_DIRECT},
        {{1, 1, 64, 80, 1000, 5, 1, 0}, CVY_DIRECT},   {{2, 1, 64, 64, 64, 3, 1, 0}, CVY_WINOGRAD},
        {{2, 1, 128, 256, 14, 3, 1, 0}, CVY_WINOGRAD},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        const count_t count = count_tasks(cases[i].shape, CVY_FORWARD, cases[i].algorithm);
        const double excess = (double)count.most * 64 / (double)count.elements;

        ck_assert_int_eq(count.calls, 1);
        ck_assert_int_eq(count.done, count.elements);
        ck_assert_int_le(count.tasks, 64);
        ck_assert_msg(excess < 1.35, "case %d: a task has %.2f of an even share", i, excess);
    }
}

START_TEST(a_small_gradient_still_occupies_sixty_four_threads)
{
    const count_t count =
        count_tasks((shape_t){2, 1, 32, 32, 56, 3, 1, 0}, CVY_BACKWARD_WEIGHTS, CVY_DIRECT);

    ck_assert_int_ge(count.tasks, 56);
}

START_TEST(a_tiny_problem_wakes_no_thread)
{
    static const shape_t shapes[] = {{2, 1, 8, 8, 4, 3, 1, 0}, {2, 16, 1, 1, 6, 3, 1, 0}};

    for (int i = 0; i < COUNT_OF(shapes); i++) {
        ck_assert_int_eq(count_tasks(shapes[i], CVY_FORWARD, CVY_AUTO).calls, 0);
        ck_assert_int_eq(count_tasks(shapes[i], CVY_BACKWARD_WEIGHTS, CVY_AUTO).calls, 0);
    }
}

SUITE(threads, sixty_four_threads_share_one_image_evenly,
      a_small_gradient_still_occupies_sixty_four_threads, a_tiny_problem_wakes_no_thread)
