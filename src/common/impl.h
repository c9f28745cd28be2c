/* What an implementation is, and what the library gives it. */
#ifndef CVY_COMMON_IMPL_H
#define CVY_COMMON_IMPL_H

#include <stdatomic.h>

#include "common/problem.h"

/* A place in an engine's memory. */
typedef struct {
    void *handle;
    size_t offset;
} cvy_place_t;

/* One execution's arguments, checked, and named as in the problem. A host scalar's handle is a
 * host pointer. Implementations never see an execution with nothing to write. */
typedef struct {
    cvy_stream_t *stream;
    cvy_place_t src, weights, bias, dst;
    cvy_place_t src_scale, weights_scale, dst_scale;
    cvy_place_t src_zero_point, weights_zero_point, dst_zero_point;
    cvy_place_t scratchpad; /* 64-byte aligned; add what cvy_pd_reserve returned */
    cvy_place_t zp_table;   /* see common/zero_points.h */
    cvy_place_t operands[CVY_MAX_POST_OPS];
    cvy_thread_pool_t pool;
    /* It has the inputs of the execution ahead of it, and other outputs: they may run at once. */
    bool is_sibling;
} cvy_exec_t;

typedef struct {
    const char *name;
    /* Accepts and configures pd, or declines with CVY_UNIMPLEMENTED. Compiles nothing. */
    cvy_status_t (*init)(cvy_pd_t *pd);
    /* Optional. Compiles, and keeps the result in primitive->state. */
    cvy_status_t (*create)(cvy_primitive_t *primitive);
    cvy_status_t (*execute)(const cvy_primitive_t *primitive, const cvy_exec_t *exec);
    /* Optional. Also called after a failed create. */
    void (*destroy)(cvy_primitive_t *primitive);
    /* init reads pd->candidate, and declines when it has no more. */
    bool has_candidates;
    /* The iterator offers CVY_WINOGRAD only to these, and CVY_DIRECT only to the others. */
    bool is_winograd;
    bool any_algorithm; /* it leaves the algorithm to its children */
} cvy_impl_t;

/* A reorder's problem. Both descriptors are CVY_STRIDED, or dst is CVY_PACKED; `groups` is 0 unless
 * C is split. Under a CVY_STRIDED dst, src's strides may be negative, since stride phases reverse
 * their taps. An implementation that packs gets src in dst's type, without scales or zero points,
 * and the packing.size that its convolution set: the zero-point table is not its business. */
typedef struct {
    cvy_md_t src, dst;
    cvy_quant_t src_scale, dst_scale, src_zero_point, dst_zero_point;
} cvy_reorder_problem_t;

/* Bytes from the places that a parent gives its child to the child's first elements. */
typedef struct {
    int64_t src, weights, dst;
    int64_t operands[CVY_MAX_POST_OPS];
} cvy_shift_t;

enum { CVY_CONFIG_BYTES = 1024, CVY_NAME_BYTES = 96, CVY_REASON_BYTES = 160 };

struct cvy_pd {
    cvy_engine_t *engine;
    const cvy_impl_t *impl;
    cvy_problem_t problem;         /* a convolution's */
    cvy_reorder_problem_t reorder; /* a reorder's */
    int candidate;                 /* which configuration is wanted; 0 is the best */
    /* This is a zero-point precompute convolution: decline unless the cost is linear in the
     * weights, however much of the input is padding. */
    bool nested;
    char name[CVY_NAME_BYTES]; /* starts as the implementation's; see cvy_pd_describe */
    char reason[CVY_REASON_BYTES];
    alignas(16) unsigned char config[CVY_CONFIG_BYTES]; /* the implementation's own; starts zero */

    /* The rest belongs to src/common. */
    atomic_int references;
    size_t scratchpad_bytes; /* its own, which the children's follows */
    size_t child_bytes;      /* the most that a child needs; they run one after another */
    cvy_pd_t **children;
    int child_count;
    int depth;        /* of nesting */
    const char *role; /* what a child is to its parent */
    cvy_shift_t shift;
    bool is_reorder;
    bool is_empty;                   /* there is nothing to write */
    struct cvy_signature *signature; /* what the user passes; null in a child */
    /* Plain weights, which a child reorders into the scratchpad at `offset` in each execution. */
    struct {
        bool wanted;
        cvy_weights_t given;
        int child;
        size_t offset;
    } staging;
    /* The precompute convolution's children, from `child` on, and its places in the scratchpad. */
    struct {
        bool wanted, computed;
        int child;
        size_t pixel, sums;
        size_t table; /* in a reorder, its place in dst */
    } zp;
};

struct cvy_primitive {
    cvy_pd_t *pd;
    void *state; /* the implementation's own */

    /* The rest belongs to src/common. */
    cvy_primitive_t *children[]; /* one for each of pd's */
};

/* Records why the implementation declines. */
void cvy_pd_decline(cvy_pd_t *pd, const char *format, ...) CVY_PRINTF(2);

#define REQUIRE(pd, condition, ...)                                                                \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            cvy_pd_decline(pd, __VA_ARGS__);                                                       \
            return CVY_UNIMPLEMENTED;                                                              \
        }                                                                                          \
    } while (0)

/* Appends ":" and the configuration to the name. */
void cvy_pd_describe(cvy_pd_t *pd, const char *format, ...) CVY_PRINTF(2);

/* Books scratchpad, and returns its offset there, a multiple of 256. */
size_t cvy_pd_reserve(cvy_pd_t *pd, size_t bytes);

/* For an implementation that reads weights in `form`, of which it sets family, version, blocks and
 * size. CVY_ANY becomes that form, other packed forms are declined, and plain weights are packed
 * into the scratchpad before each execution. Afterwards problem.weights is CVY_PACKED. */
cvy_status_t cvy_pd_use_packed_weights(cvy_pd_t *pd, cvy_packing_t form);

/* For one that reads weights by their strides. CVY_ANY becomes dense, with the input channels
 * innermost, and packed weights are declined. Afterwards problem.weights is CVY_STRIDED. */
cvy_status_t cvy_pd_use_strided_weights(cvy_pd_t *pd);

/* The place `bytes` further on. */
static inline cvy_place_t cvy_place_after(cvy_place_t place, int64_t bytes)
{
    return (cvy_place_t){place.handle, place.offset + (size_t)bytes};
}

/* A reorder's weights as the convolution that asked for pd->reorder.dst counts them: fills groups,
 * ic, oc, axes, each axis's kernel, and `weights` with the source's type and strides. */
cvy_problem_t cvy_pd_weights_to_pack(const cvy_pd_t *pd);

#endif
