/* On a GPU a launch may start before the one ahead of it has ended. These chains go wrong if it
 * reads or overwrites anything too early.
 *
 * Activations pass round a ring of three buffers. Each convolution reads the latest one as its
 * source, weights, bias or operand, and overwrites what the one before it was reading. Values are
 * small integers, so every engine gets the same bits, and clipping makes the chain chaotic, so one
 * stale read changes the end. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/random.h"
#include "support/tensor.h"

enum { RING = 3, STEPS = 48, VARIANTS = 3, REPEATS = 8, LIMIT = 2 };
enum { HALF_BYTES = 2, MAX_TAPS = 9 };

/* What a convolution reads the latest activation as. */
typedef enum { AS_SRC, AS_PLAIN_WEIGHTS, AS_REORDERED_WEIGHTS, AS_BIAS, AS_OPERAND } role_t;

static const struct {
    role_t role;
    int kernel;
    bool depthwise;
    bool upsamples; /* a deconvolution, whose stride phases run side by side */
} kinds[] = {
    {AS_SRC, 3, false, false},
    {AS_SRC, 1, false, false},
    {AS_SRC, 3, true, false},
    {AS_PLAIN_WEIGHTS, 3, false, false},
    {AS_PLAIN_WEIGHTS, 1, false, false},
    {AS_REORDERED_WEIGHTS, 3, false, false},
    {AS_BIAS, 1, false, false},
    {AS_OPERAND, 1, false, false},
    {AS_SRC, 3, false, true},
    {AS_OPERAND, 3, false, true},
};
enum { KINDS = sizeof kinds / sizeof *kinds };

typedef struct {
    int64_t batch, channels, size;
} extent_t;

/* The CPU and PoCL overlap nothing, and take only the first. */
static const extent_t extents[] = {{1, 16, 12}, {1, 64, 7}, {1, 256, 14}, {1, 64, 56}, {8, 64, 28}};
enum { EXTENTS = sizeof extents / sizeof *extents };

typedef struct {
    cvy_primitive_t *conv, *reorder;
    cvy_md_t src, plain_weights;
    cvy_memory_t weights; /* in the form that the convolution wants */
} link_t;

typedef struct {
    const device_t *on;
    extent_t extent;
    int variant; /* which of the iterator's configurations to take */
    cvy_md_t activation, bias;
    /* Each buffer is long enough for any role, and a tensor lies at its end, which is the part that
     * a convolution writes last. */
    size_t bytes;
    void *ring[RING], *noise;
    cvy_primitive_t *copy;
    link_t links[KINDS];
    char error[512];
} chain_t;

static cvy_memory_t end_of(const chain_t *chain, void *buffer, const cvy_md_t *md)
{
    return (cvy_memory_t){*md, buffer, chain->bytes - cvy_md_size(md)};
}

static cvy_status_t compile(cvy_primitive_t **primitive, cvy_pd_t *pd)
{
    const cvy_status_t status = cvy_primitive_create(primitive, pd);

    cvy_pd_destroy(pd);
    return status;
}

static cvy_status_t create_reorder(cvy_primitive_t **primitive, const chain_t *chain,
                                   const cvy_md_t *from, const cvy_md_t *to)
{
    cvy_pd_t *pd;

    TRY(cvy_reorder_pd_create(&pd, chain->on->engine, from, to, nullptr));
    return compile(primitive, pd);
}

/* The variant's primitive descriptor, or the last tuned one if there are fewer. */
static cvy_status_t choose_pd(cvy_pd_t **pd, const chain_t *chain, const cvy_conv_desc_t *conv,
                              const cvy_attr_t *attr)
{
    cvy_pd_iterator_t *iterator;
    cvy_pd_t *next;

    TRY(cvy_pd_iterator_create(&iterator, chain->on->engine, conv, attr));

    const cvy_status_t status = cvy_pd_iterator_next(iterator, pd);

    for (int i = 0; status == CVY_SUCCESS && i < chain->variant &&
                    cvy_pd_iterator_next(iterator, &next) == CVY_SUCCESS;
         i++) {
        const bool tuned = strchr(cvy_pd_name(next), ':');

        cvy_pd_destroy(tuned ? *pd : next);
        *pd = tuned ? next : *pd;
    }
    cvy_pd_iterator_destroy(iterator);
    return status;
}

static cvy_status_t create_link(chain_t *chain, int kind)
{
    link_t *link = &chain->links[kind];
    const role_t role = kinds[kind].role;
    const int64_t c = chain->extent.channels, k = kinds[kind].kernel;

    link->plain_weights = kinds[kind].depthwise
                              ? cvy_md(CVY_F16, CVY_CHANNELS_FIRST, CVY_DIMS(c, 1, 1, k, k))
                              : cvy_md(CVY_F16, CVY_CHANNELS_LAST, CVY_DIMS(c, c, k, k));

    cvy_conv_desc_t conv = {.src = chain->activation,
                            .weights = link->plain_weights,
                            .bias = chain->bias,
                            .dst = chain->activation,
                            .pad_begin = {k / 2, k / 2},
                            .pad_end = {k / 2, k / 2}};
    const cvy_post_op_t post_ops[] = {{.kind = CVY_ADD, .operand = chain->activation},
                                      {.kind = CVY_CLIP, .alpha = -LIMIT, .beta = LIMIT}};
    const cvy_attr_t attr = {.post_ops = post_ops + (role != AS_OPERAND),
                             .post_op_count = 1 + (role == AS_OPERAND),
                             .candidates = VARIANTS};
    cvy_pd_t *pd;

    if (kinds[kind].upsamples) {
        const int64_t size = chain->extent.size, half = (size + 1) / 2;

        conv.kind = CVY_DECONVOLUTION;
        conv.src = cvy_md(CVY_F16, CVY_CHANNELS_LAST, CVY_DIMS(chain->extent.batch, c, half, half));
        conv.strides[0] = conv.strides[1] = 2;
        conv.pad_end[0] = conv.pad_end[1] = size % 2;
    }
    link->src = conv.src;
    if (role != AS_PLAIN_WEIGHTS)
        conv.weights.layout = CVY_ANY;
    TRY(choose_pd(&pd, chain, &conv, &attr));
    link->weights.md = cvy_pd_md(pd, CVY_ARG_WEIGHTS);
    TRY(compile(&link->conv, pd));
    if (role == AS_PLAIN_WEIGHTS)
        return CVY_SUCCESS;
    TRY(cvy_buffer_create(&link->weights.handle, chain->on->engine,
                          cvy_md_size(&link->weights.md)));
    return create_reorder(&link->reorder, chain, &link->plain_weights, &link->weights.md);
}

static cvy_status_t create_parts(chain_t *chain)
{
    const extent_t e = chain->extent;

    chain->activation =
        cvy_md(CVY_F16, CVY_CHANNELS_LAST, CVY_DIMS(e.batch, e.channels, e.size, e.size));
    chain->bias = cvy_md(CVY_F16, CVY_CHANNELS_FIRST, CVY_DIMS(e.channels));
    chain->bytes =
        HALF_BYTES * e.channels * max64(e.batch * e.size * e.size, MAX_TAPS * e.channels);
    TRY(cvy_buffer_create(&chain->noise, chain->on->engine, chain->bytes));
    for (int i = 0; i < RING; i++)
        TRY(cvy_buffer_create(&chain->ring[i], chain->on->engine, chain->bytes));
    for (int kind = 0; kind < KINDS; kind++)
        TRY(create_link(chain, kind));
    return create_reorder(&chain->copy, chain, &chain->activation, &chain->activation);
}

/* Touches no stream, so that chains can compile side by side. */
static void *create_chain(void *context)
{
    chain_t *chain = context;

    if (create_parts(chain) != CVY_SUCCESS)
        snprintf(chain->error, sizeof chain->error, "%s", cvy_last_error());
    return nullptr;
}

static void destroy_chain(chain_t *chain)
{
    for (link_t *link = chain->links; link < chain->links + KINDS; link++) {
        cvy_primitive_destroy(link->conv);
        cvy_primitive_destroy(link->reorder);
        cvy_buffer_destroy(chain->on->engine, link->weights.handle);
    }
    for (int i = 0; i < RING; i++)
        cvy_buffer_destroy(chain->on->engine, chain->ring[i]);
    cvy_buffer_destroy(chain->on->engine, chain->noise);
    cvy_primitive_destroy(chain->copy);
}

static cvy_status_t reorder_weights(const chain_t *chain, const link_t *link, void *from)
{
    const cvy_args_t args = {.src = end_of(chain, from, &link->plain_weights),
                             .dst = link->weights};

    return cvy_primitive_execute(link->reorder, chain->on->stream, &args);
}

static void fill_chain(const chain_t *chain)
{
    static const uint16_t halves[] = {0xc000, 0xbc00, 0x3c00, 0x4000}; /* -2, -1, 1, 2 */
    uint16_t *values = must_allocate(chain->bytes);
    random_t random = {1};

    ck_assert_str_eq(chain->error, "");
    for (int i = 0; i <= RING; i++) {
        for (size_t j = 0; j < chain->bytes / HALF_BYTES; j++)
            values[j] = halves[between(&random, 0, COUNT_OF(halves) - 1)];
        ASSERT_OK(cvy_buffer_write(chain->on->stream, i < RING ? chain->ring[i] : chain->noise, 0,
                                   values, chain->bytes));
    }
    free(values);
    for (const link_t *link = chain->links; link < chain->links + KINDS; link++) {
        if (link->reorder)
            ASSERT_OK(reorder_weights(chain, link, chain->noise));
    }
}

static cvy_status_t enqueue_step(const chain_t *chain, int step, int kind)
{
    const link_t *link = &chain->links[kind];
    const role_t role = kinds[kind].role;
    void *latest = chain->ring[(step + 2) % RING], *older = chain->ring[(step + 1) % RING];
    const cvy_memory_t operands[] = {end_of(chain, latest, &chain->activation), {.offset = 0}};
    const cvy_args_t args = {
        .src = end_of(chain, role == AS_SRC ? latest : older, &link->src),
        .weights = link->reorder ? link->weights : end_of(chain, latest, &link->weights.md),
        .bias = end_of(chain, role == AS_BIAS ? latest : chain->noise, &chain->bias),
        .dst = end_of(chain, chain->ring[step % RING], &chain->activation),
        .operands = operands,
    };

    if (role == AS_REORDERED_WEIGHTS)
        TRY(reorder_weights(chain, link, latest));
    return cvy_primitive_execute(link->conv, chain->on->stream, &args);
}

/* Starts from the noise each time, so it may be replayed. Every third step has fixed weights,
 * without which the activations would fall into line. */
static cvy_status_t enqueue_chain(void *context)
{
    const chain_t *chain = context;
    random_t random = {2};

    for (int i = 1; i < RING; i++) {
        const cvy_args_t args = {.src = end_of(chain, chain->noise, &chain->activation),
                                 .dst = end_of(chain, chain->ring[i], &chain->activation)};

        TRY(cvy_primitive_execute(chain->copy, chain->on->stream, &args));
    }
    for (int step = 0; step < STEPS; step++) {
        const int drawn = (int)between(&random, 0, KINDS - 1);

        TRY(enqueue_step(chain, step, step % 3 == 0 ? step / 3 % 2 : drawn));
    }
    return CVY_SUCCESS;
}

/* The ring's three activations, one after another. */
static uint16_t *read_ring(const chain_t *chain)
{
    const size_t bytes = cvy_md_size(&chain->activation);
    char *values = must_allocate(RING * bytes);

    for (int i = 0; i < RING; i++)
        ASSERT_OK(cvy_buffer_read(chain->on->stream, chain->ring[i], chain->bytes - bytes,
                                  values + i * bytes, bytes));
    return (uint16_t *)values;
}

static size_t count_differences(const uint16_t *a, const uint16_t *b, size_t count)
{
    size_t differences = 0;

    for (size_t i = 0; i < count; i++)
        differences += a[i] != b[i] && ((a[i] | b[i]) & 0x7fff); /* -0 is 0 */
    return differences;
}

static size_t ring_elements(const chain_t *chain)
{
    return RING * cvy_md_size(&chain->activation) / HALF_BYTES;
}

static uint16_t *expected_ring(const device_t *cpu, extent_t extent)
{
    chain_t chain = {.on = cpu, .extent = extent};

    create_chain(&chain);
    fill_chain(&chain);
    ASSERT_OK(enqueue_chain(&chain));

    uint16_t *ring = read_ring(&chain);
    const size_t count = ring_elements(&chain) - extent.channels;

    /* A chain that has settled would hide a stale read. */
    ck_assert_uint_gt(count_differences(ring, ring + extent.channels, count), count / 4);
    destroy_chain(&chain);
    return ring;
}

static void check_chain(chain_t *chain, const uint16_t *expected)
{
    fill_chain(chain);
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        const bool timed = repeat % 2;
        double ms[2];

        if (timed)
            ASSERT_OK(cvy_stream_time(chain->on->stream, enqueue_chain, chain, COUNT_OF(ms), ms));
        else
            ASSERT_OK(enqueue_chain(chain));

        uint16_t *ring = read_ring(chain);
        const size_t wrong = count_differences(ring, expected, ring_elements(chain));

        free(ring);
        ck_assert_msg(wrong == 0, "mb%d ic%d ih%d, configuration %d, %s, run %d: %zu are wrong",
                      (int)chain->extent.batch, (int)chain->extent.channels,
                      (int)chain->extent.size, chain->variant,
                      timed ? "through cvy_stream_time" : "back to back", repeat, wrong);
    }
}

START_TEST(each_launch_reads_what_the_one_before_wrote)
{
    if (compiles_slowly() && !getenv("CONVOY_TEST_FULL"))
        return;

    const int count = on_cpu() || compiles_slowly() ? 1 : EXTENTS * VARIANTS;
    static chain_t chains[EXTENTS * VARIANTS];
    pthread_t threads[EXTENTS * VARIANTS];
    device_t cpu; /* with all its threads, unlike `host` */
    uint16_t *expected = nullptr;

    for (int i = 0; i < count; i++) {
        chains[i] = (chain_t){&device, extents[i / VARIANTS], .variant = i % VARIANTS};
        ck_assert_int_eq(pthread_create(&threads[i], nullptr, create_chain, &chains[i]), 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], nullptr);
    ASSERT_OK(cvy_engine_create(&cpu.engine, &(cvy_engine_desc_t){.kind = CVY_CPU}));
    ASSERT_OK(cvy_stream_create(&cpu.stream, cpu.engine));
    for (int i = 0; i < count; i++) {
        if (i % VARIANTS == 0) {
            free(expected);
            expected = expected_ring(&cpu, chains[i].extent);
        }
        check_chain(&chains[i], expected);
        destroy_chain(&chains[i]);
    }
    free(expected);
    cvy_stream_destroy(cpu.stream);
    cvy_engine_destroy(cpu.engine);
}
END_TEST

SUITE(chain, each_launch_reads_what_the_one_before_wrote)
