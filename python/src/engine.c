/* Engines, their streams and their buffers. */
#include "core.h"

#include <convoy_cuda.h>
#include <convoy_hip.h>

static const char engine_name[] = "convoy.engine";
static const char buffer_name[] = "convoy.buffer";

int to_engine(PyObject *capsule, engine_t **engine)
{
    *engine = PyCapsule_GetPointer(capsule, engine_name);
    return *engine != nullptr;
}

static void release_engine(engine_t *engine)
{
    for (int i = 0; i < engine->idle_count; i++)
        cvy_stream_destroy(engine->idle[i]);
    cvy_engine_destroy(engine->engine);
    PyMem_Free(engine);
}

static void destroy_engine(PyObject *capsule)
{
    release_engine(PyCapsule_GetPointer(capsule, engine_name));
}

PyObject *core_engine(PyObject *Py_UNUSED(module), PyObject *args)
{
    cvy_engine_desc_t desc = {};
    cvy_status_t status;

    if (!PyArg_ParseTuple(args, "iii", &desc.runtime, &desc.index, &desc.threads))
        return nullptr;
    desc.kind = desc.runtime ? CVY_GPU : CVY_CPU;

    engine_t *engine = PyMem_Calloc(1, sizeof *engine);

    if (!engine)
        return PyErr_NoMemory();
    WITHOUT_GIL(status = cvy_engine_create(&engine->engine, &desc));

    PyObject *capsule =
        status ? raise_status(status) : PyCapsule_New(engine, engine_name, destroy_engine);

    if (!capsule)
        release_engine(engine);
    return capsule;
}

static void destroy_buffer(PyObject *capsule)
{
    cvy_buffer_destroy(PyCapsule_GetContext(capsule), PyCapsule_GetPointer(capsule, buffer_name));
}

PyObject *core_buffer(PyObject *Py_UNUSED(module), PyObject *args)
{
    engine_t *engine = nullptr;
    Py_ssize_t bytes = 0;
    void *handle = nullptr;
    cvy_status_t status;

    if (!PyArg_ParseTuple(args, "O&n", to_engine, &engine, &bytes))
        return nullptr;
    WITHOUT_GIL(status = cvy_buffer_create(&handle, engine->engine, bytes ? (size_t)bytes : 1));
    if (status)
        return raise_status(status);

    PyObject *capsule = PyCapsule_New(handle, buffer_name, destroy_buffer);

    if (!capsule) {
        cvy_buffer_destroy(engine->engine, handle);
        return nullptr;
    }
    PyCapsule_SetContext(capsule, engine->engine);
    return Py_BuildValue("NN", capsule, PyLong_FromVoidPtr(handle));
}

static cvy_status_t take_stream(cvy_stream_t **stream, engine_t *engine, bool is_ours, void *native)
{
    if (is_ours && engine->idle_count > 0) {
        *stream = engine->idle[--engine->idle_count];
        return CVY_SUCCESS;
    }
    if (is_ours)
        return cvy_stream_create(stream, engine->engine);
    if (cvy_engine_info(engine->engine)->runtime == CVY_RUNTIME_HIP)
        return cvy_hip_stream_create(stream, engine->engine, native);
    return cvy_cuda_stream_create(stream, engine->engine, native);
}

static cvy_status_t run(cvy_stream_t *stream, const cvy_primitive_t *primitive,
                        const cvy_args_t *args, bool waits)
{
    const cvy_status_t status =
        primitive ? cvy_primitive_execute(primitive, stream, args) : CVY_SUCCESS;

    return waits && !status ? cvy_stream_wait(stream) : status;
}

PyObject *submit(engine_t *engine, PyObject *native, const cvy_primitive_t *primitive,
                 const cvy_args_t *args)
{
    const bool is_ours = native == Py_None;
    void *handle = is_ours ? nullptr : PyLong_AsVoidPtr(native);
    cvy_stream_t *stream = nullptr;

    if (PyErr_Occurred())
        return nullptr;

    cvy_status_t status = take_stream(&stream, engine, is_ours, handle);

    if (status)
        return raise_status(status);
    WITHOUT_GIL(status = run(stream, primitive, args, is_ours || !primitive));
    if (is_ours && engine->idle_count < MAX_IDLE_STREAMS)
        engine->idle[engine->idle_count++] = stream;
    else
        cvy_stream_destroy(stream);
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

PyObject *core_wait(PyObject *Py_UNUSED(module), PyObject *args)
{
    engine_t *engine = nullptr;
    PyObject *native = nullptr;

    if (!PyArg_ParseTuple(args, "O&O", to_engine, &engine, &native))
        return nullptr;
    return submit(engine, native, nullptr, nullptr);
}
