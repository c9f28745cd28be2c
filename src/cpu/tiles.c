/* Transforms between tensors and Winograd points, a strip of tiles at a time. */
#include "cpu/correction.h"
#include "cpu/tiling.h"

enum { STRIP_PITCH = CVY_MAX_PANEL * CVY_UNIT_BYTES };

/* A strip's patches in one tensor. Positions along H and W may be in the padding. */
typedef struct {
    cvy_patch_t patch;   /* all but its data and what is inside along W */
    int64_t image, d, h; /* of the first patch */
    int64_t w, width;    /* its first column, and the tensor's */
    int64_t interval[2]; /* between a patch's rows, and its columns */
    int64_t tiles;
    int64_t outputs, step; /* of a tile along W */
    int64_t stride;        /* columns between neighbouring outputs */
    int64_t offset;        /* bytes to row h, column 0 */
} strip_t;

/* Takes the next strip off `rest`: of the inputs from `taps` on, or without those of the outputs.
 */
static bool next_strip(strip_t *s, const cvy_tiles_t *tiles, cvy_range_t *rest, const int64_t *taps)
{
    const cvy_tiling_t *t = tiles->tiling;
    const cvy_axis_t *axis = tiles->pd->problem.axis;
    const cvy_tensor_t *tensor = tiles->tensor;
    int64_t at[CVY_BOX_AXES];
    cvy_box_t box;

    if (!cvy_next_box(&box, rest, &t->cells, &t->strip))
        return false;
    s->outputs = t->axis[2].outputs;
    s->step = t->axis[2].step;
    at[0] = box.axis[0].first;
    at[1] = box.axis[1].first;
    at[2] = box.axis[2].first / t->axis[1].step * t->axis[1].step * (t->axis[1].outputs - 1) +
            box.axis[2].first;
    at[3] = box.axis[3].first * s->outputs * s->step;

    const int64_t last = (range_end(box.axis[3]) - 1) * s->outputs * s->step;

    s->tiles = (box.axis[3].count - 1) * s->step + min64(s->step, axis[2].out - last);
    s->stride = taps ? axis[2].stride : 1;
    for (int i = 0; i < 3 && taps; i++)
        at[i + 1] = at[i + 1] * axis[i].stride + taps[i] * axis[i].spacing - axis[i].pad;
    for (int i = 0; i < 2; i++) {
        const int outputs = t->axis[i + 1].outputs;

        s->interval[i] = t->axis[i + 1].step * (taps ? axis[i + 1].stride : 1);
        s->patch.size[i] = taps && outputs > 1 ? CVY_POINTS : outputs;
        s->patch.step[i] = s->interval[i] * tensor->step[i + 2];
    }
    s->patch.inside[0] =
        at[1] < 0 || at[1] >= tensor->shape.axis[1]
            ? 0
            : bits_inside(at[2], s->interval[0], s->patch.size[0], tensor->shape.axis[2]);
    s->image = at[0], s->d = at[1], s->h = at[2], s->w = at[3];
    s->width = tensor->shape.axis[3];
    at[3] = 0;
    s->offset = offset_at(at, tensor->step);
    return true;
}

static int64_t first_column(const strip_t *s, int64_t tile)
{
    const int64_t skipped = s->step > 1 ? tile / s->step * s->step : tile;

    return s->w + (tile + skipped * (s->outputs - 1)) * s->stride;
}

/* The tensor's columns that the strip's patches reach. */
static cvy_range_t strip_columns(const strip_t *s)
{
    const int64_t first = max64(s->w, 0);
    const int64_t last = first_column(s, s->tiles - 1) + (s->patch.size[1] - 1) * s->interval[1];

    return (cvy_range_t){first, min64(last + 1, s->width) - first};
}

/* Where column 0 of the strip's first row is, and the step to the next column. */
typedef struct {
    char *data;
    int64_t step;
} origin_t;

static origin_t in_place(const strip_t *s, const cvy_tiles_t *tiles, int64_t channel)
{
    return (origin_t){channel_address(tiles->tensor, channel) + s->offset, tiles->tensor->step[3]};
}

/* Points the strip's patches at a copy in scratch. */
static origin_t in_scratch(strip_t *s, const cvy_tiles_t *tiles, cvy_range_t columns)
{
    s->patch.step[0] = columns.count * STRIP_PITCH;
    s->patch.step[1] = s->interval[1] * STRIP_PITCH;
    return (origin_t){tiles->scratch - columns.first * STRIP_PITCH, STRIP_PITCH};
}

/* Returns whether the tile has any pixels. */
static bool aim(strip_t *s, origin_t origin, int64_t tile)
{
    const int64_t column = first_column(s, tile);

    s->patch.data = origin.data + column * origin.step;
    s->patch.inside[1] = bits_inside(column, s->interval[1], s->patch.size[1], s->width);
    return s->patch.inside[0] && s->patch.inside[1];
}

static origin_t stage_strip(strip_t *s, const cvy_tiles_t *tiles, cvy_range_t channels)
{
    const cvy_tensor_t *t = tiles->tensor;
    const cvy_range_t columns = strip_columns(s);
    const origin_t origin = in_scratch(s, tiles, columns);

    for (int i = 0; i < s->patch.size[0] && columns.count > 0; i++) {
        const cvy_tile_t row = {tiles->scratch + i * s->patch.step[0], STRIP_PITCH, columns.count,
                                channels.count};

        if (s->patch.inside[0] >> i & 1)
            cvy_tensor_stage(pd_isa(tiles->pd)->kernels, t,
                             s->offset + i * s->interval[0] * t->step[2] +
                                 columns.first * t->step[3],
                             t->step[3], channels.first, &row, tiles->tiling->form.unit, nullptr);
    }
    return origin;
}

static int64_t transform_tiles(const cvy_tiles_t *tiles, const int64_t *taps,
                               cvy_transform_fn *transform, cvy_points_t to, cvy_row_t *rows,
                               int bit)
{
    const cvy_range_t channels = tiles->channels;
    const cvy_unit_t unit = tiles->tiling->form.unit;
    const int packed = unit_channels(unit);
    const bool staged = !cvy_tensor_holds(tiles->tensor, unit, channels.count);
    const int64_t chunk = staged ? CVY_MAX_PANEL * packed : channels.count;
    int64_t done = 0;
    strip_t s;

    for (cvy_range_t rest = tiles->cells; next_strip(&s, tiles, &rest, taps); done += s.tiles) {
        for (int64_t c = 0; c < channels.count; c += chunk) {
            const cvy_range_t part = range_from(channels, channels.first + c, chunk);
            const origin_t origin =
                staged ? stage_strip(&s, tiles, part) : in_place(&s, tiles, part.first);
            char *const points = to.data + done * to.tile + c / packed * CVY_UNIT_BYTES;

            s.patch.channels = div_up(part.count, packed);
            for (int64_t i = 0; i < s.tiles; i++) {
                if (!aim(&s, origin, i) && rows)
                    continue;
                transform(&s.patch, points + i * to.tile, to.point);
                if (rows)
                    rows[done + i].taps |= 1ULL << bit;
            }
        }
    }
    return done;
}

static const cvy_transforms_t *transforms(const cvy_tiles_t *tiles)
{
    return form_transforms(pd_isa(tiles->pd)->kernels, &tiles->tiling->form);
}

int64_t cvy_spread_tiles(const cvy_tiles_t *tiles, int64_t slice, cvy_points_t to, cvy_row_t *rows,
                         int bit)
{
    int64_t taps[3];

    cvy_slice_taps(&tiles->tiling->form, &tiles->pd->problem, slice, taps);
    return transform_tiles(tiles, taps, transforms(tiles)->spread, to, rows, bit);
}

void cvy_evaluate_tiles(const cvy_tiles_t *tiles, cvy_points_t to)
{
    transform_tiles(tiles, nullptr, transforms(tiles)->evaluate, to, nullptr, 0);
}

void cvy_reduce_tiles(const cvy_tiles_t *tiles, cvy_points_t from, const cvy_epilogue_t *epilogue)
{
    const bool writes_dst = epilogue->writes_dst;
    const cvy_range_t channels = tiles->channels;
    const cvy_fused_t fused = epilogue_fused(epilogue, channels.first);
    const int64_t *size = tiles->tensor->shape.axis;
    strip_t s;

    for (cvy_range_t rest = tiles->cells; next_strip(&s, tiles, &rest, nullptr);) {
        const cvy_range_t columns = strip_columns(&s);
        const origin_t origin =
            writes_dst ? in_place(&s, tiles, channels.first) : in_scratch(&s, tiles, columns);

        s.patch.channels = channels.count;
        for (int64_t i = 0; i < s.tiles; i++, from.data += from.tile) {
            aim(&s, origin, i);
            transforms(tiles)->reduce(&s.patch, from.data, from.point, &fused);
        }
        for (int i = 0; !writes_dst && s.patch.inside[0] >> i & 1; i++) {
            const int64_t first[] = {s.d, s.h + i * s.interval[0], columns.first};
            const int64_t row = (s.image * size[1] + s.d) * size[2] + first[1];
            const cvy_tile_t sums = {tiles->scratch + i * s.patch.step[0], STRIP_PITCH,
                                     columns.count, channels.count};

            if (epilogue->problem->src_zero_point.dtype)
                cvy_correct_row(tiles->pd, epilogue->exec, &sums, first, channels.first);
            cvy_epilogue_store(epilogue, &sums, row * size[3] + columns.first, channels.first);
        }
    }
}
