/* Random problems with every buffer against a page that faults: a kernel that reads or writes past
 * either end of one ends the program. */
#include <sys/mman.h>
#include <unistd.h>

#include "support/random_layer.h"

typedef struct {
    char *pages, *data;
    size_t page_bytes, bytes;
    const char *original;
} guarded_t;

/* Moves the argument to the start or the end of pages of its own. */
static guarded_t guard(cvy_memory_t *memory, bool at_end)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = cvy_md_size(&memory->md);
    const size_t room = (size_t)round_up((int64_t)bytes, (int64_t)page);
    const size_t alignment = (size_t)max64(memory->md.alignment, 1);

    if (!memory->handle)
        return (guarded_t){};

    char *pages = mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    ck_assert(pages != MAP_FAILED && mprotect(pages + page, room, PROT_READ | PROT_WRITE) == 0);

    const guarded_t g = {pages,
                         pages + page + (at_end ? (room - bytes) / alignment * alignment : 0),
                         room + 2 * page, bytes, (char *)memory->handle + memory->offset};

    memcpy(g.data, g.original, bytes);
    *memory = (cvy_memory_t){memory->md, g.data, 0};
    return g;
}

/* The buffers have been through an execution, which a second must repeat bit for bit. */
static cvy_status_t repeat_guarded(const device_t *on, const cvy_primitive_t *primitive,
                                   const buffers_t *given, bool at_end)
{
    buffers_t moved = *given;
    cvy_args_t *a = &moved.args;
    cvy_memory_t *const arguments[] = {
        &a->scratchpad,    &a->src,           &a->weights,        &a->bias,
        &a->dst,           &a->weights_scale, &a->src_zero_point, &a->weights_zero_point,
        &a->dst_zero_point};
    guarded_t guards[COUNT_OF(arguments) + CVY_MAX_POST_OPS];

    for (int i = 0; i < COUNT_OF(guards); i++)
        guards[i] =
            guard(i < COUNT_OF(arguments) ? arguments[i] : &moved.operands[i - COUNT_OF(arguments)],
                  at_end);
    a->operands = moved.operands;

    cvy_status_t status = cvy_primitive_execute(primitive, on->stream, &given->args);

    if (status == CVY_SUCCESS)
        status = cvy_primitive_execute(primitive, on->stream, a);
    for (int i = 0; i < COUNT_OF(guards); i++) {
        const guarded_t *g = &guards[i];

        if (!g->pages)
            continue;
        if (status == CVY_SUCCESS && i > 0 && memcmp(g->data, g->original, g->bytes) != 0)
            status = FAIL(CVY_RUNTIME_ERROR, "argument %d differs at another address", i);
        munmap(g->pages, g->page_bytes);
    }
    return status;
}

static cvy_status_t run_guarded(const device_t *on, const layer_t *layer, cvy_pd_t *pd)
{
    cvy_primitive_t *primitive = nullptr;
    buffers_t buffers;
    cvy_status_t status = upload_layer(&buffers, on, layer, pd);

    if (status == CVY_SUCCESS)
        status = cvy_primitive_create(&primitive, pd);
    for (int at_end = 0; at_end < 2 && status == CVY_SUCCESS; at_end++)
        status = repeat_guarded(on, primitive, &buffers, at_end);
    cvy_primitive_destroy(primitive);
    discard_buffers(on, &buffers);
    return status;
}

static cvy_status_t stays_inside(const device_t *on, uint64_t seed)
{
    random_t random = {seed << 8};
    const cvy_prop_t prop = (cvy_prop_t)ONE_OF(&random, CVY_FORWARD, CVY_FORWARD, CVY_BACKWARD_DATA,
                                               CVY_BACKWARD_WEIGHTS);
    const bool quantized = prop == CVY_FORWARD && percent(&random, 40);
    layer_t layer = random_layer(&random, CVY_CONVOLUTION, prop, quantized);
    cvy_pd_t *pd = nullptr;

    layer.attr.user_scratchpad = true;

    cvy_status_t status = fill_layer(&layer, seed);

    if (status == CVY_SUCCESS)
        status = verify_all(on, &layer);
    layer.conv.algorithm = CVY_WINOGRAD;
    if (seed % 2 || create_pd(&pd, on, &layer) != CVY_SUCCESS) {
        layer.conv.algorithm = CVY_DIRECT;
        status = status == CVY_SUCCESS ? create_pd(&pd, on, &layer) : status;
    }
    if (status == CVY_SUCCESS)
        status = run_guarded(on, &layer, pd);
    cvy_pd_destroy(pd);
    release_layer(&layer);
    return status;
}

START_TEST(kernels_are_right_and_stay_inside_their_buffers)
{
    check_property(stays_inside, 20);
}

SUITE(guard, kernels_are_right_and_stay_inside_their_buffers)
