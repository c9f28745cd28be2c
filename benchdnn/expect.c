#include "expect.h"

#include <inttypes.h>
#include <stdlib.h>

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

    /* The bias's gradient sums every pixel of dst, also those that meet no pixel of src. */
    double terms = arg == CVY_ARG_BIAS ? (double)data->tensors[CVY_ARG_DST].view.rows : data->terms;

    /* Roundings to nearest add up as a random walk. Matrix units cut off each step's result
     * instead, and those errors add up in full. */
    double relative = F32_UNIT * (4 + 4 * sqrt(terms)) * (c->gpu_ref ? M_SQRT2 : 1);
    bool narrowed = dtype == CVY_F32 && c->fpmath != CVY_FPMATH_STRICT;
    if (dtype != CVY_F32 || narrowed)
        relative += F32_UNIT * terms / 4;
    if (winograd)
        relative *= 4;
    if (narrowed)
        relative += c->fpmath == CVY_FPMATH_TF32 || c->fpmath == CVY_FPMATH_F16 ? 0x1p-8 : 0x1p-5;
    double rms = arg == CVY_ARG_BIAS ? sqrt(terms) * data->second_rms : data->sum_rms;
    return (bound_t){(relative + (winograd ? 1e-4 : 0)) * rms, relative};
}

/* The epilogue takes one step at a time over this much of a row. */
enum { SPAN = 256 };

typedef struct {
    int64_t at[ROW_DIMS], column, index; /* of the first element */
    int count;
    double low[SPAN], high[SPAN];
} span_t;

/* Replaces each range `x` of the span, at position `i`. */
#define UPDATE(span, expression)                                                                   \
    for (int i = 0, count = (span)->count; i < count; i++) {                                       \
        range_t x = {(span)->low[i], (span)->high[i]};                                             \
        x = (expression);                                                                          \
        (span)->low[i] = x.low;                                                                    \
        (span)->high[i] = x.high;                                                                  \
    }

typedef struct {
    const layer_t *layer;
    const tensor_t *operands, *previous;
    cvy_dtype_t sum_dtype;
    bound_t bound;
    /* One value for each column, or null. */
    const number_t *integer_bias;
    double *scales, *bias, *zero_points;
    const number_t *output_scale;
    bool may_be_exact;
} epilogue_t;

/* Multiplies a vector or a single value into `values`, which are made as ones if they are null. */
static double *per_column(double *values, const tensor_t *vector, int64_t columns)
{
    if (!vector->numbers)
        return values;
    double *product = values ? values : allocate((size_t)columns * sizeof *values);
    for (int64_t j = 0; j < columns; j++)
        product[j] = (values ? values[j] : 1) *
                     number_value(vector->dtype, vector->numbers[vector->view.columns > 1 ? j : 0]);
    return product;
}

INLINE void read_sums(const epilogue_t *e, const number_t *restrict sums, span_t *restrict span)
{
    bound_t bound = e->bound;
    for (int i = 0; e->sum_dtype == CVY_F32 && i < span->count; i++) {
        double error = bound.absolute + bound.relative * fabsf(sums[i].real);
        span->low[i] = sums[i].real - error;
        span->high[i] = sums[i].real + error;
    }
    static const number_t no_bias[SPAN];
    const number_t *bias = e->integer_bias ? e->integer_bias + span->column : no_bias;
    for (int i = 0; e->sum_dtype == CVY_S32 && i < span->count; i++) {
        int32_t sum = (int32_t)(sums[i].bits + bias[i].bits);
        span->low[i] = MIN((double)sum, (double)(float)sum);
        span->high[i] = MAX((double)sum, (double)(float)sum);
    }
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
        } memory = {};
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

static void apply_binary(const epilogue_t *e, int step, span_t *span)
{
    cvy_post_op_kind_t kind = e->layer->post_ops[step].kind;
    const tensor_t *operand = &e->operands[step];
    int64_t stride = operand->view.columns > 1;
    const number_t *y = operand_row(operand, span->at) + span->column * stride;
    UPDATE(span,
           range_binary(kind, x, number_value(operand->dtype, y[i * stride]), e->may_be_exact))
}

INLINE range_t rectify(range_t x)
{
    /* Minus infinity gives 0 or NaN, depending on whether it is multiplied by the slope. */
    return (range_t){x.low < 0 && x.low >= -DBL_MAX ? 0 : x.low, x.low < -DBL_MAX ? INFINITY
                                                                 : x.high < 0     ? 0
                                                                                  : x.high};
}

VECTORISED static void run_epilogue(const epilogue_t *restrict e, const number_t *sums,
                                    span_t *restrict span)
{
    const int64_t column = span->column;
    const bool may_be_exact = e->may_be_exact;
    read_sums(e, sums, span);
    if (e->scales)
        UPDATE(span, range_widen(range_scale(x, e->scales[column + i]), 1, 0))
    if (e->bias)
        UPDATE(span, range_add(x, exactly(e->bias[column + i]), may_be_exact))
    for (int step = 0; step < e->layer->attr.post_op_count; step++) {
        const cvy_post_op_t *op = &e->layer->post_ops[step];
        if (op->kind == CVY_RELU && op->alpha == 0)
            UPDATE(span, rectify(x))
        else if (op->kind < CVY_SUM)
            UPDATE(span, range_eltwise(op, x))
        else if (op->kind == CVY_SUM)
            UPDATE(span, add_previous(e, op, x, span->index + i))
        else
            apply_binary(e, step, span);
    }
    if (e->output_scale)
        UPDATE(span, range_divide(x, e->output_scale->real))
    if (e->zero_points)
        UPDATE(span, range_add(x, exactly(e->zero_points[column + i]), may_be_exact))
}

/* The sums arrive in `out->low`. */
static void expect_row(const epilogue_t *e, int64_t row, expectation_t *out)
{
    int64_t columns = out->low.view.columns;
    span_t span;
    view_row_coordinates(&out->low.view, row, span.at);
    for (span.column = 0; span.column < columns; span.column += SPAN) {
        span.index = row * columns + span.column;
        span.count = (int)MIN(SPAN, columns - span.column);
        run_epilogue(e, out->low.numbers + span.index, &span);
        nearest_numbers(out->low.dtype, span.low, span.count, out->low.numbers + span.index);
        nearest_numbers(out->low.dtype, span.high, span.count, out->high.numbers + span.index);
    }
}

static epilogue_t make_epilogue(const layer_t *layer, const data_t *data, const tensor_t *sums)
{
    const tensor_t *tensors = data->tensors, *bias = &tensors[CVY_ARG_BIAS];
    int64_t columns = sums->view.columns;
    epilogue_t e = {
        .layer = layer,
        .operands = &tensors[ARG_OPERANDS],
        .previous = &tensors[layer->output],
        .sum_dtype = sums->dtype,
        .scales = per_column(per_column(nullptr, &tensors[scale_of(layer->first)], columns),
                             &tensors[scale_of(layer->second)], columns),
        .zero_points = per_column(nullptr, &tensors[zero_point_of(layer->output)], columns),
        .output_scale = tensors[scale_of(layer->output)].numbers,
    };
    if (bias->dtype == CVY_S32 && sums->dtype == CVY_S32)
        e.integer_bias = bias->numbers;
    else
        e.bias = per_column(nullptr, bias, columns);
    e.may_be_exact = !e.scales && !e.output_scale;
    return e;
}

expectation_t expect_output(const case_t *c, const layer_t *layer, const data_t *data, int arg,
                            tensor_t sums)
{
    cvy_dtype_t dtype = layer_md(layer, arg)->dtype;
    expectation_t out = {{dtype, sums.view, sums.numbers}, tensor_create(dtype, sums.view)};
    epilogue_t e = make_epilogue(layer, data, &sums);
    e.bound = summing_bound(c, layer, data, arg);
    if (dtype == CVY_S32 && sums.dtype == CVY_S32 && e.may_be_exact && !layer->conv.bias.dtype &&
        !e.zero_points && !layer->attr.post_op_count) {
        memcpy(out.high.numbers, sums.numbers, (size_t)tensor_size(&sums) * sizeof(number_t));
    } else {
#pragma omp parallel for if (tensor_size(&sums) > PARALLEL_ELEMENTS)
        for (int64_t row = 0; row < sums.view.rows; row++)
            expect_row(&e, row, &out);
    }
    free(e.scales);
    free(e.bias);
    free(e.zero_points);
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
