/* The one table of options, behind the parser, --help and the manual. */
#ifndef BENCHDNN_OPTIONS_H
#define BENCHDNN_OPTIONS_H

#include "case.h"

enum {
    OPTION_LIST = 1,   /* its values are comma-separated, and each makes a case */
    OPTION_KEPT = 2,   /* --reset leaves it */
    OPTION_REPRO = 4,  /* it goes into the line that reproduces a case */
    OPTION_SWITCH = 8, /* it may stand without a value, which then is `true` */
};

typedef struct option option_t;
struct option {
    const char *name, *form;
    unsigned flags;
    /* Either a generic parser and the offset in case_t that it fills, or a parser of its own. The
     * words that steer the reading, such as --batch, have neither. */
    bool (*parse_field)(const option_t *option, case_t *c, char *value);
    size_t field;
    bool (*parse)(case_t *c, char *value);
    const char *help;
};

enum { MAX_OPTIONS = 64 };
extern const option_t options[];
extern const int option_count;

/* The index of the option, or -1. */
int option_find(const char *name, size_t length);
void case_set_defaults(case_t *c);
/* Sets the first `length` characters of `value`. With none, the default stays. */
bool option_apply(int index, case_t *c, const char *value, size_t length);

#endif
