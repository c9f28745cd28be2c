/* A convolution with its data, and running it as a user would. */
#ifndef CVY_TESTS_LAYER_H
#define CVY_TESTS_LAYER_H

#include "common/pd.h"
#include "support/random.h"
#include "support/tensor.h"

typedef struct {
    cvy_conv_desc_t conv;
    cvy_attr_t attr; /* but for the pointer to the post-ops */
    cvy_post_op_t post_ops[CVY_MAX_POST_OPS];
    /* In logical order. A tensor without values starts as poison. */
    double *values[CVY_ARG_COUNT], *operands[CVY_MAX_POST_OPS];
    cvy_thread_pool_t pool;
} layer_t;

/* What a run wrote: a tensor, and in backward-weights also the bias. */
typedef struct {
    cvy_md_t md[2];
    double *values[2];
} result_t;

/* Channels-last f32 with CVY_ANY weights: a square kernel, padded to keep a square input's size. */
layer_t square_layer(int64_t batch, int64_t ic, int64_t oc, int64_t size, int64_t kernel);
/* It nests phases, packs for each execution and runs the precompute convolution. */
layer_t nested_layer(void);
void set_dtypes(layer_t *layer, cvy_dtype_t src, cvy_dtype_t weights, cvy_dtype_t dst);
cvy_attr_t attr_of(const layer_t *layer);
cvy_status_t create_pd(cvy_pd_t **pd, const device_t *on, const layer_t *layer);

/* Gives values to every argument that is read and has none. They are small integers and powers of
 * two, so that floating sums are exact in any order; int8 has its full range. */
cvy_status_t fill_layer(layer_t *layer, uint64_t seed);
void release_layer(layer_t *layer);

/* One execution's buffers. */
typedef struct {
    cvy_args_t args;
    cvy_memory_t operands[CVY_MAX_POST_OPS];
    int32_t host_scalars[CVY_ARG_COUNT];
} buffers_t;

/* Uploads the layer as `pd` wants it, packing the weights if need be. */
cvy_status_t upload_layer(buffers_t *buffers, const device_t *on, const layer_t *layer,
                          const cvy_pd_t *pd);
/* The same, for the arguments that have no handle yet. */
cvy_status_t upload_the_rest(buffers_t *buffers, const device_t *on, const layer_t *layer,
                             const cvy_pd_t *pd);
cvy_status_t download_result(result_t *result, const device_t *on, const buffers_t *buffers,
                             const cvy_pd_t *pd);
void discard_buffers(const device_t *on, buffers_t *buffers);

cvy_status_t run_layer(result_t *result, const device_t *on, const layer_t *layer, cvy_pd_t *pd);
/* With the CPU's reference. */
cvy_status_t run_reference(result_t *result, const layer_t *layer);
void release_result(result_t *result);

/* Judges what `pd` wrote. */
typedef cvy_status_t judge_t(const layer_t *layer, const cvy_pd_t *pd, const result_t *found,
                             const void *context);
/* Runs every implementation that the iterator yields, of which there must be one. A failure's
 * message names it and has the layer as a benchdnn line. */
cvy_status_t judge_all(const device_t *on, const layer_t *layer, judge_t *judge,
                       const void *context);
/* `context` is the expected result_t. Exact, unless a post-op or a floating Winograd rounds. */
judge_t judge_against;
/* judge_all against the reference. */
cvy_status_t verify_all(const device_t *on, const layer_t *layer);

#endif
