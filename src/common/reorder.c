/* Validates a reorder, and surrounds an implementation that packs with what all of them need. */
#include "common/attr.h"
#include "common/weights.h"
#include "common/zero_points.h"

static cvy_status_t check_reorder(const cvy_md_t *src, const cvy_md_t *dst)
{
    TRY(cvy_md_check(src, "src"));
    TRY(cvy_md_check(dst, "dst"));
    EXPECT(src->layout != CVY_ANY && dst->layout != CVY_ANY,
           "%s.layout is CVY_ANY, expected a definite layout, such as cvy_pd_md gives",
           src->layout == CVY_ANY ? "src" : "dst");
    EXPECT(dst->ndims == src->ndims, "dst.ndims is %d, expected src's %d", dst->ndims, src->ndims);
    for (int d = 0; d < src->ndims; d++)
        EXPECT(dst->dims[d] == src->dims[d], "dst.dims[%d] is %" PRId64 ", expected src's %" PRId64,
               d, dst->dims[d], src->dims[d]);
    if (src->layout == CVY_PACKED)
        return FAIL(CVY_UNIMPLEMENTED,
                    "src.layout is CVY_PACKED, expected plain: packing is one-way");
    return CVY_SUCCESS;
}

cvy_status_t cvy_reorder_request(cvy_pd_t **request, cvy_engine_t *engine, const cvy_md_t *src,
                                 const cvy_md_t *dst, const cvy_attr_t *attr)
{
    EXPECT_GIVEN(engine);
    EXPECT_GIVEN(src);
    EXPECT_GIVEN(dst);
    TRY(check_reorder(src, dst));
    TRY(cvy_attr_check(&attr));
    if (attr->post_op_count > 0)
        return FAIL(CVY_UNIMPLEMENTED, "attr.post_op_count is %d, expected 0 in a reorder",
                    attr->post_op_count);
    TRY(cvy_request_create(request, engine, 0));

    cvy_pd_t *pd = *request;
    cvy_md_t *md = pd->signature->md;

    md[CVY_ARG_SRC] = cvy_md_resolve(src, engine->ops->default_alignment);
    md[CVY_ARG_DST] = cvy_resolve_weights(dst, engine);
    pd->signature->written = CVY_ARG_DST;
    pd->is_reorder = true;
    pd->is_empty = cvy_md_elements(src) == 0;
    pd->reorder = (cvy_reorder_problem_t){.src = md[CVY_ARG_SRC],
                                          .dst = md[CVY_ARG_DST],
                                          .src_scale = attr->src_scale,
                                          .dst_scale = attr->dst_scale,
                                          .src_zero_point = attr->src_zero_point,
                                          .dst_zero_point = attr->dst_zero_point};
    for (int d = 0; d < src->ndims; d++) /* so that no implementation divides by zero */
        pd->reorder.src.dims[d] = pd->reorder.dst.dims[d] = max64(src->dims[d], 1);
    if (pd->is_empty)
        pd->reorder.src.groups = pd->reorder.dst.groups = 0;
    TRY(cvy_md_check_writable(&md[CVY_ARG_DST], "dst"));
    return cvy_attr_sign(pd->signature, attr);
}

/* Whether src is more than a packer has to handle. */
static bool needs_staging(const cvy_reorder_problem_t *r)
{
    for (int d = 0; d < r->src.ndims; d++) {
        if (r->src.strides[d] < 0)
            return true;
    }
    return r->src.dtype != r->dst.dtype || r->src.groups > 1 || r->src_scale.dtype != CVY_UNDEF ||
           r->dst_scale.dtype != CVY_UNDEF || r->src_zero_point.dtype != CVY_UNDEF ||
           r->dst_zero_point.dtype != CVY_UNDEF;
}

cvy_status_t cvy_reorder_init(cvy_pd_t *pd)
{
    if (pd->reorder.dst.layout != CVY_PACKED)
        return pd->impl->init(pd);

    const cvy_packing_t form = pd->reorder.dst.packing;
    cvy_reorder_problem_t plain = pd->reorder;

    pd->staging.wanted = needs_staging(&plain);
    if (pd->staging.wanted) {
        plain.dst = cvy_md_dense(&plain.src, plain.dst.dtype);
        pd->reorder = (cvy_reorder_problem_t){.src = plain.dst, .dst = pd->reorder.dst};
    }
    cvy_packing_drop_table(&pd->reorder.dst.packing);
    TRY(pd->impl->init(pd));
    if (pd->staging.wanted) {
        pd->staging.offset = cvy_pd_reserve(pd, (size_t)cvy_md_span(&plain.dst));
        pd->staging.child = pd->child_count;
        TRY(cvy_pd_nest_reorder(pd, "staging_reorder", &plain));
    }
    if (form.table == 0)
        return CVY_SUCCESS;

    const cvy_problem_t weights = cvy_pd_weights_to_pack(pd);
    const cvy_zp_config_t config = {
        .steps = {form.table_steps[0], form.table_steps[1], form.table_steps[2]},
        .gap = form.table_gap};

    pd->zp.table = (size_t)(form.table - form.table_gap);
    return cvy_zp_nest(pd, &weights, &config);
}

cvy_status_t cvy_reorder_run(const cvy_primitive_t *primitive, cvy_exec_t *exec)
{
    const cvy_pd_t *pd = primitive->pd;

    if (pd->staging.wanted) {
        cvy_exec_t plain = *exec;

        exec->src = plain.dst = cvy_place_after(exec->scratchpad, (int64_t)pd->staging.offset);
        TRY(cvy_run_child(primitive, pd->staging.child, exec, &plain));
    }
    TRY(pd->impl->execute(primitive, exec));
    if (!pd->zp.computed)
        return CVY_SUCCESS;
    return cvy_zp_compute(primitive, exec, exec->src,
                          cvy_place_after(exec->dst, (int64_t)pd->zp.table));
}
