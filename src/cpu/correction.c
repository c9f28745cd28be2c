#include "cpu/correction.h"

#include "cpu/tensor.h"

enum { BORDER_BYTES = sizeof(cvy_range_t) + sizeof(int64_t) };

int64_t cvy_borders_bytes(const cvy_shape_t *box)
{
    return (box->axis[1] + box->axis[2] + box->axis[3]) * BORDER_BYTES;
}

void cvy_borders_find(cvy_borders_t *b, const cvy_problem_t *p, const cvy_box_t *box, char *scratch)
{
    for (int i = 0; i < 3; i++) {
        const cvy_range_t outputs = box->axis[i + 1];
        cvy_range_t *kinds = b->taps[i] = (cvy_range_t *)scratch;
        int32_t last = -1;

        b->kind[i] = (int32_t *)(kinds + outputs.count);
        for (int64_t o = 0; o < outputs.count; o++) {
            const cvy_range_t taps = taps_inside(&p->axis[i], outputs.first + o);

            if (last < 0 || taps.first != kinds[last].first || taps.count != kinds[last].count)
                kinds[++last] = taps;
            b->kind[i][o] = last;
        }
        b->count[i] = last + 1;
        scratch += outputs.count * BORDER_BYTES;
    }
}

/* Adds `factor` times the sum over a box of taps, by inclusion and exclusion of its corners. */
static void add_box_sum(const cvy_pd_t *pd, const int32_t *table, const cvy_range_t taps[3],
                        uint32_t factor, const cvy_tile_t *to)
{
    const cvy_problem_t *p = &pd->problem;
    int ends = 0; /* bit i: the box ends before the kernel does, so the corners there count */

    if (taps[0].count * taps[1].count * taps[2].count == 0)
        return;
    for (int i = 0; i < 3; i++)
        ends |= (range_end(taps[i]) < p->axis[i].kernel) << i;
    for (int corner = 0; corner <= ends; corner++) {
        int64_t tap = 0;

        if (corner & ~ends)
            continue;
        for (int i = 0; i < 3; i++)
            tap = tap * p->axis[i].kernel + (corner >> i & 1 ? range_end(taps[i]) : taps[i].first);
        pd_isa(pd)->kernels->add_scaled(to, table + tap * p->groups * p->oc,
                                        __builtin_parity(corner) ? -factor : factor);
    }
}

static uint32_t sum_of_src_zero_points(const cvy_problem_t *p, const void *data, int64_t group)
{
    uint32_t sum = 0;

    if (!p->src_zero_point.per_channel)
        return (uint32_t)load_integer(p->src_zero_point.dtype, data, 0) * (uint32_t)p->ic;
    for (int64_t c = 0; c < p->ic; c++)
        sum += (uint32_t)load_integer(p->src_zero_point.dtype, data, group * p->ic + c);
    return sum;
}

static uint32_t table_factor(const cvy_problem_t *p, const cvy_exec_t *exec)
{
    return p->src_zero_point.per_channel
               ? 1
               : (uint32_t)load_integer(p->src_zero_point.dtype,
                                        place_address(exec->src_zero_point), 0);
}

void cvy_correct_row(const cvy_pd_t *pd, const cvy_exec_t *exec, const cvy_tile_t *sums,
                     const int64_t first[3], int64_t channel)
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_axis_t *w = &p->axis[2];
    const int32_t *table = (const int32_t *)place_address(exec->zp_table) + channel;
    const int64_t reach = (w->kernel - 1) * w->spacing;
    const cvy_range_t interior = range_inside(first[2] * w->stride - w->pad, w->stride,
                                              sums->pixels, max64(0, w->in - reach));
    cvy_range_t taps[3] = {taps_inside(&p->axis[0], first[0]), taps_inside(&p->axis[1], first[1])};
    cvy_tile_t run = *sums;

    for (int64_t i = 0; i < sums->pixels; i += run.pixels, run.data += run.pixels * run.pitch) {
        run.pixels = i == interior.first ? max64(1, interior.count) : 1;
        taps[2] = taps_inside(w, first[2] + i);
        add_box_sum(pd, table, taps, -table_factor(p, exec), &run);
    }
}

void cvy_border_terms(const cvy_pd_t *pd, const cvy_exec_t *exec, const cvy_borders_t *b,
                      cvy_range_t channels, const void *bias, int32_t terms[][CVY_MAX_PANEL])
{
    const cvy_problem_t *p = &pd->problem;
    const cvy_kernels_t *kernels = pd_isa(pd)->kernels;
    const void *zero_points = place_address(exec->src_zero_point);
    const int32_t *table = (const int32_t *)place_address(exec->zp_table) + channels.first;
    const uint32_t factor = table_factor(p, exec);
    const cvy_box_t kinds = {{{0, 1}, {0, b->count[0]}, {0, b->count[1]}, {0, b->count[2]}}};
    const int count = (int)channels.count;
    int32_t weights_zero_points[CVY_MAX_PANEL];
    int64_t at[CVY_BOX_AXES] = {};
    uint32_t per_tap = 0;

    if (p->weights_zero_point.dtype) {
        cvy_vector_load(kernels, &p->weights_zero_point, exec->weights_zero_point, channels.first,
                        count, weights_zero_points);
        per_tap = sum_of_src_zero_points(p, zero_points, channels.first / p->oc);
    }
    do {
        const cvy_range_t taps[] = {b->taps[0][at[1]], b->taps[1][at[2]], b->taps[2][at[3]]};
        const int64_t tap_count = taps[0].count * taps[1].count * taps[2].count;
        int32_t *to = *terms++;
        const cvy_tile_t tile = {(char *)to, 0, 1, count};

        memset(to, 0, sizeof *terms);
        if (bias)
            memcpy(to, bias, count * sizeof *to);
        add_box_sum(pd, table, taps, -factor, &tile);
        if (per_tap)
            kernels->add_scaled(&tile, weights_zero_points, per_tap * (uint32_t)tap_count);
    } while (box_step(&kinds, at, 3));
}

/* How much larger than the weights is what the kernel multiplies by. */
static int32_t weights_shift(const cvy_pd_t *pd)
{
    const cvy_problem_t *p = &pd->problem;

    if (pd_isa(pd)->int8->unit == CVY_UNIT_S16)
        return 0;
    return 128 * ((p->src.dtype == pd_isa(pd)->int8->shifted) - (p->weights.dtype == CVY_U8));
}

bool cvy_needs_input_sums(const cvy_pd_t *pd)
{
    return is_int8(pd->problem.src.dtype) &&
           (weights_shift(pd) != 0 || pd->problem.weights_zero_point.dtype);
}

void cvy_input_sum_factors(const cvy_pd_t *pd, const cvy_exec_t *exec, cvy_range_t channels,
                           uint32_t factors[CVY_MAX_PANEL])
{
    const cvy_quant_arg_t *zero_point = &pd->problem.weights_zero_point;
    const uint32_t shift = (uint32_t)weights_shift(pd);

    memset(factors, 0, CVY_MAX_PANEL * sizeof *factors);
    if (zero_point->dtype)
        cvy_vector_load(pd_isa(pd)->kernels, zero_point, exec->weights_zero_point, channels.first,
                        channels.count, factors);
    for (int c = 0; c < CVY_MAX_PANEL; c++)
        factors[c] = -(factors[c] + shift);
}
