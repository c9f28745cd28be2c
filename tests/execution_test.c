/* The checks on an execution's arguments, and executions at the edges. */
#include <stdlib.h>

#include "common/overlap.h"
#include "support/prepared.h"
#include "support/random_layer.h"

/* Changes one thing in the valid arguments of `run`, and expects `words` in the refusal. */
#define REFUSED(change, words)                                                                     \
    do {                                                                                           \
        cvy_args_t args = run.buffers.args;                                                        \
        (void)(change);                                                                            \
        ASSERT_FAILS(execute(&run, &args), CVY_INVALID_ARGUMENT, words);                           \
    } while (0)

static layer_t with_residual(layer_t layer)
{
    layer.post_ops[0] = (cvy_post_op_t){.kind = CVY_ADD, .operand = layer.conv.dst};
    layer.attr.post_op_count = 1;
    return layer;
}

START_TEST(wrong_arguments_are_named)
{
    layer_t layer = with_residual(square_layer(2, 16, 16, 4, 3));
    prepared_t run;

    set_dtypes(&layer, CVY_U8, CVY_S8, CVY_F32);
    layer.conv.src.alignment = 16;
    layer.attr.weights_scale = (cvy_quant_t){.dtype = CVY_F32, .mask = 1};
    layer.attr.src_zero_point.dtype = CVY_U8;
    prepare(&run, layer);

    REFUSED(args.src = (cvy_memory_t){}, "src is missing");
    REFUSED(args.weights_scale = (cvy_memory_t){}, "weights_scale is missing");
    REFUSED(args.src_zero_point.handle = nullptr, "src_zero_point is missing");
    REFUSED(args.operands = nullptr, "operands[0] is missing");
    REFUSED(args.operands = &args.src, "operands[0].md.dtype is u8, expected f32");
    REFUSED(args.weights_scale.md.dims[0] = 1, "weights_scale.md.dims[0] is 1, expected 16");
    REFUSED(args.dst.md.dtype = CVY_S32, "dst.md.dtype is s32, expected f32");
    REFUSED(args.src.md.layout = CVY_CHANNELS_FIRST, "src.md.strides[1] is 16, expected 1");
    REFUSED(args.weights.md.layout = CVY_ANY, "weights.md.layout is CVY_ANY");
    REFUSED(args.weights.md.layout = CVY_CHANNELS_FIRST, "weights.md.layout is plain");
    REFUSED(args.weights.md.packing.version++, "weights.md.packing is another form");
    REFUSED(args.src.offset += 4, "src is aligned to 4 bytes, expected the 16");
    REFUSED(args.dst.handle = args.src.handle, "dst overlaps src");
    ASSERT_FAILS(cvy_primitive_execute(run.primitive, host.stream, &run.buffers.args),
                 CVY_INVALID_ARGUMENT, "another engine's");

    run.buffers.args.src.md.layout = CVY_CHANNELS_LAST; /* the same strides by another name */
    ASSERT_OK(execute(&run, &run.buffers.args));
    ASSERT_OK(check_result(&device, &run, &run.buffers));
    release_prepared(&run);
}

START_TEST(the_users_scratchpad_must_be_there_and_large_enough)
{
    layer_t layer = square_layer(1, 16, 16, 4, 3);
    prepared_t run;

    layer.conv.prop = CVY_BACKWARD_DATA; /* which packs plain weights into the scratchpad */
    layer.conv.weights.layout = CVY_CHANNELS_FIRST;
    layer.attr.user_scratchpad = 1;
    prepare(&run, layer);
    REFUSED(args.scratchpad.handle = nullptr, "scratchpad is missing");
    REFUSED(args.scratchpad.md.dims[0]--, "expected at least");
    REFUSED(args.src.handle = args.scratchpad.handle, "src overlaps scratchpad");
    release_prepared(&run);
}

START_TEST(dst_may_be_an_operand_but_not_part_of_one)
{
    prepared_t run;

    prepare(&run, with_residual(square_layer(2, 16, 16, 4, 3)));
    discard(&device, &run.buffers.args.dst);
    run.buffers.args.dst = run.buffers.operands[0];
    REFUSED(args.dst.offset += 64, "dst overlaps operands[0]");
    ASSERT_OK(execute(&run, &run.buffers.args));
    ASSERT_OK(check_result(&device, &run, &run.buffers));
    run.buffers.args.dst.handle = nullptr;
    release_prepared(&run);
}

START_TEST(channel_slices_of_one_buffer_run_unless_they_meet)
{
    const cvy_md_t whole = cvy_md(CVY_F32, CVY_CHANNELS_LAST, CVY_DIMS(1, 32, 4, 4));
    const int64_t half = cvy_md_elements(&whole) / 2;
    layer_t layer = square_layer(1, 16, 16, 4, 3);
    double *values = new_values(&whole);
    cvy_memory_t shared;
    prepared_t run;
    result_t expected;

    layer.conv.src = layer.conv.dst =
        cvy_md_strided(CVY_F32, CVY_DIMS(1, 16, 4, 4), CVY_DIMS(512, 1, 128, 32));
    prepare(&run, layer);
    memcpy(values, run.layer.values[CVY_ARG_SRC], (size_t)half * sizeof *values);
    ASSERT_OK(upload(&device, &shared, &whole, values));

    cvy_args_t args = run.buffers.args;

    args.src = (cvy_memory_t){layer.conv.src, shared.handle, shared.offset};
    args.dst = (cvy_memory_t){layer.conv.dst, shared.handle, shared.offset + 12 * sizeof(float)};
    ASSERT_FAILS(execute(&run, &args), CVY_INVALID_ARGUMENT, "dst overlaps src");
    args.dst.offset += 4 * sizeof(float);
    ASSERT_OK(execute(&run, &args));
    ASSERT_OK(download(&device, &shared, values));
    ASSERT_OK(run_reference(&expected, &run.layer));
    ASSERT_OK(compare(&layer.conv.src, values, run.layer.values[CVY_ARG_SRC], 0, 0));
    ASSERT_OK(compare(&layer.conv.dst, values + half, expected.values[0], 0, 0));
    release_result(&expected);
    discard(&device, &shared);
    release_prepared(&run);
    free(values);
}

/* Sets `bit` in each byte of a tensor. Tells if one then has both bits. */
static bool mark_bytes(uint8_t *bytes, const cvy_md_t *md, int bit)
{
    const int64_t size = (int64_t)cvy_dtype_size(md->dtype);
    bool shared = false;

    for (int64_t i = 0; i < cvy_md_elements(md) * size; i++) {
        uint8_t *byte = &bytes[element_offset(md, i / size) * size + i % size];

        *byte |= (uint8_t)bit;
        shared |= *byte == 3;
    }
    return shared;
}

START_TEST(overlap_agrees_with_marking_every_byte)
{
    random_t random = {1};
    int overlapping = 0;

    for (int i = 0; i < 20000; i++) {
        const int64_t distance = between(&random, -60, 60);
        uint8_t bytes[2048] = {};
        cvy_md_t md[2];

        for (int t = 0; t < 2; t++) {
            md[t] = (cvy_md_t){.dtype = (cvy_dtype_t)ONE_OF(&random, CVY_F32, CVY_F16, CVY_U8),
                               .layout = CVY_STRIDED,
                               .ndims = 3};
            for (int d = 0; d < 3; d++) {
                md[t].dims[d] = between(&random, 1, 4);
                md[t].strides[d] = between(&random, 0, 30);
            }
            md[t].groups = md[t].dims[1] == 4 ? 2 : 0;
            md[t].group_stride = between(&random, 0, 30);
            md[t] = cvy_md_resolve(&md[t], 1);
        }
        mark_bytes(bytes + 64 + distance, &md[0], 1);

        const bool expected = mark_bytes(bytes + 64, &md[1], 2);

        if (cvy_overlap(&md[0], &md[1], distance) != expected)
            ck_abort_msg("case %d should give %d", i, expected);
        overlapping += expected;
    }
    ck_assert(overlapping > 2000 && overlapping < 18000);
}

START_TEST(large_slices_of_different_sizes_are_told_apart)
{
    const cvy_md_t a = cvy_md_strided(CVY_U8, CVY_DIMS(64, 32, 999, 999),
                                      CVY_DIMS(999 * 999 * 64, 1, 999 * 64, 64));
    const cvy_md_t b = cvy_md_strided(CVY_U8, CVY_DIMS(64, 32, 997, 997),
                                      CVY_DIMS(997 * 997 * 64, 1, 997 * 64, 64));

    ck_assert(!cvy_overlap(&a, &b, 32));
    ck_assert(cvy_overlap(&a, &b, 31));
}

START_TEST(an_empty_batch_needs_no_buffers)
{
    prepared_t run;

    prepare(&run, square_layer(0, 16, 16, 4, 3));
    discard(&device, &run.buffers.args.src);
    discard(&device, &run.buffers.args.dst);
    ASSERT_OK(execute(&run, &run.buffers.args));
    release_prepared(&run);
}

START_TEST(an_empty_batch_has_gradients_of_zero)
{
    static const double zeros[4 * 3 * 3 * 3];
    layer_t layer = square_layer(0, 3, 4, 1 << 20, 3); /* too many pixels to walk through */
    result_t found = {};
    prepared_t run;

    layer.conv.prop = CVY_BACKWARD_WEIGHTS;
    layer.conv.bias = cvy_md(CVY_F32, CVY_ANY, CVY_DIMS(4));
    prepare(&run, layer);
    discard(&device, &run.buffers.args.src);
    discard(&device, &run.buffers.args.dst);
    ASSERT_OK(execute(&run, &run.buffers.args));
    ASSERT_OK(download_result(&found, &device, &run.buffers, run.pd));
    ASSERT_OK(compare(&found.md[0], found.values[0], zeros, 0, 0));
    ASSERT_OK(compare(&found.md[1], found.values[1], zeros, 0, 0));
    release_result(&found);
    release_prepared(&run);
}

static cvy_status_t judge_repeatable(const layer_t *layer, const cvy_pd_t *pd,
                                     const result_t *found, const void *context)
{
    result_t again;
    cvy_status_t status = run_layer(&again, context, layer, (cvy_pd_t *)pd);

    if (status == CVY_SUCCESS)
        status = compare(&found->md[0], again.values[0], found->values[0], 0, 0);
    release_result(&again);
    return status;
}

/* On data whose sums round, so that their order shows. */
static cvy_status_t is_repeatable(const device_t *on, uint64_t seed)
{
    random_t random = {seed};
    layer_t layer = random_layer(&random, CVY_CONVOLUTION, (cvy_prop_t)((seed + 1) % 3), false);
    cvy_status_t status = fill_layer(&layer, seed);
    const bool reads_src = layer.conv.prop != CVY_BACKWARD_DATA;

    layer.attr.candidates = 0;
    if (status == CVY_SUCCESS) {
        for (int64_t i = cvy_md_elements(reads_src ? &layer.conv.src : &layer.conv.dst); i-- > 0;)
            layer.values[reads_src ? CVY_ARG_SRC : CVY_ARG_DST][i] /=
                (double)between(&random, 1, 999);
        status = judge_all(on, &layer, judge_repeatable, on);
    }
    release_layer(&layer);
    return status;
}

START_TEST(two_runs_give_the_same_bits)
{
    check_property(is_repeatable, 5);
}

SUITE(execution, wrong_arguments_are_named, the_users_scratchpad_must_be_there_and_large_enough,
      dst_may_be_an_operand_but_not_part_of_one, channel_slices_of_one_buffer_run_unless_they_meet,
      overlap_agrees_with_marking_every_byte, large_slices_of_different_sizes_are_told_apart,
      an_empty_batch_needs_no_buffers, an_empty_batch_has_gradients_of_zero,
      two_runs_give_the_same_bits)
