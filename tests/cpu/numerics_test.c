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

/* Each plane of `size` by `size` is the product of two random runs of signs, or else all alike. */
static void fill_extremes(double *values, int64_t count, int64_t size, const double ends[2],
                          random_t *random)
{
    for (int64_t first = 0; first < count; first += size * size) {
        const int64_t rows = random ? between(random, 0, 1 << size) : 0;
        const int64_t columns = random ? between(random, 0, 1 << size) : 0;

        for (int64_t i = 0; i < size * size; i++)
            values[first + i] = ends[(rows >> i / size ^ columns >> i % size) & 1];
    }
}

/* Signs drive the transforms to the ends of s16. Equal values drive the sums to the last that each
 * number of axes can give back, and just past. */
START_TEST(int8_winograd_is_exact_at_the_extremes)
{
    static const struct {
        int64_t channels, kernel;
        bool has_signs;
    } cases[] = {{600, 3, true},   {200, 2, true},   {200, 5, true},
                 {1827, 3, false}, {1828, 3, false}, {3655, 3, false}};
    random_t random = {3};

    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        const int64_t kernel = cases[i / 2].kernel, size = 10;
        random_t *signs = cases[i / 2].has_signs ? &random : nullptr;
        layer_t layer = shaped_layer((shape_t){2, 1, cases[i / 2].channels, 3, size, kernel, 1, 0},
                                     CVY_FORWARD, CVY_WINOGRAD);

        set_dtypes(&layer, i % 2 ? CVY_S8 : CVY_U8, CVY_S8, CVY_S32);
        ASSERT_OK(fill_layer(&layer, 1));
        fill_extremes(layer.values[CVY_ARG_SRC], cvy_md_elements(&layer.conv.src), size,
                      i % 2 ? (double[]){-128, 127} : (double[]){255, 0}, signs);
        fill_extremes(layer.values[CVY_ARG_WEIGHTS], cvy_md_elements(&layer.conv.weights), kernel,
                      (double[]){-128, 127}, signs);
        ASSERT_OK(verify_all(&device, &layer));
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

SUITE(numerics, winograd_is_within_1e_5_of_the_norm, int8_winograd_is_exact_at_the_extremes,
      conversions_equal_the_reference_over_the_whole_range)
