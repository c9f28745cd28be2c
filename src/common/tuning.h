/* attr.tune: choosing among an implementation's configurations by running them. */
#ifndef CVY_COMMON_TUNING_H
#define CVY_COMMON_TUNING_H

#include "common/pd.h"

/* Sets `winner` to the fastest of the first few candidates of `impl` for a user's request; to 0 if
 * it has fewer than two. The engine remembers the answer. */
cvy_status_t cvy_tune(const cvy_pd_t *request, const cvy_impl_t *impl, int *winner);

#endif
