/* Primitives: compiling them with their children, checking an execution, and running it. */
#include "common/overlap.h"
#include "common/profile.h"
#include "common/verbose.h"
#include "common/weights.h"

static const struct {
    const char *name;
    size_t in_args, in_exec;
    cvy_arg_t exchanged;
} arguments[CVY_ARG_COUNT] = {
#define ARGUMENT(field, exchanged)                                                                 \
    {#field, offsetof(cvy_args_t, field), offsetof(cvy_exec_t, field), exchanged}
    ARGUMENT(src, CVY_ARG_DST),
    ARGUMENT(weights, CVY_ARG_WEIGHTS),
    ARGUMENT(bias, CVY_ARG_BIAS),
    ARGUMENT(dst, CVY_ARG_SRC),
    ARGUMENT(src_scale, CVY_ARG_DST_SCALE),
    ARGUMENT(weights_scale, CVY_ARG_WEIGHTS_SCALE),
    ARGUMENT(dst_scale, CVY_ARG_SRC_SCALE),
    ARGUMENT(src_zero_point, CVY_ARG_DST_ZERO_POINT),
    ARGUMENT(weights_zero_point, CVY_ARG_WEIGHTS_ZERO_POINT),
    ARGUMENT(dst_zero_point, CVY_ARG_SRC_ZERO_POINT),
    ARGUMENT(scratchpad, CVY_ARG_SCRATCHPAD),
#undef ARGUMENT
};

const char *cvy_arg_name(cvy_arg_t arg)
{
    return arguments[arg].name;
}

static cvy_status_t compile(cvy_primitive_t *primitive)
{
    const cvy_pd_t *pd = primitive->pd;

    if (pd->is_empty)
        return CVY_SUCCESS;
    if (pd->impl->create)
        TRY(pd->impl->create(primitive));
    for (int i = 0; i < pd->child_count; i++)
        TRY(cvy_primitive_create(&primitive->children[i], pd->children[i]));
    return CVY_SUCCESS;
}

cvy_status_t cvy_primitive_create(cvy_primitive_t **primitive, cvy_pd_t *pd)
{
    EXPECT_GIVEN(primitive);
    *primitive = nullptr;
    EXPECT_GIVEN(pd);

    cvy_primitive_t *created =
        cvy_alloc(sizeof *created + (size_t)pd->child_count * sizeof(cvy_primitive_t *));

    if (!created)
        return CVY_OUT_OF_MEMORY;
    atomic_fetch_add(&pd->references, 1);
    created->pd = pd;

    const cvy_status_t status = compile(created);

    if (status == CVY_SUCCESS)
        *primitive = created;
    else
        cvy_primitive_destroy(created);
    return status;
}

void cvy_primitive_destroy(cvy_primitive_t *primitive)
{
    if (!primitive)
        return;

    cvy_pd_t *pd = primitive->pd;

    for (int i = 0; i < pd->child_count; i++)
        cvy_primitive_destroy(primitive->children[i]);
    if (pd->impl->destroy && !pd->is_empty)
        pd->impl->destroy(primitive);
    cvy_free(primitive);
    cvy_pd_destroy(pd);
}

/* ---- Running ---- */

cvy_status_t cvy_run(const cvy_primitive_t *primitive, cvy_exec_t *exec)
{
    return primitive->pd->is_reorder ? cvy_reorder_run(primitive, exec)
                                     : cvy_conv_run(primitive, exec);
}

cvy_status_t cvy_run_child(const cvy_primitive_t *parent, int child, const cvy_exec_t *exec,
                           cvy_exec_t *args)
{
    const cvy_pd_t *pd = parent->pd->children[child];

    args->src = cvy_place_after(args->src, pd->shift.src);
    args->weights = cvy_place_after(args->weights, pd->shift.weights);
    args->dst = cvy_place_after(args->dst, pd->shift.dst);
    for (int i = 0; i < pd->problem.step_count; i++)
        args->operands[i] = cvy_place_after(args->operands[i], pd->shift.operands[i]);
    args->stream = exec->stream;
    args->pool = exec->pool;
    args->scratchpad = cvy_place_after(exec->scratchpad, (int64_t)parent->pd->scratchpad_bytes);
    return cvy_run(parent->children[child], args);
}

cvy_status_t cvy_run_reorder(const cvy_primitive_t *parent, int child, const cvy_exec_t *exec,
                             cvy_place_t src, cvy_place_t dst)
{
    return cvy_run_child(parent, child, exec, &(cvy_exec_t){.src = src, .dst = dst});
}

/* ---- The user's arguments ---- */

const cvy_memory_t *cvy_argument(const cvy_args_t *args, int arg)
{
    return (const cvy_memory_t *)((const char *)args + arguments[arg].in_args);
}

static bool has_addresses(const cvy_engine_t *engine)
{
    return engine->info.runtime != CVY_RUNTIME_OCL && engine->info.runtime != CVY_RUNTIME_OCL_CPU;
}

/* Under OpenCL, the address within the buffer, whose own alignment is ample. */
static uintptr_t address_of(const cvy_engine_t *engine, const cvy_memory_t *memory, bool on_host)
{
    return (on_host || has_addresses(engine) ? (uintptr_t)memory->handle : 0) + memory->offset;
}

static cvy_status_t bind(cvy_place_t *place, const cvy_pd_t *pd, const cvy_memory_t *memory,
                         const cvy_md_t *expected, const char *name, bool on_host)
{
    EXPECT(memory->handle || pd->is_empty || cvy_md_elements(expected) == 0,
           "%s is missing: its handle is NULL", name);
    TRY(cvy_md_check_same(&memory->md, expected, name));

    const uintptr_t address = address_of(pd->engine, memory, on_host);

    EXPECT((address & ((uintptr_t)expected->alignment - 1)) == 0,
           "%s is aligned to %d bytes, expected the %d that its descriptor promised", name,
           (int)(address & -address), expected->alignment);
    /* A host scalar's handle is all that implementations look at. */
    *place = on_host && memory->handle ? (cvy_place_t){(char *)memory->handle + memory->offset, 0}
                                       : (cvy_place_t){memory->handle, memory->offset};
    return CVY_SUCCESS;
}

static cvy_status_t bind_operands(cvy_exec_t *exec, const cvy_pd_t *pd, const cvy_args_t *args)
{
    for (int i = 0; i < pd->problem.step_count; i++) {
        const cvy_md_t *expected = &pd->signature->operands[i];

        if (pd->problem.steps[i].kind == CVY_SUM)
            exec->operands[i] = exec->dst;
        if (expected->dtype == CVY_UNDEF)
            continue;
        EXPECT(args->operands, "operands[%d] is missing: args.operands is NULL", i);
        if (bind(&exec->operands[i], pd, &args->operands[i], expected, "", false) != CVY_SUCCESS)
            return INVALID("operands[%d]%s", i, cvy_last_error());
    }
    return CVY_SUCCESS;
}

static cvy_status_t bind_scratchpad(cvy_exec_t *exec, const cvy_pd_t *pd, const cvy_memory_t *given)
{
    const size_t needed = (size_t)pd->signature->md[CVY_ARG_SCRATCHPAD].dims[0];

    if (needed == 0) {
        /* The CPU adds offsets of 0 to it, which C does not define for null. */
        exec->scratchpad.handle = pd->engine->info.kind == CVY_CPU ? exec : nullptr;
        return CVY_SUCCESS;
    }
    if (!pd->signature->user_scratchpad) {
        TRY(cvy_stream_reserve_scratchpad(exec->stream, needed));
        exec->scratchpad.handle = exec->stream->scratchpad;
        return CVY_SUCCESS;
    }
    EXPECT(given->handle, "scratchpad is missing: its handle is NULL, expected %zu bytes", needed);

    const size_t size = cvy_md_size(&given->md);
    const size_t skip = -address_of(pd->engine, given, false) % CVY_SCRATCHPAD_ALIGNMENT;

    EXPECT(size >= needed, "scratchpad.md has %zu bytes, expected at least %zu", size, needed);
    exec->scratchpad = (cvy_place_t){given->handle, given->offset + skip};
    return CVY_SUCCESS;
}

/* Whether the argument `output` shares an element with `other`, whose descriptor is `md`. */
static bool collides(const cvy_pd_t *pd, const cvy_args_t *args, int output,
                     const cvy_memory_t *other, const cvy_md_t *md, bool may_coincide)
{
    const cvy_memory_t *written = cvy_argument(args, output);
    const cvy_md_t *written_md = &pd->signature->md[output];
    const int64_t distance =
        (int64_t)(address_of(pd->engine, other, false) - address_of(pd->engine, written, false));

    if (!has_addresses(pd->engine) && other->handle != written->handle)
        return false;
    if (distance >= 0 ? distance >= cvy_md_span(written_md) : distance <= -cvy_md_span(md))
        return false;
    if (may_coincide && distance == 0 && cvy_coincide(md, written_md))
        return false;
    return cvy_md_span(md) > 0 && cvy_overlap(md, written_md, distance);
}

static cvy_status_t check_apart(const cvy_pd_t *pd, const cvy_args_t *args, int output)
{
    const cvy_signature_t *signature = pd->signature;
    const char *name = arguments[output].name;

    for (int arg = 0; arg < CVY_ARG_SCRATCHPAD + signature->user_scratchpad; arg++) {
        if (arg != output && signature->md[arg].dtype != CVY_UNDEF && !signature->on_host[arg])
            EXPECT(!collides(pd, args, output, cvy_argument(args, arg), &signature->md[arg], false),
                   "%s overlaps %s, expected them to share no element", name, arguments[arg].name);
    }
    for (int i = 0; i < pd->problem.step_count; i++) {
        if (signature->operands[i].dtype != CVY_UNDEF)
            EXPECT(
                !collides(pd, args, output, &args->operands[i], &signature->operands[i], true),
                "%s overlaps operands[%d], expected them to share no element or to be one tensor",
                name, i);
    }
    return CVY_SUCCESS;
}

cvy_status_t cvy_primitive_execute(const cvy_primitive_t *primitive, cvy_stream_t *stream,
                                   const cvy_args_t *args)
{
    EXPECT_GIVEN(primitive);
    EXPECT_GIVEN(stream);
    EXPECT_GIVEN(args);

    const cvy_pd_t *pd = primitive->pd;
    const cvy_signature_t *signature = pd->signature;
    cvy_exec_t exec = {.stream = stream, .pool = args->pool};

    EXPECT(stream->engine == pd->engine, "the stream is another engine's than the primitive");
    TRY(cvy_check_reserved(args->reserved, COUNT_OF(args->reserved), "args"));
    for (int arg = 0; arg < CVY_ARG_SCRATCHPAD; arg++) {
        const size_t in_exec =
            arguments[signature->exchanged ? (int)arguments[arg].exchanged : arg].in_exec;

        if (signature->md[arg].dtype != CVY_UNDEF)
            TRY(bind((cvy_place_t *)((char *)&exec + in_exec), pd, cvy_argument(args, arg),
                     &signature->md[arg], arguments[arg].name, signature->on_host[arg]));
    }
    TRY(bind_operands(&exec, pd, args));
    if (pd->is_empty)
        return CVY_SUCCESS;
    TRY(bind_scratchpad(&exec, pd, &args->scratchpad));
    TRY(check_apart(pd, args, signature->written));
    if (signature->written == CVY_ARG_WEIGHTS && pd->problem.bias != CVY_UNDEF)
        TRY(check_apart(pd, args, CVY_ARG_BIAS));
    if (cvy_is_verbose(CVY_VERBOSE_PROFILE) && !stream->is_timed)
        return cvy_run_profiled(primitive, &exec);
    return cvy_run(primitive, &exec);
}
