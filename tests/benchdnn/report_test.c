/* What a run prints and writes. */
#include <malloc.h>
#include <stdlib.h>

#include "driver.h"
#include "script.h"
#include "template.h"

#define TIMED "--mode=P --fix-times-per-prb=3 "

static double number_after(const char *label)
{
    ASSERT_HAS(output, label);
    return strtod(strstr(output, label) + strlen(label), nullptr);
}

START_TEST(the_template_gives_each_figure_in_its_unit)
{
    static case_t c = {.shape = {.name = "layer", .text = "problem"}, .index = 7};
    result_t result = {&c,
                       .engine = "cpu",
                       .impl = "fast",
                       .repro = "line",
                       .operations = 8e9,
                       .bytes = 1e9,
                       .create_ms = 0.5,
                       .time = {2, 4, 8},
                       .roofline = {8000, 625}};
    text_t line = {};
    ck_assert(template_expand("%idx% %name% %desc% %prb% %engine% %impl% %Gops% %ctime% %time% "
                              "%-time% %0time% %+time% %Gflops% %0Tflops% %+Gbw% %roofline%%%",
                              &result, &line));
    ck_assert_str_eq(line.chars, "7 layer problem line cpu fast 8 0.5 2 2 4 8 4000 2 125 80%");
    text_free(&line);
}
END_TEST

START_TEST(a_batchs_total_weights_each_layer_by_its_count)
{
    write_file("net", "ic8oc8ih9kh3n\"a*3\" ic4oc4iw9kw1n\"b*10\"");
    ASSERT_EXITS(0, TIMED "--perf-template=%%name%%=%%-time%%,%%ops%% --batch=net");
    double expected = 3 * number_after("a*3=") + 10 * number_after("b*10=");
    ck_assert_double_eq_tol(number_after("total: net: "), expected, expected * 1e-4);
    ASSERT_HAS(output, ",112896\n");
    ASSERT_EXITS(0, TIMED "--table --batch=net");
    ASSERT_HAS(output, "GFLOP/s\na*3 ");
    ASSERT_HAS(output, "\ntotal ");
}
END_TEST

START_TEST(all_implementations_are_listed_run_and_filtered)
{
    ASSERT_EXITS(0, "--mode=I -v1 --impl=all ic8oc8ih9kh3");
    int taken = occurrences(output, ": taken\n");
    ASSERT_HAS(output, "  ref: taken\n");
    ASSERT_EXITS(0, "--impl=all ic8oc8ih9kh3");
    ck_assert_int_eq(occurrences(output, "0:PASSED"), taken);
    ASSERT_EXITS(0, "--impl=all --skip-impl=ref$ ic8oc8ih9kh3");
    ck_assert_int_eq(occurrences(output, "0:PASSED"), taken - 1);
    ASSERT_EXITS(0, "--mode=I -v1 --alg=wino ic8oc8iw9kw1");
    ASSERT_HAS(output, "  ref: declined: ");
}
END_TEST

START_TEST(names_stay_text)
{
    ASSERT_EXITS(0, TIMED "--peak-gflops=100 --peak-gbps=10 --csv=out.csv --report=out.html "
                          "ic1oc1iw1kw1n=1+2,\"<script>$(x)`y`&");
    ASSERT_HAS(output, " ic1oc1iw1kw1n\"=1+2,_<script>_(x)_y_&\"\n");
    ASSERT_HAS(read_file("out.csv"), "\n0,PASSED,\"\",\"'=1+2,\"\"<script>$(x)`y`&\",\"cpu\",");
    const char *page = read_file("out.html");
    ASSERT_HAS(page, "<td>=1+2,&#34;&#60;script&#62;$(x)`y`&#38;<td>");
    ck_assert_int_eq(occurrences(page, "<script>"), 1);
}
END_TEST

START_TEST(a_file_that_cannot_be_written_is_an_error)
{
    ASSERT_EXITS(2, "--csv=nowhere/out.csv ic1oc1iw1kw1");
    ck_assert_int_eq(occurrences(output, "PASSED"), 0);
    ASSERT_EXITS(2, "--csv=/dev/full ic1oc1iw1kw1");
    ASSERT_HAS(output, "cannot write /dev/full");
}
END_TEST

START_TEST(a_profile_log_is_a_batch_file)
{
    cvy_set_verbose(CVY_VERBOSE_PROFILE);
    int status =
        benchdnn("--mode=R --dt=u8:s8:u8 --stag=abx --attr-scales=wei:per_oc "
                 "--attr-zero-points=src:common:9 --attr-post-ops=sum:2+add:s8:per_oc+elu:1 "
                 "g2ic4oc6ih7kh3sh2ph1 --deconv --reset --dir=BWD_WB ic2oc3id3kd2sd2");
    cvy_set_verbose(0);
    ck_assert_int_eq(status, 0);
    text_t log = {};
    for (const char *line = output; *line; line += strcspn(line, "\n") + 1)
        if (*line == '-' || *line == '#')
            text_add(&log, "%.*s\n", (int)strcspn(line, "\n"), line);
    write_file("log", text_string(&log));
    text_free(&log);
    ASSERT_EXITS(0, "--batch=log");
    ASSERT_HAS(output, "--attr-post-ops=sum:2");
    ASSERT_HAS(output, "tests:2 passed:2 ");
}
END_TEST

static bool note_heap(void *context, const case_t *c)
{
    size_t *bytes = context;
    if (c->index % 1000 == 999)
        bytes[c->index > 1000] = mallinfo2().uordblks;
    return true;
}

START_TEST(a_long_batch_streams_in_constant_memory)
{
    text_t batch = {};
    for (int i = 1; i <= 50000; i++)
        text_add(&batch, "--reset --mb=%d,1 --attr-post-ops=relu ic1oc1iw%dkw1\n", i, i);
    write_file("long", batch.chars);
    text_free(&batch);
    char *words[] = {"--batch=long"};
    static plan_t plan;
    size_t bytes[2] = {};
    ck_assert(script_plan(&plan, 1, words) && script_run(&plan, 1, words, note_heap, bytes));
    ck_assert_int_eq(plan.cases, 100000);
    ck_assert_uint_le(bytes[1], bytes[0] + 4096);
}
END_TEST

START_TEST(the_manual_holds_the_table_of_options)
{
    ASSERT_EXITS(0, "--help");
    ASSERT_HAS(output, "  --attr-post-ops=POST_OP+...  [list]\n");
    ASSERT_EXITS(0, "--help=markdown");
    ck_assert_msg(strstr(read_file(SOURCE_DIR "/docs/benchdnn.md"), output),
                  "paste the output of benchdnn --help=markdown into docs/benchdnn.md");
}
END_TEST

void add_report_tests(TCase *tests)
{
    tcase_add_test(tests, the_template_gives_each_figure_in_its_unit);
    tcase_add_test(tests, a_batchs_total_weights_each_layer_by_its_count);
    tcase_add_test(tests, all_implementations_are_listed_run_and_filtered);
    tcase_add_test(tests, names_stay_text);
    tcase_add_test(tests, a_file_that_cannot_be_written_is_an_error);
    tcase_add_test(tests, a_profile_log_is_a_batch_file);
    tcase_add_test(tests, a_long_batch_streams_in_constant_memory);
    tcase_add_test(tests, the_manual_holds_the_table_of_options);
}
