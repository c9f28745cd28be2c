/* The source zero point's share of an int8 accumulator, from the precompute convolution.
 *
 * With zx and zw the zero points, and each sum over a group's input channels and the taps that fall
 * inside the input:
 *
 *   acc = sum(x * w) - sum(zx * w) - zw * sum(x) + zw * sum(zx)
 *
 * A kernel computes the first term with zero padding, and reads the second from exec->zp_table, the
 * dense s32 table T[kd][kh][kw][groups * oc] of suffix sums, modulo 2^32:
 *
 *   T[k] = sum over the taps k, k + step, k + 2 * step ... of each axis, and the input channels,
 *          of w        if zx is common: multiply by zx
 *          of zx * w   if problem.src_zero_point.per_channel
 *
 * The step is cvy_tap_step: 1 in CVY_FLOW_FORWARD. The taps [lo, hi) of an axis sum to
 * T[lo] - T[hi], with T = 0 from the kernel's size on, and a box follows by inclusion and
 * exclusion. The table is as aligned as packed weights are. */
#ifndef CVY_COMMON_ZERO_POINTS_H
#define CVY_COMMON_ZERO_POINTS_H

#include "common/impl.h"

/* For an implementation that reads exec->zp_table; call it anywhere in init. Does nothing without a
 * source zero point. Packed weights bring the table along. With plain weights or per-channel zero
 * points it is computed before each execution, and the latter needs an implementation that accepts
 * this one's packed form under pd->nested: a forward convolution of one u8 channels-last pixel, in
 * a batch of 4, with padding K - 1, to s32 channels-last. */
void cvy_pd_use_zp_table(cvy_pd_t *pd);

/* Each engine supplies the two steps around the precompute convolution, which is their pd->problem.
 * They need no init, and their pd->config is this.
 *
 * zp_pixel writes the source, u8 [batch][groups * ic], to exec->dst: ones for a batch of 1, and for
 * a batch of 4 byte n of each value of exec->src_zero_point, widened to s32.
 *
 * zp_scan reads the result, s32 [batch][kd][kh][kw][groups * oc], from exec->src; output K - 1 - k
 * holds tap k, and image n counts 256^n times. It writes `gap` zero bytes and then T to exec->dst.
 */
typedef struct {
    cvy_dtype_t zero_point;
    int64_t steps[3];
    int64_t gap;
} cvy_zp_config_t;

/* Nests the three steps in `pd`, for the weights of `p`. Declines if no implementation fits. */
cvy_status_t cvy_zp_nest(cvy_pd_t *pd, const cvy_problem_t *p, const cvy_zp_config_t *config);
cvy_status_t cvy_zp_compute(const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                            cvy_place_t weights, cvy_place_t table);
int64_t cvy_zp_table_bytes(const cvy_problem_t *p);

#endif
