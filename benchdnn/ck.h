/* Composable Kernel's positional command line, as options and a problem of ours. */
#ifndef BENCHDNN_CK_H
#define BENCHDNN_CK_H

#include "shape.h"

typedef struct {
    const char *name, *value;
    bool overrides; /* an earlier option of that name */
} ck_setting_t;

typedef struct {
    ck_setting_t settings[10]; /* up to one with no name */
    char problem[MAX_PROBLEM_CHARS];
} ck_form_t;

/* `words` are those after --ck. */
bool ck_translate(ck_form_t *form, int count, char *const *words);

#endif
