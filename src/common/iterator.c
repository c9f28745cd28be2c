/* Walks an engine's list of implementations, and keeps the reason of each that declines. */
#include <string.h>

#include "common/tuning.h"
#include "common/verbose.h"

typedef struct {
    const char *name;
    char reason[CVY_REASON_BYTES];
} declined_t;

struct cvy_pd_iterator {
    cvy_pd_t *request;
    const cvy_impl_t *const *impl; /* the next to ask */
    int candidate;
    int winner;         /* of a tuning; it moves to the front of its implementation's candidates */
    bool tunes;         /* until an implementation has accepted */
    cvy_status_t error; /* which stopped it */
    int declined_count;
    declined_t declined[];
};

static cvy_status_t open_iterator(cvy_pd_iterator_t **iterator, const cvy_pd_t *request)
{
    const cvy_engine_ops_t *ops = request->engine->ops;
    const cvy_impl_t *const *list = request->is_reorder ? ops->reorders : ops->convolutions;
    size_t length = 0;

    while (list[length])
        length++;

    cvy_pd_iterator_t *it = cvy_alloc(sizeof *it + length * sizeof(declined_t));

    if (!it)
        return CVY_OUT_OF_MEMORY;
    it->impl = list;
    it->tunes = request->signature && request->signature->tune && ops->recall;

    const cvy_status_t status = cvy_request_copy(&it->request, request);

    if (status == CVY_SUCCESS)
        *iterator = it;
    else
        cvy_free(it);
    return status;
}

void cvy_pd_iterator_destroy(cvy_pd_iterator_t *iterator)
{
    if (iterator) {
        cvy_pd_destroy(iterator->request);
        cvy_free(iterator);
    }
}

static void report(const cvy_pd_t *pd, bool accepted)
{
    if (!cvy_is_verbose(CVY_VERBOSE_DISPATCH))
        return;

    const char *kind = pd->is_reorder ? "reorder" : "convolution";

    /* A comment to benchdnn, so that a log with both flags on is still a batch file. */
    cvy_log("# convoy: %*s%s: %s %s%s", 2 * pd->depth, "", pd->role ? pd->role : kind,
            accepted ? pd->name : pd->impl->name,
            accepted ? "accepts" : "declines: ", accepted ? "" : pd->reason);
}

/* The rules that hold for every implementation. The last in a list is the definition. */
static cvy_status_t admit(cvy_pd_t *pd, const cvy_impl_t *const *entry)
{
    const cvy_problem_t *p = &pd->problem;

    pd->impl = entry[0];
    if (pd->is_reorder)
        return CVY_SUCCESS;
    REQUIRE(pd, p->batch > 0 || !entry[1], "the batch is empty");
    if (pd->impl->any_algorithm)
        return CVY_SUCCESS;
    REQUIRE(pd, p->algorithm != CVY_WINOGRAD || pd->impl->is_winograd, "not Winograd");
    REQUIRE(pd, p->algorithm != CVY_DIRECT || !pd->impl->is_winograd, "the algorithm is direct");
    return CVY_SUCCESS;
}

/* Asks the current implementation for its current candidate, and moves on. */
static cvy_status_t ask(cvy_pd_iterator_t *it, cvy_pd_t **accepted)
{
    const cvy_impl_t *impl = *it->impl;
    const int wanted = it->request->signature ? it->request->signature->candidates : 1;
    cvy_pd_t *pd = nullptr;

    TRY(cvy_request_copy(&pd, it->request));
    cvy_status_t status = admit(pd, it->impl);

    if (status == CVY_SUCCESS && it->tunes && impl->has_candidates)
        status = cvy_tune(it->request, impl, &it->winner);
    pd->candidate = it->candidate == 0 ? it->winner : it->candidate - (it->candidate <= it->winner);

    const bool is_first = it->candidate == 0;

    if (status == CVY_SUCCESS)
        status = cvy_pd_init(pd, impl);
    if (status != CVY_SUCCESS || !impl->has_candidates || ++it->candidate >= wanted) {
        it->impl++;
        it->candidate = it->winner = 0;
    }
    if (status == CVY_SUCCESS) {
        it->tunes = false;
        report(pd, true);
        *accepted = pd;
        return status;
    }
    if (status == CVY_UNIMPLEMENTED && is_first) {
        declined_t *declined = &it->declined[it->declined_count++];

        declined->name = impl->name;
        memcpy(declined->reason, pd->reason, sizeof declined->reason);
        report(pd, false);
    }
    cvy_pd_destroy(pd);
    return status;
}

cvy_status_t cvy_pd_iterator_next(cvy_pd_iterator_t *iterator, cvy_pd_t **pd)
{
    EXPECT_GIVEN(pd);
    *pd = nullptr;
    EXPECT_GIVEN(iterator);
    if (iterator->error != CVY_SUCCESS)
        return FAIL(iterator->error, "the iterator has stopped: %s",
                    cvy_status_name(iterator->error));
    while (*iterator->impl) {
        const cvy_status_t status = ask(iterator, pd);

        if (status != CVY_UNIMPLEMENTED) {
            iterator->error = status;
            return status;
        }
    }
    return CVY_ITERATOR_END;
}

cvy_status_t cvy_pd_iterator_declined(const cvy_pd_iterator_t *iterator, int index,
                                      const char **name, const char **reason)
{
    EXPECT_GIVEN(iterator);
    EXPECT(index >= 0, "index is %d, expected 0 or more", index);
    if (index >= iterator->declined_count)
        return CVY_ITERATOR_END;
    if (name)
        *name = iterator->declined[index].name;
    if (reason)
        *reason = iterator->declined[index].reason;
    return CVY_SUCCESS;
}

static void explain_refusal(const cvy_pd_iterator_t *it)
{
    cvy_set_error("no implementation takes this %s",
                  it->request->is_reorder ? "reorder" : "convolution");
    for (int i = 0; i < it->declined_count; i++)
        cvy_set_error("%s; %s: %s", cvy_last_error(), it->declined[i].name, it->declined[i].reason);
}

cvy_status_t cvy_pd_find(cvy_pd_t **pd, const cvy_pd_t *request)
{
    cvy_pd_iterator_t *it = nullptr;

    TRY(open_iterator(&it, request));

    cvy_status_t status = cvy_pd_iterator_next(it, pd);

    if (status == CVY_ITERATOR_END) {
        status = CVY_UNIMPLEMENTED;
        if (request->depth == 0)
            explain_refusal(it);
    }
    cvy_pd_iterator_destroy(it);
    return status;
}

/* ---- The user's ways in ---- */

cvy_status_t cvy_pd_iterator_create(cvy_pd_iterator_t **iterator, cvy_engine_t *engine,
                                    const cvy_conv_desc_t *conv, const cvy_attr_t *attr)
{
    cvy_pd_t *request = nullptr;

    EXPECT_GIVEN(iterator);
    *iterator = nullptr;

    cvy_status_t status = cvy_conv_request(&request, engine, conv, attr);

    if (status == CVY_SUCCESS)
        status = open_iterator(iterator, request);
    cvy_pd_destroy(request);
    return status;
}

static cvy_status_t take_first(cvy_pd_t **pd, cvy_pd_t *request, cvy_status_t status)
{
    *pd = nullptr;
    if (status == CVY_SUCCESS)
        status = cvy_pd_find(pd, request);
    cvy_pd_destroy(request);
    return status;
}

cvy_status_t cvy_pd_create(cvy_pd_t **pd, cvy_engine_t *engine, const cvy_conv_desc_t *conv,
                           const cvy_attr_t *attr)
{
    cvy_pd_t *request = nullptr;

    EXPECT_GIVEN(pd);

    const cvy_status_t status = cvy_conv_request(&request, engine, conv, attr);

    return take_first(pd, request, status);
}

cvy_status_t cvy_reorder_pd_create(cvy_pd_t **pd, cvy_engine_t *engine, const cvy_md_t *src,
                                   const cvy_md_t *dst, const cvy_attr_t *attr)
{
    cvy_pd_t *request = nullptr;

    EXPECT_GIVEN(pd);

    const cvy_status_t status = cvy_reorder_request(&request, engine, src, dst, attr);

    return take_first(pd, request, status);
}
