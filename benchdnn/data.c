#include "data.h"

enum { DRAWS = 256 }; /* at a time */

/* Uniform on [low, high]. */
typedef struct {
    double low, high;
    bool whole;
} spread_t;

/* Typical results, in the output's own units: well inside an int8's range, or where activation
 * functions bend. */
static const double typical_integer = 32, typical_real = 2;

static spread_t whole_numbers(cvy_dtype_t dtype, double centre, double radius)
{
    if (!is_integer(dtype))
        return (spread_t){centre - radius, centre + radius, true};
    double low = lowest_integer(dtype), high = highest_integer(dtype);
    centre = CLAMP(centre, low, high);
    return (spread_t){MAX(centre - radius, low), MIN(centre + radius, high), true};
}

static spread_t full_spread(cvy_dtype_t dtype, double radius)
{
    return is_integer(dtype) ? whole_numbers(dtype, 0, 255) : (spread_t){-radius, radius, false};
}

static double mean_of(spread_t spread)
{
    return (spread.low + spread.high) / 2;
}

static double deviation_of(spread_t spread)
{
    return (spread.high - spread.low + spread.whole) / sqrt(12);
}

VECTORISED static void draw(spread_t spread, uint64_t seed, int64_t first, double *restrict values)
{
    double step = 0x1p-31 * (spread.high - spread.low + spread.whole);
    for (int64_t i = 0; i < DRAWS; i++) {
        double offset = step * (int32_t)(random_bits(seed, (uint64_t)(first + i)) >> 33);
        values[i] = spread.low + (spread.whole ? (int32_t)offset : offset);
    }
}

static void fill(tensor_t *tensor, spread_t spread, uint64_t seed)
{
    int64_t size = tensor_size(tensor);
#pragma omp parallel for if (size > PARALLEL_ELEMENTS)
    for (int64_t first = 0; first < size; first += DRAWS) {
        double values[DRAWS];
        draw(spread, seed, first, values);
        nearest_numbers(tensor->dtype, values, MIN(DRAWS, size - first), tensor->numbers + first);
    }
}

void fill_at_random(tensor_t *tensor)
{
    fill(tensor, full_spread(tensor->dtype, 1), 0);
}

static tensor_t *add_tensor(data_t *data, int arg, cvy_dtype_t dtype, view_t view, spread_t spread)
{
    data->tensors[arg] = tensor_create(dtype, view);
    fill(&data->tensors[arg], spread, (uint64_t)arg * 2 + data->set + 1);
    return &data->tensors[arg];
}

static int64_t gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static double count_terms(const shape_t *shape, const layer_t *layer)
{
    bool reads_src = layer->first == CVY_ARG_SRC, of_weights = layer->output == CVY_ARG_WEIGHTS;
    int64_t channels = (reads_src ? shape->ic : shape->oc) / shape->groups;
    double terms = (double)(of_weights ? shape->batch : channels);
    for (const axis_t *axis = shape->axis; axis < shape->axis + 3; axis++) {
        int64_t taps = axis->kernel;
        if (of_weights)
            taps = axis->out;
        else if (reads_src == shape->deconv) /* an output meets only the taps of its phase */
            taps = ceil_div(taps, axis->stride / gcd(axis->stride, axis->dilation + 1));
        terms *= (double)MIN(taps, reads_src ? axis->in : axis->out);
    }
    return MAX(terms, 1);
}

static double power_of_two_below(double x)
{
    return ldexp(1, ilogb(x));
}

static spread_t factor_spread(const data_t *data, const case_t *c, const layer_t *layer,
                              cvy_arg_t arg)
{
    cvy_dtype_t dtype = layer_md(layer, arg)->dtype;
    if (data->set == INTEGERS) {
        /* Sums stay small enough for a missing product to show even in bf16. */
        double radius = data->terms <= 128 ? 4 : data->terms <= 4096 ? 2 : 1;
        const quant_t *zero_point = case_quant(c, zero_point_of(arg));
        return whole_numbers(dtype, zero_point->mask ? 0 : zero_point->value, radius);
    }
    /* Sums come out near 1, as long as few of an f16's values become subnormal. */
    double radius = MAX(power_of_two_below(6 / sqrt(data->terms)), 0x1p-8);
    return full_spread(dtype, arg == layer->second ? radius : 1);
}

static tensor_t *add_quant(data_t *data, const case_t *c, const layer_t *layer, int arg,
                           spread_t spread)
{
    const quant_t *quant = case_quant(c, arg);
    if (!quant->dtype)
        return nullptr;
    int64_t count = layer_quant_count(layer, arg);
    cvy_md_t md = cvy_md(quant->dtype, CVY_CHANNELS_FIRST, CVY_DIMS(count));
    tensor_t *values = add_tensor(data, arg, quant->dtype, view_of(&md, false, 0), spread);
    if (quant->has_value)
        values->numbers[0] = nearest_number(quant->dtype, quant->value);
    return values;
}

static void add_zero_points(data_t *data, const case_t *c, const layer_t *layer)
{
    for (int tensor = SRC; tensor <= DST; tensor++) {
        bool wide = data->set == DECIMALS;
        double centre = wide && c->dtype[tensor] == CVY_U8 ? 128 : 1;
        add_quant(data, c, layer, CVY_ARG_SRC_ZERO_POINT + tensor,
                  whole_numbers(c->zero_points[tensor].dtype, centre, wide ? 24 : 2));
    }
}

/* The mean of a factor once its zero point is taken off. */
static double centred_mean(const data_t *data, cvy_arg_t arg, spread_t spread)
{
    const tensor_t *zero_points = &data->tensors[zero_point_of(arg)];
    double mean = mean_of(spread);
    for (int64_t i = 0; zero_points->numbers && i < tensor_size(zero_points); i++)
        mean -= zero_points->numbers[i].integer / (double)tensor_size(zero_points);
    return mean;
}

static void estimate_sums(data_t *data, const case_t *c, const layer_t *layer)
{
    spread_t first = factor_spread(data, c, layer, layer->first);
    spread_t second = factor_spread(data, c, layer, layer->second);
    double first_mean = centred_mean(data, layer->first, first);
    double second_mean = centred_mean(data, layer->second, second);
    data->second_rms = hypot(deviation_of(second), second_mean);
    double noise = sqrt(data->terms) * hypot(deviation_of(first), first_mean) * data->second_rms;
    data->sum_rms = hypot(noise, data->terms * first_mean * second_mean);
}

static double first_value(const data_t *data, int arg)
{
    return data->tensors[arg].numbers ? data->tensors[arg].numbers[0].real : 1;
}

/* Given scales are kept. The first that is made up brings the results to a typical size. */
static void add_scales(data_t *data, const case_t *c, const layer_t *layer)
{
    bool quantized = is_integer(layer_md(layer, layer->output)->dtype);
    double missing = (quantized ? typical_integer : typical_real) / data->sum_rms;
    const cvy_arg_t order[] = {layer->second, layer->first, layer->output};
    for (int i = 0; i < COUNT(order); i++) {
        const quant_t *scale = case_quant(c, scale_of(order[i]));
        if (scale->has_value && isnormal(scale->value))
            missing *= pow(fabs(scale->value), order[i] == layer->output ? 1 : -1);
    }
    for (int i = 0; i < COUNT(order); i++) {
        int arg = scale_of(order[i]);
        const quant_t *scale = case_quant(c, arg);
        double size =
            scale->has_value ? scale->value : pow(missing, order[i] == layer->output ? -1 : 1);
        tensor_t *scales = add_quant(data, c, layer, arg, (spread_t){size / 2, size * 1.5, false});
        if (scales && !scale->has_value)
            missing = 1;
    }
}

void data_create_quants(data_t *data, const case_t *c, const layer_t *layer, data_set_t set)
{
    *data = (data_t){.set = set, .terms = count_terms(&c->shape, layer)};
    add_zero_points(data, c, layer);
    estimate_sums(data, c, layer);
    add_scales(data, c, layer);
}

/* Random int8 sums stay far below 2^24, where f32 would lose nothing. So the first half of the
 * pixels and every fourth output channel take values from the top of their range. */
static void make_sums_large(data_t *data, const layer_t *layer)
{
    tensor_t *pixels = &data->tensors[layer->first], *weights = &data->tensors[layer->second];
    int64_t hot = ceil_div(pixels->view.rows, 2) * pixels->view.columns;
    int32_t top = highest_integer(pixels->dtype);
#pragma omp parallel for if (hot > PARALLEL_ELEMENTS)
    for (int64_t i = 0; i < hot; i++)
        pixels->numbers[i].integer = top - (int32_t)(pixels->numbers[i].bits & 7);

    bool forward = layer->output == CVY_ARG_DST;
    top = highest_integer(weights->dtype);
    number_t *weight = weights->numbers;
    for (int64_t row = 0; row < weights->view.rows; row++)
        for (int64_t column = 0; column < weights->view.columns; column++, weight++)
            if ((forward ? column : row % weights->view.dims[3]) % 4 == 1)
                weight->integer = top - (int32_t)(weight->bits & 7);
}

static void add_bias(data_t *data, const layer_t *layer)
{
    const cvy_md_t *md = &layer->conv.bias;
    if (!md->dtype || layer_writes(layer, CVY_ARG_BIAS))
        return;
    double size = data->sum_rms / 2;
    if (md->dtype != CVY_S32)
        size *= fabs(first_value(data, scale_of(layer->first)) *
                     first_value(data, scale_of(layer->second)));
    size = MIN(size, md->dtype == CVY_F16 ? 1e4 : 1e6);
    spread_t spread = data->set == INTEGERS || is_integer(md->dtype)
                          ? whole_numbers(md->dtype, 0, ceil(size))
                          : full_spread(md->dtype, size);
    add_tensor(data, CVY_ARG_BIAS, md->dtype, view_of(md, false, 0), spread);
}

static void add_operand(data_t *data, int arg, cvy_dtype_t dtype, view_t view, bool divides)
{
    spread_t spread = data->set == INTEGERS ? whole_numbers(dtype, 0, 4) : full_spread(dtype, 2);
    tensor_t *operand = add_tensor(data, arg, dtype, view, spread);
    for (int64_t i = 0; divides && i < tensor_size(operand); i++)
        if (number_value(dtype, operand->numbers[i]) == 0)
            operand->numbers[i] = nearest_number(dtype, 3);
}

void data_create(data_t *data, const case_t *c, const layer_t *layer, data_set_t set)
{
    data_create_quants(data, c, layer, set);
    int axes = c->shape.axes;
    const cvy_arg_t factors[] = {layer->first, layer->second};
    for (int i = 0; i < COUNT(factors); i++) {
        const cvy_md_t *md = layer_md(layer, factors[i]);
        add_tensor(data, factors[i], md->dtype, view_of(md, factors[i] == CVY_ARG_WEIGHTS, axes),
                   factor_spread(data, c, layer, factors[i]));
    }
    const cvy_md_t *output = layer_md(layer, layer->output);
    if (set == DECIMALS && output->dtype == CVY_S32 && is_integer(c->dtype[WEI]))
        make_sums_large(data, layer);
    add_bias(data, layer);
    if (layer_sum_dtype(layer))
        add_operand(data, layer->output, layer_sum_dtype(layer), view_of(output, false, axes),
                    false);
    for (int i = 0; i < layer->attr.post_op_count; i++) {
        const cvy_post_op_t *op = &layer->post_ops[i];
        if (op->kind >= CVY_ADD)
            add_operand(data, ARG_OPERANDS + i, op->operand.dtype,
                        view_of(&op->operand, false, axes), op->kind == CVY_DIV);
    }
}

void data_free(data_t *data)
{
    for (int arg = 0; arg < ARG_COUNT; arg++)
        tensor_free(&data->tensors[arg]);
}
