#include "cpu/window.h"

static int64_t span(const cvy_axis_t *a, int64_t outputs, int64_t taps)
{
    return (outputs - 1) * a->stride + (taps - 1) * a->spacing;
}

static bool works_in_place(const cvy_tensor_t *t, const cvy_axis_t axis[3],
                           const cvy_window_needs_t *needs, int64_t pitch)
{
    for (int i = 3 - needs->padded_axes; i < 3; i++)
        if (axis[i].pad > 0 ||
            span(&axis[i], axis[i].out, axis[i].kernel) - axis[i].pad >= axis[i].in)
            return false;
    return !needs->copies && (!needs->dense || t->step[3] == pitch) &&
           (needs->parts_of_units ? cvy_tensor_is_contiguous(t, needs->channels)
                                  : cvy_tensor_holds(t, needs->unit, needs->channels));
}

/* Lays out one axis of a copy, and returns its bytes. */
static int64_t plan_axis(cvy_window_t *w, int i, const cvy_axis_t *a, int64_t outputs, int64_t taps,
                         int64_t slot, bool transposed)
{
    /* Transposing needs contiguous pixels, which is worth copying some that are not used. */
    const bool keeps_all = transposed && span(a, outputs, taps) < 2 * outputs * taps;
    const int64_t interval = keeps_all ? 1 : gcd64(a->stride, a->spacing);
    int64_t slots = span(a, outputs, taps) / interval + 1;

    w->axis[i].slot = slot;
    w->axis[i].banded = !keeps_all && slots > outputs * taps;
    if (w->axis[i].banded) {
        w->axis[i].interval = a->stride;
        w->steps.output[i + 1] = slot;
        w->steps.tap[i] = outputs * slot;
        return outputs * taps * slot;
    }
    w->axis[i].interval = interval;
    w->steps.output[i + 1] = a->stride / interval * slot;
    w->steps.tap[i] = a->spacing / interval * slot;
    if (i == 2 && !w->padded_axes && interval == 1 && outputs == a->out &&
        a->in <= slots + a->stride && a->in <= 2 * slots) {
        w->whole_rows = true;
        slots = a->in;
    }
    return slots * slot;
}

cvy_window_t cvy_window_plan(const cvy_tensor_t *tensor, const cvy_axis_t axis[3],
                             const cvy_window_needs_t *needs)
{
    cvy_window_t w = {.unit = needs->unit, .padded_axes = needs->padded_axes};
    int64_t bytes = div_up(needs->channels, unit_channels(needs->unit)) * CVY_UNIT_BYTES;

    if (works_in_place(tensor, axis, needs, bytes)) {
        w.steps.output[0] = tensor->step[0];
        for (int i = 0; i < 3; i++) {
            /* A step that wraps leads out of any tensor, so nothing is read through it. */
            const uint64_t step = (uint64_t)tensor->step[i + 1];

            w.steps.output[i + 1] = (int64_t)((uint64_t)axis[i].stride * step);
            w.steps.tap[i] = (int64_t)((uint64_t)axis[i].spacing * step);
        }
        return w;
    }
    if (!needs->dense && bytes > CVY_CACHE_LINE)
        bytes = round_up(bytes, CVY_CACHE_LINE) + (bytes % CVY_ALIASING_PITCH ? 0 : CVY_CACHE_LINE);
    for (int i = 2; i >= 0; i--)
        bytes = plan_axis(&w, i, &axis[i], needs->outputs.axis[i + 1], needs->taps.axis[i + 1],
                          bytes, i == 2 && is_channels_first(tensor));
    w.steps.output[0] = bytes;
    w.bytes = bytes * needs->outputs.axis[0];
    return w;
}

static int64_t first_input(const cvy_view_t *v, int i)
{
    const cvy_axis_t *a = &v->axis[i];

    return v->outputs->axis[i + 1].first * a->stride + v->taps->axis[i + 1].first * a->spacing -
           a->pad;
}

/* The slots of one band along an axis. */
typedef struct {
    char *to;
    int64_t offset, step; /* in the tensor: of the first slot that is inside, and to the next */
    cvy_range_t inside;
} band_t;

static int64_t band_count(const cvy_window_t *w, const cvy_view_t *v, int i)
{
    return w->axis[i].banded ? v->taps->axis[i + 1].count : 1;
}

/* Finds the band's inputs, and zeroes its padding if that is wanted. */
static band_t open_band(const cvy_window_t *w, const cvy_view_t *v, int i, int64_t index, char *to,
                        int64_t offset)
{
    const cvy_axis_t *a = &v->axis[i];
    const int64_t interval = w->axis[i].interval, slot = w->axis[i].slot;
    int64_t start = first_input(v, i) + index * a->spacing, slots = v->outputs->axis[i + 1].count;

    if (i == 2 && w->whole_rows) {
        start = 0;
        slots = a->in;
    } else if (!w->axis[i].banded) {
        slots = span(a, slots, v->taps->axis[i + 1].count) / interval + 1;
    }

    const cvy_range_t inside = range_inside(start, interval, slots, a->in);
    const int64_t step = v->tensor->step[i + 1];

    to += index * w->steps.tap[i];
    if (i >= 3 - w->padded_axes && inside.count < slots) {
        memset(to, 0, inside.first * slot);
        memset(to + range_end(inside) * slot, 0, (slots - range_end(inside)) * slot);
    }
    return (band_t){to + inside.first * slot, offset + (start + inside.first * interval) * step,
                    interval * step, inside};
}

static void copy_rows(const cvy_window_t *w, const cvy_view_t *v, const band_t *rows)
{
    const bool joined = w->whole_rows && rows->step == v->axis[2].in * v->tensor->step[3];
    const int64_t together = joined ? rows->inside.count : 1;

    for (int64_t h = 0; h < rows->inside.count; h += together) {
        for (int64_t k = 0; k < band_count(w, v, 2); k++) {
            const band_t row = open_band(w, v, 2, k, rows->to + h * w->axis[1].slot,
                                         rows->offset + h * rows->step);
            const cvy_tile_t tile = {row.to, w->axis[2].slot, row.inside.count * together,
                                     v->channels.count};

            if (tile.pixels > 0)
                cvy_tensor_stage(v->kernels, v->tensor, row.offset, row.step, v->channels.first,
                                 &tile, w->unit, v->zero_points);
        }
        if (v->pair_step)
            v->kernels->pair_up(rows->to + h * w->axis[1].slot,
                                together * w->axis[1].slot - v->pair_step, v->pair_step);
    }
}

static bool is_plane(const cvy_window_t *w, const cvy_view_t *v)
{
    return w->unit == CVY_UNIT_F32 && w->axis[2].slot == CVY_UNIT_BYTES && !w->axis[2].banded &&
           v->tensor->step[3] == (int64_t)cvy_dtype_size(v->tensor->dtype);
}

/* A lone channel's rows are staged in one call, as pixels whose channels are the columns. */
static void copy_plane(const cvy_window_t *w, const cvy_view_t *v, const band_t *rows)
{
    const band_t row = open_band(w, v, 2, 0, rows->to, rows->offset);
    const int64_t pitch = w->axis[1].slot;

    if (w->padded_axes && row.inside.count * CVY_UNIT_BYTES < pitch)
        memset(rows->to, 0, rows->inside.count * pitch);
    if (row.inside.count > 0)
        v->kernels->stage(&(cvy_tile_t){row.to, pitch, rows->inside.count, row.inside.count},
                          w->unit,
                          &(cvy_run_t){channel_address(v->tensor, v->channels.first) + row.offset,
                                       v->tensor->dtype, rows->step, row.step},
                          nullptr);
}

static void copy_image(const cvy_window_t *w, const cvy_view_t *v, char *to, int64_t offset)
{
    for (int64_t kd = 0; kd < band_count(w, v, 0); kd++) {
        const band_t planes = open_band(w, v, 0, kd, to, offset);

        for (int64_t d = 0; d < planes.inside.count; d++) {
            for (int64_t kh = 0; kh < band_count(w, v, 1); kh++) {
                const band_t rows = open_band(w, v, 1, kh, planes.to + d * w->axis[0].slot,
                                              planes.offset + d * planes.step);

                if (rows.inside.count > 1 && is_plane(w, v))
                    copy_plane(w, v, &rows);
                else
                    copy_rows(w, v, &rows);
            }
        }
    }
}

const char *cvy_window_open(const cvy_window_t *window, const cvy_view_t *view)
{
    const cvy_tensor_t *t = view->tensor;
    const cvy_range_t images = view->outputs->axis[0];

    if (window->bytes == 0) {
        const int64_t at[] = {images.first, first_input(view, 0), first_input(view, 1),
                              first_input(view, 2)};

        return channel_address(t, view->channels.first) + offset_at(at, t->step);
    }
    for (int64_t n = 0; n < images.count; n++)
        copy_image(window, view, view->scratch + n * window->steps.output[0],
                   (images.first + n) * t->step[0]);
    return view->scratch + (window->whole_rows ? first_input(view, 2) * window->axis[2].slot : 0);
}
