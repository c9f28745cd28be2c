/* From any layout and type to channels-last units. */
#ifndef CVY_CPU_KERNELS_STAGE_H
#define CVY_CPU_KERNELS_STAGE_H

/* Contiguous elements, one to a lane. */
INLINE vu load_lanes(const char *p, cvy_unit_t unit, cvy_dtype_t dtype, int n)
{
    switch (unit) {
    case CVY_UNIT_F32: return (vu)vf_load_as(p, dtype, n);
    case CVY_UNIT_S32: return vu_load_as_s32(p, dtype, n);
    default: return vu_load_elements(p, element_bytes(dtype), n);
    }
}

/* Up to a vector of units, from the `count` contiguous channels at p. */
INLINE void stage_vector(char *to, const char *p, cvy_unit_t unit, cvy_dtype_t dtype, int count,
                         const int32_t *zero_points)
{
    const int packed = unit_channels(unit), n = (count + packed - 1) / packed;
    vu x =
        packed > 1 ? vu_load_bytes(p, count * element_bytes(dtype)) : load_lanes(p, unit, dtype, n);

    if (unit == CVY_UNIT_S32 && zero_points)
        x -= vu_load(zero_points, n);
    vu_store(to, x, n);
}

INLINE void stage_channels_last(cvy_tile_t to, cvy_unit_t unit, cvy_run_t from, cvy_dtype_t dtype,
                                const int32_t *zero_points)
{
    const int size = element_bytes(dtype), chunk = LANES * unit_channels(unit);

    if (!zero_points && from.pixel == to.channels * size &&
        to.pitch * unit_channels(unit) == to.channels * CVY_UNIT_BYTES) {
        to.channels *= to.pixels;
        to.pixels = 1;
    }
    for (int64_t i = 0; i < to.pixels; i++) {
        const char *p = from.data + i * from.pixel;
        char *out = to.data + i * to.pitch;
        int64_t c = 0;

        for (; c + chunk <= to.channels; c += chunk, out += VECTOR_BYTES)
            stage_vector(out, p + c * size, unit, dtype, chunk,
                         zero_points ? zero_points + c : NULL);
        if (c < to.channels)
            stage_vector(out, p + c * size, unit, dtype, (int)(to.channels - c),
                         zero_points ? zero_points + c : NULL);
    }
}

/* One unit of n contiguous pixels, of which `channels` exist. */
INLINE vu load_unit_of_pixels(const char *p, int64_t channel_step, int64_t channels,
                              cvy_unit_t unit, cvy_dtype_t dtype, int n)
{
    vu x = vu_set(0);

    UNROLL
    for (int c = 0; c < unit_channels(unit); c++)
        if (c < channels)
            x |= load_lanes(p + c * channel_step, unit, dtype, n) << 8 * c * element_bytes(dtype);
    return x;
}

INLINE void stage_channels_first(cvy_tile_t to, cvy_unit_t unit, cvy_run_t from, cvy_dtype_t dtype,
                                 const int32_t *zero_points)
{
    const int packed = unit_channels(unit);

    for (int64_t c = 0; c < to.channels; c += LANES * packed) {
        const int units = lanes_left(div_up(to.channels - c, packed), 0);
        const vu shift =
            unit == CVY_UNIT_S32 && zero_points ? vu_load(zero_points + c, units) : vu_set(0);

        for (int64_t i = 0; i < to.pixels; i += LANES) {
            const char *p = from.data + c * from.channel + i * element_bytes(dtype);
            char *out = to.data + i * to.pitch + c / packed * CVY_UNIT_BYTES;
            const int n = lanes_left(to.pixels, i);
            vu block[LANES];

            UNROLL
            for (int u = 0; u < LANES; u++, p += packed * from.channel)
                block[u] = load_unit_of_pixels(p, from.channel, to.channels - c - u * packed, unit,
                                               dtype, n);
            vu_transpose(block);
            UNROLL
            for (int j = 0; j < LANES; j++, out += to.pitch)
                if (j < n)
                    vu_store(out, block[j] - shift, units);
        }
    }
}

INLINE void stage_gathering(cvy_tile_t to, cvy_unit_t unit, cvy_run_t from, cvy_dtype_t dtype,
                            const int32_t *zero_points)
{
    const int size = element_bytes(dtype), packed = unit_channels(unit);

    for (int64_t c = 0; c < to.channels; c += LANES * packed) {
        const int count = (int)min64(LANES * packed, to.channels - c);

        for (int64_t i = 0; i < to.pixels; i++) {
            const char *p = from.data + i * from.pixel + c * from.channel;
            char gathered[VECTOR_BYTES];

            for (int j = 0; j < count; j++)
                memcpy(gathered + j * size, p + j * from.channel, size);
            stage_vector(to.data + i * to.pitch + c / packed * CVY_UNIT_BYTES, gathered, unit,
                         dtype, count, zero_points ? zero_points + c : NULL);
        }
    }
}

INLINE void stage_as(const cvy_tile_t *to, cvy_unit_t unit, const cvy_run_t *from,
                     cvy_dtype_t dtype, const int32_t *zero_points)
{
    if (from->channel == element_bytes(dtype) || to->channels == 1)
        stage_channels_last(*to, unit, *from, dtype, zero_points);
    else if (from->pixel == element_bytes(dtype))
        stage_channels_first(*to, unit, *from, dtype, zero_points);
    else
        stage_gathering(*to, unit, *from, dtype, zero_points);
}

static void stage(const cvy_tile_t *to, cvy_unit_t unit, const cvy_run_t *from,
                  const int32_t *zero_points)
{
    if (unit == CVY_UNIT_BF16) {
        stage_as(to, CVY_UNIT_BF16, from, CVY_BF16, NULL);
    } else if (unit == CVY_UNIT_INT8) {
        stage_as(to, CVY_UNIT_INT8, from, CVY_U8, NULL);
    } else if (from->dtype == CVY_F32) {
        stage_as(to, CVY_UNIT_F32, from, CVY_F32, NULL);
    } else if (from->dtype == CVY_F16) {
        stage_as(to, CVY_UNIT_F32, from, CVY_F16, NULL);
    } else if (from->dtype == CVY_BF16) {
        stage_as(to, CVY_UNIT_F32, from, CVY_BF16, NULL);
    } else if (from->dtype == CVY_S32) {
        stage_as(to, CVY_UNIT_S32, from, CVY_S32, zero_points);
    } else if (from->dtype == CVY_S8) {
        stage_as(to, CVY_UNIT_S32, from, CVY_S8, zero_points);
    } else {
        stage_as(to, CVY_UNIT_S32, from, CVY_U8, zero_points);
    }
}

#endif
