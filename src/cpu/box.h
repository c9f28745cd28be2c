/* Boxes of positions. */
#ifndef CVY_CPU_BOX_H
#define CVY_CPU_BOX_H

#include "common/range.h"

/* The taps of output `o` that fall inside the input. */
static inline cvy_range_t taps_inside(const cvy_axis_t *a, int64_t o)
{
    return range_inside(o * a->stride - a->pad, a->spacing, a->kernel, a->in);
}

/* The inputs of a dense transposed convolution whose kernels cover some of `outputs`. */
static inline cvy_range_t inputs_reaching(const cvy_axis_t *a, cvy_range_t outputs)
{
    return range_inside(a->kernel - 1 - a->pad - outputs.first, a->stride, a->in,
                        outputs.count + a->kernel - 1);
}

/* Each output has the input at its own position, and no other. */
static inline bool is_pointwise(const cvy_problem_t *p)
{
    for (const cvy_axis_t *a = p->axis; a < p->axis + 3; a++)
        if (a->kernel > 1 || a->stride > 1 || a->pad != 0 || a->in != a->out)
            return false;
    return true;
}

enum { CVY_BOX_AXES = 4 }; /* the batch, then D, H and W */

typedef struct {
    cvy_range_t axis[CVY_BOX_AXES];
} cvy_box_t;

typedef struct {
    int64_t axis[CVY_BOX_AXES];
} cvy_shape_t;

static inline int64_t shape_size(const cvy_shape_t *s)
{
    return s->axis[0] * s->axis[1] * s->axis[2] * s->axis[3];
}

static inline int64_t box_size(const cvy_box_t *b)
{
    return b->axis[0].count * b->axis[1].count * b->axis[2].count * b->axis[3].count;
}

static inline cvy_box_t whole_box(const cvy_shape_t *shape)
{
    return (cvy_box_t){
        {{0, shape->axis[0]}, {0, shape->axis[1]}, {0, shape->axis[2]}, {0, shape->axis[3]}}};
}

static inline cvy_shape_t output_shape(const cvy_problem_t *p)
{
    return (cvy_shape_t){{p->batch, p->axis[0].out, p->axis[1].out, p->axis[2].out}};
}

/* The largest part of `shape` with at most `size` positions, filled from the innermost axis. */
cvy_shape_t cvy_shape_limit(const cvy_shape_t *shape, int64_t size);

/* The next box, no larger than `limit`, of the positions `rest` in row-major order. Takes it off
 * `rest`, and returns false when that was empty. */
bool cvy_next_box(cvy_box_t *box, cvy_range_t *rest, const cvy_shape_t *shape,
                  const cvy_shape_t *limit);

/* Steps `at`, which counts from the box's corner, along the axes up to `axis`. Returns false, with
 * `at` back at zero, after the last position. */
static inline bool box_step(const cvy_box_t *box, int64_t at[CVY_BOX_AXES], int axis)
{
    for (; axis >= 0; axis--) {
        if (++at[axis] < box->axis[axis].count)
            return true;
        at[axis] = 0;
    }
    return false;
}

/* The steps of a box whose positions lie `pitch` apart. */
static inline void dense_steps(const cvy_box_t *box, int64_t pitch, int64_t steps[CVY_BOX_AXES])
{
    for (int i = CVY_BOX_AXES - 1; i >= 0; pitch *= box->axis[i--].count)
        steps[i] = pitch;
}

static inline int64_t offset_at(const int64_t at[CVY_BOX_AXES], const int64_t step[CVY_BOX_AXES])
{
    return at[0] * step[0] + at[1] * step[1] + at[2] * step[2] + at[3] * step[3];
}

#endif
