/* Depthwise and small groups. Each lane is an output channel, and a permutation brings it its
 * group's inputs, one channel at a time. A strip of outputs along W is held in registers; for the
 * common kernel widths each input is loaded once and serves all the taps of a row. */
#ifndef CVY_CPU_KERNELS_STRIP_H
#define CVY_CPU_KERNELS_STRIP_H

#include "cpu/kernels/multiply.h"

enum { STRIP = CVY_STRIP, WIDEST = 7, UPSAMPLES = 0 };

/* How a lane comes by one of its group's inputs. */
typedef enum {
    OWN,      /* depthwise */
    PERMUTED, /* from any lane */
    FOURS,    /* from its own four lanes, where that is faster */
} gather_t;

/* What a kernel is compiled for. Width 1 takes any kernel and stride, tap by tap. */
typedef struct {
    product_t type;
    gather_t gather;
    int width, stride; /* or UPSAMPLES, for a transposed stride of 2 */
    bool gradient;     /* the strip holds dst, and the weights are the sums */
    cvy_unit_t unit;   /* of src */
    bool whole;        /* see strip_t */
} variant_t;

/* Taps along W, as many as the variant's width or else one, inside the input along D and H. */
typedef struct {
    int64_t src;
    int32_t weights, kw;
} line_t;

typedef struct {
    const char *src;
    char *dst;
    int outputs;
    bool whole; /* it has all its outputs, and all inputs but perhaps the first and the last */
    bool lacks_first;          /* of them, when upsampling */
    int64_t step, output_step; /* in src: between columns, and between outputs */
    int64_t dst_step;
    int64_t block_bytes;
    vu first_inputs;
    const line_t *wide_end, *lines_end; /* the lines between these are single taps */
    line_t lines[CVY_MAX_LANEWISE_TAPS];
    uint32_t inside[CVY_MAX_LANEWISE_TAPS]; /* for each kw, the columns that exist */
} strip_t;

/* In pieces of its width, and then tap by tap. */
INLINE bool takes_longer_kernels(gather_t gather, int width, int stride)
{
    return gather == OWN && width >= 5 && stride != UPSAMPLES;
}

/* The inputs that a whole strip is sure of. */
INLINE uint32_t inner_columns(int width, int stride)
{
    return (1U << ((STRIP - 1) * stride + width - 1)) - 2;
}

INLINE int output_count(const strip_t *strip, variant_t v)
{
    return v.whole ? STRIP : strip->outputs;
}

INLINE bool has_integers(variant_t v)
{
    return v.unit == CVY_UNIT_S32 || v.unit == CVY_UNIT_INT8;
}

/* What turns a vector of src into inputs. */
typedef struct {
    vu permutation;
    vu flip, offset; /* a byte becomes (byte ^ flip) - offset */
} loader_t;

/* With these bits around it, a byte is the float 2^23 + byte. */
enum { BYTE_AS_FLOAT = 0x4b000000 };

INLINE loader_t byte_loader(const cvy_lanewise_t *job, int64_t channel, int n, variant_t v)
{
    const uint32_t flip = (job->signed_bytes ? 0x80 : 0) | BYTE_AS_FLOAT;
    const vu zero_points =
        job->zero_points.src ? vu_load(job->zero_points.src + channel, n) : vu_set(0);

    return (loader_t){.flip = vu_set(flip),
                      .offset = v.type == PRODUCT_F32
                                    ? (vu)((vf)vu_set(flip) + vf_from_s32(zero_points))
                                    : flip + zero_points};
}

INLINE void select_channel(loader_t *loader, const strip_t *strip, int channel,
                           [[maybe_unused]] variant_t v)
{
    loader->permutation = strip->first_inputs + channel;
#ifdef HAS_PERMUTE_FOURS
    if (v.gather == FOURS)
        loader->permutation = vu_index_in_fours(loader->permutation);
#endif
}

INLINE vu load_inputs(const char *src, int n, const loader_t *loader, variant_t v)
{
    if (v.unit == CVY_UNIT_BF16 && v.gather == OWN)
        return (vu)vf_load_as(src, CVY_BF16, n);
#ifdef HAS_PERMUTE_FOURS
    if (v.gather == FOURS)
        return vu_permute_fours(vu_load(src, n), loader->permutation);
#endif
    if (v.unit != CVY_UNIT_INT8)
        return v.gather ? vu_permute(vu_load(src, n), loader->permutation) : vu_load(src, n);

    const vu x = vu_load_u8(src, n) ^ loader->flip;

    return v.type == PRODUCT_F32 ? (vu)((vf)x - (vf)loader->offset) : x - loader->offset;
}

/* A unit of pairs serves two taps of a depthwise kernel, or two channels of a group. */
INLINE int taps_in_unit(variant_t v)
{
    return v.type == PRODUCT_S16 && v.gather == OWN ? 2 : 1;
}

/* One line's products: sums[output] += x * factors[tap], or for a gradient the other way round. */
INLINE void multiply_line(sum_t *sums, const vu *factors, variant_t v, const char *src,
                          int64_t step, int n, uint32_t inside, const loader_t *loader)
{
    if (v.whole)
        inside |= inner_columns(v.width, v.stride);
    UNROLL
    for (int i = 0; i < (STRIP - 1) * v.stride + v.width; i++, src += step) {
        if (__builtin_expect((inside & 1U << i) == 0, 0))
            continue;

        const vu x = load_inputs(src, n, loader, v);

        UNROLL
        for (int t = 0; t < v.width; t += taps_in_unit(v)) {
            const int o = (i - t) / v.stride;

            if (i >= t && (i - t) % v.stride == 0 && o < STRIP)
                multiply_add(&sums[v.gradient ? t : o], x, factors[v.gradient ? o : t], v.type);
        }
    }
}

/* Input i + (width - 1) / 2 adds tap t to output 2i + t. */
INLINE void upsample_line(sum_t *sums, const vu *taps, int width, const char *src, int64_t step,
                          int n, uint32_t inside)
{
    UNROLL
    for (int i = 0; i < STRIP / 2 + (width - 1) / 2; i++, src += step) {
        if (__builtin_expect((inside & 1U << i) == 0, 0))
            continue;

        const vu x = vu_load(src, n);

        UNROLL
        for (int t = 0; t < width; t++) {
            const int o = 2 * (i - (width - 1) / 2) + t;

            if (o >= 0 && o < STRIP)
                multiply_add(&sums[o], x, taps[t], PRODUCT_F32);
        }
    }
}

INLINE void prefetch_strip(const char *first, int64_t step, int count)
{
    UNROLL
    for (int i = 0; i < count; i++)
        __builtin_prefetch(first + i * step, 0, 2);
}

/* What the strip below this one will be the first to touch. */
INLINE void prefetch_below(const cvy_lanewise_t *job, const strip_t *strip, const char *src,
                           const char *dst, int stride)
{
    const cvy_steps_t *steps = job->src_steps;

    if (stride == UPSAMPLES) {
        prefetch_strip(src + (strip->lines_end > strip->lines ? strip->lines_end[-1].src : 0) +
                           steps->output[2] + strip->step,
                       strip->step, STRIP / 2);
    } else {
        src += (job->axis[1].kernel - 1) * steps->tap[1] + job->axis[2].kernel / 2 * steps->tap[2] +
               steps->output[2];
        for (int i = 0; i < stride; i++)
            prefetch_strip(src - i * steps->tap[1], steps->output[3] / stride, STRIP * stride);
    }
    prefetch_strip(dst + job->dst_steps[2], job->dst_steps[3], STRIP);
}

/* One vector of groups of a strip. */
typedef struct {
    const char *src;
    char *dst, *weights;
    int ic;
    int64_t channel; /* the first output */
    int inputs, outputs;
} block_t;

INLINE void store_bytes(const cvy_lanewise_t *job, const strip_t *strip, block_t b,
                        const sum_t *sums, variant_t v)
{
    const affine_vectors_t affine =
        load_affine(job->fused.affine, job->fused.channel + b.channel, b.outputs);
    const int64_t step = strip->dst_step;
    const int outputs = output_count(strip, v);

    UNROLL
    for (int o = 0; o < STRIP; o++, b.dst += step) {
        const vf sum = v.type == PRODUCT_F32 ? sums[o].real : vf_from_s32((vu)sums[o].whole);

        if (o < outputs)
            vu_store_u8(b.dst, requantize(sum, &affine), b.outputs);
    }
}

INLINE void store_strip(const cvy_lanewise_t *job, const strip_t *strip, block_t b, sum_t *sums,
                        variant_t v)
{
    const int64_t step = strip->dst_step;
    const int first = v.stride == UPSAMPLES && strip->lacks_first, end = output_count(strip, v);
    const bool narrows = v.unit != CVY_UNIT_F32 && job->fused.narrows;

    if (has_integers(v) && v.type == PRODUCT_F32) {
        if (narrows && !job->fused.bias) {
            store_bytes(job, strip, b, sums, v);
            return;
        }

        const vu bias = load_bias(&job->fused, b.channel, b.outputs);

        UNROLL
        for (int o = 0; o < STRIP; o++)
            sums[o].whole = (vi)((vu)vi_nearest(sums[o].real) + bias);
        v.type = PRODUCT_S32;
    }
    if (has_integers(v) && narrows) {
        store_bytes(job, strip, b, sums, v);
        return;
    }
    clamp_sums(sums, STRIP, &job->fused, v.type);
    UNROLL
    for (int o = 0; o < STRIP; o++, b.dst += step) {
        if (o >= first && o < end && narrows)
            vf_store_bf16(b.dst, sums[o].real, b.outputs);
        else if (o >= first && o < end)
            vu_store(b.dst, sum_units(&sums[o], v.type), b.outputs);
    }
}

/* Input channel `c` of the lines that have the variant's width. A gradient's `sums` are not used,
 * and nor are the others' `dst`. */
INLINE void multiply_lines(sum_t *sums, const vu *dst, const strip_t *strip, block_t b, int c,
                           const loader_t *loader, variant_t v)
{
    const line_t *line = v.width > 1 ? strip->lines : strip->wide_end;
    const line_t *const end = v.width > 1 ? strip->wide_end : strip->lines_end;
    const int64_t step = v.width > 1 ? strip->step : strip->output_step;

    for (; line < end; line++) {
        vf *w = (vf *)(b.weights + line->weights) + c;
        sum_t products[WIDEST];
        vu taps[WIDEST];

        start_sums(products, v.width, vu_set(0));
        UNROLL
        for (int t = 0; t < v.width; t++)
            taps[t] = vu_load(w + t * b.ic, LANES);
        if (v.stride == UPSAMPLES)
            upsample_line(sums, taps, v.width, b.src + line->src, step, b.inputs, strip->inside[0]);
        else
            multiply_line(v.gradient ? products : sums, v.gradient ? dst : taps, v,
                          b.src + line->src, step, b.inputs, strip->inside[line->kw], loader);
        if (!v.gradient)
            continue;
        UNROLL
        for (int t = 0; t < v.width; t++)
            w[t * b.ic] += products[t].real;
    }
}

INLINE void multiply_block(sum_t *sums, const vu *dst, const strip_t *strip, block_t b,
                           loader_t loader, variant_t v)
{
    variant_t single = v;

    single.width = single.stride = 1;
    for (int c = 0; c < b.ic; c += v.type == PRODUCT_S16 ? 2 : 1) {
        select_channel(&loader, strip, c, v);
        multiply_lines(sums, dst, strip, b, c, &loader, v);
        if (takes_longer_kernels(v.gather, v.width, v.stride))
            multiply_lines(sums, dst, strip, b, c, &loader, single);
    }
}

INLINE void forward_block(const cvy_lanewise_t *job, const strip_t *strip, block_t b, variant_t v)
{
    sum_t sums[STRIP];

    start_sums(sums, STRIP,
               has_integers(v) && v.type == PRODUCT_F32
                   ? vu_set(0)
                   : load_bias(&job->fused, b.channel, b.outputs));
    multiply_block(
        sums, nullptr, strip, b,
        v.unit == CVY_UNIT_INT8 ? byte_loader(job, b.channel, b.inputs, v) : (loader_t){}, v);
    store_strip(job, strip, b, sums, v);
}

INLINE void gradient_block(const strip_t *strip, block_t b, variant_t v)
{
    vu dst[STRIP];

    UNROLL
    for (int o = 0; o < STRIP; o++, b.dst += strip->dst_step)
        dst[o] = o < output_count(strip, v) ? vu_load(b.dst, b.outputs) : vu_set(0);
    multiply_block(nullptr, dst, strip, b, (loader_t){}, v);
}

/* `fewest` is the smaller of the block's inputs and outputs. */
INLINE void run_block(const cvy_lanewise_t *job, const strip_t *strip, block_t b, variant_t v,
                      int fewest)
{
    if (__builtin_constant_p(fewest))
        b.inputs = b.outputs = fewest;
    if (v.gradient)
        gradient_block(strip, b, v);
    else
        forward_block(job, strip, b, v);
}

INLINE void lanewise_strip(const cvy_lanewise_t *job, const strip_t *strip, variant_t v)
{
    const int ic = v.gather ? job->ic : 1, oc = v.gather ? job->oc : 1;
    const int64_t block_groups = v.gather ? job->block_groups : LANES;
    const int src_size = v.gather ? CVY_UNIT_BYTES : CVY_UNIT_BYTES / unit_channels(v.unit);
    const int dst_size = v.unit == CVY_UNIT_F32 || !job->fused.narrows ? CVY_UNIT_BYTES
                         : has_integers(v)                             ? 1
                                                                       : 2;
    char *weights = has_integers(v) ? job->taps : job->weights;
    variant_t whole = v;

    whole.whole = true;
    for (int64_t g = 0; g < job->groups; g += block_groups, weights += strip->block_bytes) {
        const int groups = (int)min64(block_groups, job->groups - g);
        const block_t block = {.src = strip->src + g * ic * src_size,
                               .dst = strip->dst + g * oc * dst_size,
                               .weights = weights,
                               .ic = ic,
                               .channel = g * oc,
                               .inputs = groups * ic,
                               .outputs = groups * oc};
        const int fewest = (int)min64(block.inputs, block.outputs);

        if (job->prefetches && g * ic * src_size % CVY_CACHE_LINE < block_groups * ic * src_size)
            prefetch_below(job, strip, block.src, block.dst, v.stride);
        /* A short kernel has so few products that the tests around them count. */
        if (v.width == 3 && v.stride != UPSAMPLES && strip->whole && fewest == LANES)
            run_block(job, strip, block, whole, LANES);
        else
            WITH_LANES(fewest, run_block, job, strip, block, v);
    }
}

#endif
