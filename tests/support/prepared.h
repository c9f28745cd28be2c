/* A layer made ready to execute, for tests that run on the main thread. */
#ifndef CVY_TESTS_PREPARED_H
#define CVY_TESTS_PREPARED_H

#include "support/layer.h"

typedef struct {
    layer_t layer;
    cvy_pd_t *pd;
    cvy_primitive_t *primitive;
    buffers_t buffers;
} prepared_t;

/* Fills the layer, creates its first implementation on the device, and uploads it. */
void prepare(prepared_t *run, layer_t layer);
cvy_status_t execute(const prepared_t *run, const cvy_args_t *args);
/* Whether what `buffers` hold is exactly the reference's result. */
cvy_status_t check_result(const device_t *on, const prepared_t *run, const buffers_t *buffers);
void release_prepared(prepared_t *run);

#endif
