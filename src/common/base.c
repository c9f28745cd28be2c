#include "common/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_BYTES = 4096, ALIGNMENT = 64 };

static thread_local char last_error[MESSAGE_BYTES];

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
    case CVY_NOT_CACHED: return "not cached";
    default: return "unknown status";
    }
}

const char *cvy_version(void)
{
    return CVY_VERSION;
}

static void *default_allocate(void *, size_t bytes, size_t alignment)
{
    return aligned_alloc(alignment, bytes);
}

static void default_release(void *, void *memory)
{
    free(memory);
}

static cvy_allocator_t current_allocator = {default_allocate, default_release, nullptr};

cvy_status_t cvy_set_allocator(const cvy_allocator_t *allocator)
{
    if (allocator && !(allocator->allocate && allocator->release))
        return FAIL(CVY_INVALID_ARGUMENT, "allocator.%s is NULL",
                    allocator->allocate ? "release" : "allocate");
    current_allocator =
        allocator ? *allocator : (cvy_allocator_t){default_allocate, default_release, nullptr};
    return CVY_SUCCESS;
}

/* A block starts with the allocator that it goes back to. */
void *cvy_alloc(size_t bytes)
{
    const cvy_allocator_t allocator = current_allocator;
    char *block = nullptr;

    if (bytes <= INT64_MAX / 2)
        block = allocator.allocate(
            allocator.context, ALIGNMENT + (size_t)round_up((int64_t)bytes, ALIGNMENT), ALIGNMENT);
    if (!block)
        return FAIL(nullptr, "out of host memory: could not allocate %zu bytes", bytes);
    memcpy(block, &allocator, sizeof allocator);
    return memset(block + ALIGNMENT, 0, bytes);
}

void cvy_free(void *memory)
{
    if (memory) {
        cvy_allocator_t *allocator = (cvy_allocator_t *)((char *)memory - ALIGNMENT);

        allocator->release(allocator->context, allocator);
    }
}
