/* Activations of more than 2^31 elements.
 *
 * A small layer has five periods along its batch or its height, of which the middle three hold the
 * same data. The large one repeats that middle period, so each of its own must give what the small
 * one's third does. An index that wraps lands in the middle of a period, or on the wrong one. */
#include <stdlib.h>

#include "common/md.h"
#include "support/layer.h"

enum { PERIODS = 5, MIDDLE = 2, SAMPLES = 8, STAGING_BYTES = 8 << 20 };
enum { ROWS = 6, WIDTH = 37 }; /* of a period */
enum { ALONG_BATCH = 0, ALONG_HEIGHT = 2 };

typedef struct {
    cvy_prop_t prop;
    cvy_dtype_t dtype;
    cvy_layout_t layout;
    int along, kernel;
    int channels; /* 0 for as many as the engine can afford */
    bool depthwise;
} kind_t;

/* The CPU takes only the first by default. */
static const kind_t kinds[] = {
    {CVY_FORWARD, CVY_U8, CVY_CHANNELS_LAST, ALONG_HEIGHT, 3, 0, false},
    {CVY_FORWARD, CVY_U8, CVY_CHANNELS_FIRST, ALONG_HEIGHT, 1, 0, false},
    {CVY_FORWARD, CVY_U8, CVY_CHANNELS_LAST, ALONG_BATCH, 3, 0, true},
    {CVY_FORWARD, CVY_U8, CVY_CHANNELS_LAST, ALONG_HEIGHT, 1, 1, false}, /* so many pixels */
    {CVY_FORWARD, CVY_F16, CVY_CHANNELS_LAST, ALONG_BATCH, 3, 0, false},
    {CVY_FORWARD, CVY_F32, CVY_CHANNELS_LAST, ALONG_HEIGHT, 3, 0, false},
    {CVY_BACKWARD_DATA, CVY_BF16, CVY_CHANNELS_FIRST, ALONG_BATCH, 1, 0, false},
    {CVY_BACKWARD_WEIGHTS, CVY_BF16, CVY_CHANNELS_LAST, ALONG_BATCH, 1, 0, false},
    {CVY_BACKWARD_WEIGHTS, CVY_BF16, CVY_CHANNELS_LAST, ALONG_HEIGHT, 3, 0, true},
};

typedef struct {
    layer_t small, large;
    int64_t periods;     /* of the large one */
    int64_t lines;       /* runs of whole periods in an activation */
    size_t period_bytes; /* in one line */
    cvy_memory_t src, dst;
    result_t expected;
} pair_t;

static layer_t describe(const kind_t *kind, int64_t periods)
{
    const int64_t channels = kind->channels ? kind->channels : on_cpu() ? 16 : 64;
    layer_t layer = square_layer(1, channels, channels, WIDTH, kind->kernel);
    cvy_conv_desc_t *conv = &layer.conv;

    conv->prop = kind->prop;
    conv->algorithm = CVY_AUTO;
    conv->src.layout = kind->layout;
    conv->src.dims[ALONG_HEIGHT] = ROWS;
    conv->src.dims[kind->along] *= periods;
    conv->dst = conv->src;
    if (kind->depthwise)
        conv->weights =
            cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(channels, 1, 1, kind->kernel, kind->kernel));
    set_dtypes(&layer, kind->dtype, kind->dtype == CVY_U8 ? CVY_S8 : kind->dtype, kind->dtype);
    if (kind->prop == CVY_BACKWARD_WEIGHTS) {
        conv->weights.dtype = CVY_F32;
        conv->weights.layout = CVY_CHANNELS_LAST;
    }
    if (kind->dtype == CVY_U8) {
        layer.attr.weights_scale.dtype = CVY_F32;
        layer.attr.src_zero_point.dtype = layer.attr.dst_zero_point.dtype = CVY_U8;
    }
    return layer;
}

/* Gives the inner periods the middle one's values, times `factor`. */
static void repeat_middle(double *values, const cvy_md_t *md, int along, double factor)
{
    const int64_t lines = along == ALONG_BATCH ? 1 : md->dims[1];
    const int64_t period = cvy_md_elements(md) / lines / PERIODS;

    for (int64_t i = 0; values && i < lines * period; i++) {
        double *middle = values + (i / period * PERIODS + MIDDLE) * period + i % period;

        middle[-period] = middle[period] = *middle *= factor;
    }
}

static char *small_period(const pair_t *pair, const cvy_memory_t *small, int64_t line, int period)
{
    return (char *)small->handle + small->offset +
           (size_t)(line * PERIODS + period) * pair->period_bytes;
}

/* Where the large tensor has the small one's `period`, if `middle` stands for its third. */
static size_t large_period(const pair_t *pair, int64_t line, int period, int64_t middle)
{
    const int64_t at = period == MIDDLE  ? middle
                       : period < MIDDLE ? period
                                         : pair->periods - PERIODS + period;

    return (size_t)(line * pair->periods + at) * pair->period_bytes;
}

static void write_large(const pair_t *pair, const cvy_memory_t *large, const double *values)
{
    const size_t bytes = pair->period_bytes;
    const int64_t staged = STAGING_BYTES / (int64_t)bytes;
    char *staging = must_allocate(STAGING_BYTES);
    cvy_memory_t small;

    ASSERT_OK(upload(&host, &small, &pair->small.conv.src, values));
    for (int64_t line = 0; line < pair->lines; line++) {
        for (int64_t i = 0; i < staged; i++)
            memcpy(staging + (size_t)i * bytes, small_period(pair, &small, line, MIDDLE), bytes);
        for (int64_t at = 0; at < pair->periods; at += staged)
            ASSERT_OK(cvy_buffer_write(device.stream, large->handle,
                                       large_period(pair, line, MIDDLE, at), staging,
                                       (size_t)min64(staged, pair->periods - at) * bytes));
        for (int period = 0; period < PERIODS; period++)
            ASSERT_OK(cvy_buffer_write(device.stream, large->handle,
                                       large_period(pair, line, period, MIDDLE),
                                       small_period(pair, &small, line, period), bytes));
    }
    discard(&host, &small);
    free(staging);
}

/* Copies five periods between the large tensor and a small one. */
static void exchange(const pair_t *pair, const cvy_memory_t *large, const cvy_memory_t *small,
                     int64_t middle, bool reads)
{
    for (int64_t i = 0; i < pair->lines * PERIODS; i++) {
        const size_t offset = large_period(pair, i / PERIODS, (int)(i % PERIODS), middle);
        char *data = small_period(pair, small, i / PERIODS, (int)(i % PERIODS));

        ASSERT_OK(
            reads
                ? cvy_buffer_read(device.stream, large->handle, offset, data, pair->period_bytes)
                : cvy_buffer_write(device.stream, large->handle, offset, data, pair->period_bytes));
    }
}

static int64_t sampled_period(const pair_t *pair, int sample)
{
    return MIDDLE + (pair->periods - PERIODS) * sample / (SAMPLES - 1);
}

static void verify(const pair_t *pair, cvy_pd_t *pd)
{
    const cvy_prop_t prop = pair->large.conv.prop;
    const cvy_memory_t *written = prop == CVY_FORWARD ? &pair->dst : &pair->src;
    const int samples = prop == CVY_BACKWARD_WEIGHTS ? 0 : SAMPLES;
    buffers_t buffers = {.args = {.src = pair->src, .dst = pair->dst}};
    result_t found = {.md = {pair->expected.md[0]}};
    cvy_primitive_t *primitive = nullptr;
    cvy_memory_t small;

    ASSERT_OK(upload(&host, &small, &pair->small.conv.src, nullptr));
    for (int i = 0; i < samples; i++) /* poison, in place of the last implementation's result */
        exchange(pair, written, &small, sampled_period(pair, i), false);
    ASSERT_OK(upload_the_rest(&buffers, &device, &pair->large, pd));
    ASSERT_OK(cvy_primitive_create(&primitive, pd));
    ASSERT_OK(cvy_primitive_execute(primitive, device.stream, &buffers.args));
    for (int i = 0; i < max64(samples, 1); i++) {
        if (samples) {
            exchange(pair, written, &small, sampled_period(pair, i), true);
            found.values[0] = new_values(&small.md);
            ASSERT_OK(download(&host, &small, found.values[0]));
        } else {
            ASSERT_OK(download_result(&found, &device, &buffers, pd));
        }
        ck_assert_msg(judge_against(&pair->small, pd, &found, &pair->expected) == CVY_SUCCESS,
                      "%s, sample %d: %s", cvy_pd_name(pd), i, cvy_last_error());
        free(found.values[0]);
    }
    buffers.args.src.handle = buffers.args.dst.handle = nullptr;
    discard_buffers(&device, &buffers);
    discard(&host, &small);
    cvy_primitive_destroy(primitive);
}

/* The references would take minutes: the CPU runs its first implementation, and a GPU all others.
 */
static void verify_implementations(const pair_t *pair)
{
    const cvy_attr_t attr = attr_of(&pair->large);
    cvy_pd_iterator_t *iterator = nullptr;
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(cvy_pd_iterator_create(&iterator, device.engine, &pair->large.conv, &attr));
    ASSERT_OK(cvy_pd_iterator_next(iterator, &pd));
    do {
        verify(pair, pd);
        cvy_pd_destroy(pd);
        pd = nullptr;
    } while (!on_cpu() && cvy_pd_iterator_next(iterator, &pd) == CVY_SUCCESS &&
             strcmp(cvy_pd_name(pd), "ref") != 0);
    cvy_pd_destroy(pd);
    cvy_pd_iterator_destroy(iterator);
}

static void check_kind(const kind_t *kind)
{
    pair_t pair = {.small = describe(kind, PERIODS)};
    const cvy_md_t *md = &pair.small.conv.src;
    double **values = pair.small.values;

    pair.periods = (INT64_C(33) << 26) / (cvy_md_elements(md) / PERIODS); /* 3% beyond */
    pair.lines =
        kind->along == ALONG_HEIGHT && kind->layout == CVY_CHANNELS_FIRST ? md->dims[1] : 1;
    pair.period_bytes = cvy_md_size(md) / PERIODS / (size_t)pair.lines;
    pair.large = describe(kind, pair.periods);
    pair.src.md = pair.dst.md = pair.large.conv.src;

    const size_t bytes = cvy_md_size(&pair.src.md);
    const cvy_engine_info_t *info = cvy_engine_info(device.engine);

    if (bytes > info->max_buffer_bytes || bytes > info->memory_bytes / 5)
        return;
    ASSERT_OK(fill_layer(&pair.small, 1));
    repeat_middle(values[CVY_ARG_SRC], md, kind->along, 1);
    /* The weights' gradient then does not grow with the periods. */
    repeat_middle(values[CVY_ARG_DST], md, kind->along, kind->prop != CVY_BACKWARD_WEIGHTS);
    memcpy(pair.large.values, values, sizeof pair.large.values);
    ASSERT_OK(run_reference(&pair.expected, &pair.small));
    ASSERT_OK(cvy_buffer_create(&pair.src.handle, device.engine, bytes));
    ASSERT_OK(cvy_buffer_create(&pair.dst.handle, device.engine, bytes));
    if (values[CVY_ARG_SRC])
        write_large(&pair, &pair.src, values[CVY_ARG_SRC]);
    if (values[CVY_ARG_DST])
        write_large(&pair, &pair.dst, values[CVY_ARG_DST]);
    verify_implementations(&pair);
    discard(&device, &pair.src);
    discard(&device, &pair.dst);
    release_result(&pair.expected);
    release_layer(&pair.small);
}

START_TEST(activations_may_have_more_than_2_to_the_31_elements)
{
    const int count = on_cpu() && !is_full_run() ? 1 : COUNT_OF(kinds);

    if (compiles_slowly() || is_sanitized())
        return;
    for (int i = 0; i < count; i++)
        check_kind(&kinds[i]);
}

SUITE(large, activations_may_have_more_than_2_to_the_31_elements)
