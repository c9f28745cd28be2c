/* convoy._core: the C API as Python functions. Objects are capsules and tensors are addresses;
 * _core.pyi describes each function. */
#ifndef PYTHON_CORE_H
#define PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <convoy.h>
#include <stdlib.h>
#include <string.h>

/* Evaluates a call of the library while other Python threads run. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved = PyEval_SaveThread();                                                \
        statement;                                                                                 \
        PyEval_RestoreThread(saved);                                                               \
    } while (0)

/* Raises the exception for a failed call, with the library's message. Returns null. */
PyObject *raise_status(cvy_status_t status);

/* ---- descriptors.c. The to_ functions are converters for "O&". ---- */

typedef struct {
    cvy_conv_desc_t conv;
    cvy_attr_t attr;
    cvy_post_op_t post_ops[CVY_MAX_POST_OPS];
} problem_t;

int to_dims(PyObject *tuple, cvy_dims_t *dims);
int to_md(PyObject *layout, cvy_md_t *md);
int to_problem(PyObject *tuple, problem_t *problem);

/* ---- engine.c ---- */

enum { MAX_IDLE_STREAMS = 64 };

typedef struct {
    cvy_engine_t *engine;
    /* Streams that no thread is using, with their scratchpads. The GIL guards them. */
    cvy_stream_t *idle[MAX_IDLE_STREAMS];
    int idle_count;
} engine_t;

int to_engine(PyObject *capsule, engine_t **engine);
/* Runs `primitive`, if any, on the host's stream `native`, or for None on one of ours. Waits if
 * there is no primitive or the stream is ours. */
PyObject *submit(engine_t *engine, PyObject *native, const cvy_primitive_t *primitive,
                 const cvy_args_t *args);

PyObject *core_engine(PyObject *module, PyObject *args);
PyObject *core_buffer(PyObject *module, PyObject *args);
PyObject *core_wait(PyObject *module, PyObject *args);

/* ---- primitive.c ---- */

PyObject *core_convolution(PyObject *module, PyObject *args);
PyObject *core_reorder(PyObject *module, PyObject *args);
PyObject *core_weights_form(PyObject *module, PyObject *args);
PyObject *core_implementations(PyObject *module, PyObject *args);
PyObject *core_execute(PyObject *module, PyObject *args);

/* ---- dlpack.c ---- */

PyObject *core_read_dlpack(PyObject *module, PyObject *capsule);
PyObject *core_make_dlpack(PyObject *module, PyObject *args);

#endif
