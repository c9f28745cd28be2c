#include "tensor.h"

#include <inttypes.h>
#include <stdlib.h>

static void set_dimension(view_t *view, int to, const cvy_md_t *md, int from)
{
    view->dims[to] = md->dims[from];
    view->strides[to] = md->strides[from];
}

view_t view_of(const cvy_md_t *md, bool weights, int axes)
{
    view_t view = {.dims = {1, 1, 1, 1, 1, 1}};
    int spatial = md->ndims - axes;
    if (md->ndims == 1) {
        set_dimension(&view, 5, md, 0);
    } else if (weights) {
        for (int a = 0; a < axes; a++)
            set_dimension(&view, 3 - axes + a, md, spatial + a);
        set_dimension(&view, 3, md, spatial - 1);
        set_dimension(&view, 5, md, spatial - 2);
        if (spatial == 3)
            set_dimension(&view, 4, md, 0);
    } else {
        set_dimension(&view, 0, md, 0);
        for (int a = 0; a < axes; a++)
            set_dimension(&view, 4 - axes + a, md, spatial + a);
        set_dimension(&view, 5, md, 1);
        view.dims[4] = MAX(1, md->groups);
        view.strides[4] = md->group_stride;
        view.dims[5] /= view.dims[4];
    }
    view.rows = view.dims[0] * view.dims[1] * view.dims[2] * view.dims[3];
    view.columns = view.dims[4] * view.dims[5];
    return view;
}

void view_row_coordinates(const view_t *view, int64_t row, int64_t coordinates[ROW_DIMS])
{
    for (int d = ROW_DIMS - 1; d >= 0; d--) {
        coordinates[d] = row % view->dims[d];
        row /= view->dims[d];
    }
}

void view_describe_element(const view_t *view, int arg, const shape_t *shape, int64_t index,
                           text_t *out)
{
    int64_t at[ROW_DIMS], column = index % view->columns;
    view_row_coordinates(view, index / view->columns, at);
    bool weights = arg == CVY_ARG_WEIGHTS;
    if (arg == CVY_ARG_BIAS)
        text_add(out, "(c=%" PRId64, column);
    else if (weights)
        text_add(out, "(g=%" PRId64 ", o=%" PRId64 ", i=%" PRId64, column / view->dims[5],
                 column % view->dims[5], at[3]);
    else
        text_add(out, "(n=%" PRId64 ", c=%" PRId64, at[0], column);
    for (int a = 3 - shape->axes; a < 3 && arg != CVY_ARG_BIAS; a++)
        text_add(out, ", %s%c=%" PRId64, weights ? "k" : "", "dhw"[a], at[a + !weights]);
    text_add_char(out, ')');
}

tensor_t tensor_create(cvy_dtype_t dtype, view_t view)
{
    return (tensor_t){dtype, view, allocate((size_t)(view.rows * view.columns) * sizeof(number_t))};
}

void tensor_free(tensor_t *tensor)
{
    free(tensor->numbers);
    tensor->numbers = nullptr;
}

/* Elements that are consecutive in the matrix and evenly spaced in memory. */
typedef struct {
    int64_t index, count;
    int64_t offset, step;
} run_t;

/* Drops dimensions of size 1 and merges those that continue each other, so that runs are long. */
static int simplify(const view_t *view, int64_t *dims, int64_t *strides)
{
    int count = 1;
    dims[0] = strides[0] = 1;
    for (int d = ROW_DIMS + 1; d >= 0; d--) {
        if (view->dims[d] == 1)
            continue;
        if (dims[count - 1] == 1)
            strides[count - 1] = view->strides[d];
        if (view->strides[d] == strides[count - 1] * dims[count - 1]) {
            dims[count - 1] *= view->dims[d];
        } else {
            dims[count] = view->dims[d];
            strides[count++] = view->strides[d];
        }
    }
    return count;
}

typedef struct {
    const tensor_t *tensor;
    void *memory;
    size_t element_bytes;
    int byte;
} transfer_t;

static void for_each_run(const view_t *view, void (*visit)(const transfer_t *, run_t),
                         const transfer_t *transfer)
{
    int64_t dims[ROW_DIMS + 2], strides[ROW_DIMS + 2], size = view->rows * view->columns;
    if (!size)
        return;
    int count = simplify(view, dims, strides);
    int64_t pieces = ceil_div(dims[0], PARALLEL_ELEMENTS), tasks = size / dims[0] * pieces;
#pragma omp parallel for if (size > PARALLEL_ELEMENTS)
    for (int64_t task = 0; task < tasks; task++) {
        int64_t outer = task / pieces, first = task % pieces * PARALLEL_ELEMENTS;
        run_t run = {outer * dims[0] + first, MIN(dims[0] - first, PARALLEL_ELEMENTS),
                     first * strides[0], strides[0]};
        for (int d = 1; d < count; outer /= dims[d++])
            run.offset += outer % dims[d] * strides[d];
        visit(transfer, run);
    }
}

static void *start_of(const transfer_t *transfer, run_t run)
{
    return (char *)transfer->memory + (size_t)run.offset * transfer->element_bytes;
}

static void store_run(const transfer_t *transfer, run_t run)
{
    store_numbers(transfer->tensor->dtype, transfer->tensor->numbers + run.index, run.count,
                  start_of(transfer, run), run.step);
}

static void load_run(const transfer_t *transfer, run_t run)
{
    load_numbers(transfer->tensor->dtype, start_of(transfer, run), run.step, run.count,
                 transfer->tensor->numbers + run.index);
}

static void fill_run(const transfer_t *transfer, run_t run)
{
    for (int64_t i = 0; i < run.count; i++, run.offset += run.step)
        memset(start_of(transfer, run), transfer->byte, transfer->element_bytes);
}

void tensor_store(const tensor_t *tensor, const view_t *view, void *memory)
{
    for_each_run(view, store_run, &(transfer_t){tensor, memory, cvy_dtype_size(tensor->dtype), 0});
}

void tensor_load(tensor_t *tensor, const view_t *view, const void *memory)
{
    for_each_run(view, load_run,
                 &(transfer_t){tensor, (void *)memory, cvy_dtype_size(tensor->dtype), 0});
}

void view_fill(const view_t *view, size_t element_bytes, int byte, void *memory)
{
    for_each_run(view, fill_run,
                 &(transfer_t){.memory = memory, .element_bytes = element_bytes, .byte = byte});
}
