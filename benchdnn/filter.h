/* Choosing implementations by name: --impl, --skip-impl and their global forms. */
#ifndef BENCHDNN_FILTER_H
#define BENCHDNN_FILTER_H

#include "case.h"

bool filter_takes_all(const char *list);
bool case_takes_all(const case_t *c);
bool case_accepts(const case_t *c, const char *name);
/* Adds the filters in force, as options. */
void describe_filters(const case_t *c, text_t *out);

#endif
