/* Backward-data and deconvolution through nested convolutions, for both engines' lists. */
#ifndef CVY_COMMON_PHASES_H
#define CVY_COMMON_PHASES_H

#include "common/composite.h"

/* The most phases, over all axes. Each is a primitive of its own. */
enum { CVY_MAX_PHASES = 4096 };

/* One forward convolution for each stride phase. */
extern const cvy_impl_t cvy_phases;
/* With few output channels: an axis's phases become output channels. */
extern const cvy_impl_t cvy_merged_phases;
/* The reorder into the form of either. */
extern const cvy_impl_t cvy_pack_phases;

extern const cvy_composite_t cvy_phases_form, cvy_merged_phases_form;

/* Declines what cvy_merged_phases would, or else takes its form of the weights. */
cvy_status_t cvy_pd_use_merged_weights(cvy_pd_t *pd, cvy_part_forms_t *forms);

/* Nests a convolution that writes some of dst. `steps` are the distances between its outputs. */
cvy_status_t cvy_pd_nest_part(cvy_pd_t *pd, const char *role, const cvy_part_t *part,
                              const int64_t *steps, int64_t weights_offset);

/* Executes as many children as the int in the configuration says: the library may add its own. */
cvy_status_t cvy_run_parts(const cvy_primitive_t *primitive, const cvy_exec_t *exec);

#endif
