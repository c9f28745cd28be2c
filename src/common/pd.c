/* Primitive descriptors: their life, what an implementation calls in init, and their children. */
#include "common/pd.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/weights.h"

static size_t signature_bytes(int step_count)
{
    return sizeof(cvy_signature_t) + (size_t)step_count * sizeof(cvy_md_t);
}

cvy_step_t *cvy_request_steps(cvy_pd_t *request)
{
    return (cvy_step_t *)(request + 1);
}

/* One block holds the descriptor, its post-ops and its signature. */
static cvy_status_t allocate(cvy_pd_t **created, const cvy_pd_t *head, bool with_signature)
{
    const int count = head->problem.step_count;
    cvy_pd_t *pd = cvy_alloc(sizeof *pd + (size_t)count * sizeof(cvy_step_t) +
                             (with_signature ? signature_bytes(count) : 0));

    *created = pd;
    if (!pd)
        return CVY_OUT_OF_MEMORY;
    memcpy(pd, head, sizeof *pd);
    atomic_init(&pd->references, 1);
    cvy_engine_retain(pd->engine);
    pd->problem.steps = cvy_request_steps(pd);
    pd->signature = with_signature ? (cvy_signature_t *)(cvy_request_steps(pd) + count) : nullptr;
    if (head->problem.steps)
        memcpy(cvy_request_steps(pd), head->problem.steps, (size_t)count * sizeof(cvy_step_t));
    if (with_signature && head->signature)
        memcpy(pd->signature, head->signature, signature_bytes(count));
    return CVY_SUCCESS;
}

cvy_status_t cvy_request_create(cvy_pd_t **request, cvy_engine_t *engine, int step_count)
{
    const cvy_pd_t head = {.engine = engine, .problem.step_count = step_count};

    return allocate(request, &head, true);
}

cvy_status_t cvy_request_copy(cvy_pd_t **copy, const cvy_pd_t *request)
{
    return allocate(copy, request, request->signature != nullptr);
}

void cvy_pd_destroy(cvy_pd_t *pd)
{
    if (!pd || atomic_fetch_sub(&pd->references, 1) != 1)
        return;
    for (int i = 0; i < pd->child_count; i++)
        cvy_pd_destroy(pd->children[i]);
    cvy_free((void *)pd->children);
    cvy_engine_destroy(pd->engine);
    cvy_free(pd);
}

const char *cvy_pd_name(const cvy_pd_t *pd)
{
    return pd ? pd->name : "";
}

cvy_md_t cvy_pd_md(const cvy_pd_t *pd, cvy_arg_t arg)
{
    return pd && (unsigned)arg < CVY_ARG_COUNT ? pd->signature->md[arg] : (cvy_md_t){};
}

void cvy_pd_decline(cvy_pd_t *pd, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(pd->reason, sizeof pd->reason, format, arguments);
    va_end(arguments);
}

void cvy_pd_describe(cvy_pd_t *pd, const char *format, ...)
{
    size_t length = strlen(pd->name);
    va_list arguments;

    if (length + 2 >= sizeof pd->name)
        return;
    pd->name[length++] = ':';
    va_start(arguments, format);
    (void)vsnprintf(pd->name + length, sizeof pd->name - length, format, arguments);
    va_end(arguments);
}

size_t cvy_pd_reserve(cvy_pd_t *pd, size_t bytes)
{
    const size_t offset = pd->scratchpad_bytes;

    pd->scratchpad_bytes += (size_t)round_up((int64_t)bytes, 256);
    return offset;
}

size_t cvy_pd_scratchpad_bytes(const cvy_pd_t *pd)
{
    return pd->scratchpad_bytes + pd->child_bytes;
}

/* Tells the user what the implementation chose. */
static void complete_signature(cvy_pd_t *pd)
{
    cvy_md_t *md = pd->signature->md;
    const size_t bytes = pd->is_empty ? 0 : cvy_pd_scratchpad_bytes(pd);

    if (!pd->is_reorder && md[CVY_ARG_WEIGHTS].layout != CVY_STRIDED) {
        const bool grouped = md[CVY_ARG_WEIGHTS].ndims > md[CVY_ARG_SRC].ndims;

        md[CVY_ARG_WEIGHTS] = cvy_weights_md(&pd->problem, grouped);
    }
    /* With room to align it, so that any pointer will do. */
    if (bytes > 0)
        md[CVY_ARG_SCRATCHPAD] = cvy_md_vector(CVY_U8, (int64_t)bytes + CVY_SCRATCHPAD_ALIGNMENT);
}

cvy_status_t cvy_pd_init(cvy_pd_t *pd, const cvy_impl_t *impl)
{
    pd->impl = impl;
    (void)snprintf(pd->name, sizeof pd->name, "%s", impl->name);
    TRY(pd->is_reorder ? cvy_reorder_init(pd) : cvy_conv_init(pd));
    if (pd->signature)
        complete_signature(pd);
    return CVY_SUCCESS;
}

/* ---- Nesting ---- */

cvy_status_t cvy_pd_adopt(cvy_pd_t *parent, cvy_pd_t *child)
{
    const size_t count = (size_t)parent->child_count;

    if ((count & (count - 1)) == 0) { /* the array doubles at each power of two */
        cvy_pd_t **children = (cvy_pd_t **)cvy_alloc((2 * count + 1) * sizeof(cvy_pd_t *));

        if (!children) {
            cvy_pd_destroy(child);
            return CVY_OUT_OF_MEMORY;
        }
        for (size_t i = 0; i < count; i++)
            children[i] = parent->children[i];
        cvy_free((void *)parent->children);
        parent->children = children;
    }
    parent->children[parent->child_count++] = child;
    if (cvy_pd_scratchpad_bytes(child) > parent->child_bytes)
        parent->child_bytes = cvy_pd_scratchpad_bytes(child);
    return CVY_SUCCESS;
}

static cvy_status_t find_child(cvy_pd_t **child, cvy_pd_t *parent, cvy_pd_t *request)
{
    request->engine = parent->engine;
    request->depth = parent->depth + 1;

    const cvy_status_t status = cvy_pd_find(child, request);

    REQUIRE(parent, status != CVY_UNIMPLEMENTED, "no implementation takes its %s", request->role);
    return status;
}

cvy_status_t cvy_pd_find_convolution(cvy_pd_t **child, cvy_pd_t *parent, const char *role,
                                     const cvy_problem_t *problem, bool linear_cost)
{
    cvy_pd_t request = {.role = role, .problem = *problem, .nested = linear_cost};

    return find_child(child, parent, &request);
}

cvy_status_t cvy_pd_nest_convolution(cvy_pd_t *parent, const char *role,
                                     const cvy_problem_t *problem, bool linear_cost)
{
    cvy_pd_t *child = nullptr;

    TRY(cvy_pd_find_convolution(&child, parent, role, problem, linear_cost));
    return cvy_pd_adopt(parent, child);
}

cvy_status_t cvy_pd_nest_reorder(cvy_pd_t *parent, const char *role,
                                 const cvy_reorder_problem_t *reorder)
{
    cvy_pd_t request = {.role = role, .reorder = *reorder, .is_reorder = true};
    cvy_pd_t *child = nullptr;

    TRY(find_child(&child, parent, &request));
    return cvy_pd_adopt(parent, child);
}
