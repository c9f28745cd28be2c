/* --perf-template. */
#ifndef BENCHDNN_TEMPLATE_H
#define BENCHDNN_TEMPLATE_H

#include "result.h"

bool template_check(const char *template);
bool template_expand(const char *template, const result_t *result, text_t *out);

#endif
