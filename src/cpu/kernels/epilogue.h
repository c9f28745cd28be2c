/* From sums to the destination: post-ops over a tile, and scaling into any layout and type. */
#ifndef CVY_CPU_KERNELS_EPILOGUE_H
#define CVY_CPU_KERNELS_EPILOGUE_H

#include "cpu/kernels/affine.h"
#include "cpu/simd/functions.h"

#define FORMULA INLINE
#include "common/formulas.h"

INLINE vf apply_affine(vu sum, const affine_vectors_t *v, cvy_dtype_t dtype)
{
    if (dtype == CVY_F32 && v->exact)
        return (vf)sum;
    return scale_and_clamp(v->integer ? vf_from_s32(sum) : (vf)sum, v);
}

INLINE void finish_channels_last(cvy_tile_t from, const affine_vectors_t *v, cvy_run_t to,
                                 cvy_dtype_t dtype, int n)
{
    for (int64_t i = 0; i < from.pixels; i++, from.data += from.pitch, to.data += to.pixel)
        vf_store_as(to.data, dtype, apply_affine(vu_load(from.data, n), v, dtype), n);
}

INLINE void finish_square(const char *from, int64_t pitch, const affine_vectors_t *v, char *to,
                          int64_t channel_step, cvy_dtype_t dtype, int n, int pixels)
{
    vu block[LANES];

    UNROLL
    for (int j = 0; j < LANES; j++, from += pitch)
        block[j] = j < pixels ? (vu)apply_affine(vu_load(from, n), v, dtype) : vu_set(0);
    vu_transpose(block);
    UNROLL
    for (int c = 0; c < LANES; c++, to += channel_step)
        if (c < n)
            vf_store_as(to, dtype, (vf)block[c], pixels);
}

/* The last square overlaps the one before it, rather than be a part. */
INLINE void finish_channels_first(cvy_tile_t from, const affine_vectors_t *v, cvy_run_t to,
                                  cvy_dtype_t dtype, int n)
{
    if (from.pixels < LANES) {
        finish_square(from.data, from.pitch, v, to.data, to.channel, dtype, n, (int)from.pixels);
        return;
    }
    for (int64_t next = 0; next < from.pixels; next += LANES) {
        const int64_t i = min64(next, from.pixels - LANES);

        finish_square(from.data + i * from.pitch, from.pitch, v, to.data + i * element_bytes(dtype),
                      to.channel, dtype, n, LANES);
    }
}

INLINE void finish_scattering(cvy_tile_t from, const affine_vectors_t *v, cvy_run_t to,
                              cvy_dtype_t dtype, int n)
{
    const int size = element_bytes(dtype);

    for (int64_t i = 0; i < from.pixels; i++, from.data += from.pitch, to.data += to.pixel) {
        char elements[VECTOR_BYTES];

        vf_store_as(elements, dtype, apply_affine(vu_load(from.data, n), v, dtype), LANES);
        for (int c = 0; c < n; c++)
            memcpy(to.data + c * to.channel, elements + c * size, size);
    }
}

/* Contiguous pixels of so few channels that a vector takes several. */
INLINE void finish_several(cvy_tile_t from, affine_vectors_t v, cvy_run_t to, cvy_dtype_t dtype)
{
    const int step = LANES / (int)from.channels * (int)from.channels;
    const int64_t count = from.pixels * from.channels;
    vu channels;

    for (int i = 0; i < LANES; i++)
        channels[i] = i % (uint32_t)from.channels;
    v.scale = (vf)vu_permute((vu)v.scale, channels);
    v.bias = (vf)vu_permute((vu)v.bias, channels);
    /* Lanes past the step are right too, and are written again. */
    for (int64_t i = 0; i < count; i += step) {
        const int n = lanes_left(count, i);

        vf_store_as(to.data + i * element_bytes(dtype), dtype,
                    apply_affine(vu_load(from.data + i * CVY_UNIT_BYTES, n), &v, dtype), n);
    }
}

INLINE void finish_as(cvy_tile_t from, const cvy_affine_t *affine, int64_t channel, cvy_run_t to,
                      cvy_dtype_t dtype)
{
    for (int64_t c = 0; c < from.channels; c += LANES) {
        const int n = lanes_left(from.channels, c);
        const affine_vectors_t v = load_affine(affine, channel + c, n);

        if (2 * from.channels <= LANES && from.pitch == n * CVY_UNIT_BYTES &&
            (from.data != to.data || n == 1) && to.pixel == n * element_bytes(dtype) &&
            (n == 1 || to.channel == element_bytes(dtype)))
            finish_several(from, v, to, dtype);
        else if (to.channel == element_bytes(dtype))
            WITH_LANES(n, finish_channels_last, from, &v, to, dtype);
        else if (to.pixel == element_bytes(dtype))
            WITH_LANES(n, finish_channels_first, from, &v, to, dtype);
        else
            finish_scattering(from, &v, to, dtype, n);
        from.data += VECTOR_BYTES;
        to.data += LANES * to.channel;
    }
}

static void finish(const cvy_tile_t *from, const cvy_affine_t *affine, int64_t channel,
                   const cvy_run_t *to)
{
    switch (affine->exact ? CVY_F32 : to->dtype) {
    case CVY_F32: finish_as(*from, affine, channel, *to, CVY_F32); break;
    case CVY_F16: finish_as(*from, affine, channel, *to, CVY_F16); break;
    case CVY_BF16: finish_as(*from, affine, channel, *to, CVY_BF16); break;
    case CVY_S32: finish_as(*from, affine, channel, *to, CVY_S32); break;
    default: finish_as(*from, affine, channel, *to, CVY_U8);
    }
}

INLINE vf formula(cvy_post_op_kind_t kind, vf x, vf a, vf b, vf y)
{
#define RETURN_IF(name, expression)                                                                \
    if (kind == (name))                                                                            \
        return expression;
    POST_OP_FORMULAS(RETURN_IF)
#undef RETURN_IF
    return x;
}

/* The formulas are long, so only their loads and stores are compiled for whole vectors apart. */
INLINE void post_op_as(cvy_post_op_kind_t kind, cvy_tile_t tile, const cvy_step_t *step,
                       cvy_operand_t operand, cvy_tile_t to)
{
    const vf a = vf_set(step->alpha), b = vf_set(step->beta), scale = vf_set(step->scale);
    const vf zero_point = vf_set((float)step->zero_point);

    for (int64_t i = 0; i < tile.pixels; i++, tile.data += tile.pitch, to.data += to.pitch) {
        for (int64_t c = 0; c < tile.channels; c += LANES) {
            const int n = lanes_left(tile.channels, c);
            const int64_t at = c * CVY_UNIT_BYTES;
            vf y = vf_set(0.0F);

            if (kind >= CVY_SUM) {
                const vu v = WITH_LANES(n, vu_load, operand.data + i * operand.pitch + at);

                y = scale * ((operand.integer ? vf_from_s32(v) : (vf)v) - zero_point);
            }
            vu_store(to.data + at,
                     (vu)formula(kind, (vf)WITH_LANES(n, vu_load, tile.data + at), a, b, y), n);
        }
    }
}

static void post_op(const cvy_tile_t *from, const cvy_step_t *step, const cvy_operand_t *operand,
                    const cvy_tile_t *to)
{
    cvy_tile_t tile = *from;

    /* Without gaps, a vector can take several pixels. */
    if (tile.pitch == tile.channels * CVY_UNIT_BYTES && to->pitch == tile.pitch &&
        (step->kind < CVY_SUM || operand->pitch == tile.pitch)) {
        tile.channels *= tile.pixels;
        tile.pixels = 1;
    }
#define CASE(name, expression)                                                                     \
    case name: post_op_as(name, tile, step, *operand, *to); break;
    switch (step->kind) {
        POST_OP_FORMULAS(CASE)
    }
#undef CASE
}

INLINE void add_to_pixels(cvy_tile_t to, const int32_t *from, uint32_t factor, int n)
{
    const vu term = vu_load(from, n) * factor;

    for (int64_t i = 0; i < to.pixels; i++, to.data += to.pitch)
        vu_store(to.data, vu_load(to.data, n) + term, n);
}

static void add_scaled(const cvy_tile_t *tile, const int32_t *from, uint32_t factor)
{
    cvy_tile_t to = *tile;

    for (int64_t c = 0; c < to.channels; c += LANES, to.data += VECTOR_BYTES)
        WITH_LANES(lanes_left(to.channels, c), add_to_pixels, to, from + c, factor);
}

#endif
