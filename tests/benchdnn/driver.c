#include "driver.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runner.h"

const char *output;

static const char *read_into(text_t *text, const char *path)
{
    FILE *file = fopen(path, "r");
    ck_assert_msg(file, "cannot read %s", path);
    text_clear(text);
    for (int c; (c = getc(file)) != EOF;)
        text_add_char(text, (char)c);
    fclose(file);
    return text_string(text);
}

const char *read_file(const char *path)
{
    static text_t content;
    return read_into(&content, path);
}

void write_file(const char *path, const char *content)
{
    FILE *file = fopen(path, "w");
    ck_assert_msg(file, "cannot write %s", path);
    fputs(content, file);
    fclose(file);
}

int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void redirect(int out, int error)
{
    fflush(nullptr);
    dup2(out, STDOUT_FILENO);
    dup2(error, STDERR_FILENO);
}

int benchdnn(const char *format, ...)
{
    char line[2048], *words[64];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    int count = 0;
    for (char *word = strtok(line, " "); word && count < COUNT(words); word = strtok(nullptr, " "))
        words[count++] = word;

    int out = dup(STDOUT_FILENO), error = dup(STDERR_FILENO), log = creat("output", 0600);
    ck_assert(out >= 0 && error >= 0 && log >= 0);
    redirect(log, log);
    int status = run_benchdnn(count, words);
    redirect(out, error);
    close(out);
    close(error);
    close(log);
    static text_t printed;
    output = read_into(&printed, "output");
    return status;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

int main(void)
{
    char folder[] = "/tmp/benchdnn_tests.XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0) {
        perror(folder);
        return EXIT_FAILURE;
    }
    TCase *tests = tcase_create("benchdnn");
    add_faults_tests(tests);
    add_parser_tests(tests);
    add_report_tests(tests);
    Suite *suite = suite_create("benchdnn");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK); /* OpenMP does not survive a fork */
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
