#include "support.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

static char latest_complaint[2048];

void record_complaint(const char *format, ...)
{
    char message[sizeof latest_complaint] = "";
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    memcpy(latest_complaint, message, sizeof message);
}

const char *complaint(void)
{
    return latest_complaint;
}

void *reallocate(void *memory, size_t bytes)
{
    void *moved = realloc(memory, MAX(bytes, 1));
    if (!moved) {
        fprintf(stderr, "benchdnn: the host has no memory for %zu bytes\n", bytes);
        exit(EXIT_FAILED);
    }
    return moved;
}

void *allocate(size_t bytes)
{
    return reallocate(nullptr, bytes);
}

char *duplicate(const char *string)
{
    size_t bytes = strlen(string) + 1;
    return memcpy(allocate(bytes), string, bytes);
}

static char *text_extend(text_t *text, size_t count)
{
    if (!text->chars || text->length + count >= text->capacity) {
        text->capacity = 2 * (text->length + count) + 64;
        text->chars = reallocate(text->chars, text->capacity);
    }
    text->length += count;
    text->chars[text->length] = '\0';
    return text->chars + text->length - count;
}

void text_add(text_t *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t count = (size_t)vsnprintf(nullptr, 0, format, args);
    va_end(args);
    va_start(args, format);
    vsnprintf(text_extend(text, count), count + 1, format, args);
    va_end(args);
}

void text_add_char(text_t *text, char c)
{
    *text_extend(text, 1) = c;
}

void text_add_quoted(text_t *text, const char *word)
{
    bool plain = true;
    for (const char *c = word; *c; c++)
        plain &= isalnum((unsigned char)*c) || strchr("_-+:.,=/", *c) || strcmp(c, "$") == 0;
    if (plain) {
        text_add(text, "%s", word);
        return;
    }
    text_add_char(text, '\'');
    for (const char *c = word; *c; c++) {
        if (*c == '\'')
            text_add(text, "'\\''");
        else
            text_add_char(text, *c);
    }
    text_add_char(text, '\'');
}

void text_clear(text_t *text)
{
    text->length = 0;
}

void text_free(text_t *text)
{
    free(text->chars);
    *text = (text_t){};
}

int name_index(const char *names, const char *word)
{
    for (int index = 0;; index++) {
        size_t length = strcspn(names, "|");
        if (length == strlen(word) && strncasecmp(names, word, length) == 0)
            return index;
        if (!names[length])
            return -1;
        names += length + 1;
    }
}

bool parse_choice(const char *word, const char *names, int *index)
{
    int found = name_index(names, word);
    if (found < 0)
        return COMPLAIN("'%s' is not one of %s", word, names);
    *index = found;
    return true;
}

bool parse_integer(const char *word, int64_t low, int64_t high, int64_t *value)
{
    char *end;
    errno = 0;
    long long number = strtoll(word, &end, 10);
    if (end == word || *end || errno || number < low || number > high)
        return COMPLAIN("'%s' is not an integer from %" PRId64 " to %" PRId64, word, low, high);
    *value = number;
    return true;
}

bool parse_real(const char *word, double *value)
{
    char *end;
    double number = strtod(word, &end);
    if (end == word || *end || isnan(number) || (isfinite(number) && fabs(number) > FLT_MAX))
        return COMPLAIN("'%s' is not a number that f32 can hold", word);
    *value = number;
    return true;
}

double now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}
