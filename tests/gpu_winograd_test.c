/* The GPU's Winograd: its error, its packed form, and when CVY_AUTO takes it. */
#include <math.h>

#include "support/layer.h"

static layer_t winograd_layer(int64_t batch, int64_t ic, int64_t oc, int64_t size)
{
    layer_t layer = square_layer(batch, ic, oc, size, 3);

    layer.conv.algorithm = CVY_WINOGRAD;
    return layer;
}

/* Replaces fill_layer's small integers, whose sums are exact, with floats in [-1, 1]. */
static void fill_uniformly(double *values, const cvy_md_t *md, random_t *random)
{
    for (int64_t i = cvy_md_elements(md) - 1; i >= 0; i--)
        values[i] = (double)between(random, -(1 << 23), 1 << 23) / (1 << 23);
}

static cvy_status_t judge_norm(const layer_t *, const cvy_pd_t *, const result_t *found,
                               const void *context)
{
    const double *expected = ((const result_t *)context)->values[0];
    double error = 0, norm = 0;

    for (int64_t i = cvy_md_elements(&found->md[0]) - 1; i >= 0; i--) {
        error = hypot(error, found->values[0][i] - expected[i]);
        norm = hypot(norm, expected[i]);
    }
    if (error <= 1e-5 * norm)
        return CVY_SUCCESS;
    return FAIL(CVY_RUNTIME_ERROR, "the error is %g of the norm", error / norm);
}

START_TEST(both_tiles_err_by_less_than_1e_5_of_the_norm_at_4096_channels)
{
    layer_t layer = winograd_layer(1, 4096, 8, 8);
    random_t random = {1};
    result_t expected;

    if (on_cpu())
        return;
    layer.attr.candidates = 6;
    ASSERT_OK(fill_layer(&layer, 1));
    fill_uniformly(layer.values[CVY_ARG_SRC], &layer.conv.src, &random);
    fill_uniformly(layer.values[CVY_ARG_WEIGHTS], &layer.conv.weights, &random);
    ASSERT_OK(run_reference(&expected, &layer));
    ASSERT_OK(judge_all(&device, &layer, judge_norm, &expected));
    release_result(&expected);
    release_layer(&layer);
}

/* Whether CVY_AUTO takes Winograd; `weights` becomes what it reads. */
static bool auto_takes_winograd(layer_t layer, cvy_md_t *weights)
{
    cvy_pd_t *pd = nullptr;

    layer.conv.algorithm = CVY_AUTO;
    ASSERT_OK(create_pd(&pd, &device, &layer));
    *weights = cvy_pd_md(pd, CVY_ARG_WEIGHTS);

    const bool taken = pd->impl->is_winograd;

    cvy_pd_destroy(pd);
    return taken;
}

START_TEST(auto_declines_few_channels_and_few_tiles)
{
    cvy_md_t weights;

    if (on_cpu())
        return;
    ck_assert(!auto_takes_winograd(winograd_layer(8, 3, 64, 224), &weights));
    ck_assert(!auto_takes_winograd(winograd_layer(1, 64, 64, 1), &weights));
}

START_TEST(weights_packed_for_a_large_input_serve_every_size)
{
    static const int64_t sizes[] = {1, 5, 1000};
    cvy_md_t packed, weights;

    if (on_cpu())
        return;
    ck_assert(auto_takes_winograd(winograd_layer(8, 64, 64, 56), &packed));
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        layer_t layer = winograd_layer(1 + i, 64, 64, sizes[i]);

        layer.conv.weights = packed;
        ck_assert(auto_takes_winograd(layer, &weights));
    }
}

SUITE(gpu_winograd, both_tiles_err_by_less_than_1e_5_of_the_norm_at_4096_channels,
      auto_declines_few_channels_and_few_tiles, weights_packed_for_a_large_input_serve_every_size)
