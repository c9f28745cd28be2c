#include "reference.h"

/* A task sums a tile of the output, sized so that it and the weights in use stay in the cache. */
enum { TILE_ROWS = 16, TILE_COLUMNS = 128, DEPTH_STEP = 32 };

typedef union {
    double real[TILE_COLUMNS];
    uint32_t bits[TILE_COLUMNS];
} tile_row_t;

/* For each column j in [begin, end), in group g = j / width:
 *   sum[j - begin] += x[g * group_step + d * x_step] * y[j + d * y_step], over d in [0, depth) */
typedef struct {
    const number_t *x, *y;
    int64_t x_step, y_step, depth;
    int64_t begin, end, width, group_step;
} products_t;

#define DEFINE_ADD_PRODUCTS(name, type, member)                                                    \
    VECTORISED static void name(tile_row_t *restrict row, const products_t *restrict p)            \
    {                                                                                              \
        int64_t xs = p->x_step, ys = p->y_step;                                                    \
        if (p->width == 1) {                                                                       \
            const number_t *x = p->x + p->begin * p->group_step, *y = p->y + p->begin;             \
            for (int64_t d = 0; d < p->depth; d++, x += xs, y += ys)                               \
                for (int64_t j = 0; j < p->end - p->begin; j++)                                    \
                    row->member[j] += (type)x[j * p->group_step].member * y[j].member;             \
            return;                                                                                \
        }                                                                                          \
        for (int64_t g = p->begin / p->width; g * p->width < p->end; g++) {                        \
            int64_t first = MAX(p->begin, g * p->width), at = first - p->begin, d = 0;             \
            int64_t count = MIN(p->end, (g + 1) * p->width) - first;                               \
            const number_t *x = p->x + g * p->group_step, *y = p->y + first;                       \
            for (; d + 4 <= p->depth; d += 4, x += 4 * xs, y += 4 * ys)                            \
                for (int64_t j = 0; j < count; j++)                                                \
                    row->member[at + j] += (type)x[0].member * y[j].member +                       \
                                           (type)x[xs].member * y[j + ys].member +                 \
                                           (type)x[2 * xs].member * y[j + 2 * ys].member +         \
                                           (type)x[3 * xs].member * y[j + 3 * ys].member;          \
            for (; d < p->depth; d++, x += xs, y += ys)                                            \
                for (int64_t j = 0; j < count; j++)                                                \
                    row->member[at + j] += (type)x[0].member * y[j].member;                        \
        }                                                                                          \
    }

DEFINE_ADD_PRODUCTS(add_real_products, double, real)
DEFINE_ADD_PRODUCTS(add_integer_products, uint32_t, bits)

typedef struct {
    const shape_t *shape;
    const tensor_t *first, *second;
    tensor_t *sums;
    bool transposed; /* the output is the large side */
    void (*add_products)(tile_row_t *restrict row, const products_t *restrict p);
} summing_t;

typedef struct {
    int64_t first_row, rows;
    products_t products; /* with the columns filled in */
    tile_row_t sums[TILE_ROWS];
} tile_t;

/* The large side's position that meets the small side's `position` at `tap`. */
static int64_t large_position(const axis_t *axis, int64_t position, int64_t tap)
{
    return position * axis->stride + tap * (axis->dilation + 1) - axis->pad_begin;
}

/* The input's row that output pixel `at` (n, d, h, w) meets at `tap`; or -1. */
static int64_t input_row(const summing_t *s, const int64_t *at, const int64_t *tap)
{
    int64_t row = at[0];
    for (int a = 0; a < 3; a++) {
        const axis_t *axis = &s->shape->axis[a];
        int64_t position = large_position(axis, at[a + 1], tap[a]);
        if (s->transposed) {
            position = at[a + 1] - large_position(axis, 0, tap[a]);
            position = position % axis->stride ? -1 : position / axis->stride;
        }
        if (position < 0 || position >= s->first->view.dims[a + 1])
            return -1;
        row = row * s->first->view.dims[a + 1] + position;
    }
    return row;
}

/* out[pixel][g, o] = sum over taps and i of in[input_row][g, i] * weights[tap, i][g, o] */
static void sum_activation_tile(const summing_t *s, tile_t *tile)
{
    const view_t *weights = &s->second->view;
    int64_t at[TILE_ROWS][ROW_DIMS], rows[TILE_ROWS] = {}, tap[ROW_DIMS],
                                     channels = weights->dims[3];
    for (int r = 0; r < tile->rows; r++)
        view_row_coordinates(&s->sums->view, tile->first_row + r, at[r]);
    products_t *p = &tile->products;
    p->x_step = 1;
    p->y_step = weights->columns;
    for (int64_t tap_row = 0; tap_row < weights->rows; tap_row += channels) {
        view_row_coordinates(weights, tap_row, tap);
        for (int r = 0; r < tile->rows; r++)
            rows[r] = input_row(s, at[r], tap);
        for (int64_t i = 0; i < channels; i += DEPTH_STEP) {
            p->depth = MIN(DEPTH_STEP, channels - i);
            p->y = s->second->numbers + (tap_row + i) * weights->columns;
            for (int r = 0; r < tile->rows; r++) {
                if (rows[r] < 0)
                    continue;
                p->x = s->first->numbers + rows[r] * s->first->view.columns + i;
                s->add_products(&tile->sums[r], p);
            }
        }
    }
}

/* Adds what one line (n, d, h) of the small side gives to the weights' row `tap` (kd, kh, kw, i).
 */
static void add_line(const summing_t *s, const int64_t *line, const int64_t *tap, products_t *p,
                     tile_row_t *sums)
{
    bool deconv = s->shape->deconv;
    const view_t *small = &(deconv ? s->first : s->second)->view;
    const view_t *large = &(deconv ? s->second : s->first)->view;
    const axis_t *axis = s->shape->axis;
    int64_t d = large_position(&axis[0], line[1], tap[0]);
    int64_t h = large_position(&axis[1], line[2], tap[1]);
    int64_t w = large_position(&axis[2], 0, tap[2]), stride = axis[2].stride;
    int64_t skipped = ceil_div(MAX(0, -w), stride);
    p->depth = MIN(small->dims[3], ceil_div(MAX(0, large->dims[3] - w), stride)) - skipped;
    if (d < 0 || d >= large->dims[1] || h < 0 || h >= large->dims[2] || p->depth <= 0)
        return;
    int64_t small_line = (line[0] * small->dims[1] + line[1]) * small->dims[2] + line[2];
    int64_t large_line = (line[0] * large->dims[1] + d) * large->dims[2] + h;
    int64_t small_row = small_line * small->dims[3] + skipped;
    int64_t large_row = large_line * large->dims[3] + w + skipped * stride;
    int64_t ic = s->first->view.columns, oc = s->second->view.columns;
    p->x = s->first->numbers + (deconv ? small_row : large_row) * ic + tap[3];
    p->y = s->second->numbers + (deconv ? large_row : small_row) * oc;
    p->x_step = ic * (deconv ? 1 : stride);
    p->y_step = oc * (deconv ? stride : 1);
    s->add_products(sums, p);
}

/* weights[tap, i][g, o] = sum over the pixels that meet at the tap of src[g, i] * dst[g, o] */
static void sum_weights_tile(const summing_t *s, tile_t *tile)
{
    const view_t *small = &(s->shape->deconv ? s->first : s->second)->view;
    int64_t taps[TILE_ROWS][ROW_DIMS], line[ROW_DIMS];
    for (int r = 0; r < tile->rows; r++)
        view_row_coordinates(&s->sums->view, tile->first_row + r, taps[r]);
    for (int64_t row = 0; row < small->rows; row += small->dims[3]) {
        view_row_coordinates(small, row, line);
        for (int r = 0; r < tile->rows; r++)
            add_line(s, line, taps[r], &tile->products, &tile->sums[r]);
    }
}

static void sum_tiles(const summing_t *s, void (*sum_tile)(const summing_t *, tile_t *))
{
    const view_t *view = &s->sums->view;
    int64_t row_tiles = ceil_div(view->rows, TILE_ROWS);
    int64_t tiles = row_tiles * ceil_div(view->columns, TILE_COLUMNS);
#pragma omp parallel for schedule(dynamic) if (shape_operations(s->shape) > 1e6)
    for (int64_t t = 0; t < tiles; t++) {
        tile_t tile = {.first_row = t % row_tiles * TILE_ROWS};
        tile.rows = MIN(TILE_ROWS, view->rows - tile.first_row);
        products_t *p = &tile.products;
        p->begin = t / row_tiles * TILE_COLUMNS;
        p->end = MIN(view->columns, p->begin + TILE_COLUMNS);
        p->width = view->columns / s->shape->groups;
        p->group_step = s->first->view.columns / s->shape->groups;
        sum_tile(s, &tile);
        for (int r = 0; r < tile.rows; r++) {
            number_t *out = s->sums->numbers + (tile.first_row + r) * view->columns + p->begin;
            for (int64_t j = 0; j < p->end - p->begin; j++)
                out[j] = s->sums->dtype == CVY_S32
                             ? (number_t){.bits = tile.sums[r].bits[j]}
                             : (number_t){.real = (float)tile.sums[r].real[j]};
        }
    }
}

/* Padding holds the zero point, so once that is taken off it adds nothing. */
static void add_zero_points(const tensor_t *factor, const tensor_t *zero_points, uint32_t sign)
{
    if (!zero_points->numbers)
        return;
    int64_t columns = factor->view.columns, step = zero_points->view.columns > 1;
#pragma omp parallel for if (tensor_size(factor) > PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < factor->view.rows; row++)
        for (int64_t j = 0; j < columns; j++)
            factor->numbers[row * columns + j].bits += sign * zero_points->numbers[j * step].bits;
}

static void shift_factors(const summing_t *s, const layer_t *layer, data_t *data, uint32_t sign)
{
    add_zero_points(s->first, &data->tensors[zero_point_of(layer->first)], sign);
    add_zero_points(s->second, &data->tensors[zero_point_of(layer->second)], sign);
}

/* [tap, i][g, o] becomes [tap, o][g, i]. */
static tensor_t swap_channels(const tensor_t *weights)
{
    view_t view = weights->view;
    int64_t ic = view.dims[3], groups = view.dims[4], oc = view.dims[5], taps = view.rows / ic;
    view.dims[3] = oc;
    view.dims[5] = ic;
    view.rows = taps * oc;
    view.columns = groups * ic;
    tensor_t swapped = tensor_create(weights->dtype, view);
#pragma omp parallel for if (tensor_size(weights) > PARALLEL_ELEMENTS)
    for (int64_t row = 0; row < view.rows; row++) {
        const number_t *from = weights->numbers + row / oc * ic * groups * oc + row % oc;
        for (int64_t g = 0; g < groups; g++)
            for (int64_t i = 0; i < ic; i++)
                swapped.numbers[(row * groups + g) * ic + i] = from[(i * groups + g) * oc];
    }
    return swapped;
}

tensor_t reference_sums(const shape_t *shape, const layer_t *layer, data_t *data)
{
    bool integer = is_integer(data->tensors[layer->first].dtype);
    bool of_weights = layer->output == CVY_ARG_WEIGHTS, of_src = layer->output == CVY_ARG_SRC;
    tensor_t sums = tensor_create(integer ? CVY_S32 : CVY_F32,
                                  view_of(layer_md(layer, layer->output), of_weights, shape->axes));
    tensor_t swapped = of_src ? swap_channels(&data->tensors[layer->second]) : (tensor_t){};
    summing_t summing = {
        .shape = shape,
        .first = &data->tensors[layer->first],
        .second = of_src ? &swapped : &data->tensors[layer->second],
        .sums = &sums,
        .transposed = of_src != shape->deconv,
        .add_products = integer ? add_integer_products : add_real_products,
    };
    shift_factors(&summing, layer, data, UINT32_MAX);
    sum_tiles(&summing, of_weights ? sum_weights_tile : sum_activation_tile);
    shift_factors(&summing, layer, data, 1);
    tensor_free(&swapped);
    return sums;
}

tensor_t reference_bias_gradient(const layer_t *layer, const data_t *data)
{
    enum { LINE = 16 }; /* a cache line of channels */
    const tensor_t *dst = &data->tensors[CVY_ARG_DST];
    tensor_t sums = tensor_create(CVY_F32, view_of(&layer->conv.bias, false, 0));
    int64_t channels = dst->view.columns;
#pragma omp parallel for if (tensor_size(dst) > PARALLEL_ELEMENTS)
    for (int64_t first = 0; first < channels; first += LINE) {
        double line[LINE] = {};
        int64_t count = MIN(LINE, channels - first);
        for (int64_t row = 0; row < dst->view.rows; row++)
            for (int64_t j = 0; j < count; j++)
                line[j] += dst->numbers[row * channels + first + j].real;
        for (int64_t j = 0; j < count; j++)
            sums.numbers[first + j].real = (float)line[j];
    }
    return sums;
}
