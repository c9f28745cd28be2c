/* Layout tags, such as axb, nhwc, hwio and acdb. */
#ifndef BENCHDNN_TAG_H
#define BENCHDNN_TAG_H

#include "support.h"

typedef struct {
    char letters[16]; /* empty: any */
} tag_t;

/* A blocked tag parses, sets `*unsupported`, and leaves `tag` as any. */
bool tag_parse(tag_t *tag, const char *word, const char **unsupported);
/* Lays out `md`, whose dimensions are set and end with `axes` spatial ones. `groups` splits an
 * activation's channels under the group-major tags. Fails if the tag is for another rank. */
bool tag_apply(const char *letters, cvy_md_t *md, int axes, int64_t groups);

#endif
