#include "cpu/form.h"

#include <string.h>

enum { VERSION = 1 };

/* A panel of one vector has more loads than multiplications. */
static int32_t panel_vectors(const cvy_kernels_t *kernels, const cvy_form_t *form, int64_t vectors)
{
    const int widest = widest_panel(kernels->panel_vectors);
    const int64_t usual = even_part(vectors, kernels->panel_vectors);
    const bool widens = form->unit == CVY_UNIT_F32 && usual < widest && vectors % usual == 1 &&
                        vectors % widest != 1;

    return (int32_t)(widens ? widest : usual);
}

cvy_form_t cvy_form(const cvy_pd_t *pd, const cvy_problem_t *p, cvy_form_t form)
{
    const cvy_kernels_t *kernels = pd_isa(pd)->kernels;
    const int lanes = form.family == CVY_FORM_DOTS ? 1 : kernels->lanes; /* columns in a vector */

    form.blocks = div_up(p->groups, form.block_groups);
    form.ic = form.family == CVY_FORM_LANEWISE ? p->ic : form.block_groups * p->ic;
    form.oc = form.block_groups * p->oc;
    form.width = panel_vectors(kernels, &form, div_up(form.oc, lanes)) * lanes;
    form.panels = div_up(form.oc, form.width);
    form.depth = div_up(form.ic, unit_channels(form.unit));
    form.points = form.slices.axis[0] = 1;
    for (int i = 0; i < 3; i++) {
        cvy_slicing_t *s = &form.slicing[i];
        const int64_t kernel = p->axis[i].kernel;

        if (s->taps <= 1)
            *s = (cvy_slicing_t){1, 1};
        form.slices.axis[i + 1] = min64(s->step, kernel) * div_up(div_up(kernel, s->step), s->taps);
        form.points *= s->taps > 1 ? CVY_POINTS : 1;
    }
    form.slice_bytes = round_up(form.depth, kernels->lanes / lanes) * form.width * CVY_UNIT_BYTES;
    form.point_bytes = shape_size(&form.slices) * form.slice_bytes;
    form.panel_bytes = form.points * form.point_bytes;
    return form;
}

static cvy_packing_t name_of(const cvy_pd_t *pd, const cvy_form_t *f)
{
    return (cvy_packing_t){.family = f->family,
                           .version = VERSION,
                           .blocks = {f->unit, f->block_groups, f->slicing[1].taps,
                                      f->slicing[1].step, f->slicing[2].taps, f->slicing[2].step,
                                      f->width, pd_isa(pd)->kernels->lanes},
                           .size = f->blocks * f->panels * f->panel_bytes};
}

cvy_form_t cvy_form_of(const cvy_pd_t *pd, const cvy_problem_t *p, const cvy_packing_t *packing)
{
    const int32_t *b = packing->blocks;

    if (packing->family < CVY_FORM_GEMM || packing->family > CVY_FORM_WINOGRAD ||
        packing->version != VERSION || b[1] < 1 || b[3] < 1 || b[5] < 1)
        return (cvy_form_t){};

    const cvy_form_t form = cvy_form(pd, p,
                                     (cvy_form_t){.family = packing->family,
                                                  .unit = b[0],
                                                  .block_groups = b[1],
                                                  .slicing = {{1, 1}, {b[2], b[3]}, {b[4], b[5]}}});

    return memcmp(name_of(pd, &form).blocks, b, sizeof packing->blocks) ? (cvy_form_t){} : form;
}

cvy_status_t cvy_pd_use_form(cvy_pd_t *pd, const cvy_form_t *form)
{
    return cvy_pd_use_packed_weights(pd, name_of(pd, form));
}

int64_t cvy_form_offset(const cvy_pd_t *pd, const cvy_form_t *form, int64_t group, int64_t output,
                        int64_t input)
{
    const int64_t lanes = form->family == CVY_FORM_DOTS ? pd_isa(pd)->kernels->lanes : 1;
    const int64_t column = group % form->block_groups * pd->problem.oc + output;
    const int64_t panel = group / form->block_groups * form->panels + column / form->width;
    const int64_t unit =
        (input / lanes * form->width + column % form->width) * lanes + input % lanes;

    return panel * form->panel_bytes + unit * CVY_UNIT_BYTES;
}

void cvy_slice_taps(const cvy_form_t *form, const cvy_problem_t *p, int64_t slice, int64_t taps[3])
{
    for (int i = 2; i >= 0; i--) {
        const int64_t count = form->slices.axis[i + 1], index = slice % count;
        const int64_t residues = min64(form->slicing[i].step, p->axis[i].kernel);

        taps[i] =
            index % residues + index / residues * form->slicing[i].taps * form->slicing[i].step;
        slice /= count;
    }
}

void cvy_slice_visit(const cvy_form_t *form, const cvy_problem_t *p, int64_t slice,
                     void (*visit)(void *context, int place, int64_t tap), void *context)
{
    const cvy_slicing_t h = form->slicing[1], w = form->slicing[2];
    const int64_t height = p->axis[1].kernel, width = p->axis[2].kernel;
    int64_t first[3];

    cvy_slice_taps(form, p, slice, first);
    for (int i = 0; i < h.taps; i++) {
        for (int j = 0; j < w.taps; j++) {
            const int64_t kh = first[1] + i * (int64_t)h.step, kw = first[2] + j * (int64_t)w.step;

            if (kh < height && kw < width)
                visit(context, i * w.taps + j, (first[0] * height + kh) * width + kw);
        }
    }
}

uint64_t cvy_idle_points(const cvy_form_t *form, const cvy_problem_t *p, int64_t slice)
{
    uint64_t idle = 0;
    int64_t first[3];

    cvy_slice_taps(form, p, slice, first);
    for (int i = 2, inner = 1; i > 0; inner *= form->slicing[i--].taps > 1 ? CVY_POINTS : 1) {
        const cvy_slicing_t s = form->slicing[i];

        if (first[i] + (s.taps - 1) * (int64_t)s.step < p->axis[i].kernel)
            continue;
        for (int point = 0; point < form->points; point++)
            idle |= (uint64_t)(point / inner % CVY_POINTS == CVY_POINTS - 1) << point;
    }
    return idle;
}

cvy_patch_t cvy_slice_patch(const cvy_form_t *form, char *data, int64_t bytes)
{
    const int h = form->slicing[1].taps, w = form->slicing[2].taps;

    return (cvy_patch_t){
        data, {w * bytes, bytes}, {h, w}, {(1U << h) - 1, (1U << w) - 1}, bytes / CVY_UNIT_BYTES};
}
