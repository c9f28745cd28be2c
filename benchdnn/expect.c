#include "expect.h"

#include <inttypes.h>

#include "range.h"

enum { SHOWN_ELEMENTS = 8 };

/* A sum s may be off by absolute + relative * |s|. */
typedef struct {
    double absolute, relative;
} bound_t;

static bound_t summing_bound(const case_t *c, const layer_t *layer, const data_t *data, int arg)
{
    cvy_dtype_t dtype = data->tensors[layer->first].dtype;
    bool winograd = c->algorithm != CVY_DIRECT;
    if (is_integer(dtype) || (data->set == INTEGERS && !winograd))
        return (bound_t){0, 0};

    /* Roundings to nearest add up as a random walk. Matrix units cut off each step's result
     * instead, and those errors add up in full. */
    double relative = F32_UNIT * (4 + 4 * sqrt(data->terms)) * (c->gpu_ref ? M_SQRT2 : 1);
    bool narrowed = dtype == CVY_F32 && c->fpmath != CVY_FPMATH_STRICT;
    if (dtype != CVY_F32 || narrowed)
        relative += F32_UNIT * data->terms / 4;
    if (winograd)
        relative *= 4;
    if (narrowed)
        relative += c->fpmath == CVY_FPMATH_TF32 || c->fpmath == CVY_FPMATH_F16 ? 0x1p-8 : 0x1p-5;
    double rms = arg == CVY_ARG_BIAS ? sqrt(data->terms) * data->second_rms : data->sum_rms;
    return (bound_t){(relative + (winograd ? 1e-4 : 0)) * rms, relative};
}

typedef struct {
    const layer_t *layer;
    const tensor_t *bias, *first_scale, *second_scale, *output_scale, *output_zero_point;
    const tensor_t *operands, *previous;
    bound_t bound;
    bool may_be_exact;
} epilogue_t;

static const tensor_t *if_present(const data_t *data, int arg)
{
    return data->tensors[arg].numbers ? &data->tensors[arg] : NULL;
}

static double channel_value(const tensor_t *vector, int64_t column, double fallback)
{
    return vector
               ? number_value(vector->dtype, vector->numbers[vector->view.columns > 1 ? column : 0])
               : fallback;
}

static range_t read_sum(const epilogue_t *e, cvy_dtype_t dtype, number_t sum, int64_t column)
{
    bool bias_is_integer = e->bias && e->bias->dtype == CVY_S32 && dtype == CVY_S32;
    if (bias_is_integer)
        sum.bits += e->bias->numbers[column].bits;
    double value = number_value(dtype, sum);
    double error = e->bound.absolute + e->bound.relative * fabs(value);
    range_t x = dtype == CVY_S32 ? range_between(value, (float)value)
                                 : (range_t){value - error, value + error};
    if (e->first_scale || e->second_scale)
        x = range_widen(range_scale(x, channel_value(e->first_scale, column, 1) *
                                           channel_value(e->second_scale, column, 1)),
                        1, 0);
    if (e->bias && !bias_is_integer)
        x = range_add(x, exactly(channel_value(e->bias, column, 0)), e->may_be_exact);
    return x;
}

static range_t add_previous(const epilogue_t *e, const cvy_post_op_t *op, range_t x, int64_t index)
{
    cvy_dtype_t dtype =
        op->operand.dtype ? op->operand.dtype : layer_md(e->layer, e->layer->output)->dtype;
    number_t previous = e->previous->numbers[index];
    if (dtype != e->previous->dtype) {
        union {
            uint32_t word;
            uint16_t half;
        } memory = {0};
        store_number(e->previous->dtype, &memory, 0, previous);
        previous = load_number(dtype, &memory, 0);
    }
    range_t y = exactly((number_value(dtype, previous) - op->zero_point) * op->scale);
    if (op->scale != 1 || op->zero_point)
        y = range_widen(y, 2, fabs((double)op->zero_point * op->scale));
    return range_add(x, y, e->may_be_exact);
}

/* The operand's row for the output's pixel `at`; a dimension of size 1 is broadcast. */
static const number_t *operand_row(const tensor_t *operand, const int64_t *at)
{
    int64_t row = 0;
    for (int d = 0; d < ROW_DIMS; d++)
        row = row * operand->view.dims[d] + (operand->view.dims[d] > 1 ? at[d] : 0);
    return operand->numbers + row * operand->view.columns;
}

static range_t apply_post_op(const epilogue_t *e, int step, range_t x, const int64_t *at,
                             int64_t column, int64_t index)
{
    const cvy_post_op_t *op = &e->layer->post_ops[step];
    if (op->kind == CVY_RELU && op->alpha == 0 && isfinite(x.low))
        return (range_t){MAX(x.low, 0), MAX(x.high, 0)};
    if (op->kind < CVY_SUM)
        return range_eltwise(op, x);
    if (op->kind == CVY_SUM)
        return add_previous(e, op, x, index);
    const tensor_t *operand = &e->operands[step];
    double y = number_value(operand->dtype,
                            operand_row(operand, at)[operand->view.columns > 1 ? column : 0]);
    return op->kind == CVY_ADD ? range_add(x, exactly(y), e->may_be_exact)
                               : range_binary(op->kind, x, y, e->may_be_exact);
}

static void expect_row(const epilogue_t *e, cvy_dtype_t sum_dtype, int64_t row, expectation_t *out)
{
    int64_t at[ROW_DIMS], columns = out->low.view.columns;
    view_row_coordinates(&out->low.view, row, at);
    for (int64_t column = 0, index = row * columns; column < columns; column++, index++) {
        range_t x = read_sum(e, sum_dtype, out->low.numbers[index], column);
        for (int step = 0; step < e->layer->attr.post_op_count; step++)
            x = apply_post_op(e, step, x, at, column, index);
        if (e->output_scale)
            x = range_binary(CVY_DIV, x, channel_value(e->output_scale, 0, 1), false);
        if (e->output_zero_point)
            x = range_add(x, exactly(channel_value(e->output_zero_point, column, 0)),
                          e->may_be_exact);
        out->low.numbers[index] = nearest_number(out->low.dtype, x.low);
        out->high.numbers[index] = nearest_number(out->low.dtype, x.high);
    }
}

expectation_t expect_output(const case_t *c, const layer_t *layer, const data_t *data, int arg,
                            tensor_t sums)
{
    cvy_dtype_t dtype = layer_md(layer, arg)->dtype;
    expectation_t out = {{dtype, sums.view, sums.numbers}, tensor_create(dtype, sums.view)};
    epilogue_t e = {
        .layer = layer,
        .bias = if_present(data, CVY_ARG_BIAS),
        .first_scale = if_present(data, scale_of(layer->first)),
        .second_scale = if_present(data, scale_of(layer->second)),
        .output_scale = if_present(data, scale_of(layer->output)),
        .output_zero_point = if_present(data, zero_point_of(layer->output)),
        .operands = &data->tensors[ARG_OPERANDS],
        .previous = &data->tensors[layer->output],
        .bound = summing_bound(c, layer, data, arg),
    };
    e.may_be_exact = !e.first_scale && !e.second_scale && !e.output_scale;
    if (dtype == CVY_S32 && e.may_be_exact && !e.bias && !e.output_zero_point &&
        !layer->attr.post_op_count) {
        memcpy(out.high.numbers, sums.numbers, (size_t)tensor_size(&sums) * sizeof(number_t));
        return out;
    }
#pragma omp parallel for if (tensor_size(&sums) > PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < sums.view.rows; row++)
        expect_row(&e, sums.dtype, row, &out);
    return out;
}

void expectation_free(expectation_t *expectation)
{
    tensor_free(&expectation->low);
    tensor_free(&expectation->high);
}

static inline bool is_within(bool integer, number_t got, number_t low, number_t high)
{
    if (integer)
        return got.integer >= low.integer && got.integer <= high.integer;
    return (got.real >= low.real && got.real <= high.real) ||
           (isnan(got.real) && (isnan(low.real) || (low.real < -FLT_MAX && high.real > FLT_MAX)));
}

const char *arg_name(int arg)
{
    static const char *const names[] = {
        "src",
        "weights",
        "bias",
        "dst",
        "src scale",
        "weights scale",
        "dst scale",
        "src zero point",
        "weights zero point",
        "dst zero point",
        "scratchpad",
        "plain weights",
    };
    return arg < COUNT(names) ? names[arg] : "a post-op's operand";
}

void expectation_check(const expectation_t *expectation, const tensor_t *got, int arg,
                       const shape_t *shape, text_t *details)
{
    const number_t *low = expectation->low.numbers, *high = expectation->high.numbers;
    bool integer = is_integer(got->dtype);
    int64_t size = tensor_size(got), wrong = 0;
#pragma omp parallel for reduction(+ : wrong) if (size > PARALLEL_ELEMENTS)
    for (int64_t i = 0; i < size; i++)
        wrong += !is_within(integer, got->numbers[i], low[i], high[i]);
    if (!wrong)
        return;

    text_add(details, "  %" PRId64 " of %" PRId64 " elements of %s are wrong\n", wrong, size,
             arg_name(arg));
    for (int64_t i = 0, shown = 0; shown < MIN(wrong, SHOWN_ELEMENTS); i++) {
        if (is_within(integer, got->numbers[i], low[i], high[i]))
            continue;
        text_add(details, "    ");
        view_describe_element(&got->view, arg, shape, i, details);
        text_add(details, " got %.10g, expected %.10g", number_value(got->dtype, got->numbers[i]),
                 number_value(got->dtype, low[i]));
        if (low[i].bits != high[i].bits)
            text_add(details, " to %.10g", number_value(got->dtype, high[i]));
        text_add_char(details, '\n');
        shown++;
    }
}
