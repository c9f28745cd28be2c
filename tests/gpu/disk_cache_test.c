/* The kernel cache on disk. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake_device.h"
#include "support.h"

/* Runs kernels [first, first + count) in a new engine, and returns how many it compiled. */
static int compiles(int first, int count)
{
    cvy_engine_t *engine = fake_open();

    for (int i = first; i < first + count; i++)
        ASSERT_OK(fake_use(engine, i));
    ck_assert_int_eq(cvy_engine_cache_stats(engine).disk_hits, count - fake.builds);
    fake_close(engine);
    return fake.builds;
}

static size_t count_files(const char *pattern)
{
    glob_t found = {};

    glob(pattern, 0, nullptr, &found);
    const size_t count = found.gl_pathc;

    globfree(&found);
    return count;
}

/* Valid until the next call. */
static const char *only_entry(void)
{
    static glob_t found;

    globfree(&found);
    ck_assert_int_eq(glob("cache/*", 0, nullptr, &found), 0);
    ck_assert_uint_eq(found.gl_pathc, 1);
    return found.gl_pathv[0];
}

static mode_t permissions(const char *path)
{
    struct stat status;

    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_mode & 0777;
}

START_TEST(entries_serve_later_engines_of_the_same_driver)
{
    ASSERT_OK(cvy_set_cache_dir("cache", 0));
    ck_assert_int_eq(compiles(0, 3), 3);
    ck_assert_int_eq(compiles(0, 4), 1);
    fake.driver_version++;
    ck_assert_int_eq(compiles(0, 4), 4);
}

START_TEST(the_default_folder_is_the_users_own)
{
    char *home = getcwd(nullptr, 0);

    ck_assert_ptr_nonnull(home);
    setenv("HOME", home, 1);
    unsetenv("XDG_CACHE_HOME");
    ck_assert_int_eq(compiles(0, 1), 1);
    ck_assert_uint_eq(count_files(".cache"), 0); /* CONVOY_CACHE_DIR is empty */
    unsetenv("CONVOY_CACHE_DIR");
    ck_assert_int_eq(compiles(0, 1), 1);
    ck_assert_uint_eq(permissions(".cache/convoy"), 0700);
    ck_assert_int_eq(symlink(".cache/convoy", "cache"), 0);
    ck_assert_uint_eq(permissions(only_entry()), 0600);

    setenv("XDG_CACHE_HOME", home, 1);
    ck_assert_int_eq(compiles(0, 1), 1);
    ck_assert_uint_eq(count_files("convoy/*"), 1);
    setenv("CONVOY_CACHE_DIR", "a b/c", 1);
    ck_assert_int_eq(compiles(0, 1), 1);
    ck_assert_uint_eq(count_files("a b/c/*"), 1);
    free(home);
}

START_TEST(a_damaged_entry_is_replaced)
{
    static const off_t places[] = {0, 9, 11, FAKE_BINARY_BYTES / 2, FAKE_BINARY_BYTES + 15};

    ASSERT_OK(cvy_set_cache_dir("cache", 0));
    ck_assert_int_eq(compiles(0, 1), 1);
    for (int i = 0; i < 2 * COUNT_OF(places); i++) {
        const int file = open(only_entry(), O_WRONLY);

        if (i % 2)
            ck_assert_int_eq(ftruncate(file, places[i / 2]), 0);
        else
            ck_assert_int_eq(pwrite(file, "#!", 2, places[i / 2]), 2);
        close(file);
        ck_assert_int_eq(compiles(0, 1), 1);
        ck_assert_int_eq(compiles(0, 1), 0);
    }
    fake.refuses_binaries = true;
    ck_assert_int_eq(compiles(0, 1), 1);
}

START_TEST(a_read_only_entry_serves_but_not_one_that_others_can_write)
{
    ASSERT_OK(cvy_set_cache_dir("cache", 0));
    ck_assert_int_eq(compiles(0, 1), 1);
    chmod(only_entry(), 0444);
    chmod("cache", 0555);
    ck_assert_int_eq(compiles(0, 1), 0);
    chmod("cache", 0700);
    chmod(only_entry(), 0666);
    ck_assert_int_eq(compiles(0, 1), 1);
}

START_TEST(a_folder_that_takes_no_writes_fails_nothing)
{
    close(creat("file", 0600));
    ASSERT_OK(cvy_set_cache_dir("file/cache", 0));
    ck_assert_int_eq(compiles(0, 2), 2);

    /* A limit on file sizes stands for a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FAKE_BINARY_BYTES / 2, RLIM_INFINITY});
    ASSERT_OK(cvy_set_cache_dir("cache", 0));
    ck_assert_int_eq(compiles(0, 2), 2);
    ck_assert_uint_eq(count_files("cache/*"), 0);
}

START_TEST(the_bound_drops_the_least_recently_used_and_only_our_files)
{
    ASSERT_OK(cvy_set_cache_dir("cache", FAKE_BINARY_BYTES * 7 / 2));
    ck_assert_int_eq(compiles(0, 1), 1);
    close(creat("cache/notes.convoy", 0600));
    for (int i = 1; i < 6; i++) {
        usleep(20000); /* the file system's clock is coarse */
        ck_assert_int_eq(compiles(i, 1), 1);
        ck_assert_int_eq(compiles(0, 1), 0);
    }
    ck_assert_uint_eq(count_files("cache/*"), 4);
    ck_assert_uint_eq(count_files("cache/notes.convoy"), 1);
    ck_assert_int_eq(compiles(4, 2), 0);
}

enum { PROCESSES = 8, KERNELS = 40 };

static int writes_to_live; /* if positive, counts down */

/* Stands in for the system's, to end the process in the middle of an entry. */
ssize_t __real_writev(int file, const struct iovec *parts, int count);
ssize_t __wrap_writev(int file, const struct iovec *parts, int count)
{
    const bool dies = writes_to_live > 0 && --writes_to_live == 0;
    const ssize_t written = __real_writev(file, parts, count - dies);

    if (dies && ftruncate(file, written / 2) == 0)
        raise(SIGKILL);
    return written;
}

static int share_folder(int index)
{
    writes_to_live = index % 2 ? index : 0;
    for (int round = 0; round < 3; round++) {
        cvy_engine_t *engine = nullptr;

        TRY(cvy_engine_create(&engine, &(cvy_engine_desc_t){.kind = CVY_GPU}));
        for (int i = 0; i < KERNELS; i++)
            TRY(fake_use(engine, (i + index * 7) % KERNELS));
        cvy_engine_destroy(engine);
    }
    return 0;
}

START_TEST(processes_share_a_folder_while_some_are_killed)
{
    pid_t children[PROCESSES];

    ASSERT_OK(cvy_set_cache_dir("cache", FAKE_BINARY_BYTES * KERNELS / 2));
    for (int i = 0; i < PROCESSES; i++) {
        children[i] = fork();
        ck_assert_int_ge(children[i], 0);
        if (children[i] == 0)
            _exit(share_folder(i));
    }
    for (int i = 0; i < PROCESSES; i++) {
        int status = 0;

        waitpid(children[i], &status, 0);
        ck_assert(i % 2 ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL : status == 0);
    }
    ck_assert_int_ge(compiles(0, KERNELS), KERNELS / 2);
}

TESTS(entries_serve_later_engines_of_the_same_driver, the_default_folder_is_the_users_own,
      a_damaged_entry_is_replaced, a_read_only_entry_serves_but_not_one_that_others_can_write,
      a_folder_that_takes_no_writes_fails_nothing,
      the_bound_drops_the_least_recently_used_and_only_our_files,
      processes_share_a_folder_while_some_are_killed)
