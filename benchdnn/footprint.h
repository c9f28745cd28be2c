/* Whether a case fits in memory, decided before anything is allocated. */
#ifndef BENCHDNN_FOOTPRINT_H
#define BENCHDNN_FOOTPRINT_H

#include "layer.h"

/* The bytes of the packed weights and of the scratchpad are 0 while they are not known. */
bool fits_in_memory(const case_t *c, const layer_t *layer, double packed_weights, double scratchpad,
                    const cvy_engine_info_t *info);

#endif
