/* The sums of products, by their definition: in double precision, or for int8 modulo 2^32. */
#ifndef BENCHDNN_REFERENCE_H
#define BENCHDNN_REFERENCE_H

#include "data.h"

/* The output before its epilogue, as f32 or s32. `data` ends as it began. */
tensor_t reference_sums(const shape_t *shape, const layer_t *layer, data_t *data);
/* The bias's gradient, as f32. */
tensor_t reference_bias_gradient(const layer_t *layer, const data_t *data);

#endif
