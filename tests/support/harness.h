/* What every suite shares: the engine under test, the seed, and assertions on statuses.
 *
 *   CONVOY_TEST_ENGINE   cpu (the default), gpu, cuda, hip, ocl or ocl-cpu
 *   CONVOY_TEST_CASES    SEED[:COUNT] of the random cases; case i has the seed SEED + i
 *   CONVOY_TEST_FULL=1   more random cases by default
 *   CK_RUN_SUITE         one suite */
#ifndef CVY_TESTS_HARNESS_H
#define CVY_TESTS_HARNESS_H

#include <check.h>
#include <string.h>

#include "common/base.h"

typedef struct {
    cvy_engine_t *engine;
    cvy_stream_t *stream;
} device_t;

/* The one under test, and the CPU. */
extern device_t device, host;
extern cvy_engine_desc_t device_desc;

bool on_cpu(void);
/* Every kernel takes seconds to compile here, so tests take a sample. */
bool compiles_slowly(void);
bool is_sanitized(void);
bool is_full_run(void);

#define ASSERT_OK(call) ck_assert_msg((call) == CVY_SUCCESS, "%s: %s", #call, cvy_last_error())

#define ASSERT_FAILS(call, status, words)                                                          \
    do {                                                                                           \
        ck_assert_str_eq(cvy_status_name(call), cvy_status_name(status));                          \
        ck_assert_msg(strstr(cvy_last_error(), words), "\"%s\" lacks \"%s\"", cvy_last_error(),    \
                      words);                                                                      \
    } while (0)

/* Checks one random case. Runs on any thread, so it reports through FAIL and asserts nothing. */
typedef cvy_status_t property_t(const device_t *on, uint64_t seed);

/* Fails the test unless `property` holds for every seed. `share` is its percentage of the cases. */
void check_property(property_t *property, int share);

/* The tests are ended by null. */
Suite *make_suite(const char *name, const TTest *const *tests);
#define SUITE(name, ...)                                                                           \
    Suite *name##_suite(void)                                                                      \
    {                                                                                              \
        return make_suite(#name, (const TTest *const[]){__VA_ARGS__, nullptr});                    \
    }

#endif
