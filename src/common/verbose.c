#include "common/verbose.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/os.h"

enum { UNREAD = 1 << 30, LINE_BYTES = 4096 };

static atomic_uint verbose_flags = UNREAD;

static void (*log_callback)(void *context, const char *line);
static void *log_context;

void cvy_set_log(void (*log)(void *context, const char *line), void *context)
{
    log_callback = log;
    log_context = context;
}

static unsigned flags_from_environment(void)
{
    const char *value = cvy_os_getenv("CONVOY_VERBOSE");

    if (!value)
        return 0;
    return (strcasestr(value, "dispatch") ? CVY_VERBOSE_DISPATCH : 0) |
           (strcasestr(value, "profile") ? CVY_VERBOSE_PROFILE : 0);
}

void cvy_set_verbose(unsigned flags)
{
    atomic_store(&verbose_flags, flags & ~(unsigned)UNREAD);
}

bool cvy_is_verbose(unsigned flag)
{
    unsigned flags = atomic_load(&verbose_flags);

    if (flags == UNREAD) {
        atomic_compare_exchange_strong(&verbose_flags, &flags, flags_from_environment());
        flags = atomic_load(&verbose_flags);
    }
    return (flags & flag) != 0;
}

void cvy_log(const char *format, ...)
{
    char line[LINE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (log_callback)
        log_callback(log_context, line);
    else
        (void)fprintf(stderr, "%s\n", line);
}
