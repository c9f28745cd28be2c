/* Every call to the operating system, but for those that load a GPU's runtime. */
#ifndef CVY_COMMON_OS_H
#define CVY_COMMON_OS_H

#include "common/base.h"

/* null if unset. */
const char *cvy_os_getenv(const char *name);
/* A clock that never goes back. */
double cvy_os_milliseconds(void);
void cvy_os_processor_name(char *name, size_t size);
uint64_t cvy_os_memory_bytes(void);
/* The processor is an AArch64 with the dot product instructions. */
bool cvy_os_has_neon_dot(void);
/* This process was forked and has not called exec, so its parent's threads are missing. */
bool cvy_os_is_forked(void);

#endif
