/* What an int8 GEMM's sums lack: the zero points' terms (see common/zero_points.h), and the undoing
 * of the 128 by which packing or a kernel has shifted the weights. */
#ifndef CVY_CPU_CORRECTION_H
#define CVY_CPU_CORRECTION_H

#include "cpu/isa.h"

/* The source zero point's terms depend on the taps that are inside the input. Outputs of a box that
 * have the same ones are of one kind, and share a vector of terms. */
typedef struct {
    int64_t count[3];     /* of kinds along each axis; a box has all their combinations */
    cvy_range_t *taps[3]; /* of each */
    int32_t *kind[3];     /* of each output along the axis */
} cvy_borders_t;

int64_t cvy_borders_bytes(const cvy_shape_t *box);
void cvy_borders_find(cvy_borders_t *b, const cvy_problem_t *p, const cvy_box_t *box,
                      char *scratch);

static inline int64_t border_kind(const cvy_borders_t *b, int64_t d, int64_t h, int64_t w)
{
    return (b->kind[0][d] * b->count[1] + b->kind[1][h]) * b->count[2] + b->kind[2][w];
}

/* Writes each kind's terms for `channels`, plus `bias` if any, to terms[kind]. With a weights zero
 * point they must be of one group. */
void cvy_border_terms(const cvy_pd_t *pd, const cvy_exec_t *exec, const cvy_borders_t *b,
                      cvy_range_t channels, const void *bias, int32_t terms[][CVY_MAX_PANEL]);

/* Without a weights zero point, adds the terms to the sums of the outputs along W from `first` on.
 */
void cvy_correct_row(const cvy_pd_t *pd, const cvy_exec_t *exec, const cvy_tile_t *sums,
                     const int64_t first[3], int64_t channel);

/* The sums need a multiple of each output's sum of inputs. */
bool cvy_needs_input_sums(const cvy_pd_t *pd);

/* Writes those multiples, for a whole panel from `channels` on. */
void cvy_input_sum_factors(const cvy_pd_t *pd, const cvy_exec_t *exec, cvy_range_t channels,
                           uint32_t factors[CVY_MAX_PANEL]);

#endif
