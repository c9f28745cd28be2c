#include "common/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_BYTES = 4096, ALIGNMENT = 64 };

static _Thread_local char last_error[MESSAGE_BYTES];

void cvy_set_error(const char *format, ...)
{
    char message[MESSAGE_BYTES]; /* an argument may be the previous message */
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
}

const char *cvy_last_error(void)
{
    return last_error;
}

const char *cvy_status_name(cvy_status_t status)
{
    switch (status) {
    case CVY_SUCCESS: return "success";
    case CVY_INVALID_ARGUMENT: return "invalid argument";
    case CVY_UNIMPLEMENTED: return "unimplemented";
    case CVY_OUT_OF_MEMORY: return "out of memory";
    case CVY_NO_DEVICE: return "no device";
    case CVY_COMPILE_ERROR: return "compile error";
    case CVY_RUNTIME_ERROR: return "runtime error";
    case CVY_ITERATOR_END: return "iterator end";
    default: return "unknown status";
    }
}

const char *cvy_version(void)
{
    return CVY_VERSION;
}

void *cvy_alloc(size_t bytes)
{
    void *memory = NULL;

    if (bytes <= INT64_MAX - ALIGNMENT)
        memory = aligned_alloc(ALIGNMENT, (size_t)round_up(max64((int64_t)bytes, 1), ALIGNMENT));
    if (!memory)
        return FAIL(NULL, "out of host memory: could not allocate %zu bytes", bytes);
    return memset(memory, 0, bytes);
}

void cvy_free(void *memory)
{
    free(memory);
}
