#include "common/activation.h"

#include "common/pd.h"

cvy_status_t cvy_resolve_activation(cvy_md_t *resolved, const cvy_md_t *md, const char *name,
                                    const cvy_engine_t *engine, int64_t groups)
{
    cvy_md_t chosen = *md;

    EXPECT(md->layout != CVY_PACKED, "%s.layout is CVY_PACKED, expected plain: only weights pack",
           name);
    if (md->layout == CVY_ANY)
        chosen.layout = CVY_CHANNELS_LAST;
    *resolved = cvy_md_resolve(&chosen, engine->ops->default_alignment);
    EXPECT(resolved->groups == 0 || resolved->groups == groups,
           "%s.groups is %" PRId64 ", expected 0 or the weights' %" PRId64, name, md->groups,
           groups);
    return CVY_SUCCESS;
}

cvy_activation_t cvy_activation(const cvy_md_t *md, int64_t groups)
{
    const int64_t channels = md->dims[1] / groups;
    cvy_activation_t a = {.dtype = md->dtype, .alignment = md->alignment};

    a.stride.batch = md->dims[0] > 1 ? md->strides[0] : 0;
    a.stride.channel = channels > 1 ? md->strides[1] : 1;
    if (groups == 1)
        a.stride.group = channels * a.stride.channel;
    else
        a.stride.group = md->groups > 1 ? md->group_stride : channels * md->strides[1];
    for (int d = 2; d < md->ndims; d++)
        a.stride.axis[d + 3 - md->ndims] = md->dims[d] > 1 ? md->strides[d] : 0;
    return a;
}

cvy_activation_t cvy_dense_activation(const cvy_problem_t *p, bool is_dst, cvy_dtype_t dtype,
                                      cvy_layout_t layout)
{
    cvy_md_t md = cvy_md(dtype, layout, CVY_DIMS(p->batch, p->groups * (is_dst ? p->oc : p->ic)));

    for (int axis = 0; axis < 3; axis++)
        md.dims[md.ndims++] = is_dst ? p->axis[axis].out : p->axis[axis].in;
    md = cvy_md_resolve(&md, CVY_SCRATCHPAD_ALIGNMENT);
    return cvy_activation(&md, p->groups);
}
