/* Turns a box of outputs and a box of taps into the rows and taps of a GEMM. */
#include "cpu/gemm.h"

static void list_taps(cvy_gemm_task_t *t, const cvy_box_t *taps)
{
    const cvy_gemm_plan_t *c = t->job->config;
    const int64_t *step = c->window.steps.tap, *kernel = c->form.slices.axis;
    int64_t k[CVY_BOX_AXES] = {};

    t->tap_count = 0;
    do {
        const int64_t plane = (taps->axis[1].first + k[1]) * kernel[2] + taps->axis[2].first + k[2];

        t->taps[t->tap_count++] =
            (cvy_tap_t){k[1] * step[0] + k[2] * step[1] + k[3] * step[2],
                        (plane * kernel[3] + taps->axis[3].first + k[3]) * c->form.slice_bytes};
    } while (box_step(taps, k, c->folded ? 2 : 3));
}

/* For each output along each axis, the listed taps that are inside the input along that axis. */
static void find_masks(const cvy_gemm_task_t *t, const cvy_box_t *taps, uint64_t *masks[3])
{
    const cvy_gemm_plan_t *c = t->job->config;
    uint64_t *next = (uint64_t *)(t->scratch + c->at.masks);
    int inner = 1; /* listed taps between neighbours along the axis */

    for (int i = 2; i >= 0; i--) {
        const cvy_axis_t *a = &t->job->pd->problem.axis[i];
        const cvy_range_t outputs = t->box.axis[i + 1], listed = taps->axis[i + 1];
        const int count = i == 2 && c->folded ? 1 : (int)listed.count;
        const uint64_t all = ~0ULL >> (64 - t->tap_count);
        int64_t start = outputs.first * a->stride + listed.first * a->spacing - a->pad;
        uint64_t repeat = 0;

        for (int bit = 0; bit < t->tap_count; bit += count * inner)
            repeat |= 1ULL << bit;
        masks[i] = next;
        for (int64_t o = 0; o < outputs.count; o++, start += a->stride) {
            const cvy_range_t inside = range_inside(start, a->spacing, count, a->in);

            if (i >= 3 - c->window.padded_axes || inside.count == count)
                *next++ = all;
            else
                *next++ = ((1ULL << inside.count * inner) - 1) * repeat
                          << inside.first * inner % 64;
        }
        inner *= count;
    }
}

/* Moves the rows that have no taps but `allowed` to `placed` and on, and returns the end of the
 * whole tiles that they fill. Those that lack more go last, to be left for the next border if they
 * fill no tile of this one. */
static int64_t gather_rows(cvy_gemm_task_t *t, int64_t placed, uint64_t allowed)
{
    const int64_t count = box_size(&t->box), tile = t->job->config->tile_rows;

    for (int corners = 0; corners < 2; corners++) {
        for (int64_t i = placed; i < count; i++) {
            const cvy_row_t row = t->rows[i];

            if (corners ? !(row.taps & ~allowed) : row.taps == allowed) {
                t->rows[i] = t->rows[placed];
                t->rows[placed++] = row;
            }
        }
    }
    return placed / tile * tile;
}

static uint64_t border_mask(const cvy_gemm_task_t *t, uint64_t *const masks[3], int axis, bool last)
{
    return masks[axis][last ? t->box.axis[axis + 1].count - 1 : 0];
}

/* A tile skips only the taps that all its rows lack, and the outputs along the left or right border
 * are not neighbours. So this moves whole tiles of each border's outputs to the front: within the
 * first plane, within the last, and then anywhere. */
static void group_borders(cvy_gemm_task_t *t, uint64_t *const masks[3])
{
    const uint64_t all = ~0ULL >> (64 - t->tap_count);
    int64_t placed = 0;

    for (int turn = 0; turn < 3; turn++) {
        const uint64_t plane = turn < 2 ? border_mask(t, masks, 0, turn) : all;

        if (turn < 2 && plane == all)
            continue;
        for (int side = 0; side < 4; side++) {
            const uint64_t border = border_mask(t, masks, 2 - side % 2, side >= 2);

            if (border != all)
                placed = gather_rows(t, placed, plane & border);
        }
        if (plane != all)
            placed = gather_rows(t, placed, plane);
    }
}

void cvy_list_rows(cvy_gemm_task_t *t, const cvy_box_t *taps)
{
    const cvy_gemm_plan_t *c = t->job->config;
    const int64_t *src_step = c->window.steps.output, *dst_step = t->job->epilogue.dst.step;
    const int64_t width = t->box.axis[3].count, pitch = c->form.width * CVY_UNIT_BYTES;
    const bool writes_dst = t->job->epilogue.writes_dst;
    const int64_t a_step = src_step[3], c_step = writes_dst ? dst_step[3] : pitch;
    const bool has_borders = t->job->pd->problem.src_zero_point.dtype;
    int64_t at[CVY_BOX_AXES] = {};
    cvy_row_t *row = t->rows;
    uint64_t *masks[3];

    t->listed_taps = *taps;
    list_taps(t, taps);
    find_masks(t, taps, masks);
    do {
        const uint64_t mask = masks[0][at[1]] & masks[1][at[2]];
        const int64_t a = offset_at(at, src_step);
        const int64_t first = writes_dst ? offset_at(at, dst_step) : (row - t->rows) * pitch;

        for (int64_t w = 0; w < width; w++)
            row[w] = (cvy_row_t){a + w * a_step, first + w * c_step, 0, mask & masks[2][w]};
        for (int64_t w = 0; w < width && has_borders; w++)
            row[w].bias =
                border_kind(&t->borders, at[1], at[2], w) * CVY_MAX_PANEL * CVY_UNIT_BYTES;
        row += width;
    } while (box_step(&t->box, at, 2));
    t->rows_alike = true;
    for (const cvy_row_t *other = t->rows; other < row; other++)
        t->rows_alike &= other->taps == t->rows->taps;
    if (c->groups_borders && !t->rows_alike)
        group_borders(t, masks);
}

/* The taps that some output of the box has, or else any one. Leaving out the others keeps the cost
 * linear in the weights when nearly all the input is padding. */
static cvy_box_t taps_in_reach(const cvy_gemm_task_t *t)
{
    cvy_box_t taps = {{{0, 1}}};

    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &t->job->pd->problem.axis[i];
        const cvy_range_t outputs = t->box.axis[i + 1];
        const int64_t first = taps_inside(a, range_end(outputs) - 1).first;
        const int64_t end = range_end(taps_inside(a, outputs.first));

        taps.axis[i + 1] = first < end ? (cvy_range_t){first, end - first} : (cvy_range_t){0, 1};
        if (i == 2 && t->job->config->folded)
            taps.axis[i + 1] = (cvy_range_t){0, a->kernel};
    }
    return taps;
}

/* The rows for `listed` serve another box. So they do a shorter run along W, if all are alike. */
static bool starts_with(const cvy_outline_t *listed, cvy_outline_t other)
{
    if (other.count[0] * other.count[1] * other.count[2] == 1 && !other.before[2] &&
        !other.after[2])
        other.count[3] = max64(other.count[3], listed->count[3]);
    return memcmp(listed, &other, sizeof other) == 0;
}

void cvy_enter_box(cvy_gemm_task_t *t)
{
    const cvy_problem_t *p = &t->job->pd->problem;
    cvy_outline_t outline = {.count = {t->box.axis[0].count}};

    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        const cvy_range_t outputs = t->box.axis[i + 1];
        const int64_t last = (range_end(outputs) - 1) * a->stride + (a->kernel - 1) * a->spacing;

        outline.count[i + 1] = outputs.count;
        outline.before[i] = max64(0, a->pad - outputs.first * a->stride);
        outline.after[i] = max64(0, last - a->pad + 1 - a->in);
    }
    if (starts_with(&t->outline, outline))
        return;
    t->outline = outline;
    t->reach = taps_in_reach(t);
    t->listed_taps = (cvy_box_t){};
    t->term_channels = (cvy_range_t){};
    if (p->src_zero_point.dtype)
        cvy_borders_find(&t->borders, p, &t->box, t->scratch + t->job->config->at.borders);
}
