/* What the library reports, when asked to. */
#ifndef CVY_COMMON_VERBOSE_H
#define CVY_COMMON_VERBOSE_H

#include "common/base.h"

/* Whether a CVY_VERBOSE_ flag is on. */
bool cvy_is_verbose(unsigned flag);
/* Reports one line, given without its end. */
void cvy_log(const char *format, ...) CVY_PRINTF(1);

#endif
