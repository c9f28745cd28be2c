/* Random problems on every implementation that the iterator yields. */
#include <math.h>

#include "support/random_layer.h"

static cvy_status_t verify_random(const device_t *on, random_t *random, cvy_conv_kind_t kind,
                                  cvy_prop_t prop, bool quantized)
{
    layer_t layer = random_layer(random, kind, prop, quantized);
    cvy_status_t status = fill_layer(&layer, random_bits(random));

    if (compiles_slowly())
        layer.attr.candidates = 0;
    if (status == CVY_SUCCESS)
        status = verify_all(on, &layer);
    release_layer(&layer);
    return status;
}

static cvy_status_t floating_forward(const device_t *on, uint64_t seed)
{
    return verify_random(on, &(random_t){seed}, CVY_CONVOLUTION, CVY_FORWARD, false);
}

static cvy_status_t quantized_forward(const device_t *on, uint64_t seed)
{
    return verify_random(on, &(random_t){~seed}, CVY_CONVOLUTION, CVY_FORWARD, true);
}

/* Backward-data and deconvolution, and now and then a deconvolution's backward-data. */
static cvy_status_t transposed(const device_t *on, uint64_t seed)
{
    random_t random = {seed << 16};
    const cvy_conv_kind_t kind = percent(&random, 60) ? CVY_DECONVOLUTION : CVY_CONVOLUTION;
    const bool backward = kind == CVY_CONVOLUTION || percent(&random, 15);
    const bool quantized = percent(&random, 35);

    return verify_random(on, &random, kind, backward ? CVY_BACKWARD_DATA : CVY_FORWARD, quantized);
}

static cvy_status_t backward_weights(const device_t *on, uint64_t seed)
{
    random_t random = {seed << 32};
    const cvy_conv_kind_t kind = percent(&random, 25) ? CVY_DECONVOLUTION : CVY_CONVOLUTION;

    return verify_random(on, &random, kind, CVY_BACKWARD_WEIGHTS, false);
}

START_TEST(floating_forward_equals_the_reference)
{
    check_property(floating_forward, 35);
}

START_TEST(quantized_forward_equals_the_reference)
{
    check_property(quantized_forward, 25);
}

START_TEST(transposed_equals_the_reference)
{
    check_property(transposed, 25);
}

START_TEST(backward_weights_equals_the_reference)
{
    check_property(backward_weights, 12);
}

/* ---- <conv(x, w), dy> = <x, backward_data(dy, w)> = <w, backward_weights(x, dy)> ---- */

typedef struct {
    const double *partner; /* what the result is multiplied with */
    double *product;       /* NaN until the first implementation has set it */
} identity_t;

static cvy_status_t judge_product(const layer_t *, const cvy_pd_t *, const result_t *found,
                                  const void *context)
{
    const identity_t *identity = context;
    double product = 0;

    for (int64_t i = cvy_md_elements(&found->md[0]) - 1; i >= 0; i--)
        product += found->values[0][i] * identity->partner[i];
    if (isnan(*identity->product))
        *identity->product = product;
    if (product == *identity->product)
        return CVY_SUCCESS;
    return FAIL(CVY_RUNTIME_ERROR, "the inner product is %.17g, expected %.17g", product,
                *identity->product);
}

static cvy_status_t adjoint(const device_t *on, uint64_t seed)
{
    static const cvy_arg_t written[] = {CVY_ARG_DST, CVY_ARG_SRC, CVY_ARG_WEIGHTS};
    random_t random = {seed << 48};
    layer_t layer = {.conv = random_geometry(&random, (cvy_conv_kind_t)(seed % 2))};
    double product = NAN;

    layer.conv.src.layout = layer.conv.dst.layout = (cvy_layout_t)(seed / 2 % 2);

    cvy_status_t status = fill_layer(&layer, seed);

    layer.conv.prop = CVY_BACKWARD_DATA;
    if (status == CVY_SUCCESS)
        status = fill_layer(&layer, ~seed); /* adds dy */
    for (int prop = 0; prop < COUNT_OF(written) && status == CVY_SUCCESS; prop++) {
        layer_t pass = layer;

        pass.conv.prop = (cvy_prop_t)prop;
        pass.values[written[prop]] = nullptr;
        status = judge_all(on, &pass, judge_product,
                           &(identity_t){layer.values[written[prop]], &product});
    }
    release_layer(&layer);
    return status;
}

START_TEST(the_three_directions_are_adjoint)
{
    check_property(adjoint, 6);
}

SUITE(property, floating_forward_equals_the_reference, quantized_forward_equals_the_reference,
      transposed_equals_the_reference, backward_weights_equals_the_reference,
      the_three_directions_are_adjoint)
