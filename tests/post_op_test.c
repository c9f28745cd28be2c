/* Post-ops at the ends of their ranges, on every implementation. */
#include <math.h>

#include "support/layer.h"

enum { CHANNELS = 3 };

static cvy_status_t judge_values(const layer_t *, const cvy_pd_t *, const result_t *found,
                                 const void *context)
{
    return compare(&found->md[0], found->values[0], context, 1e-30, 1e-5);
}

/* The bias brings `x` to the layer's post-ops, as the weights are zero. */
static void assert_maps(layer_t layer, const double *x, const double *expected)
{
    layer.conv.bias = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(CHANNELS));
    layer.values[CVY_ARG_BIAS] = memcpy(new_values(&layer.conv.bias), x, CHANNELS * sizeof *x);
    layer.values[CVY_ARG_WEIGHTS] = new_values(&layer.conv.weights);
    ASSERT_OK(fill_layer(&layer, 1));
    ASSERT_OK(judge_all(&device, &layer, judge_values, expected));
    release_layer(&layer);
}

static layer_t layer_with(cvy_post_op_kind_t first, cvy_post_op_kind_t last)
{
    layer_t layer = square_layer(1, 4, CHANNELS, 1, 1);

    for (cvy_post_op_kind_t kind = first; kind <= last; kind++)
        layer.post_ops[layer.attr.post_op_count++] = (cvy_post_op_t){.kind = kind, .alpha = 1};
    return layer;
}

START_TEST(activations_do_not_overflow_on_the_way)
{
    static const double x[CHANNELS] = {-100, 100, 1};
    static const struct {
        cvy_post_op_kind_t kind;
        double expected[CHANNELS];
    } cases[] = {
        {CVY_MISH, {0, 100, 0.8650984}},
        {CVY_SOFT_RELU, {0, 100, 1.3132617}},
        {CVY_LOGISTIC, {0, 1, 0.7310586}},
        {CVY_SWISH, {0, 100, 0.7310586}},
        {CVY_GELU_TANH, {0, 100, 0.841192}},
        {CVY_TANH, {-1, 1, 0.7615942}},
        {CVY_ELU, {-1, 100, 1}},
    };

    for (int i = 0; i < (compiles_slowly() ? 1 : COUNT_OF(cases)); i++)
        assert_maps(layer_with(cases[i].kind, cases[i].kind), x, cases[i].expected);
}

START_TEST(nan_survives_every_eltwise)
{
    static const double nans[CHANNELS] = {NAN, NAN, NAN};

    if (compiles_slowly()) { /* all in one chain */
        assert_maps(layer_with(CVY_RELU, CVY_TANH), nans, nans);
        return;
    }
    for (cvy_post_op_kind_t kind = CVY_RELU; kind <= CVY_TANH; kind++) {
        layer_t layer = layer_with(kind, kind);

        layer.post_ops[0].alpha = kind == CVY_RELU ? 0 : -1;
        assert_maps(layer, nans, nans);
    }
}

START_TEST(nan_on_either_side_survives_min_and_max_and_becomes_an_integer_zero)
{
    static const double x[CHANNELS] = {NAN, 5, 7};
    static const double y[][CHANNELS] = {{1, NAN, 6}, {1, 1, 2}};
    static const double expected[][CHANNELS] = {{NAN, NAN, 6}, {0, 0, 6}};

    for (int integer = 0; integer < 2; integer++) {
        layer_t layer = layer_with(CVY_MIN, CVY_MAX);

        layer.conv.dst.dtype = integer ? CVY_S8 : CVY_F32;
        for (int i = 0; i < 2; i++) {
            layer.post_ops[i].operand =
                cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, CHANNELS, 1, 1));
            layer.operands[i] = memcpy(must_allocate(sizeof y[i]), y[i], sizeof y[i]);
        }
        assert_maps(layer, x, expected[integer]);
    }
}

SUITE(post_op, activations_do_not_overflow_on_the_way, nan_survives_every_eltwise,
      nan_on_either_side_survives_min_and_max_and_becomes_an_integer_zero)
