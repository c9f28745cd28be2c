/* Floating convolutions with so few output channels that pixels fill the lanes better.
 *
 * Each input channel's window is copied as a plane with its padding. The sums are laid out as the
 * plane is, so a box is one run of vectors, in which the lanes between two rows go to waste. It
 * reads the weights in the form of the implementation that takes the other sizes. */
#ifndef CVY_CPU_PLANAR_H
#define CVY_CPU_PLANAR_H

#include "cpu/form.h"
#include "cpu/split.h"
#include "cpu/window.h"

typedef struct {
    cvy_form_t form;
    cvy_shape_t box;
    cvy_window_t window;
    int64_t channels;          /* of a pass */
    int64_t plane, sums_plane; /* bytes */
    cvy_split_t split;         /* pixels by groups */
    cvy_scratch_t scratch;
    struct {
        size_t taps, planes, sums, outputs;
    } at;
} cvy_planar_plan_t;

/* From a box's first output to the end of its last. */
static inline int64_t run_bytes(const cvy_window_t *window, const cvy_box_t *box)
{
    int64_t bytes = CVY_UNIT_BYTES;

    for (int i = 0; i < CVY_BOX_AXES; i++)
        bytes += (box->axis[i].count - 1) * window->steps.output[i];
    return bytes;
}

/* The implementation's init. */
cvy_status_t cvy_plan_planar(cvy_pd_t *pd);

#endif
