/* From words to cases: problems, options, batch files and Composable Kernel's form. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "driver.h"
#include "shape.h"
#include "tag.h"

#define TINY "mb1ic2oc2iw3kw1"

/* Each axis as input, output, begin padding and end padding. */
static const struct {
    bool deconv;
    const char *problem, *sizes;
} shapes[] = {
    {false, "ic1oc1iw10kw3", "10 8 0 0;"},
    {false, "ic3oc64_ih224kh7sh2ph3", "224 112 3 2;224 112 3 2;"},
    {false, "ic1oc1id5kd3pd1", "5 5 1 1;5 5 1 1;5 5 1 1;"},
    {false, "ic1oc1ih8oh4kh3sh2", "8 4 0 1;8 4 0 1;"},
    {false, "ic1oc1iw9ow9kw3dw2", "9 9 3 3;"},
    {false, "ic1oc1iw12ow3kw3sw2pw0", "12 3 0 -5;"},
    {false, "ic1oc1iw8ow4kw1sw2", "8 4 0 -1;"},
    {false, "ic1oc1pd0sh1dh0iw4kw2", "4 3 0 0;"},
    {false, "IC1OC1_IW7KW2_IH5KH1", "5 5 0 0;7 6 0 0;"},
    {false, "ic1oc1iw7ow0kw1kw3", "7 5 0 0;"},
    {true, "ic1oc1iw5kw4sw2pw1", "5 10 1 1;"},
    {true, "ic1oc1iw5ow10kw3sw2pw1", "5 10 1 0;"},
    {true, "ic1oc1iw5ow7kw3sw2", "5 7 2 2;"},
};

START_TEST(missing_sizes_follow_from_the_rest)
{
    shape_t shape;
    ck_assert(shape_parse(&shape, shapes[_i].problem, shapes[_i].deconv));
    text_t sizes = {};
    for (const axis_t *axis = shape.axis + 3 - shape.axes; axis < shape.axis + 3; axis++)
        text_add(&sizes, "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 ";", axis->in, axis->out,
                 axis->pad_begin, axis->pad_end);
    ck_assert_str_eq(text_string(&sizes), shapes[_i].sizes);
    ck_assert_int_eq(shape.batch, 2);
    text_free(&sizes);
}
END_TEST

static const struct {
    const char *suffix, *name;
    int count;
} names[] = {
    {"n", "", 1},
    {"na*b", "a*b", 1},
    {"nlayer7*12", "layer7*12", 12},
    {"_n\"a b*3\"", "a b*3", 3},
    {"_n\"a b\"*3", "a b*3", 3},
};

START_TEST(a_name_may_end_in_a_count)
{
    text_t word = {};
    text_add(&word, TINY "%s", names[_i].suffix);
    shape_t shape;
    ck_assert(shape_parse(&shape, word.chars, false));
    ck_assert_str_eq(shape.name, names[_i].name);
    ck_assert_int_eq(shape.count, names[_i].count);
    text_free(&word);
}
END_TEST

START_TEST(a_long_name_is_cut_short_and_keeps_its_count)
{
    text_t word = {};
    text_add(&word, TINY "n\"%05000d*4\"", 0);
    shape_t shape;
    ck_assert(shape_parse(&shape, word.chars, false));
    ck_assert_uint_eq(strlen(shape.name), MAX_PROBLEM_CHARS - 1);
    ck_assert_int_eq(shape.count, 4);
    text_free(&word);
}
END_TEST

static const struct {
    const char *tag;
    cvy_dims_t dims;
    int64_t strides[CVY_MAX_DIMS], group_stride;
} tags[] = {
    {"abx", {4, {2, 6, 5, 7}}, {210, 35, 7, 1}, 0},
    {"axb", {4, {2, 6, 5, 7}}, {210, 1, 42, 6}, 0},
    {"nhwc", {4, {2, 6, 5, 7}}, {210, 1, 42, 6}, 0},
    {"acdb", {4, {2, 6, 5, 7}}, {210, 1, 42, 6}, 0},
    {"xba", {4, {2, 6, 5, 7}}, {1, 2, 84, 12}, 0},
    {"hwio", {4, {2, 6, 5, 7}}, {1, 2, 84, 12}, 0},
    {"gnxc", {4, {2, 6, 5, 7}}, {70, 1, 14, 2}, 140},
    {"gncx", {4, {2, 6, 5, 7}}, {70, 35, 7, 1}, 140},
    {"xcba", {5, {3, 2, 6, 5, 7}}, {1, 3, 6, 252, 36}, 0},
    {"hwigo", {5, {3, 2, 6, 5, 7}}, {2, 1, 6, 252, 36}, 0},
    {"ohwi", {5, {3, 2, 6, 5, 7}}, {420, 210, 1, 42, 6}, 0},
};

START_TEST(tags_give_strides)
{
    tag_t tag;
    const char *unsupported = nullptr;
    cvy_md_t md = cvy_md(CVY_F32, CVY_ANY, tags[_i].dims);
    ck_assert(tag_parse(&tag, tags[_i].tag, &unsupported) && !unsupported);
    ck_assert(tag_apply(tag.letters, &md, 2, 3));
    ck_assert_mem_eq(md.strides, tags[_i].strides, sizeof md.strides);
    ck_assert_int_eq(md.group_stride, tags[_i].group_stride);
}
END_TEST

START_TEST(a_problem_runs_for_every_combination)
{
    ASSERT_EXITS(0, "--mode=L --dt=f16,bf16 --attr-post-ops=,relu " TINY " --dt= " TINY);
    ck_assert_str_eq(output,
                     "0:LISTED __REPRO: --conv --mode=L --dt=f16 " TINY "\n"
                     "1:LISTED __REPRO: --conv --mode=L --dt=f16 --attr-post-ops=relu " TINY "\n"
                     "2:LISTED __REPRO: --conv --mode=L --dt=bf16 " TINY "\n"
                     "3:LISTED __REPRO: --conv --mode=L --dt=bf16 --attr-post-ops=relu " TINY "\n"
                     "4:LISTED __REPRO: --conv --mode=L " TINY "\n"
                     "5:LISTED __REPRO: --conv --mode=L --attr-post-ops=relu " TINY "\n"
                     "tests:6 passed:0 skipped:0 failed:0\n");
}
END_TEST

START_TEST(reset_keeps_only_the_global_options)
{
    ASSERT_EXITS(0, "--deconv --mode=L --dt=f16 --match=none --impl=x --skip-impl=y --reset " TINY
                    " --impl=all --global-skip-impl=z --reset --skip-impl=y " TINY);
    ASSERT_HAS(output, "0:LISTED __REPRO: --deconv --mode=L " TINY);
    ASSERT_HAS(output, "1:LISTED __REPRO: --deconv --mode=L --impl=all --skip-impl=z " TINY);
}
END_TEST

START_TEST(match_start_and_sample_choose_cases)
{
    ASSERT_EXITS(0, "--mode=L --match=kw[13].*b " TINY "na " TINY "nb");
    ASSERT_HAS(output, TINY "n\"b\"\ntests:1 ");
    ASSERT_EXITS(0, "--mode=L --mb=1,2,3,4 --start=3 " TINY);
    ASSERT_HAS(output, "3:LISTED __REPRO: --conv --mode=L --mb=4 " TINY "\ntests:1 ");

    const char *hundred = "--mode=L --mb=0,1,2,3,4,5,6,7,8,9 --dt=,,,,,,,,, --sample=7 " TINY;
    ASSERT_EXITS(0, "%s", hundred);
    ASSERT_HAS(output, "tests:7 ");
    char *first = duplicate(output);
    ASSERT_EXITS(0, "%s", hundred);
    ck_assert_str_eq(output, first);
    ASSERT_EXITS(0, "--seed=1 %s", hundred);
    ck_assert_str_ne(output, first);
    free(first);
}
END_TEST

static const char *const spellings[] = {
    "--dt=f32,f16\n" TINY "n\"a#b\"\n",
    "--dt=f32,f16\r\n\r\n" TINY "n\"a#b\"\r\n",
    "--dt=f32,f16\r" TINY "n\"a#b\"\r",
    "\xef\xbb\xbf--dt=f32,f16\t \t" TINY "n\"a#b\"",
    "# one\n\n--dt=f32,f16# two\n  " TINY "n\"a#b\" # it's \"three\n",
    "--dt=f32, \\\n      f16\n" TINY "n\"a#b\"\n",
    "--dt=f32,\\ \t\r\n\tf16 " TINY "n\"a#b\" \\",
    "--dt=\"f32,f16\" " TINY "n\"a#b\"\n",
};

START_TEST(a_batch_reads_the_same_however_it_is_saved)
{
    write_file("batch", spellings[_i]);
    ASSERT_EXITS(0, "--mode=L --batch=batch");
    ck_assert_str_eq(output, "0:LISTED __REPRO: --conv --mode=L --dt=f32 " TINY "n\"a#b\"\n"
                             "1:LISTED __REPRO: --conv --mode=L --dt=f16 " TINY "n\"a#b\"\n"
                             "tests:2 passed:0 skipped:0 failed:0\n");
}
END_TEST

START_TEST(a_batch_is_looked_for_beside_its_parent_first)
{
    mkdir("folder", 0700);
    write_file("folder/parent", "--batch=child --batch=other --batch=child");
    write_file("folder/child", TINY "nbeside");
    write_file("child", TINY "nwrong");
    write_file("other", TINY "nhere");
    ASSERT_EXITS(0, "--mode=L --batch=folder/parent");
    ck_assert_int_eq(occurrences(output, "beside"), 2);
    ASSERT_HAS(output, "n\"here\"");
}
END_TEST

static const struct {
    const char *word, *cause;
} typos[] = {
    {"--dtt=f32", "unknown option"},
    {"--dt", "give a value"},
    {"--dt=f32,f61", "'f61' is not a data type"},
    {"--dt=u8:s8", "one type, or three"},
    {"--dir=FWD", "'FWD' is not one of FWD_B|"},
    {"--mb=two", "'two' is not an integer"},
    {"--stag=nhcww", "not a layout tag"},
    {"--strides=1x2", "give SRC:WEI:DST"},
    {"--attr-scales=src:comon:2", "'comon' is not one of"},
    {"--attr-zero-points=src:common:200:s8", "200 is not an element of s8"},
    {"--attr-post-ops=relu+tahn", "'tahn' is not one of"},
    {"--attr-post-ops=relu:1:2:3:4", "one field too many"},
    {"--attr-post-ops=add", "needs its operand's type"},
    {"--perf-template=%tme%", "unknown field %tme%"},
    {"--match=(", "--match=(: "},
    {"--reset=1", "takes no value"},
    {"--batch=nowhere", "No such file"},
    {"--batch=.", "not a regular file"},
    {"--batch=./batch", "includes itself"},
    {"ic2oc2iw3kx1", "unknown key at 'kx1'"},
    {"ic2oc2iw3kw", "no number after 'kw'"},
    {"ic2oc2iw3", "must be 1 or more"},
    {"ic2oc2iw3kw5", "ow is -1"},
    {"g3ic2oc2iw3kw1", "multiples of g"},
    {"ic2oc2iw99999999999999999999kw1", "out of range"},
    {"ic2oc2iw3kw1n\"a\"b", "does not end with its closing quote"},
    {"ic2oc2iw3kw1n\"open", "quote is not closed"},
};

START_TEST(a_typo_gives_file_line_and_cause_before_anything_runs)
{
    text_t batch = {};
    text_add(&batch, TINY "\r\n--dt=f32,\\\n  f16\n%s\n", typos[_i].word);
    write_file("batch", batch.chars);
    text_free(&batch);
    ASSERT_EXITS(2, "--batch=batch");
    ASSERT_HAS(output, "benchdnn: batch:4: ");
    ASSERT_HAS(output, typos[_i].cause);
    ck_assert_int_eq(occurrences(output, "\n"), 1);
}
END_TEST

static const struct {
    const char *line, *reason;
} skips[] = {
    {"--dt=f8_e4m3:f8_e4m3:f16 " TINY, "(unsupported data type)"},
    {"--attr-scales=wei:per_oc:e8m0 " TINY, "(unsupported data type)"},
    {"--stag=aBx16b " TINY, "(unsupported blocked layout)"},
    {"--wtag=OIhw4i16o4i " TINY, "(unsupported blocked layout)"},
    {"--attr-post-ops=relu+dw:k3s1p1:f32 " TINY, "(unsupported post-op)"},
    {"--attr-scales=attr_post_op_dw_wei:per_oc " TINY, "(unsupported post-op)"},
    {"--attr-rounding-mode=dst:stochastic " TINY, "(unsupported attribute)"},
    {"--attr-acc-mode=f16 " TINY, "(unsupported attribute)"},
    {"--attr-scales=dst:mx:e8m0:1x32 " TINY, "(unsupported scale or zero-point mask)"},
    {"--attr-scales=dst:per_oc " TINY, "(unsupported scale or zero-point mask)"},
    {"ic1oc1iw9ow2kw1", "(negative begin padding)"},
    {"--stag=nhwc " TINY, "(invalid case: the tag nhwc does not fit"},
    {"--strides=1x1x1:: " TINY, "(invalid case: the strides make elements overlap)"},
    {"--dir=BWD_W --attr-post-ops=relu " TINY, "(invalid case: "},
    {"--impl=nothing " TINY, "(filtered out)"},
    {"--alg=wino " TINY, "(no implementation)"},
    {"mb100000ic1000oc1000ih1000kh1", "(not enough memory: needs "},
    {"mb999999999999ic999999999999oc1id999999999999kd1", "(not enough memory: needs "},
};

START_TEST(what_convoy_lacks_is_skipped_and_the_run_goes_on)
{
    ASSERT_EXITS(0, "%s --reset " TINY, skips[_i].line);
    ASSERT_HAS(output, skips[_i].reason);
    ASSERT_HAS(output, "tests:2 passed:1 skipped:1 failed:0");
}
END_TEST

static const char *const accepted[] = {
    "--DIR=bwd_wb --dt=BF16 --Alg=Direct --bia-dt=undef --stag=ANY",
    "--attr-post-ops=eltwise_relu_dst:1e+0+BINARY_ADD:F32:per_oc:abx+sum:0+prelu",
    "--dt=u8:s8:u8 --attr-scales=src0:common:2e+1:f32+wei:1 --attr-zero-points=dst:2:u8",
    "--allow-enum-tags-only=0 --check-ref-impl=true --cpu-isa-hints=none",
    "--fast-ref=false --attr-deterministic=true",
    "--verify-with=gpu-ref --dt=s8:s8:f16 --attr-zero-points=src:per_dim_1+wei:common:3",
    "--dt=s8 --attr-scales=wei:per_oc:0.5*+dst:common:2* --attr-zero-points=src:common:3*",
    "--attr-acc-mode=relaxed --canonical=true --mode-modifier=P",
    "--engine=auto --mode=R",
    "--mode=P --cold-cache=all --fix-times-per-prb=1 --attr-post-ops=add:f32:per_tensor",
};

START_TEST(other_spellings_run)
{
    ASSERT_EXITS(0, "%s " TINY " mb0ic2oc2iw3kw1", accepted[_i]);
    ASSERT_HAS(output, "tests:2 passed:2 ");
}
END_TEST

START_TEST(a_missing_engine_is_a_wrong_call)
{
    ASSERT_EXITS(2, "--engine=gpu:99 " TINY);
    ASSERT_HAS(output, "no engine: ");
}
END_TEST

START_TEST(composable_kernels_form_is_translated)
{
    ASSERT_EXITS(0, "--dtag=abx --ck 1 1 0  2 2 1 4 3  3 2  9 8  2 1  1 2  1 0  0 3");
    ASSERT_HAS(output, "0:PASSED __REPRO: --conv --mode=C --dir=FWD_D --stag=gnxc --wtag=gnxc "
                       "--dtag=abx --data=integers "
                       "g2mb1_ic6oc8_ih9oh4kh3sh2dh0ph1_iw8ow9kw2sw1dw1pw0\n");
    ASSERT_EXITS(0, "--impl=nothing --ck 2 2 1");
    ASSERT_HAS(output,
               "g2mb16_ic16oc256_id17od9kd3sd2dd0pd1_ih17oh9kh3sh2dh0ph1_iw17ow9kw3sw2dw0pw1");
    ASSERT_EXITS(0, "--fix-times-per-prb=1 --ck 0 0 1  1 1 1 2 2  1 4 1 1 0 0");
    ASSERT_HAS(output, " TFLOP/s, ");
    ASSERT_EXITS(2, "--ck 1 1 0 2 1 1 1 1");
    ASSERT_HAS(output, "a 2D shape makes 20 numbers in all, not 8");
}
END_TEST

void add_parser_tests(TCase *tests)
{
    tcase_add_loop_test(tests, missing_sizes_follow_from_the_rest, 0, COUNT(shapes));
    tcase_add_loop_test(tests, a_name_may_end_in_a_count, 0, COUNT(names));
    tcase_add_test(tests, a_long_name_is_cut_short_and_keeps_its_count);
    tcase_add_loop_test(tests, tags_give_strides, 0, COUNT(tags));
    tcase_add_test(tests, a_problem_runs_for_every_combination);
    tcase_add_test(tests, reset_keeps_only_the_global_options);
    tcase_add_test(tests, match_start_and_sample_choose_cases);
    tcase_add_loop_test(tests, a_batch_reads_the_same_however_it_is_saved, 0, COUNT(spellings));
    tcase_add_test(tests, a_batch_is_looked_for_beside_its_parent_first);
    tcase_add_loop_test(tests, a_typo_gives_file_line_and_cause_before_anything_runs, 0,
                        COUNT(typos));
    tcase_add_loop_test(tests, what_convoy_lacks_is_skipped_and_the_run_goes_on, 0, COUNT(skips));
    tcase_add_loop_test(tests, other_spellings_run, 0, COUNT(accepted));
    tcase_add_test(tests, a_missing_engine_is_a_wrong_call);
    tcase_add_test(tests, composable_kernels_form_is_translated);
}
