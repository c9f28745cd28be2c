/* Winograd's error, and the vector conversions. CK_VERBOSITY=verbose prints the errors. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "shapes.h"

static void fill_uniformly(layer_t *layer, cvy_arg_t arg, const cvy_md_t *md, random_t *random)
{
    for (int64_t i = 0; layer->values[arg] && i < cvy_md_elements(md); i++)
        layer->values[arg][i] = (double)between(random, -(1 << 23), 1 << 23) * 0x1p-23;
}

/* Against the reference, which sums in double. */
static cvy_status_t judge_norm(const layer_t *layer, const cvy_pd_t *pd, const result_t *found,
                               const void *context)
{
    const result_t *expected = context;
    const char *verbosity = getenv("CK_VERBOSITY");
    double error = 0, norm = 0;

    for (int64_t i = 0; i < cvy_md_elements(&found->md[0]); i++) {
        error += pow(found->values[0][i] - expected->values[0][i], 2);
        norm += pow(expected->values[0][i], 2);
    }
    error = sqrt(error / norm);
    if (verbosity && strcmp(verbosity, "verbose") == 0)
        printf("%-52s %4" PRId64 " channels  %.1e\n", cvy_pd_name(pd), layer->conv.src.dims[1],
               error);
    return error <= 1e-5 ? CVY_SUCCESS : FAIL(CVY_RUNTIME_ERROR, "the error is %g", error);
}

START_TEST(winograd_is_within_1e_5_of_the_norm)
{
    static const struct {
        shape_t shape;
        cvy_prop_t prop;
    } cases[] = {
        {{2, 1, 64, 16, 12, 3, 1, 0}, CVY_FORWARD},
        {{2, 1, 512, 8, 12, 3, 1, 0}, CVY_FORWARD},
        {{2, 1, 2048, 4, 12, 3, 1, 1}, CVY_FORWARD},
        {{2, 1, 512, 4, 15, 2, 1, 0}, CVY_FORWARD},
        {{2, 1, 512, 4, 9, 4, 1, 0}, CVY_FORWARD},
        {{2, 1, 512, 4, 8, 5, 1, 0}, CVY_FORWARD},
        {{2, 1, 512, 4, 20, 3, 2, 0}, CVY_FORWARD},
        {{1, 1, 48, 8, 200, 128, 1, 0}, CVY_FORWARD},
        {{3, 1, 256, 2, 8, 3, 1, 0}, CVY_FORWARD},
        {{2, 1, 8, 512, 12, 3, 1, 0}, CVY_BACKWARD_DATA},
        {{2, 1, 4, 4, 224, 3, 1, 0}, CVY_BACKWARD_WEIGHTS},
        {{2, 1, 4, 4, 100, 5, 1, 0}, CVY_BACKWARD_WEIGHTS},
        {{2, 1, 4, 4, 224, 3, 2, 0}, CVY_BACKWARD_WEIGHTS},
    };
    random_t random = {1};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        layer_t layer = shaped_layer(cases[i].shape, cases[i].prop, CVY_WINOGRAD);
        result_t expected;

        ASSERT_OK(fill_layer(&layer, 1));
        fill_uniformly(&layer, CVY_ARG_SRC, &layer.conv.src, &random);
        fill_uniformly(&layer, CVY_ARG_WEIGHTS, &layer.conv.weights, &random);
        fill_uniformly(&layer, CVY_ARG_DST, &layer.conv.dst, &random);
        ASSERT_OK(run_reference(&expected, &layer));
        ASSERT_OK(judge_all(&device, &layer, judge_norm, &expected));
        release_result(&expected);
        release_layer(&layer);
    }
}

/* A depthwise 1x1 of ones copies. The values cover every exponent, ties, subnormals, infinities
 * and NaN, each next to finite neighbours that it must not spoil. */
START_TEST(conversions_equal_the_reference_over_the_whole_range)
{
    static const cvy_dtype_t types[][2] = {{CVY_F32, CVY_F16}, {CVY_F32, CVY_BF16},
                                           {CVY_F16, CVY_F32}, {CVY_F32, CVY_S32},
                                           {CVY_F32, CVY_S8},  {CVY_F32, CVY_U8}};
    enum { CHANNELS = 21, PIXELS = 4000 };
    random_t random = {2};

    for (int i = 0; i < COUNT_OF(types); i++) {
        layer_t layer =
            shaped_layer((shape_t){1, CHANNELS, 1, 1, PIXELS, 1, 1, 0}, CVY_FORWARD, CVY_DIRECT);

        set_dtypes(&layer, types[i][0], types[i][0], types[i][1]);
        ASSERT_OK(fill_layer(&layer, 1));
        for (int c = 0; c < CHANNELS; c++)
            layer.values[CVY_ARG_WEIGHTS][c] = 1;
        for (int j = 0; j < CHANNELS * PIXELS; j++)
            layer.values[CVY_ARG_SRC][j] = j % 97 ? ldexp((double)between(&random, -8192, 8192),
                                                          (int)between(&random, -160, 120))
                                                  : NAN;
        ASSERT_OK(verify_all(&device, &layer));
        release_layer(&layer);
    }
}

SUITE(numerics, winograd_is_within_1e_5_of_the_norm,
      conversions_equal_the_reference_over_the_whole_range)
