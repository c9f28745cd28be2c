/* Tensors on the host. Whatever their layout on the device, they are matrices here:
 *   activations  a row for each (n, d, h, w), a column for each channel
 *   weights      a row for each (kd, kh, kw, input channel), a column for each (group, output
 * channel) vectors      one row */
#ifndef BENCHDNN_TENSOR_H
#define BENCHDNN_TENSOR_H

#include "number.h"
#include "shape.h"

enum { ROW_DIMS = 4 };

/* Where a matrix's elements lie in memory. The last two dimensions make up the columns. */
typedef struct {
    int64_t dims[ROW_DIMS + 2], strides[ROW_DIMS + 2];
    int64_t rows, columns;
} view_t;

typedef struct {
    cvy_dtype_t dtype;
    view_t view;       /* only its dimensions count */
    number_t *numbers; /* null: the tensor is absent */
} tensor_t;

view_t view_of(const cvy_md_t *md, bool weights, int axes);
void view_row_coordinates(const view_t *view, int64_t row, int64_t coordinates[ROW_DIMS]);
/* Adds an element's logical coordinates, as in (n=0, c=3, h=1, w=2). */
void view_describe_element(const view_t *view, int arg, const shape_t *shape, int64_t index,
                           text_t *out);

tensor_t tensor_create(cvy_dtype_t dtype, view_t view);
void tensor_free(tensor_t *tensor);

static inline int64_t tensor_size(const tensor_t *tensor)
{
    return tensor->view.rows * tensor->view.columns;
}

/* Copy every element to and from `memory`, which `view` describes. */
void tensor_store(const tensor_t *tensor, const view_t *view, void *memory);
void tensor_load(tensor_t *tensor, const view_t *view, const void *memory);
/* Sets each byte of each element in `memory`, and leaves the gaps between them. */
void view_fill(const view_t *view, size_t element_bytes, int byte, void *memory);

#endif
