#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static cvy_status_t make_room(cvy_text_t *text, size_t needed)
{
    if (needed <= text->capacity)
        return CVY_SUCCESS;

    const size_t capacity = 2 * needed + 256;
    char *data = cvy_alloc(capacity);

    if (!data)
        return CVY_OUT_OF_MEMORY;
    if (text->data)
        memcpy(data, text->data, text->length);
    cvy_free(text->data);
    text->data = data;
    text->capacity = capacity;
    return CVY_SUCCESS;
}

void cvy_text_append(cvy_text_t *text, const char *format, ...)
{
    va_list arguments;

    if (text->status != CVY_SUCCESS)
        return;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    text->status = length < 0 ? FAIL(CVY_OUT_OF_MEMORY, "could not format a text")
                              : make_room(text, text->length + (size_t)length + 1);
    if (text->status != CVY_SUCCESS)
        return;
    va_start(arguments, format);
    (void)vsnprintf(text->data + text->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->length += (size_t)length;
}

void cvy_text_release(cvy_text_t *text)
{
    cvy_free(text->data);
    *text = (cvy_text_t){0};
}
