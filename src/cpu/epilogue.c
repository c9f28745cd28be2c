#include "cpu/epilogue.h"

#include "cpu/isa.h"

enum { TILE_PIXELS = 48 }; /* with CVY_MAX_PANEL channels: a tile and an operand fit in L1 */

/* Narrows [low, high] to do what the post-ops do, if they are no more than a clamp. */
static bool post_ops_clamp(const cvy_problem_t *p, float *low, float *high)
{
    for (int i = 0; i < p->step_count; i++) {
        const cvy_step_t *step = &p->steps[i];
        const bool relu = step->kind == CVY_RELU && step->alpha == 0;
        const bool clip = step->kind == CVY_CLIP || step->kind == CVY_CLIP_V2;
        const float from = relu ? 0 : step->alpha, to = relu ? INFINITY : step->beta;

        if (!(relu || clip) || !(from <= to))
            return false;
        *low = fminf(fmaxf(*low, from), to);
        *high = fminf(fmaxf(*high, from), to);
    }
    return true;
}

static bool has_scales(const cvy_problem_t *p)
{
    return p->src_scale.dtype || p->weights_scale.dtype || p->dst_scale.dtype;
}

bool cvy_epilogue_fuses(const cvy_problem_t *p, int64_t channels)
{
    const cvy_tensor_t dst = cvy_dst_tensor(p, &p->dst, (cvy_place_t){0});
    float low = 0, high = 0;

    if (!cvy_tensor_holds(&dst, CVY_UNIT_F32, channels))
        return false;
    return cvy_stores_accumulator(p) ||
           (!is_int8(p->src.dtype) && p->dst.dtype == CVY_F32 && !has_scales(p) &&
            !p->dst_zero_point.dtype && (p->bias == CVY_UNDEF || p->bias == CVY_F32) &&
            post_ops_clamp(p, &low, &high));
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

void cvy_epilogue_init(cvy_epilogue_t *e, const cvy_primitive_t *primitive, const cvy_exec_t *exec)
{
    const cvy_problem_t *p = &primitive->pd->problem;
    const char *bias = place_address(exec->bias);
    float low = -INFINITY, high = INFINITY;
    const bool clamps = post_ops_clamp(p, &low, &high);

    e->kernels = pd_isa(primitive->pd)->kernels;
    e->problem = p;
    e->exec = exec;
    e->dst = cvy_dst_tensor(p, &p->dst, exec->dst);
    e->fused = (cvy_fused_t){p->bias ? bias : NULL, low, high};
    e->unfused = (cvy_fused_t){p->bias == CVY_S32 ? bias : NULL, -INFINITY, INFINITY};

    e->first = e->last = CVY_IDENTITY;
    e->first.integer = is_int8(p->src.dtype);
    e->first.exact = cvy_stores_accumulator(p);
    e->first.scale = common_value(&p->src_scale, exec->src_scale, 1) *
                     common_value(&p->weights_scale, exec->weights_scale, 1);
    e->last.scale = 1 / common_value(&p->dst_scale, exec->dst_scale, 1);
    e->last.shift = common_value(&p->dst_zero_point, exec->dst_zero_point, 0);
    if (is_int8(p->dst.dtype)) {
        e->last.low = p->dst.dtype == CVY_U8 ? 0 : INT8_MIN;
        e->last.high = p->dst.dtype == CVY_U8 ? UINT8_MAX : INT8_MAX;
    }
    e->one_pass =
        clamps && !p->dst_zero_point.per_channel && e->last.scale > 0 && e->last.scale < INFINITY;
    if (e->one_pass)
        fold(&e->first, low, high, &e->last);
}

static void apply_post_ops(const cvy_epilogue_t *e, const cvy_tile_t *tile, int64_t pixel,
                           int64_t channel)
{
    const cvy_problem_t *p = e->problem;
    alignas(64) float values[TILE_PIXELS][CVY_MAX_PANEL];

    for (int i = 0; i < p->step_count; i++) {
        const cvy_step_t *step = &p->steps[i];
        cvy_tile_t operand = {(char *)values, sizeof values[0], tile->pixels, tile->channels};

        if (step->kind >= CVY_SUM) {
            const cvy_tensor_t tensor = cvy_dst_tensor(
                p, &step->operand, step->kind == CVY_SUM ? e->exec->dst : e->exec->operands[i]);

            if (tensor.pixel_step == 0 && tensor.run == pixel_count(p)) {
                operand.pitch = 0;
                operand.pixels = 1;
            }
            cvy_tensor_load(e->kernels, &tensor, pixel, channel, &operand);
        }
        e->kernels->post_op(tile, step,
                            &(cvy_operand_t){operand.data, operand.pitch,
                                             widened_unit(step->operand.dtype) == CVY_UNIT_S32});
    }
}

static void store_in_passes(const cvy_epilogue_t *e, const cvy_affine_t *first,
                            const cvy_tile_t *sums, int64_t pixel, int64_t channel)
{
    const cvy_quant_arg_t *zero_point = &e->problem->dst_zero_point;
    float zero_points[CVY_MAX_PANEL];
    cvy_affine_t last = e->last;

    if (zero_point->per_channel) {
        for (int64_t c = 0; c < sums->channels; c++)
            zero_points[c] = load_element(zero_point->dtype, place_address(e->exec->dst_zero_point),
                                          channel + c);
        last.biases = zero_points;
    }
    for (int64_t i = 0; i < sums->pixels; i += TILE_PIXELS) {
        const cvy_tile_t tile = {sums->data + i * sums->pitch, sums->pitch,
                                 min64(TILE_PIXELS, sums->pixels - i), sums->channels};

        e->kernels->finish(&tile, first, 0,
                           &(cvy_run_t){tile.data, CVY_F32, tile.pitch, sizeof(float)});
        apply_post_ops(e, &tile, pixel + i, channel);
        cvy_tensor_store(e->kernels, &e->dst, pixel + i, channel, &tile, &last);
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

        if (p->weights_scale.per_channel)
            first.scales = (const float *)place_address(e->exec->weights_scale) + channel;
        if (p->bias == CVY_F32) {
            first.biases = (const float *)place_address(e->exec->bias) + channel;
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
