/* Primitive descriptors and primitives as src/common sees them: requests, nesting and running.
 *
 * A request is a primitive descriptor that has a problem and no implementation. The iterator offers
 * a copy of it to each implementation in turn. */
#ifndef CVY_COMMON_PD_H
#define CVY_COMMON_PD_H

#include "common/engine.h"
#include "common/md.h"

enum { CVY_ARG_COUNT = CVY_ARG_SCRATCHPAD + 1, CVY_SCRATCHPAD_ALIGNMENT = 64 };

/* What the user passes to each execution, under the user's names. */
typedef struct cvy_signature {
    cvy_prop_t prop;
    cvy_conv_kind_t kind;
    bool exchanged; /* the user's dst is the problem's src, and the reverse */
    bool user_scratchpad, tune;
    int candidates;
    cvy_arg_t written;
    bool on_host[CVY_ARG_COUNT];
    cvy_md_t md[CVY_ARG_COUNT]; /* resolved; CVY_UNDEF where there is nothing to pass */
    cvy_md_t operands[];        /* one for each post-op, likewise */
} cvy_signature_t;

/* The field of cvy_args_t. */
const char *cvy_arg_name(cvy_arg_t arg);
const cvy_memory_t *cvy_argument(const cvy_args_t *args, int arg);

/* A user's request, with a blank signature and room for `step_count` post-ops. */
cvy_status_t cvy_request_create(cvy_pd_t **request, cvy_engine_t *engine, int step_count);
cvy_status_t cvy_request_copy(cvy_pd_t **copy, const cvy_pd_t *request);
/* The request's own post-ops, to fill in. */
cvy_step_t *cvy_request_steps(cvy_pd_t *request);

/* Validate the user's descriptors and make the request, which is the caller's to destroy even after
 * a failure. */
cvy_status_t cvy_conv_request(cvy_pd_t **request, cvy_engine_t *engine, const cvy_conv_desc_t *conv,
                              const cvy_attr_t *attr);
cvy_status_t cvy_reorder_request(cvy_pd_t **request, cvy_engine_t *engine, const cvy_md_t *src,
                                 const cvy_md_t *dst, const cvy_attr_t *attr);

/* Has `impl` accept a copy of a request or decline it, and nests what it asked for. */
cvy_status_t cvy_pd_init(cvy_pd_t *pd, const cvy_impl_t *impl);
/* The first implementation that accepts `request`, or CVY_UNIMPLEMENTED. */
cvy_status_t cvy_pd_find(cvy_pd_t **pd, const cvy_pd_t *request);
/* All the scratchpad that it and its children need. */
size_t cvy_pd_scratchpad_bytes(const cvy_pd_t *pd);

/* ---- Nesting ----
 *
 * Children are numbered in the order of their making, are compiled and destroyed with their parent,
 * and have their scratchpad in its. Where no implementation takes the child, the parent declines.
 */

/* Finds a child for `problem`, and leaves it to the caller. */
cvy_status_t cvy_pd_find_convolution(cvy_pd_t **child, cvy_pd_t *parent, const char *role,
                                     const cvy_problem_t *problem, bool linear_cost);
cvy_status_t cvy_pd_nest_convolution(cvy_pd_t *parent, const char *role,
                                     const cvy_problem_t *problem, bool linear_cost);
/* A reorder between resolved descriptors. */
cvy_status_t cvy_pd_nest_reorder(cvy_pd_t *parent, const char *role,
                                 const cvy_reorder_problem_t *reorder);
/* Takes over `child`, also when it fails. */
cvy_status_t cvy_pd_adopt(cvy_pd_t *parent, cvy_pd_t *child);

static inline cvy_pd_t *cvy_pd_last_child(const cvy_pd_t *parent)
{
    return parent->children[parent->child_count - 1];
}

/* Runs `primitive` on arguments that need no more checks. May change `exec`. */
cvy_status_t cvy_run(const cvy_primitive_t *primitive, cvy_exec_t *exec);
/* Runs a child on `args`, after its shift, with the stream, pool and scratchpad of its parent's
 * `exec`. */
cvy_status_t cvy_run_child(const cvy_primitive_t *parent, int child, const cvy_exec_t *exec,
                           cvy_exec_t *args);
cvy_status_t cvy_run_reorder(const cvy_primitive_t *parent, int child, const cvy_exec_t *exec,
                             cvy_place_t src, cvy_place_t dst);

#endif
