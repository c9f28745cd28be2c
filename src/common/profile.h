/* CONVOY_VERBOSE=profile. */
#ifndef CVY_COMMON_PROFILE_H
#define CVY_COMMON_PROFILE_H

#include "common/pd.h"
#include "common/text.h"

/* Appends the benchdnn words that run a user's convolution. */
void cvy_write_benchdnn_line(cvy_text_t *line, const cvy_pd_t *pd);

/* cvy_run between two waits for the stream; then reports the line, with the time as its comment. */
cvy_status_t cvy_run_profiled(const cvy_primitive_t *primitive, cvy_exec_t *exec);

#endif
