/* A case in the library's terms. */
#ifndef BENCHDNN_LAYER_H
#define BENCHDNN_LAYER_H

#include "case.h"

/* The driver's arguments: those of cvy_arg_t, then these. */
enum {
    ARG_PLAIN_WEIGHTS = CVY_ARG_SCRATCHPAD + 1, /* what packed weights are made from */
    ARG_OPERANDS,                               /* one for each post-op */
    ARG_COUNT = ARG_OPERANDS + CVY_MAX_POST_OPS,
};

typedef struct {
    cvy_conv_desc_t conv;
    cvy_attr_t attr; /* without the pointer to the post-ops, so that a layer can be copied */
    cvy_post_op_t post_ops[CVY_MAX_POST_OPS];
    cvy_md_t plain_weights;
    /* The two tensors whose elements are multiplied, and the one that takes the sums. */
    cvy_arg_t first, second, output;
} layer_t;

/* Fails with the reason to skip the case. */
bool layer_describe(layer_t *layer, const case_t *c);
/* The same sums with no bias and no epilogue, into f32 or s32. */
layer_t layer_without_epilogue(const layer_t *layer);

cvy_attr_t layer_attr(const layer_t *layer);
/* For src, weights, bias and dst. */
const cvy_md_t *layer_md(const layer_t *layer, int arg);
bool layer_writes(const layer_t *layer, int arg);
/* How many values a scale or zero-point argument has. */
int64_t layer_quant_count(const layer_t *layer, int arg);
/* The type that the first sum post-op reads dst as; CVY_UNDEF if there is none. */
cvy_dtype_t layer_sum_dtype(const layer_t *layer);
/* The bytes that must move once. A stride above the kernel's size skips pixels. */
double layer_traffic(const layer_t *layer, const shape_t *shape);

double md_elements(const cvy_md_t *md);

static inline bool md_equal(const cvy_md_t *a, const cvy_md_t *b)
{
    return __builtin_memcmp(a, b, sizeof *a) == 0;
}

static inline bool arg_is_scale(int arg)
{
    return arg >= CVY_ARG_SRC_SCALE && arg <= CVY_ARG_DST_SCALE;
}

static inline bool arg_is_quant(int arg)
{
    return arg >= CVY_ARG_SRC_SCALE && arg <= CVY_ARG_DST_ZERO_POINT;
}

/* For a scale or zero-point argument. */
static inline const quant_t *case_quant(const case_t *c, int arg)
{
    return arg_is_scale(arg) ? &c->scales[arg - CVY_ARG_SRC_SCALE]
                             : &c->zero_points[arg - CVY_ARG_SRC_ZERO_POINT];
}

/* These take src, weights or dst. */
static inline int tensor_of(cvy_arg_t arg)
{
    return arg == CVY_ARG_SRC ? SRC : arg == CVY_ARG_WEIGHTS ? WEI : DST;
}

static inline int scale_of(cvy_arg_t arg)
{
    return CVY_ARG_SRC_SCALE + tensor_of(arg);
}

static inline int zero_point_of(cvy_arg_t arg)
{
    return CVY_ARG_SRC_ZERO_POINT + tensor_of(arg);
}

#endif
