#include "cpu/epilogue.h"

#include "cpu/isa.h"

enum { TILE_BYTES = 48 * CVY_MAX_PANEL * CVY_UNIT_BYTES }; /* a tile and an operand fit in L1 */

static bool is_relu(const cvy_step_t *step)
{
    return step->kind == CVY_RELU && step->alpha == 0;
}

static bool is_clamp(const cvy_step_t *step)
{
    return is_relu(step) ||
           ((step->kind == CVY_CLIP || step->kind == CVY_CLIP_V2) && step->alpha <= step->beta);
}

/* Narrows [low, high] to do what the last post-ops do, as far as they are a clamp. Returns the
 * number of the others. */
static int find_clamp(const cvy_problem_t *p, float *low, float *high)
{
    int others = p->step_count;

    while (others > 0 && is_clamp(&p->steps[others - 1]))
        others--;
    for (int i = others; i < p->step_count; i++) {
        const cvy_step_t *step = &p->steps[i];
        const float from = is_relu(step) ? 0 : step->alpha,
                    to = is_relu(step) ? INFINITY : step->beta;

        *low = fminf(fmaxf(*low, from), to);
        *high = fminf(fmaxf(*high, from), to);
    }
    return others;
}

/* Kernels can finish the sums up to the post-ops. */
static bool has_plain_bias(const cvy_problem_t *p)
{
    return !is_int8(p->src.dtype) && !p->src_scale.dtype && !p->weights_scale.dtype &&
           (p->bias == CVY_UNDEF || p->bias == CVY_F32);
}

/* The post-op adds a tensor that is laid out like dst. */
static bool is_residual(const cvy_problem_t *p, const cvy_step_t *step)
{
    return (step->kind == CVY_SUM || step->kind == CVY_ADD) && step->operand.dtype == CVY_F32 &&
           step->scale == 1 && step->zero_point == 0 &&
           memcmp(&step->operand.stride, &p->dst.stride, sizeof p->dst.stride) == 0;
}

bool cvy_epilogue_fuses(const cvy_problem_t *p, int64_t channels, unsigned abilities)
{
    const cvy_tensor_t dst = cvy_dst_tensor(p, &p->dst, (cvy_place_t){});
    float low = 0, high = 0;
    const int steps = find_clamp(p, &low, &high);

    if (!cvy_tensor_is_contiguous(&dst, channels))
        return false;
    if (is_int8(p->src.dtype) && is_int8(p->dst.dtype))
        return abilities & CVY_STORES_BYTES && steps == 0 && !p->dst_zero_point.per_channel &&
               p->bias != CVY_F16 && p->bias != CVY_BF16;
    if (!has_plain_bias(p) || p->dst_scale.dtype || p->dst_zero_point.dtype)
        return cvy_stores_accumulator(p);
    if (p->dst.dtype == CVY_BF16)
        return abilities & CVY_STORES_BF16 && steps == 0;
    return p->dst.dtype == CVY_F32 && (steps == 0 || (steps == 1 && abilities & CVY_ADDS_RESIDUAL &&
                                                      is_residual(p, p->steps)));
}

static float common_value(const cvy_quant_arg_t *type, cvy_place_t place, float otherwise)
{
    return type->dtype && !type->per_channel ? load_element(type->dtype, place_address(place), 0)
                                             : otherwise;
}

/* Folds a clamp and then `last` into `first`. */
static void fold(cvy_affine_t *first, float low, float high, const cvy_affine_t *last)
{
    first->scale *= last->scale;
    first->bias_scale = last->scale;
    first->shift = last->shift;
    first->low = fminf(fmaxf(low * last->scale + last->shift, last->low), last->high);
    first->high = fminf(fmaxf(high * last->scale + last->shift, last->low), last->high);
}

void cvy_epilogue_init(cvy_epilogue_t *e, const cvy_primitive_t *primitive, const cvy_exec_t *exec,
                       bool fuses)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    const char *bias = place_address(exec->bias);
    float low = -INFINITY, high = INFINITY;
    const int steps = find_clamp(p, &low, &high);

    e->kernels = pd_isa(primitive->pd)->kernels;
    e->problem = p;
    e->exec = exec;
    e->dst = cvy_dst_tensor(p, &p->dst, exec->dst);

    e->first = e->last = CVY_IDENTITY;
    e->first.integer = is_int8(p->src.dtype);
    e->first.exact = cvy_stores_accumulator(p);
    e->first.scale = common_value(&p->src_scale, exec->src_scale, 1) *
                     common_value(&p->weights_scale, exec->weights_scale, 1);
    e->first.scales = p->weights_scale.per_channel ? place_address(exec->weights_scale) : nullptr;
    e->first.biases = p->bias == CVY_F32 ? (const float *)bias : nullptr;
    e->last.scale = 1 / common_value(&p->dst_scale, exec->dst_scale, 1);
    e->last.shift = common_value(&p->dst_zero_point, exec->dst_zero_point, 0);
    if (is_int8(p->dst.dtype)) {
        e->last.low = p->dst.dtype == CVY_U8 ? 0 : INT8_MIN;
        e->last.high = p->dst.dtype == CVY_U8 ? UINT8_MAX : INT8_MAX;
    }

    const bool folds =
        !p->dst_zero_point.per_channel && e->last.scale > 0 && e->last.scale < INFINITY;
    const cvy_affine_t last = e->last;

    e->steps = folds ? steps : p->step_count;
    e->one_pass = folds && steps == 0;
    e->skips_first = !e->one_pass && has_plain_bias(p);
    e->skips_last = steps == p->step_count && steps > 0 && p->dst.dtype == CVY_F32 &&
                    !p->dst_scale.dtype && !p->dst_zero_point.dtype;
    e->writes_dst = fuses && folds;
    e->fused = CVY_UNFUSED;
    if (p->bias == CVY_S32 || (p->bias && has_plain_bias(p) && (e->writes_dst || e->skips_first)))
        e->fused.bias = bias;
    if (e->writes_dst)
        e->fused = (cvy_fused_t){
            e->fused.bias, low, high, cvy_dtype_size(p->dst.dtype) < CVY_UNIT_BYTES, &e->first, 0};
    if (e->one_pass) {
        fold(&e->first, low, high, &last);
    } else if (folds) {
        e->last = CVY_IDENTITY;
        fold(&e->last, low, high, &last);
    }
    for (int i = 0; i < e->steps; i++)
        if (p->steps[i].kind >= CVY_SUM)
            e->operands[i] =
                cvy_dst_tensor(p, &p->steps[i].operand,
                               p->steps[i].kind == CVY_SUM ? exec->dst : exec->operands[i]);
}

/* From `pixel` on, the tensor has the tile's form. */
static bool lies_in(const cvy_tensor_t *t, const cvy_tile_t *tile, int64_t pixel)
{
    return pixel + tile->pixels <= t->run &&
           cvy_tensor_holds(t, CVY_UNIT_F32, tile->channels == 1 ? 1 : INT64_MAX);
}

static char *tile_address(const cvy_tensor_t *t, int64_t pixel, int64_t channel)
{
    return channel_address(t, channel) + pixel * t->pixel_step;
}

/* Of an operand's copy. A narrow one has no gaps, so that a vector can take several pixels. */
static int64_t copy_pitch(const cvy_tile_t *tile)
{
    return tile->pitch < CVY_CACHE_LINE / 2 ? tile->pitch : CVY_MAX_PANEL * CVY_UNIT_BYTES;
}

/* An operand for a tile: where it lies if kernels can read it there, and else copied to `values`.
 */
static cvy_operand_t find_operand(const cvy_epilogue_t *e, const cvy_tensor_t *t,
                                  const cvy_tile_t *tile, int64_t pixel, int64_t channel,
                                  char *values)
{
    const bool integer = widened_unit(t->dtype) == CVY_UNIT_S32;
    const bool repeats =
        t->pixel_step == 0 && t->run == pixel_count(e->problem) && tile->channels > 1;
    const cvy_tile_t copy = {values, repeats ? 0 : copy_pitch(tile), repeats ? 1 : tile->pixels,
                             tile->channels};

    if (lies_in(t, tile, pixel))
        return (cvy_operand_t){tile_address(t, pixel, channel), t->pixel_step, integer};
    cvy_tensor_load(e->kernels, t, pixel, channel, &copy);
    return (cvy_operand_t){values, copy.pitch, integer};
}

/* The last one writes `to`. */
static void apply_post_ops(const cvy_epilogue_t *e, const cvy_tile_t *tile, int64_t pixel,
                           int64_t channel, const cvy_tile_t *to)
{
    alignas(64) char values[TILE_BYTES];

    for (int i = 0; i < e->steps; i++) {
        const cvy_step_t *step = &e->problem->steps[i];
        cvy_operand_t operand = {};

        if (step->kind >= CVY_SUM)
            operand = find_operand(e, &e->operands[i], tile, pixel, channel, values);
        e->kernels->post_op(tile, step, &operand, i + 1 < e->steps ? tile : to);
    }
}

static void store_in_passes(const cvy_epilogue_t *e, const cvy_affine_t *first,
                            const cvy_tile_t *sums, int64_t pixel, int64_t channel)
{
    const cvy_quant_arg_t *zero_point = &e->problem->dst_zero_point;
    const int64_t most = TILE_BYTES / copy_pitch(sums);
    float zero_points[CVY_MAX_PANEL];
    cvy_affine_t last = e->last;

    if (zero_point->per_channel) {
        for (int64_t c = 0; c < sums->channels; c++)
            zero_points[c] = load_element(zero_point->dtype, place_address(e->exec->dst_zero_point),
                                          channel + c);
        last.biases = zero_points;
    }
    for (int64_t i = 0; i < sums->pixels; i += most) {
        const cvy_tile_t tile = {sums->data + i * sums->pitch, sums->pitch,
                                 min64(most, sums->pixels - i), sums->channels};

        if (!e->skips_first)
            e->kernels->finish(&tile, first, 0,
                               &(cvy_run_t){tile.data, CVY_F32, tile.pitch, sizeof(float)});
        if (e->skips_last && lies_in(&e->dst, &tile, pixel + i)) {
            apply_post_ops(e, &tile, pixel + i, channel,
                           &(cvy_tile_t){tile_address(&e->dst, pixel + i, channel),
                                         e->dst.pixel_step, tile.pixels, tile.channels});
        } else {
            apply_post_ops(e, &tile, pixel + i, channel, &tile);
            cvy_tensor_store(e->kernels, &e->dst, pixel + i, channel, &tile, &last);
        }
    }
}

void cvy_epilogue_store(const cvy_epilogue_t *e, const cvy_tile_t *sums, int64_t pixel,
                        int64_t channel)
{
    const cvy_problem_t *p = e->problem;

    for (int64_t c = 0; c < sums->channels; c += CVY_MAX_PANEL, channel += CVY_MAX_PANEL) {
        const cvy_tile_t tile = {sums->data + c * CVY_UNIT_BYTES, sums->pitch, sums->pixels,
                                 min64(CVY_MAX_PANEL, sums->channels - c)};
        cvy_affine_t first = e->first;
        float biases[CVY_MAX_PANEL];

        if (first.scales)
            first.scales += channel;
        if (first.biases) {
            first.biases += channel;
        } else if (p->bias == CVY_F16 || p->bias == CVY_BF16) {
            cvy_vector_load(e->kernels, &(cvy_quant_arg_t){p->bias, true, false}, e->exec->bias,
                            channel, tile.channels, biases);
            first.biases = biases;
        }
        if (e->one_pass)
            cvy_tensor_store(e->kernels, &e->dst, pixel, channel, &tile, &first);
        else
            store_in_passes(e, &first, &tile, pixel, channel);
    }
}
