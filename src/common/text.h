/* A growing string that remembers running out of memory, so that code which writes one reads
 * straight down and checks once. Start from {}. */
#ifndef CVY_COMMON_TEXT_H
#define CVY_COMMON_TEXT_H

#include "common/base.h"

typedef struct {
    char *data;
    size_t length, capacity;
    cvy_status_t status;
} cvy_text_t;

/* Makes room for `bytes` in all. */
void cvy_text_reserve(cvy_text_t *text, size_t bytes);
void cvy_text_append(cvy_text_t *text, const char *format, ...) CVY_PRINTF(2);
/* Many times faster than "%s" on a long string. */
void cvy_text_append_string(cvy_text_t *text, const char *string);
void cvy_text_release(cvy_text_t *text);

#endif
