/* Choosing, creating and executing primitives. */
#include "core.h"

static const char primitive_name[] = "convoy.primitive";

/* Where cvy_args_t keeps each cvy_arg_t. */
static const size_t offsets[] = {
    offsetof(cvy_args_t, src),
    offsetof(cvy_args_t, weights),
    offsetof(cvy_args_t, bias),
    offsetof(cvy_args_t, dst),
    offsetof(cvy_args_t, src_scale),
    offsetof(cvy_args_t, weights_scale),
    offsetof(cvy_args_t, dst_scale),
    offsetof(cvy_args_t, src_zero_point),
    offsetof(cvy_args_t, weights_zero_point),
    offsetof(cvy_args_t, dst_zero_point),
    offsetof(cvy_args_t, scratchpad),
};

typedef struct {
    cvy_primitive_t *primitive;
    PyObject *engine;
    cvy_args_t args; /* all but the handles */
    int post_op_count;
    cvy_md_t operands[];
} primitive_t;

static cvy_memory_t *argument(cvy_args_t *args, Py_ssize_t arg)
{
    return (cvy_memory_t *)((char *)args + offsets[arg]);
}

static void release_primitive(primitive_t *self)
{
    cvy_primitive_destroy(self->primitive);
    Py_DECREF(self->engine);
    PyMem_Free(self);
}

static void destroy_primitive(PyObject *capsule)
{
    release_primitive(PyCapsule_GetPointer(capsule, primitive_name));
}

static PyObject *compile(PyObject *engine, cvy_pd_t *pd, const cvy_attr_t *attr)
{
    primitive_t *self =
        PyMem_Calloc(1, sizeof *self + (size_t)attr->post_op_count * sizeof(cvy_md_t));
    cvy_status_t status;

    if (!self)
        return PyErr_NoMemory();
    self->engine = Py_NewRef(engine);
    for (cvy_arg_t arg = 0; arg <= CVY_ARG_SCRATCHPAD; arg++)
        argument(&self->args, arg)->md = cvy_pd_md(pd, arg);
    self->post_op_count = attr->post_op_count;
    for (int i = 0; i < attr->post_op_count; i++)
        self->operands[i] = attr->post_ops[i].operand;
    WITHOUT_GIL(status = cvy_primitive_create(&self->primitive, pd));

    PyObject *capsule =
        status ? raise_status(status) : PyCapsule_New(self, primitive_name, destroy_primitive);

    if (!capsule) {
        release_primitive(self);
        return nullptr;
    }

    const size_t scratchpad = attr->user_scratchpad ? cvy_md_size(&self->args.scratchpad.md) : 0;

    return Py_BuildValue("Nsn", capsule, cvy_pd_name(pd), (Py_ssize_t)scratchpad);
}

/* Takes the outcome of creating `pd`, for the engine that is the first of `args`. */
static PyObject *finish(PyObject *args, cvy_status_t status, cvy_pd_t *pd, const cvy_attr_t *attr)
{
    PyObject *result = status ? raise_status(status) : compile(PyTuple_GetItem(args, 0), pd, attr);

    cvy_pd_destroy(pd);
    return result;
}

PyObject *core_convolution(PyObject *Py_UNUSED(module), PyObject *args)
{
    engine_t *engine = nullptr;
    problem_t problem;
    cvy_pd_t *pd = nullptr;
    cvy_status_t status;

    if (!PyArg_ParseTuple(args, "O&O&", to_engine, &engine, to_problem, &problem))
        return nullptr;
    WITHOUT_GIL(status = cvy_pd_create(&pd, engine->engine, &problem.conv, &problem.attr));
    return finish(args, status, pd, &problem.attr);
}

PyObject *core_reorder(PyObject *Py_UNUSED(module), PyObject *args)
{
    engine_t *engine = nullptr;
    cvy_md_t src;
    cvy_md_t dst;
    cvy_attr_t attr = {};
    cvy_pd_t *pd = nullptr;

    if (!PyArg_ParseTuple(args, "O&O&O&p", to_engine, &engine, to_md, &src, to_md, &dst,
                          &attr.user_scratchpad))
        return nullptr;

    const cvy_status_t status = cvy_reorder_pd_create(&pd, engine->engine, &src, &dst, &attr);

    return finish(args, status, pd, &attr);
}

PyObject *core_weights_form(PyObject *Py_UNUSED(module), PyObject *args)
{
    engine_t *engine = nullptr;
    problem_t problem;
    cvy_md_t form;
    cvy_status_t status;

    if (!PyArg_ParseTuple(args, "O&O&", to_engine, &engine, to_problem, &problem))
        return nullptr;
    WITHOUT_GIL(status = cvy_conv_weights_md(&form, engine->engine, &problem.conv, &problem.attr));
    if (status)
        return raise_status(status);
    return Py_BuildValue("y#n", &form, (Py_ssize_t)sizeof form, (Py_ssize_t)cvy_md_size(&form));
}

static bool append(PyObject *list, const char *name, const char *reason)
{
    PyObject *item = Py_BuildValue("sz", name, reason);
    const bool appended = item && PyList_Append(list, item) == 0;

    Py_XDECREF(item);
    return appended;
}

static bool list_implementations(PyObject *list, cvy_pd_iterator_t *iterator)
{
    const char *name = nullptr;
    const char *reason = nullptr;
    cvy_pd_t *pd = nullptr;
    cvy_status_t status;

    while ((status = cvy_pd_iterator_next(iterator, &pd)) == CVY_SUCCESS) {
        const bool appended = append(list, cvy_pd_name(pd), nullptr);

        cvy_pd_destroy(pd);
        if (!appended)
            return false;
    }
    if (status != CVY_ITERATOR_END) {
        raise_status(status);
        return false;
    }
    for (int i = 0; cvy_pd_iterator_declined(iterator, i, &name, &reason) == CVY_SUCCESS; i++) {
        if (!append(list, name, reason))
            return false;
    }
    return true;
}

PyObject *core_implementations(PyObject *Py_UNUSED(module), PyObject *args)
{
    engine_t *engine = nullptr;
    problem_t problem;
    cvy_pd_iterator_t *iterator = nullptr;

    if (!PyArg_ParseTuple(args, "O&O&", to_engine, &engine, to_problem, &problem))
        return nullptr;

    const cvy_status_t status =
        cvy_pd_iterator_create(&iterator, engine->engine, &problem.conv, &problem.attr);
    PyObject *list = status ? raise_status(status) : PyList_New(0);

    if (list && !list_implementations(list, iterator))
        Py_CLEAR(list);
    cvy_pd_iterator_destroy(iterator);
    return list;
}

static void *address_at(PyObject *tuple, Py_ssize_t i)
{
    PyObject *address = PyTuple_GetItem(tuple, i);

    return address ? PyLong_AsVoidPtr(address) : nullptr;
}

PyObject *core_execute(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *capsule = nullptr;
    PyObject *stream = nullptr;
    PyObject *addresses = nullptr;
    PyObject *operand_addresses = nullptr;
    PyObject *scratchpad = nullptr;
    engine_t *engine = nullptr;
    cvy_memory_t operands[CVY_MAX_POST_OPS];

    if (!PyArg_UnpackTuple(args, "execute", 5, 5, &capsule, &stream, &addresses, &operand_addresses,
                           &scratchpad))
        return nullptr;

    const primitive_t *self = PyCapsule_GetPointer(capsule, primitive_name);

    if (!self || !to_engine(self->engine, &engine))
        return nullptr;

    cvy_args_t bound = self->args;

    for (Py_ssize_t arg = 0; arg < PyTuple_Size(addresses) && arg < CVY_ARG_SCRATCHPAD; arg++)
        argument(&bound, arg)->handle = address_at(addresses, arg);
    for (int i = 0, next = 0; i < self->post_op_count; i++) {
        if (self->operands[i].dtype != CVY_UNDEF)
            operands[i] =
                (cvy_memory_t){self->operands[i], address_at(operand_addresses, next++), 0};
    }
    bound.operands = operands;
    bound.scratchpad.handle = PyLong_AsVoidPtr(scratchpad);
    return PyErr_Occurred() ? nullptr : submit(engine, stream, self->primitive, &bound);
}
