/* What the forward and backward-weights drivers of depthwise and small groups share. */
#ifndef CVY_CPU_LANEWISE_H
#define CVY_CPU_LANEWISE_H

#include "cpu/form.h"
#include "cpu/window.h"

enum { CVY_LANEWISE_CHANNELS = 256 }; /* the most in a chunk, on either side */

typedef struct {
    cvy_form_t form;
    cvy_shape_t box;
    int64_t chunk; /* blocks that a kernel takes at a time */
    bool dst_in_place, prefetches;
    cvy_window_t window;
    cvy_box_t taps; /* all of them */
} cvy_lanewise_plan_t;

/* Several groups fit in a vector. */
bool cvy_lanewise_takes(const cvy_pd_t *pd);
cvy_form_t cvy_lanewise_form(const cvy_pd_t *pd);

cvy_status_t cvy_lanewise_plan(cvy_pd_t *pd, cvy_lanewise_plan_t *plan);

static inline cvy_range_t lanewise_groups(const cvy_lanewise_plan_t *plan, const cvy_problem_t *p,
                                          cvy_range_t blocks)
{
    return range_from((cvy_range_t){0, p->groups}, blocks.first * plan->form.block_groups,
                      blocks.count * plan->form.block_groups);
}

/* Opens the window of a box and some blocks, and describes them to a kernel but for dst and the
 * weights. */
cvy_lanewise_t cvy_lanewise_open(const cvy_pd_t *pd, const cvy_lanewise_plan_t *plan,
                                 const cvy_tensor_t *src, const cvy_box_t *box, cvy_range_t blocks,
                                 cvy_zero_points_t zero_points, char *scratch);

#endif
