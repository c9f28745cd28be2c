/* Published outputs, on every implementation. */
#include <stdlib.h>

#include "golden.h"
#include "support/layer.h"

/* Where the element with logical index `i` lies in a dense tensor. */
static int64_t memory_index(const cvy_md_t *md, int64_t i)
{
    const cvy_md_t resolved = cvy_md_resolve(md, 1);

    return element_offset(&resolved, i);
}

static layer_t golden_layer(const golden_t *golden)
{
    layer_t layer = {
        .conv = {.src = cvy_md(CVY_F32, golden->layout, CVY_DIMS(golden->batch, golden->ic)),
                 .weights = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(golden->oc, golden->ic)),
                 .dst = cvy_md(CVY_F32, golden->layout, CVY_DIMS(golden->batch, golden->oc))}};
    cvy_conv_desc_t *conv = &layer.conv;

    for (int axis = 0; axis < golden->axes; axis++) {
        conv->src.dims[conv->src.ndims++] = golden->in;
        conv->weights.dims[conv->weights.ndims++] = golden->kernel;
        conv->dst.dims[conv->dst.ndims++] = golden->out;
        conv->strides[axis] = golden->stride;
        conv->dilations[axis] = golden->dilation;
        conv->pad_begin[axis] = conv->pad_end[axis] = golden->pad;
    }
    layer.values[CVY_ARG_SRC] = new_values(&conv->src);
    for (int64_t i = 0; i < cvy_md_elements(&conv->src); i++)
        layer.values[CVY_ARG_SRC][i] = (double)memory_index(&conv->src, i) * golden->src_step;
    layer.values[CVY_ARG_WEIGHTS] = new_values(&conv->weights);
    for (int64_t i = 0; i < cvy_md_elements(&conv->weights); i++)
        layer.values[CVY_ARG_WEIGHTS][i] = 0.5;
    return layer;
}

static cvy_status_t judge_golden(const layer_t *layer, const cvy_pd_t *, const result_t *found,
                                 const void *context)
{
    const golden_t *golden = context;
    const cvy_md_t *dst = &layer->conv.dst;
    double *expected = new_values(dst);

    for (int64_t i = 0; i < cvy_md_elements(dst); i++)
        expected[i] = golden->dst[memory_index(dst, i)];

    const cvy_status_t status = compare(dst, found->values[0], expected, 0, 1e-5);

    free(expected);
    return status;
}

START_TEST(every_implementation_gives_the_published_outputs)
{
    for (int i = 0; i < COUNT_OF(golden_cases); i++) {
        layer_t layer = golden_layer(&golden_cases[i]);

        ASSERT_OK(judge_all(&device, &layer, judge_golden, &golden_cases[i]));
        release_layer(&layer);
    }
}

SUITE(golden, every_implementation_gives_the_published_outputs)
