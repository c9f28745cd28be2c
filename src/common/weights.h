/* Weights between the user's descriptors and the problem, and what brings them into the form that
 * an implementation reads. */
#ifndef CVY_COMMON_WEIGHTS_H
#define CVY_COMMON_WEIGHTS_H

#include "common/pd.h"

/* cvy_md_resolve for weights. */
cvy_md_t cvy_resolve_weights(const cvy_md_t *md, const cvy_engine_t *engine);
/* Sets groups, ic, oc, axes, weights and the kernels from a resolved descriptor; the rest of each
 * axis becomes that of a single pixel. */
void cvy_problem_set_weights(cvy_problem_t *p, const cvy_md_t *md, int axes, bool swapped);
/* The reverse. */
cvy_md_t cvy_weights_md(const cvy_problem_t *p, bool grouped);
/* With the input channels innermost. */
void cvy_make_weights_dense(cvy_problem_t *p);
/* Makes `form` the implementation's own part of it. */
void cvy_packing_drop_table(cvy_packing_t *form);
/* The size of an axis that a form is chosen for when no size is known. */
int64_t cvy_typical_size(int axes);

/* An implementation's init and execute, with the children around them that stage weights and
 * compute the zero-point table. */
cvy_status_t cvy_conv_init(cvy_pd_t *pd);
cvy_status_t cvy_conv_run(const cvy_primitive_t *primitive, cvy_exec_t *exec);
cvy_status_t cvy_reorder_init(cvy_pd_t *pd);
cvy_status_t cvy_reorder_run(const cvy_primitive_t *primitive, cvy_exec_t *exec);

#endif
