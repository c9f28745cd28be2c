/* Packed forms that are made of other implementations' forms, for the transposed convolutions that
 * run as nested ones.
 *
 * A descriptor has no room for the parts' forms, so it holds a recipe: the strides, types and
 * typical sizes of a stand-in problem. The convolution and the reorder both put that problem's
 * parts to the iterator, and a hash of the answers shows that they agree. */
#ifndef CVY_COMMON_COMPOSITE_H
#define CVY_COMMON_COMPOSITE_H

#include "common/weights.h"

enum { CVY_PART_SHAPES = 9 };

/* One nested convolution's share of the weights. */
typedef struct {
    int shape;                /* below CVY_PART_SHAPES; parts of one shape have one form */
    cvy_problem_t problem;    /* but for its post-ops, and its weights' layout */
    cvy_md_t view;            /* of its weights, where the whole's are strided */
    int64_t first_weight;     /* the element that the view starts at */
    int64_t image, origin[3]; /* its first output, among the whole's */
} cvy_part_t;

typedef struct {
    int32_t family; /* negative */
    /* Makes the index-th part of `p`, or returns false after the last. */
    bool (*part)(cvy_part_t *part, const cvy_problem_t *p, int64_t index);
    /* Optional. Lengthens the kernel by the zero taps that the parts' views reach into. */
    void (*pad_kernel)(cvy_problem_t *p);
} cvy_composite_t;

/* The parts lie one after another, each taking its shape's `bytes`. */
typedef struct {
    cvy_weights_t weights[CVY_PART_SHAPES];
    int64_t bytes[CVY_PART_SHAPES];
} cvy_part_forms_t;

/* cvy_pd_use_packed_weights for a composite form; tells the parts' forms. */
cvy_status_t cvy_pd_use_composite_weights(cvy_pd_t *pd, const cvy_composite_t *composite,
                                          cvy_part_forms_t *forms);

/* Names `pd` after the child that does its work. */
void cvy_pd_describe_children(cvy_pd_t *pd);

#endif
