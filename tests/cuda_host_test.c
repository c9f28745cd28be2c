/* The library beside a host that uses CUDA itself. These need a real device, and do nothing on any
 * other engine. */
#include <pthread.h>
#include <unistd.h>

#include "convoy_cuda.h"
#include "gpu/kernel_cache.h"
#include "gpu/runtime/driver_api.h"
#include "gpu/runtime/library.h"
#include "support/prepared.h"

enum { CAPTURE_GLOBAL = 0 }; /* the mode that forbids other threads the most */
enum { LAYERS = 3 };

static cvy_driver_api_t cuda;
static struct more_calls {
    int (*context_create)(void **context, unsigned flags, int device);
    int (*context_destroy)(void *context);
    int (*context_current)(void **context);
    int (*enqueue_function)(void *stream, void (*function)(void *), void *context);
} more;

#define CUDA(call, ...) ASSERT_OK(DRIVER_CALL(&cuda, call, __VA_ARGS__))

static bool load_cuda(void)
{
    static const cvy_symbol_t symbols[] = {
        {"cuCtxCreate_v2", offsetof(struct more_calls, context_create)},
        {"cuCtxDestroy_v2", offsetof(struct more_calls, context_destroy)},
        {"cuCtxGetCurrent", offsetof(struct more_calls, context_current)},
        {"cuLaunchHostFunc", offsetof(struct more_calls, enqueue_function)}};

    if (cvy_engine_info(device.engine)->runtime != CVY_RUNTIME_CUDA)
        return false;
    ASSERT_OK(cvy_driver_api_load(&cuda, CVY_DIALECT_CUDA));
    ASSERT_OK(cvy_library_load((const char *const[]){"libcuda.so.1", nullptr}, symbols,
                               COUNT_OF(symbols), &more));
    return true;
}

/* Makes the primary context current, and creates a stream in it. */
static void *open_hosts_stream(void)
{
    struct CUctx_st *context = nullptr;
    void *stream = nullptr;

    ASSERT_OK(cvy_cuda_engine_context(device.engine, &context));
    CUDA(context_push, context);
    CUDA(stream_create, &stream, DRIVER_NON_BLOCKING);
    return stream;
}

static void close_hosts_stream(void *stream)
{
    CUDA(stream_destroy, stream);
    CUDA(context_pop, &(void *){nullptr});
}

static layer_t half_layer(int64_t batch, int64_t size)
{
    layer_t layer = square_layer(batch, 64, 64, size, 3);

    set_dtypes(&layer, CVY_F16, CVY_F16, CVY_F32);
    return layer;
}

static void replay(void *graph, void *stream)
{
    void *executable = nullptr;

    CUDA(replay_create, &executable, graph, 0);
    CUDA(replay_launch, executable, stream);
    CUDA(stream_wait, stream);
    CUDA(replay_destroy, executable);
    CUDA(graph_destroy, graph);
}

static void turn_cache_over(cvy_engine_t *engine)
{
    for (int i = 0; i <= CVY_MAX_IDLE_KERNELS; i++) {
        cvy_gpu_kernel_t *kernel = nullptr;
        cvy_text_t source = {};

        cvy_text_append(&source, "extern \"C\" __global__ void k(int *p) { *p = %d; }", i);
        ASSERT_OK(cvy_gpu_compile(engine, &source, "k", 0, &kernel));
        cvy_gpu_kernel_release(kernel);
    }
}

START_TEST(a_graph_outlives_its_primitives_their_cache_and_their_engine)
{
    /* One launch; many, with the stream's scratchpad; and many, with the caller's. */
    layer_t layers[LAYERS] = {half_layer(2, 9), nested_layer(), nested_layer()};
    prepared_t runs[LAYERS];
    void *graphs[LAYERS] = {};
    device_t guest = {};

    if (!load_cuda())
        return;

    void *stream = open_hosts_stream();

    layers[2].attr.user_scratchpad = 1;
    ASSERT_OK(cvy_engine_create(&guest.engine, &device_desc));
    ASSERT_OK(cvy_cuda_stream_create(&guest.stream, guest.engine, stream));
    for (int i = 0; i < LAYERS; i++) {
        cvy_primitive_t *primitive = nullptr;
        cvy_pd_t *pd = nullptr;

        prepare(&runs[i], layers[i]); /* for its buffers, which lie in the same context */
        ASSERT_OK(create_pd(&pd, &guest, &runs[i].layer));
        ASSERT_OK(cvy_primitive_create(&primitive, pd));
        CUDA(capture_begin, stream, CAPTURE_GLOBAL);
        ASSERT_OK(cvy_primitive_execute(primitive, guest.stream, &runs[i].buffers.args));
        CUDA(capture_end, stream, &graphs[i]);
        cvy_primitive_destroy(primitive);
        cvy_pd_destroy(pd);
    }
    turn_cache_over(guest.engine);
    ASSERT_OK(cvy_stream_reserve_scratchpad(guest.stream, 64 << 20));
    for (int i = 0; i < LAYERS; i++) {
        if (layers[i].attr.user_scratchpad) {
            cvy_stream_destroy(guest.stream);
            cvy_engine_destroy(guest.engine);
        }
        ck_assert_int_ne(check_result(&device, &runs[i], &runs[i].buffers), CVY_SUCCESS);
        replay(graphs[i], stream);
        ASSERT_OK(check_result(&device, &runs[i], &runs[i].buffers));
        release_prepared(&runs[i]);
    }
    close_hosts_stream(stream);
}

/* ---- An engine's whole life, one step at a time ---- */

typedef enum { OPEN, CREATE, UPLOAD, EXECUTE, TIME, READ, DISCARD, CLOSE, STEPS } step_t;

typedef struct {
    struct CUctx_st *context; /* null for the primary one */
    device_t on;
    prepared_t run;
    step_t step;
    char *error;
} life_t;

static cvy_status_t execute_once(void *context)
{
    const life_t *life = context;

    return cvy_primitive_execute(life->run.primitive, life->on.stream, &life->run.buffers.args);
}

static cvy_status_t take_step(life_t *life)
{
    device_t *on = &life->on;
    prepared_t *run = &life->run;

    switch (life->step) {
    case OPEN:
        TRY(life->context ? cvy_cuda_engine_create(&on->engine, life->context)
                          : cvy_engine_create(&on->engine, &device_desc));
        return cvy_stream_create(&on->stream, on->engine);
    case CREATE:
        run->layer = half_layer(1, 6);
        TRY(fill_layer(&run->layer, 1));
        TRY(create_pd(&run->pd, on, &run->layer));
        return cvy_primitive_create(&run->primitive, run->pd);
    case UPLOAD: return upload_layer(&run->buffers, on, &run->layer, run->pd);
    case EXECUTE: return execute_once(life);
    case TIME: return cvy_stream_time(on->stream, execute_once, life, 1, &(double){});
    case READ: return check_result(on, run, &run->buffers);
    case DISCARD: discard_buffers(on, &run->buffers); return CVY_SUCCESS;
    default:
        cvy_primitive_destroy(run->primitive);
        cvy_pd_destroy(run->pd);
        cvy_stream_destroy(on->stream);
        cvy_engine_destroy(on->engine);
        release_layer(&run->layer);
        return CVY_SUCCESS;
    }
}

static void *take_step_on_thread(void *context)
{
    life_t *life = context;
    void *current = nullptr;

    if (take_step(life) != CVY_SUCCESS)
        life->error = strdup(cvy_last_error());
    else if (more.context_current(&current) != 0 || current)
        life->error = strdup("a context was left current");
    return nullptr;
}

START_TEST(no_call_breaks_another_threads_capture)
{
    life_t life = {};
    unsigned broken = 0;
    prepared_t run;

    if (!load_cuda())
        return;

    void *stream = open_hosts_stream();
    cvy_stream_t *wrapped = nullptr;

    prepare(&run, half_layer(2, 9));
    ASSERT_OK(cvy_cuda_stream_create(&wrapped, device.engine, stream));
    for (; life.step < STEPS; life.step++) {
        void *graph = nullptr;
        pthread_t thread;

        CUDA(capture_begin, stream, CAPTURE_GLOBAL);
        ASSERT_OK(cvy_primitive_execute(run.primitive, wrapped, &run.buffers.args));
        ck_assert_int_eq(pthread_create(&thread, nullptr, take_step_on_thread, &life), 0);
        pthread_join(thread, nullptr);
        if (cuda.capture_end(stream, &graph) == 0)
            replay(graph, stream);
        else
            broken |= 1U << life.step;
        ck_assert_msg(!life.error, "step %d: %s", life.step, life.error);
    }
    ck_assert_msg(!broken, "the steps with the bits %#x broke the capture", broken);
    ASSERT_OK(check_result(&device, &run, &run.buffers));
    cvy_stream_destroy(wrapped);
    release_prepared(&run);
    close_hosts_stream(stream);
}

START_TEST(engines_in_two_contexts_leave_the_current_one_alone)
{
    life_t lives[2] = {};
    void *hosts = nullptr;

    if (!load_cuda())
        return;
    ck_assert_int_eq(more.context_create(&hosts, 0, 0), 0); /* which makes it current */
    lives[1].context = hosts;
    for (int i = 0; i < 2 * STEPS; i++) {
        void *current = nullptr;

        lives[i % 2].step = (step_t)(i / 2);
        ASSERT_OK(take_step(&lives[i % 2]));
        ck_assert_int_eq(more.context_current(&current), 0);
        ck_assert_ptr_eq(current, hosts);
    }
    ck_assert_int_eq(more.context_destroy(hosts), 0);
}

static void pause_stream(void *)
{
    usleep(200000);
}

START_TEST(a_kernel_may_be_unloaded_with_its_launches_still_queued)
{
    life_t life = {};
    prepared_t run;

    if (!load_cuda())
        return;

    void *stream = open_hosts_stream();

    prepare(&run, half_layer(1, 6));
    ASSERT_OK(cvy_engine_create(&life.on.engine, &device_desc));
    ASSERT_OK(cvy_cuda_stream_create(&life.on.stream, life.on.engine, stream));
    life.step = CREATE;
    ASSERT_OK(take_step(&life));
    life.run.buffers = run.buffers;
    ck_assert_int_eq(more.enqueue_function(stream, pause_stream, nullptr), 0);
    life.step = EXECUTE;
    ASSERT_OK(take_step(&life));
    life.step = CLOSE;
    ASSERT_OK(take_step(&life));
    CUDA(stream_wait, stream);
    ASSERT_OK(check_result(&device, &run, &run.buffers));
    release_prepared(&run);
    close_hosts_stream(stream);
}

SUITE(cuda_host, a_graph_outlives_its_primitives_their_cache_and_their_engine,
      no_call_breaks_another_threads_capture, engines_in_two_contexts_leave_the_current_one_alone,
      a_kernel_may_be_unloaded_with_its_launches_still_queued)
