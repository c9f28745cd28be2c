#include "common/weights.h"

#include <string.h>

#include "common/zero_points.h"

enum { TABLE_ALIGNMENT = 64 };

/* A promise below the default does not apply to packed weights, which have a buffer of their own.
 */
static int packed_alignment(const cvy_engine_t *engine, int promised)
{
    return (int)max64(max64(promised, engine->ops->default_alignment), sizeof(int32_t));
}

cvy_md_t cvy_resolve_weights(const cvy_md_t *md, const cvy_engine_t *engine)
{
    cvy_md_t resolved = cvy_md_resolve(md, engine->ops->default_alignment);

    if (md->layout == CVY_PACKED)
        resolved.alignment = packed_alignment(engine, resolved.alignment);
    return resolved;
}

void cvy_problem_set_weights(cvy_problem_t *p, const cvy_md_t *md, int axes, bool swapped)
{
    const int first = md->ndims - axes - 2;
    const int oc = first + swapped;
    const int ic = first + !swapped;
    cvy_weights_t *w = &p->weights;

    p->axes = axes;
    p->groups = first ? md->dims[0] : 1;
    p->oc = md->dims[oc];
    p->ic = md->dims[ic];
    *w = (cvy_weights_t){.dtype = md->dtype,
                         .alignment = md->alignment,
                         .layout = md->layout,
                         .swapped = swapped,
                         .packing = md->packing};
    w->stride.group = p->groups > 1 ? md->strides[0] : 0;
    w->stride.oc = p->oc > 1 ? md->strides[oc] : 1;
    w->stride.ic = p->ic > 1 ? md->strides[ic] : 1;
    for (int axis = 0; axis < 3; axis++) {
        const int d = md->ndims - 3 + axis;
        const int64_t kernel = axis < 3 - axes ? 1 : md->dims[d];

        p->axis[axis] =
            (cvy_axis_t){.in = 1, .out = 1, .kernel = kernel, .stride = 1, .spacing = 1};
        w->stride.axis[axis] = kernel > 1 ? md->strides[d] : 0;
    }
}

static void add_dimension(cvy_md_t *md, int64_t size, int64_t stride)
{
    md->strides[md->ndims] = md->layout == CVY_STRIDED ? stride : 0;
    md->dims[md->ndims++] = size;
}

cvy_md_t cvy_weights_md(const cvy_problem_t *p, bool grouped)
{
    const cvy_weights_t *w = &p->weights;
    cvy_md_t md = {.dtype = w->dtype, .layout = w->layout, .alignment = w->alignment};

    if (grouped)
        add_dimension(&md, p->groups, w->stride.group);
    if (w->swapped)
        add_dimension(&md, p->ic, w->stride.ic);
    add_dimension(&md, p->oc, w->stride.oc);
    if (!w->swapped)
        add_dimension(&md, p->ic, w->stride.ic);
    for (int axis = 3 - p->axes; axis < 3; axis++)
        add_dimension(&md, p->axis[axis].kernel, w->stride.axis[axis]);
    if (w->layout == CVY_PACKED)
        md.packing = w->packing;
    return md;
}

int64_t cvy_typical_size(int axes)
{
    /* The middle of a sequence model, an image classifier and a video classifier. */
    static const int64_t sizes[] = {512, 28, 14};

    return sizes[axes - 1];
}

cvy_problem_t cvy_pd_weights_to_pack(const cvy_pd_t *pd)
{
    const cvy_packing_t *form = &pd->reorder.dst.packing;
    cvy_problem_t p = {.batch = 1};

    cvy_problem_set_weights(&p, &pd->reorder.src, form->axes, form->swapped != 0);
    return p;
}

/* Fills in what the implementation leaves to the library. */
static cvy_packing_t complete_form(const cvy_problem_t *p, const cvy_packing_t *chosen)
{
    cvy_problem_t packed = *p;
    cvy_packing_t *form = &packed.weights.packing;

    packed.weights.layout = CVY_PACKED;
    *form = (cvy_packing_t){.family = chosen->family,
                            .version = chosen->version,
                            .axes = p->axes,
                            .swapped = p->weights.swapped,
                            .size = chosen->size};
    memcpy(form->blocks, chosen->blocks, sizeof form->blocks);
    /* In a composite form, whose family is negative, each part has its own table. */
    if (is_int8(p->weights.dtype) && form->family >= 0) {
        form->table = round_up(form->size, TABLE_ALIGNMENT);
        form->table_gap = (int32_t)(form->table - form->size);
        form->size = form->table + cvy_zp_table_bytes(p);
        for (int axis = 0; axis < 3; axis++)
            form->table_steps[axis] = (int32_t)cvy_tap_step(p, axis);
    }

    const cvy_md_t md = cvy_weights_md(&packed, true);

    form->check = cvy_packing_check(&md);
    return *form;
}

cvy_status_t cvy_pd_use_packed_weights(cvy_pd_t *pd, cvy_packing_t form)
{
    cvy_weights_t *w = &pd->problem.weights;

    form = complete_form(&pd->problem, &form);
    if (w->layout == CVY_PACKED) {
        /* The precompute convolution reads the weights of a problem of any stride, not its table.
         */
        if (pd->nested && w->packing.table != 0) {
            memcpy(form.table_steps, w->packing.table_steps, sizeof form.table_steps);
            form.check = w->packing.check;
        }
        REQUIRE(pd, w->packing.family != form.family || w->packing.version == form.version,
                "the weights are packed in version %d of the form, not %d", w->packing.version,
                form.version);
        REQUIRE(pd, memcmp(&w->packing, &form, sizeof form) == 0,
                "the weights are packed in another form");
        return CVY_SUCCESS;
    }
    if (w->layout == CVY_STRIDED) {
        pd->staging.wanted = true;
        pd->staging.given = *w;
        w->alignment = CVY_SCRATCHPAD_ALIGNMENT;
    }
    w->layout = CVY_PACKED;
    w->alignment = packed_alignment(pd->engine, w->alignment);
    w->packing = form;
    return CVY_SUCCESS;
}

void cvy_make_weights_dense(cvy_problem_t *p)
{
    cvy_weights_t *w = &p->weights;
    int64_t size = p->ic;

    w->layout = CVY_STRIDED;
    w->stride.ic = 1;
    for (int axis = 2; axis >= 0; axis--) {
        w->stride.axis[axis] = p->axis[axis].kernel > 1 ? size : 0;
        size *= p->axis[axis].kernel;
    }
    w->stride.oc = p->oc > 1 ? size : 1;
    w->stride.group = p->groups > 1 ? size * p->oc : 0;
}

cvy_status_t cvy_pd_use_strided_weights(cvy_pd_t *pd)
{
    REQUIRE(pd, pd->problem.weights.layout != CVY_PACKED, "the weights are packed");
    if (pd->problem.weights.layout == CVY_ANY)
        cvy_make_weights_dense(&pd->problem);
    return CVY_SUCCESS;
}

/* ---- Around an implementation ---- */

/* The problem with the weights that an execution is given. */
static cvy_problem_t as_given(const cvy_pd_t *pd)
{
    cvy_problem_t p = pd->problem;

    if (pd->staging.wanted)
        p.weights = pd->staging.given;
    return p;
}

static cvy_status_t nest_packing(cvy_pd_t *pd)
{
    const cvy_problem_t given = as_given(pd);
    cvy_reorder_problem_t reorder = {.src = cvy_weights_md(&given, true),
                                     .dst = cvy_weights_md(&pd->problem, true)};

    cvy_packing_drop_table(&reorder.dst.packing);
    pd->staging.offset = cvy_pd_reserve(pd, (size_t)reorder.dst.packing.size);
    pd->staging.child = pd->child_count;
    return cvy_pd_nest_reorder(pd, "weights_reorder", &reorder);
}

static cvy_status_t nest_zp_table(cvy_pd_t *pd)
{
    const cvy_problem_t given = as_given(pd);
    const cvy_quant_arg_t *zero_point = &given.src_zero_point;
    cvy_zp_config_t config = {.zero_point =
                                  zero_point->per_channel ? zero_point->dtype : CVY_UNDEF};

    if (given.weights.layout == CVY_PACKED && !zero_point->per_channel)
        return CVY_SUCCESS;
    for (int axis = 0; axis < 3; axis++)
        config.steps[axis] = cvy_tap_step(&given, axis);
    pd->zp.table = cvy_pd_reserve(pd, (size_t)cvy_zp_table_bytes(&given));
    return cvy_zp_nest(pd, &given, &config);
}

cvy_status_t cvy_conv_init(cvy_pd_t *pd)
{
    TRY(pd->impl->init(pd));
    if (pd->staging.wanted)
        TRY(nest_packing(pd));
    return pd->zp.wanted ? nest_zp_table(pd) : CVY_SUCCESS;
}

cvy_status_t cvy_conv_run(const cvy_primitive_t *primitive, cvy_exec_t *exec)
{
    const cvy_pd_t *pd = primitive->pd;

    if (pd->zp.computed) {
        exec->zp_table = cvy_place_after(exec->scratchpad, (int64_t)pd->zp.table);
        TRY(cvy_zp_compute(primitive, exec, exec->weights, exec->zp_table));
    } else if (pd->zp.wanted) {
        exec->zp_table = cvy_place_after(exec->weights, pd->problem.weights.packing.table);
    }
    if (pd->staging.wanted) {
        const cvy_place_t packed = cvy_place_after(exec->scratchpad, (int64_t)pd->staging.offset);

        TRY(cvy_run_reorder(primitive, pd->staging.child, exec, exec->weights, packed));
        exec->weights = packed;
    }
    return pd->impl->execute(primitive, exec);
}

void cvy_packing_drop_table(cvy_packing_t *form)
{
    if (form->table != 0)
        form->size = form->table - form->table_gap;
    form->table = 0;
}
