/* Which of the Hopper kernel's ways to read src and to write dst suit a problem's layouts. */
#include "gpu/jit/hopper.h"

enum {
    MAX_SRC_RUN = 4,
    MAX_DST_RUN = 8,
};

/* The share by which the grid's rows may be widened, so that they start with a whole run. */
static const double MAX_WIDENING = 0.08;

static bool within(int64_t value, int bits)
{
    return value >= -(INT64_C(1) << (bits - 1)) && value < INT64_C(1) << (bits - 1);
}

static bool windows_fit_copy_engine(const cvy_problem_t *p, int64_t width)
{
    const int bits = p->axes == 1 ? 16 : p->axes == 2 ? 8 : 5;

    for (int i = 3 - p->axes; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        if (a->stride > CVY_MAX_TMA_STEP || !within(-a->pad, bits) ||
            !within(cvy_hopper_upper_corner(a, i == 2 ? width : a->out), bits) ||
            !within((a->kernel - 1) * a->spacing, bits + 1))
            return false;
    }
    return true;
}

static bool is_pointwise(const cvy_problem_t *p)
{
    for (int i = 0; i < 3; i++) {
        const cvy_axis_t *a = &p->axis[i];
        if (a->kernel != 1 || a->pad != 0 || a->in != a->out || (a->stride != 1 && a->out > 1))
            return false;
    }
    return true;
}

static cvy_feed_t choose_feed(const cvy_problem_t *p, const cvy_gemm_t *gemm, int64_t width)
{
    uint32_t bytes;

    if (gemm->src_vector * cvy_dtype_size(p->src.dtype) < CVY_GPU_CHUNK_BYTES ||
        gemm->form.fold > 1 || gemm->form.chunks == 1 || cvy_gpu_splits_groups(&p->src, p->ic))
        return CVY_FEED_GATHER;
    if (is_pointwise(p) && cvy_gemm_pixels_even(p, true, &bytes))
        return CVY_FEED_ROWS;
    return windows_fit_copy_engine(p, width) ? CVY_FEED_WINDOWS : CVY_FEED_GATHER;
}

/* A row needs `halo` positions more than it has pixels. But where those lie in the end padding, the
 * next row's begin padding can stand for them. */
static int64_t grid_width(const cvy_axis_t *w, const cvy_gpu_gemm_form_t *form, int taps, int halo)
{
    if (taps < form->taps_w || w->pad < form->fold)
        return w->out + halo;
    const int64_t leading_zeros = (w->pad - form->fold) / w->stride + 1;
    const int64_t up_to_padding = div_up(w->in + w->pad, w->stride);
    return min64(w->out + halo, max64(w->out + max64(0, halo - leading_zeros), up_to_padding));
}

/* The most pixels, of 16 bits each, that lie side by side and aligned wherever a multiple of that
 * many start: in a row of `tensor` or, unless `by_rows`, in a whole image. */
static int pixel_run(const cvy_problem_t *p, const cvy_activation_t *tensor, bool by_rows, int most)
{
    const cvy_strides_t *stride = &tensor->stride;
    int64_t multiples =
        most | tensor->alignment / 2 | stride->batch | stride->group | stride->channel;
    int64_t contiguous = 1;
    int i = 2;

    for (; i >= (by_rows ? 2 : 0) && (p->axis[i].out == 1 || stride->axis[i] == contiguous); i--)
        contiguous *= p->axis[i].out;
    for (multiples |= contiguous; i >= 0; i--)
        multiples |= stride->axis[i];
    return (int)(multiples & -multiples);
}

static bool has_planes(const cvy_activation_t *tensor, int64_t group_channels)
{
    return tensor->stride.channel > 1 && tensor->stride.channel < INT32_MAX / 4 &&
           !cvy_gpu_splits_groups(tensor, group_channels);
}

static cvy_store_t choose_store(const cvy_problem_t *p, const cvy_gemm_t *gemm)
{
    const size_t size = cvy_dtype_size(p->dst.dtype);
    const int classes = cvy_gemm_class_count(&gemm->zero_points);

    if (size != (is_int8(p->src.dtype) ? 1 : 2) || p->weights_zero_point.dtype ||
        (cvy_gpu_has_operands(p) && !cvy_gpu_has_only_a_residual(p)) ||
        (gemm->zero_points.border_mask && (classes == 0 || classes > CVY_MAX_LISTED_BORDERS)))
        return CVY_STORE_STAGED;
    if (cvy_gpu_channel_vector(&p->dst, p->oc, gemm->set_oc) * size == CVY_GPU_CHUNK_BYTES)
        return CVY_STORE_TRANSPOSED;
    return size == 2 && has_planes(&p->dst, p->oc) && !cvy_gpu_has_operands(p) ? CVY_STORE_PLANES
                                                                               : CVY_STORE_STAGED;
}

void cvy_hopper_suit_layouts(const cvy_problem_t *p, const cvy_gemm_t *gemm, bool with_runs,
                             cvy_hopper_config_t *c)
{
    const bool widened = c->stage_taps > 1;

    c->width =
        grid_width(&p->axis[2], &gemm->form, c->stage_taps, (c->stage_taps - 1) * c->tap_shift);
    c->store = choose_store(p, gemm);
    c->store_channels = c->store != CVY_STORE_STAGED || gemm->set_oc > 32 ? 64
                        : gemm->set_oc > 16                               ? 32
                                                                          : 16;
    c->has_residual = c->store == CVY_STORE_TRANSPOSED && cvy_gpu_has_operands(p);
    c->src_run = c->dst_run = 1;
    if (with_runs && c->store == CVY_STORE_PLANES)
        c->dst_run = pixel_run(p, &p->dst, widened, MAX_DST_RUN);
    while (widened &&
           (double)round_up(c->width, c->dst_run) > (1 + MAX_WIDENING) * (double)c->width)
        c->dst_run /= 2;
    if (widened)
        c->width = round_up(c->width, c->dst_run);

    c->feed = choose_feed(p, gemm, c->width);
    c->by_channel = gemm->form.fold == 1 && has_planes(&p->src, p->ic);
    if (with_runs && c->by_channel && is_pointwise(p) && cvy_dtype_size(p->src.dtype) == 2)
        c->src_run = pixel_run(p, &p->src, false, MAX_SRC_RUN);
}
