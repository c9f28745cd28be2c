#include "cpu/tensor.h"

/* Takes strides in elements. */
static cvy_tensor_t describe(cvy_tensor_t t, int64_t groups)
{
    const int64_t size = (int64_t)cvy_dtype_size(t.dtype);
    bool in_run = true;

    t.group_step *= size;
    t.channel_step = t.group_channels == 1 && groups > 1 ? t.group_step : t.channel_step * size;
    if (groups == 1 || t.group_step == t.group_channels * t.channel_step)
        t.group_channels = INT64_MAX;
    t.run = 1;
    for (int i = CVY_BOX_AXES - 1; i >= 0; i--) {
        t.step[i] *= size;
        if (t.shape.axis[i] <= 1)
            continue;
        if (t.run == 1)
            t.pixel_step = t.step[i];
        in_run = in_run && t.step[i] == t.run * t.pixel_step;
        t.run *= in_run ? t.shape.axis[i] : 1;
    }
    return t;
}

static cvy_tensor_t activation(const cvy_activation_t *a, cvy_place_t place, cvy_shape_t shape,
                               int64_t groups, int64_t channels)
{
    const int64_t *axis = a->stride.axis;

    return describe((cvy_tensor_t){.data = place_address(place),
                                   .dtype = a->dtype,
                                   .shape = shape,
                                   .step = {a->stride.batch, axis[0], axis[1], axis[2]},
                                   .group_step = a->stride.group,
                                   .channel_step = a->stride.channel,
                                   .group_channels = channels},
                    groups);
}

cvy_tensor_t cvy_src_tensor(const cvy_problem_t *p, cvy_place_t place)
{
    const cvy_shape_t shape = {{p->batch, p->axis[0].in, p->axis[1].in, p->axis[2].in}};

    return activation(&p->src, place, shape, p->groups, p->ic);
}

cvy_tensor_t cvy_dst_tensor(const cvy_problem_t *p, const cvy_activation_t *layout,
                            cvy_place_t place)
{
    return activation(layout, place, output_shape(p), p->groups, p->oc);
}

cvy_tensor_t cvy_weights_tensor(const cvy_problem_t *p, cvy_place_t place)
{
    const cvy_weights_t *w = &p->weights;
    const int64_t *axis = w->stride.axis;

    return describe(
        (cvy_tensor_t){.data = place_address(place),
                       .dtype = w->dtype,
                       .shape = {{p->axis[0].kernel, p->axis[1].kernel, p->axis[2].kernel, p->ic}},
                       .step = {axis[0], axis[1], axis[2], w->stride.ic},
                       .group_step = w->stride.group,
                       .channel_step = w->stride.oc,
                       .group_channels = p->oc},
        p->groups);
}

bool cvy_tensor_is_contiguous(const cvy_tensor_t *t, int64_t channels)
{
    return (channels == 1 || t->channel_step == (int64_t)cvy_dtype_size(t->dtype)) &&
           channels <= t->group_channels;
}

bool cvy_tensor_holds(const cvy_tensor_t *t, cvy_unit_t unit, int64_t channels)
{
    return unit != CVY_UNIT_S16 &&
           cvy_dtype_size(t->dtype) * unit_channels(unit) == CVY_UNIT_BYTES &&
           channels % unit_channels(unit) == 0 && cvy_tensor_is_contiguous(t, channels);
}

/* The part of a tile from `pixel` and `column` on that is equally spaced in the tensor, where the
 * tile's first channel is `channel`. */
static cvy_tile_t piece(const cvy_tensor_t *t, const cvy_tile_t *tile, int64_t pixel,
                        int64_t pixels, int64_t column, int64_t channel, cvy_unit_t unit)
{
    int64_t channels = tile->channels - column;

    if (t->group_channels != INT64_MAX)
        channels = min64(channels, t->group_channels - (channel + column) % t->group_channels);
    return (cvy_tile_t){tile->data + pixel * tile->pitch +
                            column / unit_channels(unit) * CVY_UNIT_BYTES,
                        tile->pitch, pixels, channels};
}

void cvy_tensor_stage(const cvy_kernels_t *kernels, const cvy_tensor_t *t, int64_t offset,
                      int64_t pixel_step, int64_t channel, const cvy_tile_t *to, cvy_unit_t unit,
                      const int32_t *zero_points)
{
    for (int64_t c = 0; c < to->channels;) {
        const cvy_tile_t part = piece(t, to, 0, to->pixels, c, channel, unit);
        const cvy_run_t from = {channel_address(t, channel + c) + offset, t->dtype, pixel_step,
                                t->channel_step};

        kernels->stage(&part, unit, &from, zero_points ? zero_points + c : nullptr);
        c += part.channels;
    }
}

/* Finds `pixel`, and returns how many of the `count` from there are in its run. */
static int64_t locate(const cvy_tensor_t *t, int64_t pixel, int64_t count, int64_t *offset)
{
    if (pixel < t->run) {
        *offset = pixel * t->pixel_step;
        return min64(count, t->run - pixel);
    }
    count = min64(count, t->run - pixel % t->run);
    *offset = 0;
    for (int i = CVY_BOX_AXES - 1; pixel > 0 && i >= 0; pixel /= t->shape.axis[i--])
        *offset += pixel % t->shape.axis[i] * t->step[i];
    return count;
}

void cvy_tensor_load(const cvy_kernels_t *kernels, const cvy_tensor_t *t, int64_t pixel,
                     int64_t channel, const cvy_tile_t *to)
{
    for (int64_t i = 0, offset = 0; i < to->pixels;) {
        const cvy_tile_t part = {to->data + i * to->pitch, to->pitch,
                                 locate(t, pixel + i, to->pixels - i, &offset), to->channels};

        cvy_tensor_stage(kernels, t, offset, t->pixel_step, channel, &part, widened_unit(t->dtype),
                         nullptr);
        i += part.pixels;
    }
}

void cvy_tensor_store(const cvy_kernels_t *kernels, const cvy_tensor_t *t, int64_t pixel,
                      int64_t channel, const cvy_tile_t *from, const cvy_affine_t *affine)
{
    for (int64_t i = 0, offset = 0; i < from->pixels;) {
        const int64_t pixels = locate(t, pixel + i, from->pixels - i, &offset);

        for (int64_t c = 0; c < from->channels;) {
            const cvy_tile_t part = piece(t, from, i, pixels, c, channel, CVY_UNIT_F32);
            const cvy_run_t to = {channel_address(t, channel + c) + offset, t->dtype, t->pixel_step,
                                  t->channel_step};

            kernels->finish(&part, affine, c, &to);
            c += part.channels;
        }
        i += pixels;
    }
}

void cvy_vector_load(const cvy_kernels_t *kernels, const cvy_quant_arg_t *type, cvy_place_t place,
                     int64_t first, int64_t count, void *to)
{
    const int64_t step = type->per_channel ? (int64_t)cvy_dtype_size(type->dtype) : 0;
    const cvy_run_t from = {(char *)place_address(place) + first * step, type->dtype, 0, step};

    kernels->stage(&(cvy_tile_t){to, 0, 1, count}, widened_unit(type->dtype), &from, nullptr);
}
