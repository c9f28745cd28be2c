#include "common/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void cvy_text_reserve(cvy_text_t *text, size_t bytes)
{
    if (text->status != CVY_SUCCESS || bytes <= text->capacity)
        return;

    const size_t capacity = bytes + text->capacity + 256;
    char *data = cvy_alloc(capacity);

    if (!data) {
        text->status = CVY_OUT_OF_MEMORY;
        return;
    }
    if (text->data)
        memcpy(data, text->data, text->length);
    cvy_free(text->data);
    text->data = data;
    text->capacity = capacity;
}

void cvy_text_append_string(cvy_text_t *text, const char *string)
{
    const size_t length = strlen(string);

    cvy_text_reserve(text, text->length + length + 1);
    if (text->status != CVY_SUCCESS)
        return;
    memcpy(text->data + text->length, string, length + 1);
    text->length += length;
}

/* Formats a second time only if the first has shown that there is no room. */
void cvy_text_append(cvy_text_t *text, const char *format, ...)
{
    while (text->status == CVY_SUCCESS) {
        const size_t room = text->capacity - text->length;
        va_list arguments;

        va_start(arguments, format);
        const int length =
            vsnprintf(room ? text->data + text->length : nullptr, room, format, arguments);
        va_end(arguments);

        if (length >= 0 && (size_t)length < room) {
            text->length += (size_t)length;
            return;
        }
        if (length < 0)
            text->status = FAIL(CVY_OUT_OF_MEMORY, "could not format a text");
        cvy_text_reserve(text, text->length + (size_t)length + 1);
    }
}

void cvy_text_release(cvy_text_t *text)
{
    cvy_free(text->data);
    *text = (cvy_text_t){};
}
