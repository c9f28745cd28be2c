/* What the iterator yields, and what it says of the rest. */
#include "common/text.h"
#include "support/layer.h"

typedef struct {
    int accepted, declined;
    char last[CVY_NAME_BYTES];
} walk_t;

static walk_t walk(const layer_t *layer)
{
    const cvy_attr_t attr = attr_of(layer);
    cvy_pd_iterator_t *iterator = nullptr;
    cvy_pd_t *pd = nullptr;
    const char *name = nullptr;
    const char *reason = nullptr;
    walk_t seen = {};

    ASSERT_OK(cvy_pd_iterator_create(&iterator, device.engine, &layer->conv, &attr));
    for (; cvy_pd_iterator_next(iterator, &pd) == CVY_SUCCESS; seen.accepted++) {
        ck_assert_str_ne(cvy_pd_name(pd), seen.last);
        memcpy(seen.last, pd->name, sizeof seen.last);
        cvy_pd_destroy(pd);
    }
    ck_assert_int_eq(cvy_pd_iterator_next(iterator, &pd), CVY_ITERATOR_END);
    ck_assert_ptr_null(pd);
    for (; cvy_pd_iterator_declined(iterator, seen.declined, &name, &reason) == CVY_SUCCESS;
         seen.declined++)
        ck_assert_msg(*name && *reason, "\"%s\" declines for \"%s\"", name, reason);
    cvy_pd_iterator_destroy(iterator);
    return seen;
}

START_TEST(each_implementation_accepts_or_gives_a_reason_and_the_reference_is_last)
{
    const layer_t layer = square_layer(1, 32, 32, 14, 3);
    const walk_t seen = walk(&layer);
    int listed = 0;

    while (device.engine->ops->convolutions[listed])
        listed++;
    ck_assert_int_eq(seen.accepted + seen.declined, listed);
    ck_assert_str_eq(seen.last, "ref");
}

START_TEST(candidates_add_configurations_and_no_refusals)
{
    layer_t layer = square_layer(8, 64, 64, 28, 3);
    const walk_t one = walk(&layer);

    layer.attr.candidates = 3;

    const walk_t three = walk(&layer);

    ck_assert_int_ge(three.accepted, one.accepted + !on_cpu());
    ck_assert_int_le(three.accepted, 3 * one.accepted);
    ck_assert_int_eq(three.declined, one.declined);
}

START_TEST(with_no_implementation_the_message_has_the_reasons)
{
    layer_t layer = square_layer(1, 8, 8, 8, 1);
    cvy_pd_t *pd = nullptr;

    layer.conv.algorithm = CVY_WINOGRAD;
    ASSERT_FAILS(create_pd(&pd, &device, &layer), CVY_UNIMPLEMENTED, "ref: not Winograd");
}

START_TEST(any_activations_become_channels_last)
{
    layer_t layer = square_layer(2, 3, 4, 5, 1);
    cvy_pd_t *pd = nullptr;

    layer.conv.src.layout = layer.conv.dst.layout = CVY_ANY;
    ASSERT_OK(create_pd(&pd, &device, &layer));

    const cvy_md_t dst = cvy_pd_md(pd, CVY_ARG_DST);

    ck_assert_int_eq(dst.layout, CVY_STRIDED);
    ck_assert(memcmp(dst.strides, (int64_t[CVY_MAX_DIMS]){100, 1, 20, 4}, sizeof dst.strides) == 0);
    ck_assert_int_eq(cvy_pd_md(pd, CVY_ARG_BIAS).dtype, CVY_UNDEF);
    cvy_pd_destroy(pd);
}

static void append_line(void *context, const char *line)
{
    cvy_text_append(context, "%s\n", line);
}

/* What running the layer's first implementation reports. */
static cvy_text_t log_of(layer_t *layer, unsigned flags)
{
    cvy_text_t log = {};
    cvy_pd_t *pd = nullptr;
    result_t result;

    ASSERT_OK(fill_layer(layer, 1));
    append_line(&log, "");
    cvy_set_log(append_line, &log);
    cvy_set_verbose(flags);
    ASSERT_OK(create_pd(&pd, &device, layer));
    ASSERT_OK(run_layer(&result, &device, layer, pd));
    cvy_set_verbose(0);
    cvy_set_log(nullptr, nullptr);
    release_result(&result);
    release_layer(layer);
    cvy_pd_destroy(pd);
    return log;
}

#define ASSERT_HAS(log, words) ck_assert_msg(strstr((log).data, words), "no \"%s\"", words)

START_TEST(verbose_mode_shows_dispatch_nesting_and_executions)
{
    layer_t layer = square_layer(2, 32, 16, 6, 3);

    set_dtypes(&layer, CVY_U8, CVY_S8, CVY_S32);
    layer.attr.src_zero_point.dtype = CVY_S32;

    cvy_text_t log = log_of(&layer, 0);

    ck_assert_str_eq(log.data, "\n");
    cvy_text_release(&log);

    log = log_of(&layer, CVY_VERBOSE_DISPATCH);
    ASSERT_HAS(log, " accepts\n");
    ASSERT_HAS(log, " declines: ");
    ASSERT_HAS(log, "# convoy:   zp_precompute: ");
    cvy_text_release(&log);

    log = log_of(&layer, CVY_VERBOSE_PROFILE);
    ASSERT_HAS(log, "--dir=FWD_I --dt=u8:s8:s32 --stag=axb --wtag=any --dtag=axb "
                    "--attr-zero-points=src:common:1 "
                    "mb2_ic32oc16_ih6oh6kh3sh1dh0ph1_iw6ow6kw3sw1dw0pw1 # ");
    cvy_text_release(&log);
}

SUITE(iterator, each_implementation_accepts_or_gives_a_reason_and_the_reference_is_last,
      candidates_add_configurations_and_no_refusals,
      with_no_implementation_the_message_has_the_reasons, any_activations_become_channels_last,
      verbose_mode_shows_dispatch_nesting_and_executions)
