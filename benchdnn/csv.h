/* --csv. */
#ifndef BENCHDNN_CSV_H
#define BENCHDNN_CSV_H

#include <stdio.h>

#include "result.h"

void csv_begin(FILE *file);
void csv_row(FILE *file, const result_t *result);

#endif
