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

#endif
