/* Runs benchdnn inside the test's process, in a scratch folder. */
#ifndef BENCHDNN_TESTS_DRIVER_H
#define BENCHDNN_TESTS_DRIVER_H

#include <check.h>
#include <string.h>

#include "support.h"

/* What the latest run printed, on stdout and stderr together. */
extern const char *output;

/* Splits the line at blanks, and returns the exit status. */
int benchdnn(const char *format, ...) PRINTF(1);
void write_file(const char *path, const char *content);
/* Valid until the next call. */
const char *read_file(const char *path);
int occurrences(const char *text, const char *part);

#define ASSERT_HAS(text, part)                                                                     \
    ck_assert_msg(strstr(text, part), "no \"%s\" in:\n%.1500s", part, text)
#define ASSERT_EXITS(status, ...)                                                                  \
    do {                                                                                           \
        int found = benchdnn(__VA_ARGS__);                                                         \
        ck_assert_msg(found == (status), "exit status %d after:\n%.1500s", found, output);         \
    } while (0)

void add_faults_tests(TCase *tests);
void add_parser_tests(TCase *tests);
void add_report_tests(TCase *tests);

#endif
