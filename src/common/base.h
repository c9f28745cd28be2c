/* Errors and small arithmetic, for every file of the library. */
#ifndef CVY_COMMON_BASE_H
#define CVY_COMMON_BASE_H

#include <inttypes.h>

#include "convoy.h"

#define CVY_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

void cvy_set_error(const char *format, ...) CVY_PRINTF(1);

/* Sets the thread's message and yields `status`. */
#define FAIL(status, ...) (cvy_set_error(__VA_ARGS__), (status))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const cvy_status_t tried_ = (call);                                                        \
        if (tried_ != CVY_SUCCESS)                                                                 \
            return tried_;                                                                         \
    } while (0)

/* All host memory comes from here: zeroed and 64-byte aligned, or null with the message set. */
void *cvy_alloc(size_t bytes);
void cvy_free(void *memory);

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t div_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t b)
{
    return div_up(a, b) * b;
}

static inline int64_t gcd64(int64_t a, int64_t b)
{
    while (b != 0) {
        const int64_t rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

static inline bool is_int8(cvy_dtype_t dtype)
{
    return dtype == CVY_S8 || dtype == CVY_U8;
}

#endif
