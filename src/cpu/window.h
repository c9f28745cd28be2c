/* The inputs of a box of outputs and a box of taps, as channels-last units. That is the tensor
 * itself where it has that form, and otherwise a copy in a task's scratch, small enough for the
 * cache. This is how every layout and type reaches the same kernels. */
#ifndef CVY_CPU_WINDOW_H
#define CVY_CPU_WINDOW_H

#include "cpu/tensor.h"

enum { CVY_ALIASING_PITCH = 512 }; /* pixels a multiple of this apart crowd a few sets of L1 */

typedef struct {
    cvy_unit_t unit;
    cvy_shape_t outputs, taps; /* the largest boxes */
    int64_t channels;          /* the most at a time */
    bool copies;               /* even where the tensor would do */
    int padded_axes;           /* from W outwards, whose padding has to be there, as zeros */
    bool parts_of_units;       /* the kernel reads no more of a unit than there is */
    bool dense;                /* nothing may lie between pixels */
} cvy_window_needs_t;

typedef struct {
    cvy_unit_t unit;
    int padded_axes;
    bool whole_rows; /* a copy has all of W and no more, so that its rows join into one run */
    int64_t bytes;   /* of a copy; 0 in place */
    cvy_steps_t steps;
    /* A copy has every `interval`-th input along an axis, `slot` bytes apart: in one band that all
     * taps share, or, where that would be larger, in a band for each tap. */
    struct {
        int64_t interval, slot;
        bool banded;
    } axis[3];
} cvy_window_t;

cvy_window_t cvy_window_plan(const cvy_tensor_t *tensor, const cvy_axis_t axis[3],
                             const cvy_window_needs_t *needs);

typedef struct {
    const cvy_kernels_t *kernels;
    const cvy_tensor_t *tensor;
    const cvy_axis_t *axis;
    const cvy_box_t *outputs, *taps;
    cvy_range_t channels;
    const int32_t *zero_points; /* see cvy_stage_fn */
    int64_t pair_step; /* unless 0, each s32 becomes two s16: itself, and the one this far on */
    char *scratch;
} cvy_view_t;

/* Returns where the first tap of the first output is, or would be if it is in the padding. */
const char *cvy_window_open(const cvy_window_t *window, const cvy_view_t *view);

#endif
