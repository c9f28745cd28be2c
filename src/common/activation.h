/* Activations between the user's descriptors and the problem. */
#ifndef CVY_COMMON_ACTIVATION_H
#define CVY_COMMON_ACTIVATION_H

#include "common/problem.h"

/* A resolved activation of `groups` groups in the problem's terms. */
cvy_activation_t cvy_activation(const cvy_md_t *md, int64_t groups);
/* Refuses an activation whose layout a convolution of `groups` groups cannot step through. */
cvy_status_t cvy_resolve_activation(cvy_md_t *resolved, const cvy_md_t *md, const char *name,
                                    const cvy_engine_t *engine, int64_t groups);
/* A dense src or dst for `p`, in the scratchpad. */
cvy_activation_t cvy_dense_activation(const cvy_problem_t *p, bool is_dst, cvy_dtype_t dtype,
                                      cvy_layout_t layout);

#endif
