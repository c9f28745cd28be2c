/* Draws the problems of the property tests. */
#ifndef CVY_TESTS_RANDOM_LAYER_H
#define CVY_TESTS_RANDOM_LAYER_H

#include "support/layer.h"

/* A small f32 convolution or deconvolution, with sizes and nothing else. */
cvy_conv_desc_t random_geometry(random_t *random, cvy_conv_kind_t kind);
/* Any layout of an activation or, with `groups` 1, any tensor: dense or with gaps, split or not,
 * and with any promise of alignment. */
void random_layout(random_t *random, cvy_md_t *md, int64_t groups);
/* A whole layer of that kind and direction, without data. */
layer_t random_layer(random_t *random, cvy_conv_kind_t kind, cvy_prop_t prop, bool quantized);

#endif
