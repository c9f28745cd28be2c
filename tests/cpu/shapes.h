/* Layers of real size, to plan or to run. */
#ifndef CVY_TESTS_CPU_SHAPES_H
#define CVY_TESTS_CPU_SHAPES_H

#include "support/layer.h"

/* Every axis is alike, and padded to keep the input's size at stride 1. */
typedef struct {
    int axes;
    int64_t groups, ic, oc; /* channels in a group */
    int64_t size, kernel, stride, dilation;
} shape_t;

/* Batch 1, channels-last f32, with CVY_ANY weights. */
layer_t shaped_layer(shape_t shape, cvy_prop_t prop, cvy_algorithm_t algorithm);

device_t open_cpu(int threads);
void close_cpu(device_t cpu);

#endif
