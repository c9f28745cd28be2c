/* From any layout and type to channels-last units. */
#ifndef CVY_CPU_KERNELS_STAGE_H
#define CVY_CPU_KERNELS_STAGE_H

/* Contiguous elements, one to a lane. */
INLINE vu load_lanes(const char *p, cvy_unit_t unit, cvy_dtype_t dtype, int n)
{
    switch (unit) {
    case CVY_UNIT_F32: return (vu)vf_load_as(p, dtype, n);
    case CVY_UNIT_S32: return vu_load_as_s32(p, dtype, n);
    case CVY_UNIT_S16: return vu_load_as_s32(p, dtype, n) & 0xffff;
    default: return vu_load_elements(p, element_bytes(dtype), n);
    }
}

/* Up to a vector of units, from the `count` contiguous channels at p. */
INLINE vu load_units(const char *p, cvy_unit_t unit, cvy_dtype_t dtype, int count,
                     const int32_t *zero_points)
{
    if (unit == CVY_UNIT_S16)
        return vu_load_as_s16(p, dtype, count);
    if (unit_channels(unit) > 1)
        return vu_load_bytes(p, count * element_bytes(dtype));
    return load_lanes(p, unit, dtype, count) -
           (unit == CVY_UNIT_S32 && zero_points ? vu_load(zero_points, count) : vu_set(0));
}

INLINE int units_of(int channels, cvy_unit_t unit)
{
    return (channels + unit_channels(unit) - 1) / unit_channels(unit);
}

/* With no gaps between pixels of `units`, a whole vector stored at one only spills into those still
 * to come. Returns for how many pixels that holds. */
INLINE int64_t spilling_pixels(const cvy_tile_t *to, int units)
{
    return to->pitch == units * CVY_UNIT_BYTES ? to->pixels - (LANES - 1) / units : 0;
}

/* Each pixel's first `count` channels, which fill at most a vector. */
INLINE void stage_tails(cvy_tile_t to, cvy_unit_t unit, cvy_run_t from, cvy_dtype_t dtype,
                        const int32_t *zero_points, int count)
{
    const int units = units_of(count, unit);
    const int64_t spilling = spilling_pixels(&to, units);

    for (int64_t i = 0; i < to.pixels; i++, to.data += to.pitch, from.data += from.pixel)
        vu_store(to.data, load_units(from.data, unit, dtype, count, zero_points),
                 i < spilling ? LANES : units);
}

/* A small group's channels. Whole vectors would cross cache lines on both sides. */
INLINE void copy_pixels(cvy_tile_t to, cvy_run_t from, size_t bytes)
{
    UNROLL_PARTLY
    for (int64_t i = 0; i < to.pixels; i++, to.data += to.pitch, from.data += from.pixel)
        memcpy(to.data, from.data, bytes);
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

    const int64_t whole = to.channels / chunk * chunk;
    const int rest = (int)(to.channels - whole);

    for (int64_t i = 0; i < to.pixels && whole; i++) {
        const char *p = from.data + i * from.pixel;
        char *out = to.data + i * to.pitch;

        UNROLL_PARTLY
        for (int64_t c = 0; c < whole; c += chunk, out += VECTOR_BYTES)
            vu_store(out,
                     load_units(p + c * size, unit, dtype, chunk,
                                zero_points ? zero_points + c : nullptr),
                     LANES);
    }
    to.data += whole / chunk * VECTOR_BYTES;
    from.data += whole * size;
    zero_points = zero_points ? zero_points + whole : nullptr;
    if (unit_channels(unit) * size == CVY_UNIT_BYTES && !zero_points && rest == chunk / 4)
        copy_pixels(to, from, VECTOR_BYTES / 4);
    else if (unit_channels(unit) * size == CVY_UNIT_BYTES && !zero_points && rest == chunk / 2)
        copy_pixels(to, from, VECTOR_BYTES / 2);
    else if (rest == chunk / 2)
        stage_tails(to, unit, from, dtype, zero_points, chunk / 2);
    else if (rest)
        stage_tails(to, unit, from, dtype, zero_points, rest);
}

/* Contiguous pixels of a few channels that do not fill their last unit, as in RGB bytes: spreads
 * several at a time. */
INLINE void stage_narrow(cvy_tile_t to, cvy_unit_t unit, cvy_run_t from, cvy_dtype_t dtype)
{
    const int bytes = (int)from.pixel, units = (int)to.pitch / CVY_UNIT_BYTES,
              group = LANES / units;
    const int taken = unit_channels(unit) * element_bytes(dtype); /* bytes, by a unit */
    uint32_t offsets[LANES] = {}, masks[LANES] = {};

    for (int i = 0, lane = 0; i < group; i++) {
        for (int byte = 0; byte < bytes; byte += taken, lane++) {
            offsets[lane] = i * bytes + byte;
            masks[lane] = ~0U >> 8 * (CVY_UNIT_BYTES - min64(taken, bytes - byte));
        }
    }

    const vu offset = vu_load(offsets, LANES), mask = vu_load(masks, LANES);
    const vu index = offset / CVY_UNIT_BYTES, shift = offset % CVY_UNIT_BYTES * 8;

    for (int64_t i = 0; i < to.pixels; i += group) {
        const int64_t left = to.pixels - i;
        const vu x = vu_load_bytes(from.data + i * bytes, (int)min64(left * bytes, VECTOR_BYTES));
        const vu spread =
            (vu_permute(x, index) >> shift | vu_permute(x, index + 1) << 1 << (31 - shift)) & mask;

        vu_store(to.data + i * to.pitch,
                 unit == CVY_UNIT_S16 ? vu_widen_pairs(spread, dtype) : spread,
                 lanes_left(left * units, 0));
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
            x |= load_lanes(p + c * channel_step, unit, dtype, n) << 32 / unit_channels(unit) * c;
    return x;
}

/* n pixels of `channels`. Each pixel's store has `units` lanes. */
INLINE void stage_square(char *to, int64_t pitch, cvy_unit_t unit, const char *from,
                         int64_t channel_step, cvy_dtype_t dtype, vu shift, int64_t channels,
                         int units, int n)
{
    const int packed = unit_channels(unit);
    vu block[LANES];

    UNROLL
    for (int u = 0; u < LANES; u++, from += packed * channel_step)
        block[u] = load_unit_of_pixels(from, channel_step, channels - u * packed, unit, dtype, n);
    vu_transpose(block);
    UNROLL
    for (int j = 0; j < LANES; j++, to += pitch)
        if (j < n)
            vu_store(to, block[j] - shift, units);
}

INLINE void stage_channels_first(cvy_tile_t to, cvy_unit_t unit, cvy_run_t from, cvy_dtype_t dtype,
                                 const int32_t *zero_points)
{
    const int packed = unit_channels(unit), size = element_bytes(dtype);

    for (int64_t c = 0; c < to.channels; c += LANES * packed) {
        const int64_t channels = to.channels - c;
        const int units = lanes_left(div_up(channels, packed), 0);
        const vu shift =
            unit == CVY_UNIT_S32 && zero_points ? vu_load(zero_points + c, units) : vu_set(0);
        const char *p = from.data + c * from.channel;
        char *out = to.data + c / packed * CVY_UNIT_BYTES;
        int64_t i = 0;

        if (channels >= LANES * packed && to.pixels >= LANES) {
            for (; i < to.pixels; i += LANES) { /* the last square overlaps the one before */
                i = min64(i, to.pixels - LANES);
                stage_square(out + i * to.pitch, to.pitch, unit, p + i * size, from.channel, dtype,
                             shift, LANES * packed, LANES, LANES);
            }
        }
        for (const int64_t spilling = spilling_pixels(&to, units); i < to.pixels; i += LANES)
            stage_square(out + i * to.pitch, to.pitch, unit, p + i * size, from.channel, dtype,
                         shift, channels, i + LANES <= spilling ? LANES : units,
                         lanes_left(to.pixels, i));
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
            vu_store(
                to.data + i * to.pitch + c / packed * CVY_UNIT_BYTES,
                load_units(gathered, unit, dtype, count, zero_points ? zero_points + c : nullptr),
                units_of(count, unit));
        }
    }
}

INLINE void stage_as(const cvy_tile_t *to, cvy_unit_t unit, const cvy_run_t *from,
                     cvy_dtype_t dtype, const int32_t *zero_points)
{
    const bool channels_last = from->channel == element_bytes(dtype) || to->channels == 1;
    const int64_t bytes = to->channels * element_bytes(dtype);

    if (to->channels % unit_channels(unit) && channels_last && from->pixel == bytes &&
        to->pitch == div_up(to->channels, unit_channels(unit)) * CVY_UNIT_BYTES &&
        to->pitch < VECTOR_BYTES)
        stage_narrow(*to, unit, *from, dtype);
    else if (channels_last)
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
        stage_as(to, CVY_UNIT_BF16, from, CVY_BF16, nullptr);
    } else if (unit == CVY_UNIT_INT8) {
        stage_as(to, CVY_UNIT_INT8, from, CVY_U8, nullptr);
    } else if (unit == CVY_UNIT_S16 && from->dtype == CVY_S8) {
        stage_as(to, CVY_UNIT_S16, from, CVY_S8, nullptr);
    } else if (unit == CVY_UNIT_S16) {
        stage_as(to, CVY_UNIT_S16, from, CVY_U8, nullptr);
    } else if (from->dtype == CVY_F32) {
        stage_as(to, CVY_UNIT_F32, from, CVY_F32, nullptr);
    } else if (from->dtype == CVY_F16) {
        stage_as(to, CVY_UNIT_F32, from, CVY_F16, nullptr);
    } else if (from->dtype == CVY_BF16) {
        stage_as(to, CVY_UNIT_F32, from, CVY_BF16, nullptr);
    } else if (from->dtype == CVY_S32) {
        stage_as(to, CVY_UNIT_S32, from, CVY_S32, zero_points);
    } else if (from->dtype == CVY_S8) {
        stage_as(to, CVY_UNIT_S32, from, CVY_S8, zero_points);
    } else {
        stage_as(to, CVY_UNIT_S32, from, CVY_U8, zero_points);
    }
}

#endif
