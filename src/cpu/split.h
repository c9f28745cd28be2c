/* Divides a grid of work among threads. Each task has a share of its own, and so its own scratch.
 */
#ifndef CVY_CPU_SPLIT_H
#define CVY_CPU_SPLIT_H

#include "cpu/box.h"
#include "cpu/element.h"
#include "cpu/parallel.h"

/* What a core has to itself, and can count on of a shared cache. */
enum { CVY_L2_BYTES = 1 << 20, CVY_L3_BYTES = 8 << 20 };

enum { CVY_SLAB_BYTES = 1 << 20 }; /* of each thread's scratchpad; see slabs.c */

/* Cycles for one vector on Zen 5: a multiply-add, and a load from beyond L2. */
#define CVY_MULTIPLY_CYCLES 0.5
#define CVY_FETCH_CYCLES 4.0

/* What a pixel costs when tasks share its channels. Where those are neighbours in dst, each core's
 * prefetcher takes lines that another is writing. */
double cvy_sharing_cycles(const cvy_problem_t *p);

/* Cycles for one cell, and those that a task spends on each of its rows and columns besides. */
typedef struct {
    double cell, row, column;
    double shared_row; /* more for a row that other tasks have too */
} cvy_cost_t;

typedef struct {
    int64_t rows, columns;
    int row_parts, column_parts;
    double cycles; /* of the longest task */
} cvy_split_t;

cvy_split_t cvy_split(const cvy_pd_t *pd, int64_t rows, int64_t columns, cvy_cost_t cost);

static inline int split_tasks(const cvy_split_t *split)
{
    return split->row_parts * split->column_parts;
}

cvy_range_t cvy_split_rows(const cvy_split_t *split, int64_t task);
cvy_range_t cvy_split_columns(const cvy_split_t *split, int64_t task);

/* Scratchpad with a slot for each task. */
typedef struct {
    size_t offset, slot_bytes;
} cvy_scratch_t;

/* Adds a buffer to the slot, and returns its offset there. */
static inline size_t scratch_add(cvy_scratch_t *scratch, int64_t bytes)
{
    const size_t offset = scratch->slot_bytes;

    scratch->slot_bytes += (size_t)round_up(bytes, 64);
    return offset;
}

static inline void scratch_reserve(cvy_scratch_t *scratch, cvy_pd_t *pd, const cvy_split_t *split)
{
    scratch->offset = cvy_pd_reserve(pd, scratch->slot_bytes * split_tasks(split));
}

static inline char *scratch_slot(const cvy_scratch_t *scratch, const cvy_exec_t *exec, int64_t task)
{
    /* In integers, since a primitive that books nothing gets no scratchpad. */
    return (char *)((uintptr_t)exec->scratchpad.handle + exec->scratchpad.offset + scratch->offset +
                    task * scratch->slot_bytes);
}

#endif
