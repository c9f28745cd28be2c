/* The packed forms of weights. All are arrays of 32-bit units,
 *
 *   [block][panel][point][slice][depth][width]
 *
 * A block is one group, or several small ones side by side. Its output channels are cut into panels
 * of `width`, and its input channels into `depth` units. A slice is a tap, with one point; in a
 * Winograd form it is a small kernel, transformed. No form depends on batch, size or padding. */
#ifndef CVY_CPU_FORM_H
#define CVY_CPU_FORM_H

#include "cpu/isa.h"

typedef enum {
    CVY_FORM_GEMM = 1, /* a block's groups lie along its diagonal */
    CVY_FORM_LANEWISE, /* they share the depth of one group */
    CVY_FORM_DOTS,     /* a slice is [depth / lanes][width][lanes] */
    CVY_FORM_WINOGRAD,
} cvy_family_t;

/* A slice takes `taps` taps along an axis, `step` apart. */
typedef struct {
    int32_t taps, step;
} cvy_slicing_t;

typedef struct {
    /* What names the form. */
    cvy_family_t family;
    cvy_unit_t unit;
    int32_t width, block_groups;
    cvy_slicing_t slicing[3];

    /* What follows from that and the weights' dimensions. */
    int64_t blocks, panels, points, depth;
    int64_t ic, oc; /* in a block */
    cvy_shape_t slices;
    int64_t slice_bytes, point_bytes, panel_bytes;
} cvy_form_t;

/* Completes a form of which the family, unit, block_groups and any slicing are set. */
cvy_form_t cvy_form(const cvy_pd_t *pd, const cvy_problem_t *p, cvy_form_t form);

/* The form that `packing` names for `p`'s weights. Its family is 0 if it is none of this ISA's. */
cvy_form_t cvy_form_of(const cvy_pd_t *pd, const cvy_problem_t *p, const cvy_packing_t *packing);

cvy_status_t cvy_pd_use_form(cvy_pd_t *pd, const cvy_form_t *form);

/* Where a form of f32 has a weight of its first slice. */
int64_t cvy_form_offset(const cvy_pd_t *pd, const cvy_form_t *form, int64_t group, int64_t output,
                        int64_t input);

/* The direct algorithm has so few output channels that it puts the inputs in the lanes. */
static inline bool cvy_takes_dots(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;
    const int64_t depth =
        div_up(p->ic, is_int8(p->src.dtype) ? unit_channels(pd_isa(pd)->int8->unit) : 1);

    return p->flow == CVY_FLOW_FORWARD &&
           2 * p->oc * div_up(depth, pd_isa(pd)->kernels->lanes) <= depth &&
           depth * tap_count(p) >= 8 * p->oc;
}

static inline const cvy_transforms_t *form_transforms(const cvy_kernels_t *kernels,
                                                      const cvy_form_t *form)
{
    return form->unit == CVY_UNIT_S16 ? &kernels->integers : &kernels->floats;
}

/* The first taps of a slice. */
void cvy_slice_taps(const cvy_form_t *form, const cvy_problem_t *p, int64_t slice, int64_t taps[3]);

/* Calls `visit` with the place in the slice and the number in the kernel of each tap that a slice
 * has. It has fewer than the slicing says at the kernel's end. */
void cvy_slice_visit(const cvy_form_t *form, const cvy_problem_t *p, int64_t slice,
                     void (*visit)(void *context, int place, int64_t tap), void *context);

/* Bit i: a slice is zero at point i. The point at infinity takes the last tap along its axis alone,
 * so these are where the slice lacks that tap. */
uint64_t cvy_idle_points(const cvy_form_t *form, const cvy_problem_t *p, int64_t slice);

/* A slice's taps as a patch, in which place i is at data + i * bytes. */
cvy_patch_t cvy_slice_patch(const cvy_form_t *form, char *data, int64_t bytes);

static inline int slice_size(const cvy_form_t *form)
{
    return form->slicing[1].taps * form->slicing[2].taps;
}

/* A panel's output channels, counted through all the groups. */
static inline cvy_range_t panel_channels(const cvy_form_t *form, const cvy_problem_t *p,
                                         int64_t block, int64_t panel)
{
    const int64_t first = block * form->oc + panel * form->width;
    const int64_t end = min64((block + 1) * form->oc, p->groups * p->oc);

    return (cvy_range_t){first, min64(form->width, end - first)};
}

/* Takes the next panels off `rest`, which counts through all blocks: at most `limit`, and all of
 * one block. Returns false when there are none. */
static inline bool next_panels(const cvy_form_t *form, cvy_range_t *rest, int64_t limit,
                               int64_t *block, cvy_range_t *panels)
{
    if (rest->count <= 0)
        return false;
    *block = rest->first / form->panels;
    panels->first = rest->first % form->panels;
    panels->count = even_part(min64(rest->count, form->panels - panels->first), limit);
    *rest = (cvy_range_t){rest->first + panels->count, rest->count - panels->count};
    return true;
}

#endif
