/* What the backward-weights drivers share. A driver cuts the gradient into blocks, each a sum over
 * positions. Where blocks are too few for the threads the positions are split too, and the partial
 * sums are added in a fixed order. */
#ifndef CVY_CPU_GRADIENT_H
#define CVY_CPU_GRADIENT_H

#include "cpu/isa.h"
#include "cpu/split.h"
#include "cpu/tensor.h"

typedef struct {
    cvy_split_t split; /* positions by blocks */
    cvy_scratch_t scratch;
    int64_t block_bytes;
    /* Small groups share cache lines. So, if the driver sets a `chunk` of positions, several blocks
     * go through it together. */
    int64_t chunk, together;
    bool in_place; /* the method writes the weights as it sums, and has nothing to store */
    size_t sums;   /* those for each task, or all blocks for each part of the positions */
} cvy_reduction_t;

/* The start of a driver's configuration. */
typedef struct {
    cvy_reduction_t weights, bias;
    bool swapped; /* the weights' method sees the problem through cvy_swap_sides */
} cvy_gradient_plan_t;

typedef struct {
    const cvy_pd_t *pd;
    const cvy_problem_t *problem;
    const cvy_kernels_t *kernels;
    cvy_tensor_t src, dst, weights, bias;
} cvy_gradient_t;

typedef struct {
    /* Adds to `sums`, which start as zeros. */
    void (*accumulate)(const cvy_gradient_t *g, int64_t block, cvy_range_t positions, char *sums,
                       char *scratch);
    void (*store)(const cvy_gradient_t *g, int64_t block, char *sums, char *scratch);
} cvy_gradient_method_t;

/* Declines other flows, and settles the layout of the weights. */
cvy_status_t cvy_gradient_init(cvy_pd_t *pd);

/* A pointwise gradient is the same sum with src and dst in each other's places. */
cvy_problem_t cvy_swap_sides(const cvy_problem_t *p);

/* Splits the work and reserves the scratchpad, once the driver has added its buffers to
 * plan->weights.scratch. `cycles` is for one position of one block. */
void cvy_gradient_plan(cvy_pd_t *pd, cvy_gradient_plan_t *plan, int64_t positions, int64_t blocks,
                       int64_t block_bytes, double cycles);

cvy_status_t cvy_gradient_execute(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                                  const cvy_gradient_method_t *method);

/* Writes a tile whose pixels are input channels of `tap`, from `input` on. */
static inline void store_gradient(const cvy_gradient_t *g, const cvy_tile_t *sums, int64_t tap,
                                  int64_t input, int64_t output)
{
    cvy_tensor_store(g->kernels, &g->weights, tap * g->problem->ic + input, output, sums,
                     &CVY_IDENTITY);
}

/* Blocks of a dense gradient: of each group and each of some sets of taps, a run of input channels
 * by a run of panels. */
typedef struct {
    int64_t width, panels; /* of a group */
    int64_t tap_sets;
    int64_t inputs, block_panels; /* the most in a block */
} cvy_blocking_t;

typedef struct {
    int64_t group, tap_set;
    cvy_range_t inputs;  /* within the group */
    cvy_range_t outputs; /* through all groups */
} cvy_block_t;

/* Blocks of at most `inputs` by `outputs` channels, and smaller ones if threads would be idle. */
cvy_blocking_t cvy_blocking(const cvy_pd_t *pd, const cvy_problem_t *p, int64_t tap_sets,
                            int64_t inputs, int64_t outputs);
int64_t cvy_block_count(const cvy_problem_t *p, const cvy_blocking_t *b);
cvy_block_t cvy_block(const cvy_problem_t *p, const cvy_blocking_t *b, int64_t index);

#endif
