/* Parsers of the option values that have a structure. They cut `value` up in place. What is well
 * formed but beyond Convoy parses, and sets the case's `unsupported`. */
#ifndef BENCHDNN_VALUES_H
#define BENCHDNN_VALUES_H

#include "case.h"

bool parse_engine(case_t *c, char *value);
bool parse_dtypes(case_t *c, char *value);
bool parse_bias_dtype(case_t *c, char *value);
bool parse_strides(case_t *c, char *value);
bool parse_scales(case_t *c, char *value);
bool parse_zero_points(case_t *c, char *value);
bool parse_post_ops(case_t *c, char *value);
bool parse_fpmath(case_t *c, char *value);
bool parse_accumulation_mode(case_t *c, char *value);
bool parse_rounding_mode(case_t *c, char *value);

#endif
