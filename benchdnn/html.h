/* --report: one page that needs no other file. Rows stream into its table, and a script in the page
 * draws the plot from them. */
#ifndef BENCHDNN_HTML_H
#define BENCHDNN_HTML_H

#include <stdio.h>

#include "result.h"

void html_begin(FILE *file);
void html_device(FILE *file, const char *device);
void html_row(FILE *file, const result_t *result);
void html_end(FILE *file, double total_ms, const int64_t outcomes[OUTCOME_COUNT]);

#endif
