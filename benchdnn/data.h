/* The inputs on which a case is verified. They depend on the case alone. */
#ifndef BENCHDNN_DATA_H
#define BENCHDNN_DATA_H

#include "layer.h"
#include "tensor.h"

typedef struct {
    data_set_t set;
    double terms; /* the most products in one sum */
    /* The root mean squares of the second factor, and of a sum of `terms` products. */
    double second_rms, sum_rms;
    /* By argument. The output is here only if a sum post-op reads it. */
    tensor_t tensors[ARG_COUNT];
} data_t;

void data_create(data_t *data, const case_t *c, const layer_t *layer, data_set_t set);
/* Only the scales and zero points. */
void data_create_quants(data_t *data, const case_t *c, const layer_t *layer, data_set_t set);
void data_free(data_t *data);

/* Fills with the whole range of an integer type, or else with full mantissas in (-1, 1). */
void fill_at_random(tensor_t *tensor);

#endif
