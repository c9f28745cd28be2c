/* Creating a layer's primitives, as a host does. */
#include "serving.h"

cvy_pd_t *create_pd(const device_t *device, const layer_t *layer)
{
    cvy_attr_t attr = layer_attr(layer);
    cvy_pd_t *pd = nullptr;
    check(cvy_pd_create(&pd, device->engine, &layer->conv, &attr));
    return pd;
}

cvy_md_t form_without_hint(const device_t *device, const layer_t *layer)
{
    cvy_conv_desc_t conv = layer->conv;
    cvy_attr_t attr = layer_attr(layer);
    cvy_md_t form;
    for (int d = 0; d < conv.src.ndims; d++)
        if (d != 1)
            conv.src.dims[d] = conv.dst.dims[d] = 0;
    check(cvy_conv_weights_md(&form, device->engine, &conv, &attr));
    return form;
}

void create_candidate(candidate_t *candidate, const device_t *device, const layer_t *layer)
{
    *candidate = (candidate_t){.conv.pd = create_pd(device, layer)};
    cvy_md_t form = cvy_pd_md(candidate->conv.pd, CVY_ARG_WEIGHTS);
    if (form.layout != CVY_PACKED)
        return;
    candidate->packer = &candidate->own_packer;
    check(cvy_reorder_pd_create(&candidate->own_packer.pd, device->engine, &layer->plain_weights,
                                &form, nullptr));
}

void compile_candidate(candidate_t *candidate)
{
    check(cvy_primitive_create(&candidate->conv.primitive, candidate->conv.pd));
    if (candidate->packer)
        check(cvy_primitive_create(&candidate->own_packer.primitive, candidate->own_packer.pd));
}

void destroy_candidate(candidate_t *candidate)
{
    cvy_primitive_destroy(candidate->conv.primitive);
    cvy_primitive_destroy(candidate->own_packer.primitive);
    cvy_pd_destroy(candidate->conv.pd);
    cvy_pd_destroy(candidate->own_packer.pd);
}
