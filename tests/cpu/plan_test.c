/* What is chosen at creation: the ISA, the implementation and the scratchpad. */
#include <stdlib.h>

#include "shapes.h"

static void assert_selection(const char *expected)
{
    const device_t cpu = open_cpu(1);
    const char *selection = cvy_engine_info(cpu.engine)->selection;

    ck_assert_msg(strncmp(selection, expected, strlen(expected)) == 0, "\"%s\" is not \"%s\"",
                  selection, expected);
    close_cpu(cpu);
}

START_TEST(the_isa_is_capped_by_the_environment_or_a_call)
{
    const char *before = cvy_engine_info(device.engine)->selection;
    const char *variable = getenv("CONVOY_MAX_CPU_ISA");
    char *given = strdup(variable ? variable : "all");
    cvy_engine_t *engine = nullptr;

    setenv("CONVOY_MAX_CPU_ISA", "Generic", 1);
    assert_selection("generic: ");
    setenv("CONVOY_MAX_CPU_ISA", "sse9", 1);
    ASSERT_FAILS(cvy_engine_create(&engine, &(cvy_engine_desc_t){}), CVY_INVALID_ARGUMENT,
                 "CONVOY_MAX_CPU_ISA is \"sse9\", expected generic, ");
    ASSERT_FAILS(cvy_set_max_cpu_isa("sse9"), CVY_INVALID_ARGUMENT, "name is \"sse9\"");
    ASSERT_OK(cvy_set_max_cpu_isa("generic"));
    assert_selection("generic: ");
    ASSERT_OK(cvy_set_max_cpu_isa(given));
    assert_selection(before);
    free(given);
}

/* A level with bf16 products would itself pack these in pairs. */
START_TEST(small_bf16_groups_run_from_widened_weights)
{
    if (!strstr(cvy_engine_info(device.engine)->selection, "avx512_bf16: "))
        return;
    ASSERT_OK(cvy_set_max_cpu_isa("avx512"));

    const device_t widening = open_cpu(1);
    layer_t layer = shaped_layer((shape_t){2, 8, 2, 2, 9, 3, 1, 0}, CVY_FORWARD, CVY_DIRECT);
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(cvy_set_max_cpu_isa("avx512_bf16"));
    set_dtypes(&layer, CVY_BF16, CVY_BF16, CVY_F32);
    ASSERT_OK(create_pd(&pd, &widening, &layer));
    layer.conv.weights = cvy_pd_md(pd, CVY_ARG_WEIGHTS);
    cvy_pd_destroy(pd);
    close_cpu(widening);

    ASSERT_OK(fill_layer(&layer, 1));
    ASSERT_OK(verify_all(&device, &layer));
    release_layer(&layer);
}

static shape_t huge_shape(random_t *random)
{
    const int axes = ONE_OF(random, 1, 2, 2, 3);
    const bool grouped = percent(random, 30);

    return (shape_t){axes,
                     grouped ? ONE_OF(random, 32, 2048) : 1,
                     grouped ? ONE_OF(random, 1, 4, 32) : ONE_OF(random, 3, 64, 500, 4096),
                     grouped ? ONE_OF(random, 1, 4, 32) : ONE_OF(random, 3, 64, 500, 4096),
                     between(random, 1,
                             axes == 1   ? 10000000
                             : axes == 2 ? 5000
                                         : 300),
                     axes == 1 ? ONE_OF(random, 1, 3, 31, 512)
                               : ONE_OF(random, 1, 3, 3, 4, 5, 7, 13, 16),
                     ONE_OF(random, 1, 1, 1, 2, 4, 16),
                     ONE_OF(random, 0, 0, 0, 1, 11, 47, 200)};
}

static cvy_status_t plans_within_bounds(const device_t *on, uint64_t seed)
{
    random_t random = {seed};
    layer_t layer = shaped_layer(huge_shape(&random), (cvy_prop_t)(seed % 4 == 0), CVY_AUTO);
    const cvy_dtype_t dtype = (cvy_dtype_t)ONE_OF(&random, CVY_F32, CVY_F32, CVY_BF16, CVY_S8);
    const size_t limit = (size_t)cvy_engine_info(on->engine)->compute_units * 4000000;
    cvy_pd_t *pd = nullptr;

    set_dtypes(&layer, dtype, dtype, dtype);
    layer.conv.src.layout = layer.conv.dst.layout = (cvy_layout_t)between(&random, 0, 1);
    if (dtype == CVY_S8 && layer.conv.prop == CVY_FORWARD)
        layer.attr.src_zero_point.dtype = CVY_S32;
    TRY(create_pd(&pd, on, &layer));

    const cvy_md_t scratchpad = cvy_pd_md(pd, CVY_ARG_SCRATCHPAD);
    const bool bounded = cvy_md_size(&scratchpad) <= limit && strstr(cvy_pd_name(pd), "cpu:");

    cvy_set_error("%s takes %zu bytes", cvy_pd_name(pd), cvy_md_size(&scratchpad));
    cvy_pd_destroy(pd);
    return bounded ? CVY_SUCCESS : CVY_RUNTIME_ERROR;
}

START_TEST(any_size_has_a_tuned_implementation_within_four_megabytes_a_thread)
{
    check_property(plans_within_bounds, 100);
}

static bool uses_winograd(shape_t shape, cvy_prop_t prop, cvy_algorithm_t algorithm)
{
    const layer_t layer = shaped_layer(shape, prop, algorithm);
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(create_pd(&pd, &device, &layer));

    const bool uses = strstr(cvy_pd_name(pd), "winograd");

    cvy_pd_destroy(pd);
    return uses;
}

START_TEST(auto_takes_winograd_where_it_wins_and_direct_never_does)
{
    static const shape_t wins[] = {{2, 1, 128, 128, 56, 3, 1, 0},
                                   {2, 1, 256, 256, 65, 3, 1, 3},
                                   {1, 1, 256, 256, 4000, 7, 1, 0},
                                   {3, 1, 128, 128, 28, 3, 1, 0}};

    for (cvy_prop_t prop = CVY_FORWARD; prop <= CVY_BACKWARD_WEIGHTS; prop++) {
        for (int i = 0; i < COUNT_OF(wins); i++) {
            ck_assert(uses_winograd(wins[i], prop, CVY_AUTO));
            ck_assert(!uses_winograd(wins[i], prop, CVY_DIRECT));
        }
        ck_assert(!uses_winograd((shape_t){2, 1, 512, 512, 2, 3, 1, 0}, prop, CVY_AUTO));
    }
}

static cvy_pd_t *plan_channels_first(shape_t shape)
{
    layer_t layer = shaped_layer(shape, CVY_FORWARD, CVY_DIRECT);
    cvy_pd_t *pd = nullptr;

    layer.conv.src.layout = layer.conv.dst.layout = CVY_CHANNELS_FIRST;
    ASSERT_OK(create_pd(&pd, &device, &layer));
    return pd;
}

START_TEST(few_outputs_go_by_planes_with_the_weights_of_other_sizes)
{
    static const shape_t shapes[] = {
        {2, 1, 1, 1, 200, 7, 1, 0}, {2, 1, 3, 1, 200, 3, 1, 0}, {2, 2, 1, 1, 200, 5, 1, 0}};

    for (int i = 0; i < COUNT_OF(shapes); i++) {
        shape_t tiny = shapes[i];

        tiny.size = 1;

        cvy_pd_t *pds[] = {plan_channels_first(shapes[i]), plan_channels_first(tiny)};
        const cvy_md_t forms[] = {cvy_pd_md(pds[0], CVY_ARG_WEIGHTS),
                                  cvy_pd_md(pds[1], CVY_ARG_WEIGHTS)};

        ck_assert_msg(strstr(cvy_pd_name(pds[0]), "planar"), "%s", cvy_pd_name(pds[0]));
        ck_assert(!strstr(cvy_pd_name(pds[1]), "planar"));
        ck_assert_mem_eq(&forms[0].packing, &forms[1].packing, sizeof forms->packing);
        cvy_pd_destroy(pds[0]);
        cvy_pd_destroy(pds[1]);
    }
}

SUITE(plan, the_isa_is_capped_by_the_environment_or_a_call,
      small_bf16_groups_run_from_widened_weights,
      any_size_has_a_tuned_implementation_within_four_megabytes_a_thread,
      auto_takes_winograd_where_it_wins_and_direct_never_does,
      few_outputs_go_by_planes_with_the_weights_of_other_sizes)
