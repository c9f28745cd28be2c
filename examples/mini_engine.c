/* The outline of an inference engine on the CPU. It packs an int8 residual block once, and serves
 * requests of changing sizes from several threads, each with its own arena and helper threads. */
#include <pthread.h>
#include <stdatomic.h>

#include "example.h"

enum { CHANNELS = 32, SERVERS = 3, THREADS = 2, REQUESTS = 12, ARENA_BYTES = 16 << 20 };
enum { ZERO_POINT = 100 }; /* of every activation, whose scale is 1 */

typedef struct {
    cvy_engine_t *engine;
    cvy_memory_t weights[2];
    atomic_int next_request, correct;
} model_t;

/* ---- The host's pool. A real one keeps its threads. ---- */

typedef struct {
    void (*task)(int64_t i, void *context);
    void *context;
    int64_t count;
    atomic_llong next;
} batch_t;

static void *drain(void *context)
{
    batch_t *batch = context;

    for (int64_t i = batch->next++; i < batch->count; i = batch->next++)
        batch->task(i, batch->context);
    return nullptr;
}

static void parallel_for(void *, int64_t count, void (*task)(int64_t, void *), void *context)
{
    batch_t batch = {.task = task, .context = context, .count = count};
    pthread_t helper;
    const int has_helper = pthread_create(&helper, nullptr, drain, &batch) == 0;

    drain(&batch);
    if (has_helper)
        pthread_join(helper, nullptr);
}

/* ---- The host's arena, which each request starts afresh. ---- */

typedef struct {
    char *bytes;
    size_t used;
} arena_t;

static cvy_memory_t take(arena_t *arena, cvy_md_t md)
{
    const cvy_memory_t memory = {.md = md, .handle = arena->bytes, .offset = arena->used};

    arena->used += (cvy_md_size(&md) + 63) / 64 * 64;
    if (arena->used > ARENA_BYTES) {
        fprintf(stderr, "the arena is full\n");
        exit(EXIT_FAILURE);
    }
    return memory;
}

/* ---- The block: y = relu(conv(relu(conv(x))) + x) ---- */

typedef struct {
    cvy_conv_desc_t conv;
    cvy_post_op_t post_ops[2];
    cvy_attr_t attr;
} layer_t;

static void describe(layer_t *layer, int index, int64_t size)
{
    const cvy_md_t image = cvy_md(CVY_U8, CVY_CHANNELS_LAST, CVY_DIMS(1, CHANNELS, size, size));

    *layer = (layer_t){
        .conv = {.src = image,
                 .weights = cvy_md(CVY_S8, CVY_ANY, CVY_DIMS(CHANNELS, CHANNELS, 3, 3)),
                 .dst = image,
                 .pad_begin = {1, 1},
                 .pad_end = {1, 1}},
        .post_ops = {{.kind = CVY_ADD, .zero_point = ZERO_POINT, .operand = image},
                     {.kind = CVY_RELU}},
        .attr = {.post_ops = layer->post_ops + (index == 0),
                 .post_op_count = 1 + index,
                 .src_zero_point.dtype = CVY_U8,
                 .dst_zero_point.dtype = CVY_U8,
                 .user_scratchpad = 1},
    };
}

/* The first layer shifts the image to the right and the second back, so that the test is simple. */
static void load(model_t *model)
{
    cvy_stream_t *stream = nullptr;

    check(cvy_engine_create(&model->engine, &(cvy_engine_desc_t){.threads = THREADS}));
    check(cvy_stream_create(&stream, model->engine));
    for (int index = 0; index < 2; index++) {
        int8_t weights[CHANNELS][CHANNELS][3][3] = {};
        layer_t layer;
        cvy_md_t form;

        for (int c = 0; c < CHANNELS; c++)
            weights[c][c][1][2 * index] = 1;
        describe(&layer, index, 0);
        check(cvy_conv_weights_md(&form, model->engine, &layer.conv, &layer.attr));
        model->weights[index] = pack_weights(model->engine, stream, form, weights);
    }
    cvy_stream_destroy(stream);
}

static cvy_memory_t run_block(const model_t *model, cvy_stream_t *stream, arena_t *arena,
                              cvy_memory_t x)
{
    uint8_t zero_point = ZERO_POINT;
    cvy_args_t args = {.dst = x, .operands = &x, .pool.parallel_for = parallel_for};

    for (int index = 0; index < 2; index++) {
        cvy_pd_t *pd = nullptr;
        cvy_primitive_t *primitive = nullptr;
        layer_t layer;

        describe(&layer, index, x.md.dims[2]);
        layer.conv.weights = model->weights[index].md;
        check(cvy_pd_create(&pd, model->engine, &layer.conv, &layer.attr));
        check(cvy_primitive_create(&primitive, pd));
        args.src = args.dst;
        args.weights = model->weights[index];
        args.dst = take(arena, layer.conv.dst);
        args.scratchpad = take(arena, cvy_pd_md(pd, CVY_ARG_SCRATCHPAD));
        args.src_zero_point = args.dst_zero_point =
            (cvy_memory_t){.md = cvy_pd_md(pd, CVY_ARG_SRC_ZERO_POINT), .handle = &zero_point};
        check(cvy_primitive_execute(primitive, stream, &args));
        cvy_primitive_destroy(primitive);
        cvy_pd_destroy(pd);
    }
    return args.dst; /* NOLINT(clang-analyzer-core.StackAddressEscape): its md is a copy */
}

static int is_served_right(const model_t *model, cvy_stream_t *stream, arena_t arena, int size)
{
    const int count = size * size * CHANNELS;
    const cvy_memory_t input =
        take(&arena, cvy_md(CVY_U8, CVY_CHANNELS_LAST, CVY_DIMS(1, CHANNELS, size, size)));
    uint8_t *x = (uint8_t *)arena.bytes + input.offset;

    for (int i = 0; i < count; i++)
        x[i] = (uint8_t)(ZERO_POINT + i % 101 - 50);

    const uint8_t *y = (uint8_t *)arena.bytes + run_block(model, stream, &arena, input).offset;

    for (int i = 0; i < count; i++) {
        const int rectified = x[i] > ZERO_POINT ? x[i] - ZERO_POINT : 0;
        const int was_shifted_out = i / CHANNELS % size == size - 1;

        if (y[i] != ZERO_POINT + (was_shifted_out ? 1 : 2) * rectified)
            return 0;
    }
    return 1;
}

static void *serve(void *context)
{
    model_t *model = context;
    cvy_stream_t *stream = nullptr;
    void *bytes = nullptr;

    check(cvy_stream_create(&stream, model->engine));
    check(cvy_buffer_create(&bytes, model->engine, ARENA_BYTES));
    for (int request = model->next_request++; request < REQUESTS; request = model->next_request++)
        model->correct += is_served_right(model, stream, (arena_t){bytes, 0}, 1 + 5 * request);
    cvy_buffer_destroy(model->engine, bytes);
    cvy_stream_destroy(stream);
    return nullptr;
}

int main(void)
{
    model_t model = {};
    pthread_t servers[SERVERS];
    int started = 0;

    load(&model);
    while (started < SERVERS && pthread_create(&servers[started], nullptr, serve, &model) == 0)
        started++;
    while (started > 0)
        pthread_join(servers[--started], nullptr);
    printf("%d of %d requests are right\n", model.correct, REQUESTS);
    cvy_buffer_destroy(model.engine, model.weights[0].handle);
    cvy_buffer_destroy(model.engine, model.weights[1].handle);
    cvy_engine_destroy(model.engine);
    return model.correct == REQUESTS ? EXIT_SUCCESS : EXIT_FAILURE;
}
