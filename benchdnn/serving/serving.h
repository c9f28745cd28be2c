/* What a server sees of the library: starting up, changing input sizes, and packing before it knows
 * one. Each measurement takes a list of layers, and prints its result. */
#ifndef BENCHDNN_SERVING_H
#define BENCHDNN_SERVING_H

#include "job.h"

typedef struct {
    case_t *cases; /* the first chooses the device */
    int count;
} network_t;

/* With each case as often as the network runs it. */
static inline int64_t count_layers(const network_t *network)
{
    int64_t count = 0;
    for (int i = 0; i < network->count; i++)
        count += network->cases[i].shape.count;
    return count;
}

void measure_startup(const network_t *network);
void measure_sizes(const network_t *network);
void measure_memory(const network_t *network);
void measure_unhinted(const network_t *network);
void measure_in_order(const network_t *network);

/* These end the program on a failure. */
void check(cvy_status_t status);
void open_device(device_t *device, const network_t *network);
layer_t describe(const case_t *c);
cvy_pd_t *create_pd(const device_t *device, const layer_t *layer);
/* The form of weights for a host that knows neither batch nor input size. */
cvy_md_t form_without_hint(const device_t *device, const layer_t *layer);

/* The convolution and, if its weights are packed, their reorder. Nothing is compiled yet. */
void create_candidate(candidate_t *candidate, const device_t *device, const layer_t *layer);
void compile_candidate(candidate_t *candidate);
void destroy_candidate(candidate_t *candidate);

#endif
