/* A tensor of any layout as numbered pixels and channels, for moving tiles in and out of it.
 * Channels count through all the groups. */
#ifndef CVY_CPU_TENSOR_H
#define CVY_CPU_TENSOR_H

#include "cpu/element.h"
#include "cpu/kernels.h"

typedef struct {
    char *data;
    cvy_dtype_t dtype;
    cvy_shape_t shape;
    int64_t step[CVY_BOX_AXES], group_step, channel_step; /* bytes */
    int64_t group_channels;  /* INT64_MAX if the channels are equally spaced throughout */
    int64_t run, pixel_step; /* each `run` pixels are equally spaced */
} cvy_tensor_t;

/* The place may be empty, to ask only about the layout. */
cvy_tensor_t cvy_src_tensor(const cvy_problem_t *p, cvy_place_t place);
/* dst, or an operand of its shape. */
cvy_tensor_t cvy_dst_tensor(const cvy_problem_t *p, const cvy_activation_t *layout,
                            cvy_place_t place);
/* Strided weights. Pixel tap * ic + c is input channel c of that tap. */
cvy_tensor_t cvy_weights_tensor(const cvy_problem_t *p, cvy_place_t place);

static inline char *channel_address(const cvy_tensor_t *t, int64_t channel)
{
    if (channel < t->group_channels)
        return t->data + channel * t->channel_step;
    return t->data + channel / t->group_channels * t->group_step +
           channel % t->group_channels * t->channel_step;
}

static inline int64_t corner_offset(const cvy_tensor_t *t, const cvy_box_t *box)
{
    int64_t offset = 0;

    for (int i = 0; i < CVY_BOX_AXES; i++)
        offset += box->axis[i].first * t->step[i];
    return offset;
}

/* That `channels` of it span, with the gaps between pixels of a stride phase. */
static inline int64_t tensor_bytes(const cvy_tensor_t *t, int64_t channels)
{
    const int64_t pitch = max64(channels * (int64_t)cvy_dtype_size(t->dtype), t->pixel_step);
    const double bytes = (double)shape_size(&t->shape) * (double)pitch;

    return bytes < 0x1p56 ? (int64_t)bytes : INT64_C(1) << 56; /* far beyond any cache */
}

static inline bool is_channels_first(const cvy_tensor_t *t)
{
    return t->step[3] < t->channel_step;
}

/* Each `channels` of it are neighbours in memory. */
bool cvy_tensor_is_contiguous(const cvy_tensor_t *t, int64_t channels);

/* Kernels can take each `channels` of it as units, where they are. */
bool cvy_tensor_holds(const cvy_tensor_t *t, cvy_unit_t unit, int64_t channels);

/* Stages the pixels that start `offset` bytes into the tensor and lie `pixel_step` apart. */
void cvy_tensor_stage(const cvy_kernels_t *kernels, const cvy_tensor_t *t, int64_t offset,
                      int64_t pixel_step, int64_t channel, const cvy_tile_t *to, cvy_unit_t unit,
                      const int32_t *zero_points);

/* From and to consecutive pixels. A load gives the type's widened_unit. */
void cvy_tensor_load(const cvy_kernels_t *kernels, const cvy_tensor_t *t, int64_t pixel,
                     int64_t channel, const cvy_tile_t *to);
void cvy_tensor_store(const cvy_kernels_t *kernels, const cvy_tensor_t *t, int64_t pixel,
                      int64_t channel, const cvy_tile_t *from, const cvy_affine_t *affine);

/* Values [first, first + count) of a vector, or its only value repeated, as widened units. */
void cvy_vector_load(const cvy_kernels_t *kernels, const cvy_quant_arg_t *type, cvy_place_t place,
                     int64_t first, int64_t count, void *to);

#endif
