/* The main function of a suite that is a program of its own, as it replaces part of the library or
 * of the system. */
#ifndef TESTS_GPU_SUPPORT_H
#define TESTS_GPU_SUPPORT_H

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/harness.h"

/* Each test runs in a process and an empty folder of its own, without a disk cache. */
static inline void isolate(void)
{
    char folder[] = "XXXXXX";

    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    setenv("CONVOY_CACHE_DIR", "", 1);
}

static inline int remove_file(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static inline int run_tests(const char *name, const TTest *const *tests, int count)
{
    char folder[] = "/tmp/convoy-test-XXXXXX";

    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    Suite *suite = suite_create(name);
    TCase *all = tcase_create("all");

    tcase_add_checked_fixture(all, isolate, nullptr);
    tcase_set_timeout(all, 120);
    for (int i = 0; i < count; i++)
        tcase_add_test(all, tests[i]);
    suite_add_tcase(suite, all);
    SRunner *runner = srunner_create(suite);

    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    const int failed = srunner_ntests_failed(runner);

    srunner_free(runner);
    nftw(folder, remove_file, 8, FTW_DEPTH | FTW_PHYS);
    return failed != 0;
}

#define TESTS(...)                                                                                 \
    int main(void)                                                                                 \
    {                                                                                              \
        const TTest *const tests[] = {__VA_ARGS__};                                                \
        return run_tests(__FILE__, tests, (int)(sizeof tests / sizeof(void *)));                   \
    }

#endif
