/* The one form in which implementations see a convolution: validated, with three spatial axes
 * (D, H, W; missing ones lead and have size 1), and with groups and strides explicit. */
#ifndef CVY_COMMON_PROBLEM_H
#define CVY_COMMON_PROBLEM_H

#include "common/base.h"

/* Named for the data flow, so the six public kinds and directions need only three. `src` is always
 * read; `ic` counts its channels. With o and i positions in dst and src, and k a tap: */
typedef enum {
    /* dst[o] += src[i] * weights[k], i = o * stride + k * spacing - pad. Also a deconvolution's
     * backward-data. */
    CVY_FLOW_FORWARD,
    /* dst[o] += src[i] * weights[k], o = i * stride + k * spacing - pad. Backward-data and
     * deconvolution. */
    CVY_FLOW_TRANSPOSED,
    /* weights[k] += src[i] * dst[o], with i as in CVY_FLOW_FORWARD. */
    CVY_FLOW_WEIGHTS,
} cvy_flow_t;

typedef struct {
    int64_t in, out, kernel, stride;
    int64_t spacing; /* between taps: the dilation + 1 */
    int64_t pad;     /* at the beginning; negative in some stride phases */
} cvy_axis_t;

/* Strides are in elements. That of a dimension of size 1 is 0, except that `channel` is then 1 and
 * `group` is channels * channel, so that tests for contiguity need no special case. */
typedef struct {
    int64_t batch, group, channel, axis[3];
} cvy_strides_t;

typedef struct {
    cvy_dtype_t dtype;
    int alignment; /* promised, in bytes */
    cvy_strides_t stride;
} cvy_activation_t;

typedef struct {
    cvy_dtype_t dtype;
    int alignment;
    cvy_layout_t layout; /* CVY_STRIDED, CVY_PACKED or CVY_ANY */
    bool swapped;        /* ic is the descriptor's O, and oc its I */
    struct {
        int64_t group, oc, ic, axis[3];
    } stride;              /* CVY_STRIDED; oc and ic as this problem counts them */
    cvy_packing_t packing; /* CVY_PACKED */
} cvy_weights_t;

typedef struct {
    cvy_dtype_t dtype; /* CVY_UNDEF: none */
    bool per_channel;  /* indexed by group * channels + channel; output channels for weights */
    bool host_scalar;
} cvy_quant_arg_t;

typedef struct {
    cvy_post_op_kind_t kind;
    float alpha, beta, scale; /* a scale of 0 has become 1 */
    int32_t zero_point;
    /* Stride 0 wherever it is broadcast, channels included. For CVY_SUM, dst with its type. */
    cvy_activation_t operand;
} cvy_step_t;

typedef struct {
    cvy_flow_t flow;
    bool is_gradient; /* of either backward direction */
    cvy_algorithm_t algorithm;
    cvy_fpmath_t fpmath;
    int axes; /* as the user gave them */
    int64_t batch, groups;
    int64_t ic, oc; /* in one group */
    cvy_axis_t axis[3];
    cvy_activation_t src, dst;
    cvy_weights_t weights;
    cvy_dtype_t bias;   /* dense, indexed by group * oc + channel; CVY_UNDEF: none */
    bool bias_sums_src; /* CVY_FLOW_WEIGHTS of a deconvolution: its gradient sums src, not dst */
    cvy_quant_arg_t src_scale, weights_scale, dst_scale;
    cvy_quant_arg_t src_zero_point, weights_zero_point, dst_zero_point;
    int step_count;
    const cvy_step_t *steps; /* the post-ops */
} cvy_problem_t;

static inline int64_t tap_count(const cvy_problem_t *p)
{
    return p->axis[0].kernel * p->axis[1].kernel * p->axis[2].kernel;
}

/* The distance between the taps that meet in one output. */
static inline int64_t cvy_tap_step(const cvy_problem_t *p, int axis)
{
    const cvy_axis_t *a = &p->axis[axis];

    return p->flow == CVY_FLOW_TRANSPOSED ? a->stride / gcd64(a->stride, a->spacing) : 1;
}

/* Whether an int8 sum goes to dst as it is, never through f32. */
static inline bool cvy_stores_accumulator(const cvy_problem_t *p)
{
    return is_int8(p->src.dtype) && p->dst.dtype == CVY_S32 && !p->bias && !p->step_count &&
           !p->src_scale.dtype && !p->weights_scale.dtype && !p->dst_scale.dtype &&
           !p->dst_zero_point.dtype;
}

/* Positions in dst, over the whole batch. */
static inline int64_t pixel_count(const cvy_problem_t *p)
{
    return p->batch * p->axis[0].out * p->axis[1].out * p->axis[2].out;
}

#endif
