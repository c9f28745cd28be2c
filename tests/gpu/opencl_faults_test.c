/* A convolution on a PoCL whose calls fail, one at a time. */
#include "gpu/runtime/library.h"
#include "gpu/runtime/opencl.h"
#include "support.h"
#include "support/ledger.h"

static cvy_opencl_t real;
static int fail_in;     /* if positive, counts down the calls, and fails at 0 */
static int objects;     /* created and not yet released */
static bool miscompile; /* the next program */

static bool fails(void)
{
    return fail_in > 0 && --fail_in == 0;
}

/* X(name, parameters, arguments) */
/* clang-format off */
#define CALLS(X)                                                                                   \
    X(Finish, (cl_command_queue queue), (queue))                                                   \
    X(BuildProgram, (cl_program p, cl_uint n, const cl_device_id *devices, const char *options,    \
      void (*done)(cl_program, void *), void *data), (p, n, devices, options, done, data))         \
    X(SetKernelArg, (cl_kernel k, cl_uint i, size_t size, const void *value), (k, i, size, value)) \
    X(EnqueueWriteBuffer, (cl_command_queue queue, cl_mem to, cl_bool blocks, size_t at,           \
      size_t size, const void *from, cl_uint n, const cl_event *after, cl_event *done),            \
      (queue, to, blocks, at, size, from, n, after, done))                                         \
    X(EnqueueReadBuffer, (cl_command_queue queue, cl_mem from, cl_bool blocks, size_t at,          \
      size_t size, void *to, cl_uint n, const cl_event *after, cl_event *done),                    \
      (queue, from, blocks, at, size, to, n, after, done))                                         \
    X(EnqueueNDRangeKernel, (cl_command_queue queue, cl_kernel k, cl_uint rank, const size_t *at,  \
      const size_t *global, const size_t *local, cl_uint n, const cl_event *after,                 \
      cl_event *done), (queue, k, rank, at, global, local, n, after, done))

/* X(name, type, its release, parameters, arguments) */
#define CREATIONS(X)                                                                               \
    X(CreateContext, cl_context, ReleaseContext, (const cl_context_properties *properties,         \
      cl_uint n, const cl_device_id *devices,                                                      \
      void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *error),      \
      (properties, n, devices, notify, data, error))                                               \
    X(CreateCommandQueue, cl_command_queue, ReleaseCommandQueue, (cl_context c, cl_device_id d,    \
      cl_command_queue_properties properties, cl_int *error), (c, d, properties, error))           \
    X(CreateBuffer, cl_mem, ReleaseMemObject, (cl_context c, cl_mem_flags flags, size_t size,      \
      void *data, cl_int *error), (c, flags, size, data, error))                                   \
    X(CreateProgramWithSource, cl_program, ReleaseProgram, (cl_context c, cl_uint n,               \
      const char **sources, const size_t *sizes, cl_int *error),                                   \
      (c, n, spoil(sources), sizes, error))                                                        \
    X(CreateKernel, cl_kernel, ReleaseKernel, (cl_program p, const char *name, cl_int *error),     \
      (p, name, error))
/* clang-format on */

static const char **spoil(const char **sources)
{
    static const char *spoilt[] = {"#error the compiler is having a bad day\n"};
    const bool now = miscompile;

    miscompile = false;
    return now ? spoilt : sources;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_CALL(name, parameters, arguments)                                                   \
    static cl_int name parameters                                                                  \
    {                                                                                              \
        return fails() ? CL_OUT_OF_RESOURCES : real.name arguments;                                \
    }
#define DEFINE_CREATION(name, type, release, parameters, arguments)                                \
    static type name parameters                                                                    \
    {                                                                                              \
        *error = CL_OUT_OF_RESOURCES;                                                              \
        type created = fails() ? nullptr : real.name arguments;                                    \
        objects += created != nullptr;                                                             \
        return created;                                                                            \
    }                                                                                              \
    static cl_int release(type object)                                                             \
    {                                                                                              \
        objects--;                                                                                 \
        return real.release(object);                                                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
CALLS(DEFINE_CALL)
CREATIONS(DEFINE_CREATION)

typeof(cvy_library_load) __real_cvy_library_load; /* NOLINT(readability-redundant-parentheses) */

cvy_status_t __wrap_cvy_library_load(const char *const *files, const cvy_symbol_t *symbols,
                                     int count, void *functions)
{
    cvy_opencl_t *cl = functions;

    TRY(__real_cvy_library_load(files, symbols, count, functions));
    real = *cl;
#define REPLACE_CALL(name, ...) cl->name = name;
#define REPLACE_CREATION(name, type, release, ...) cl->name = name, cl->release = release;
    CALLS(REPLACE_CALL)
    CREATIONS(REPLACE_CREATION)
    return CVY_SUCCESS;
}

typedef struct {
    cvy_engine_t *engine;
    cvy_stream_t *stream;
    cvy_pd_iterator_t *iterator;
    cvy_pd_t *pd;
    cvy_primitive_t *primitive;
    cvy_args_t args;
} rig_t;

static cvy_status_t open_engine(cvy_engine_t **engine)
{
    return cvy_engine_create(engine,
                             &(cvy_engine_desc_t){.kind = CVY_GPU, .runtime = CVY_RUNTIME_OCL_CPU});
}

static cvy_status_t describe(rig_t *rig)
{
    const cvy_conv_desc_t conv = {.src = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 8, 2)),
                                  .weights = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(8, 8, 1)),
                                  .dst = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 8, 2))};

    rig->args = (cvy_args_t){.src.md = conv.src, .weights.md = conv.weights, .dst.md = conv.dst};
    return cvy_pd_iterator_create(&rig->iterator, rig->engine, &conv, nullptr);
}

static cvy_status_t create_next(rig_t *rig)
{
    cvy_pd_destroy(rig->pd);
    TRY(cvy_pd_iterator_next(rig->iterator, &rig->pd));
    return cvy_primitive_create(&rig->primitive, rig->pd);
}

static cvy_status_t run(rig_t *rig)
{
    float values[64];

    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = 2;
    TRY(cvy_stream_create(&rig->stream, rig->engine));
    TRY(cvy_buffer_create(&rig->args.src.handle, rig->engine, sizeof values));
    TRY(cvy_buffer_create(&rig->args.dst.handle, rig->engine, sizeof values));
    TRY(cvy_buffer_write(rig->stream, rig->args.src.handle, 0, values, sizeof values));
    rig->args.weights.handle = rig->args.src.handle;
    TRY(cvy_primitive_execute(rig->primitive, rig->stream, &rig->args));
    TRY(cvy_buffer_read(rig->stream, rig->args.dst.handle, 0, values, 16 * sizeof *values));
    for (int i = 0; i < 16; i++)
        ck_assert_float_eq(values[i], 8 * 2 * 2);
    return CVY_SUCCESS;
}

/* All but the engine. Nothing fails meanwhile. */
static void close_rig(rig_t *rig)
{
    const int countdown = fail_in;

    fail_in = 0;
    cvy_primitive_destroy(rig->primitive);
    cvy_pd_destroy(rig->pd);
    cvy_pd_iterator_destroy(rig->iterator);
    cvy_buffer_destroy(rig->engine, rig->args.src.handle);
    cvy_buffer_destroy(rig->engine, rig->args.dst.handle);
    cvy_stream_destroy(rig->stream);
    fail_in = countdown;
}

static cvy_status_t create_and_run(rig_t *rig)
{
    if (!rig->engine)
        TRY(open_engine(&rig->engine));
    TRY(describe(rig));
    TRY(create_next(rig));
    return run(rig);
}

/* Each failure leaves the engine to the next run, which must then get further. What
 * has been compiled is not asked of OpenCL again, so the count starts anew whenever that happens.
 */
START_TEST(each_failed_call_gives_a_status_and_no_leak)
{
    ledger_t ledger = {};
    cvy_engine_t *engine = nullptr;
    cvy_status_t status = CVY_RUNTIME_ERROR;
    int call = 1;

    count_allocations(&ledger);
    while (status != CVY_SUCCESS) {
        const int kept = objects;
        rig_t rig = {.engine = engine};

        fail_in = call;
        status = create_and_run(&rig);
        ck_assert_int_eq(status, fail_in > 0 ? CVY_SUCCESS : CVY_RUNTIME_ERROR);
        ck_assert(fail_in > 0 || strstr(cvy_last_error(), "error -5"));
        close_rig(&rig);
        engine = rig.engine;
        ck_assert_int_eq(objects, (engine != nullptr) + cvy_engine_cache_stats(engine).kernels);
        call = objects == kept ? call + 1 : 1;
    }
    cvy_engine_destroy(engine);
    ck_assert_int_gt(call, 20);
    ck_assert(objects == 0 && ledger.live == 0);
}

START_TEST(after_a_failed_compilation_the_next_implementation_serves)
{
    rig_t rig = {};

    miscompile = true;
    ASSERT_FAILS(create_and_run(&rig), CVY_COMPILE_ERROR, "having a bad day");
    ASSERT_OK(create_next(&rig));
    ASSERT_OK(run(&rig));
    close_rig(&rig);
    cvy_engine_destroy(rig.engine);
    ck_assert_int_eq(objects, 0);
}

TESTS(each_failed_call_gives_a_status_and_no_leak,
      after_a_failed_compilation_the_next_implementation_serves)
