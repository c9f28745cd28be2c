/* The kernels that changing input sizes cost, on a fake device with an H100's traits. */
#include "fake_device.h"
#include "support.h"

enum { SIZES = 1000, MOST_KERNELS = 8 };

typedef struct {
    cvy_dtype_t dtype;
    cvy_layout_t layout;
    int64_t groups, ic, oc, kernel, stride;
} layer_t;

static cvy_engine_t *open_h100(void)
{
    fake.traits = (cvy_gpu_traits_t){.dialect = CVY_DIALECT_CUDA,
                                     .sm = 90,
                                     .units = 132,
                                     .max_threads = 1024,
                                     .max_shared_bytes = 227 << 10,
                                     .l2_bytes = 50 << 20};
    ASSERT_OK(cvy_set_cache_dir("", 0));
    return fake_open();
}

static cvy_pd_t *describe(cvy_engine_t *engine, layer_t l, int64_t in, int candidates)
{
    const int64_t pad = l.kernel / 2, out = (in - 1) / l.stride + 1;
    const cvy_conv_desc_t conv = {
        .src = cvy_md(l.dtype, l.layout, CVY_DIMS(1, l.groups * l.ic, in, in)),
        .weights = cvy_md(l.dtype == CVY_U8 ? CVY_S8 : l.dtype, CVY_ANY,
                          CVY_DIMS(l.groups, l.oc, l.ic, l.kernel, l.kernel)),
        .dst = cvy_md(l.dtype, l.layout, CVY_DIMS(1, l.groups * l.oc, out, out)),
        .strides = {l.stride, l.stride},
        .pad_begin = {pad, pad},
        .pad_end = {pad, pad},
    };
    const cvy_attr_t attr = {.src_zero_point.dtype = l.dtype == CVY_U8 ? CVY_S32 : CVY_UNDEF,
                             .candidates = candidates};
    cvy_pd_t *pd = nullptr;

    ASSERT_OK(cvy_pd_create(&pd, engine, &conv, &attr));
    return pd;
}

static void sweep(cvy_engine_t *engine, layer_t layer, int step)
{
    for (int i = 0; i < SIZES; i++) {
        cvy_pd_t *pd = describe(engine, layer, 8 + i * step % SIZES, 1);
        cvy_primitive_t *primitive = nullptr;

        ASSERT_OK(cvy_primitive_create(&primitive, pd));
        cvy_primitive_destroy(primitive);
        cvy_pd_destroy(pd);
    }
}

static const layer_t layers[] = {
    {CVY_F16, CVY_CHANNELS_LAST, 1, 64, 64, 3, 1},
    {CVY_F16, CVY_CHANNELS_LAST, 1, 512, 512, 3, 1},
    {CVY_F16, CVY_CHANNELS_LAST, 1, 256, 1024, 1, 1},
    {CVY_F16, CVY_CHANNELS_LAST, 96, 1, 1, 3, 1},
    {CVY_F16, CVY_CHANNELS_LAST, 96, 1, 1, 7, 1},
    {CVY_U8, CVY_CHANNELS_LAST, 1, 128, 128, 3, 2},
    {CVY_U8, CVY_CHANNELS_LAST, 1, 3, 64, 7, 2},
    {CVY_BF16, CVY_CHANNELS_FIRST, 1, 128, 128, 3, 1},
    {CVY_F32, CVY_CHANNELS_LAST, 1, 128, 128, 3, 1},
};

START_TEST(a_thousand_sizes_compile_few_kernels)
{
    const int steps[] = {1, SIZES - 1, 387}; /* upward, downward and scattered */

    for (int i = 0; i < COUNT_OF(layers) * COUNT_OF(steps); i++) {
        cvy_engine_t *engine = open_h100();

        sweep(engine, layers[i / COUNT_OF(steps)], steps[i % COUNT_OF(steps)]);
        ck_assert_msg(fake.builds <= MOST_KERNELS, "sweep %d compiled %d kernels", i, fake.builds);
        fake_close(engine);
    }
}

START_TEST(a_list_of_candidates_ignores_earlier_sizes)
{
    cvy_engine_t *engine = open_h100();
    cvy_pd_t *fresh[SIZES / 20];

    for (int i = 0; i < COUNT_OF(fresh); i++)
        fresh[i] = describe(engine, layers[0], 8 + 20 * i, 2);
    sweep(engine, layers[0], 1);
    for (int i = 0; i < COUNT_OF(fresh); i++) {
        cvy_pd_t *again = describe(engine, layers[0], 8 + 20 * i, 2);

        ck_assert_str_eq(cvy_pd_name(again), cvy_pd_name(fresh[i]));
        cvy_pd_destroy(again);
        cvy_pd_destroy(fresh[i]);
    }
    fake_close(engine);
}

TESTS(a_thousand_sizes_compile_few_kernels, a_list_of_candidates_ignores_earlier_sizes)
