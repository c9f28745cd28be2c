/* The module's functions, constants and exceptions. */
#include "core.h"

PyObject *raise_status(cvy_status_t status)
{
    const char *message = cvy_last_error();
    PyObject *type = PyExc_RuntimeError;

    if (status == CVY_INVALID_ARGUMENT || status == CVY_UNIMPLEMENTED)
        type = strstr(message, ".dtype is ") ? PyExc_TypeError : PyExc_ValueError;
    if (status == CVY_OUT_OF_MEMORY)
        type = PyExc_MemoryError;
    return PyErr_Format(type, "%s", message);
}

static PyObject *core_address(PyObject *Py_UNUSED(module), PyObject *array)
{
    Py_buffer view;

    if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) != 0)
        return nullptr;

    PyObject *address = PyLong_FromVoidPtr(view.buf);

    PyBuffer_Release(&view);
    return address;
}

static PyMethodDef functions[] = {
    {"engine", core_engine, METH_VARARGS, nullptr},
    {"buffer", core_buffer, METH_VARARGS, nullptr},
    {"wait", core_wait, METH_VARARGS, nullptr},
    {"convolution", core_convolution, METH_VARARGS, nullptr},
    {"reorder", core_reorder, METH_VARARGS, nullptr},
    {"weights_form", core_weights_form, METH_VARARGS, nullptr},
    {"implementations", core_implementations, METH_VARARGS, nullptr},
    {"execute", core_execute, METH_VARARGS, nullptr},
    {"address", core_address, METH_O, nullptr},
    {"read_dlpack", core_read_dlpack, METH_O, nullptr},
    {"make_dlpack", core_make_dlpack, METH_VARARGS, nullptr},
    {},
};

/* clang-format off */
#define CONSTANTS(X)                                                                               \
    X(F32) X(F16) X(BF16) X(S32) X(S8) X(U8)                                                       \
    X(RUNTIME_CUDA) X(RUNTIME_HIP)                                                                 \
    X(FORWARD) X(BACKWARD_DATA) X(BACKWARD_WEIGHTS) X(CONVOLUTION) X(DECONVOLUTION)                \
    X(AUTO) X(DIRECT) X(WINOGRAD)                                                                  \
    X(FPMATH_STRICT) X(FPMATH_TF32) X(FPMATH_BF16) X(FPMATH_F16) X(FPMATH_ANY)                     \
    X(RELU) X(CLIP) X(ELU) X(GELU_ERF) X(GELU_TANH) X(HARDSIGMOID) X(HARDSWISH) X(LOGISTIC)        \
    X(MISH) X(SOFT_RELU) X(SWISH) X(TANH) X(ADD) X(MAX_POST_OPS)
/* clang-format on */

static int add_constants(PyObject *module)
{
#define X(name) {#name, CVY_##name},
    static const struct {
        const char *name;
        long value;
    } constants[] = {CONSTANTS(X)};
#undef X

    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++) {
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) != 0)
            return -1;
    }
    return PyModule_AddStringConstant(module, "VERSION", cvy_version());
}

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef_Slot slots[] = {{Py_mod_exec, add_constants}, {}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "convoy._core",
                                     .m_methods = functions, .m_slots = slots};

    return PyModuleDef_Init(&definition);
}
