/* Assertions on statuses, and the main function of a suite. */
#ifndef TESTS_GPU_SUPPORT_H
#define TESTS_GPU_SUPPORT_H

#include <check.h>
#include <string.h>

#include "common/base.h"

#define ck_ok(call) ck_assert_msg((call) == CVY_SUCCESS, "%s: %s", #call, cvy_last_error())
#define ck_error_has(words)                                                                        \
    ck_assert_msg(strstr(cvy_last_error(), words), "no \"%s\" in: %s", words, cvy_last_error())

static inline int run_tests(const char *name, const TTest *const *tests, int count)
{
    Suite *suite = suite_create(name);
    TCase *all = tcase_create("all");

    tcase_set_timeout(all, 120);
    for (int i = 0; i < count; i++)
        tcase_add_test(all, tests[i]);
    suite_add_tcase(suite, all);
    SRunner *runner = srunner_create(suite);

    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);

    srunner_free(runner);
    return failed != 0;
}

#define TESTS(...)                                                                                 \
    int main(void)                                                                                 \
    {                                                                                              \
        const TTest *const tests[] = {__VA_ARGS__};                                                \
        return run_tests(__FILE__, tests, (int)(sizeof tests / sizeof(void *)));                   \
    }

#endif
