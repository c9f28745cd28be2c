/* Python's tuples as the library's descriptors. The library validates them. */
#include "core.h"

int to_dims(PyObject *tuple, cvy_dims_t *dims)
{
    const Py_ssize_t count = PyTuple_Size(tuple);

    if (count < 0)
        return 0;
    if (count > CVY_MAX_DIMS) {
        PyErr_Format(PyExc_ValueError, "a tensor has %zd dimensions, expected at most %d", count,
                     CVY_MAX_DIMS);
        return 0;
    }
    *dims = (cvy_dims_t){.ndims = (int32_t)count};
    for (Py_ssize_t d = 0; d < count; d++) {
        int overflow = 0;

        dims->dims[d] = PyLong_AsLongLongAndOverflow(PyTuple_GetItem(tuple, d), &overflow);
        if (overflow) /* for the library to refuse by name */
            dims->dims[d] = overflow * INT64_MAX;
        if (PyErr_Occurred())
            return 0;
    }
    return 1;
}

int to_md(PyObject *layout, cvy_md_t *md)
{
    cvy_dims_t dims;
    cvy_dims_t strides;
    int dtype = 0;
    int alignment = 0;

    if (layout == Py_None) {
        *md = (cvy_md_t){};
        return 1;
    }
    if (PyBytes_Check(layout) && PyBytes_Size(layout) == sizeof *md) {
        memcpy(md, PyBytes_AsString(layout), sizeof *md);
        return 1;
    }
    if (!PyArg_ParseTuple(layout, "iO&O&i", &dtype, to_dims, &dims, to_dims, &strides, &alignment))
        return 0;
    *md = cvy_md_strided((cvy_dtype_t)dtype, dims, strides);
    md->alignment = alignment;
    return 1;
}

static int to_axes(PyObject *tuple, int64_t *values)
{
    cvy_dims_t dims;

    if (!to_dims(tuple, &dims))
        return 0;
    memcpy(values, dims.dims, 3 * sizeof *values);
    return 1;
}

static int to_quant(PyObject *tuple, cvy_quant_t *quant)
{
    return tuple == Py_None ||
           PyArg_ParseTuple(tuple, "iip", &quant->dtype, &quant->mask, &quant->host_scalar);
}

static int to_post_ops(PyObject *tuple, problem_t *problem)
{
    const Py_ssize_t count = PyTuple_Size(tuple);

    if (count > CVY_MAX_POST_OPS)
        PyErr_Format(PyExc_ValueError, "%zd post-ops, expected at most %d", count,
                     CVY_MAX_POST_OPS);
    if (PyErr_Occurred())
        return 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        cvy_post_op_t *op = &problem->post_ops[i];

        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "(iff)O&", &op->kind, &op->alpha,
                              &op->beta, to_md, &op->operand))
            return 0;
    }
    problem->attr.post_ops = problem->post_ops;
    problem->attr.post_op_count = (int32_t)count;
    return 1;
}

int to_problem(PyObject *tuple, problem_t *problem)
{
    cvy_conv_desc_t *conv = &problem->conv;
    cvy_attr_t *attr = &problem->attr;

    memset(problem, 0, sizeof *problem);
    return PyArg_ParseTuple(
        tuple, "iiiipO&O&O&O&O&O&O&O&O&(O&O&O&O&O&O&)", &conv->prop, &conv->kind, &conv->algorithm,
        &attr->fpmath, &attr->user_scratchpad, to_md, &conv->src, to_md, &conv->weights, to_md,
        &conv->bias, to_md, &conv->dst, to_axes, conv->strides, to_axes, conv->dilations, to_axes,
        conv->pad_begin, to_axes, conv->pad_end, to_post_ops, problem, to_quant, &attr->src_scale,
        to_quant, &attr->weights_scale, to_quant, &attr->dst_scale, to_quant, &attr->src_zero_point,
        to_quant, &attr->weights_zero_point, to_quant, &attr->dst_zero_point);
}
