/* Reading and making DLPack capsules. */
#include "core.h"

#include "dlpack_abi.h"

static const char unversioned_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

static PyObject *tuple_of(const int64_t *values, int count)
{
    PyObject *tuple = PyTuple_New(count);

    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);

        if (!value || PyTuple_SetItem(tuple, i, value) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* The capsule keeps its name, and so goes on owning the tensor. */
PyObject *core_read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const dl_tensor_t *t = nullptr;

    if (PyCapsule_IsValid(capsule, versioned_name)) {
        const dl_versioned_t *versioned = PyCapsule_GetPointer(capsule, versioned_name);

        if (versioned->major != 1)
            return PyErr_Format(PyExc_TypeError, "the tensor is in DLPack %u, expected 1",
                                versioned->major);
        t = &versioned->tensor;
    } else if (PyCapsule_IsValid(capsule, unversioned_name)) {
        t = &((dl_unversioned_t *)PyCapsule_GetPointer(capsule, unversioned_name))->tensor;
    } else {
        return PyErr_Format(PyExc_TypeError, "__dlpack__ gave %R, expected a tensor", capsule);
    }
    return Py_BuildValue("K(BBH)NN", (unsigned long long)(uintptr_t)t->data + t->byte_offset,
                         t->type_code, t->type_bits, t->type_lanes, tuple_of(t->shape, t->ndims),
                         t->strides ? tuple_of(t->strides, t->ndims) : Py_NewRef(Py_None));
}

typedef struct {
    dl_versioned_t versioned;
    dl_unversioned_t unversioned;
    cvy_dims_t shape, strides;
    PyObject *owner;
} export_t;

/* A consumer may call this on any thread, and after Python has ended. */
static void release_export(export_t *export)
{
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();

        Py_DECREF(export->owner);
        PyGILState_Release(state);
    }
    free(export);
}

static void release_versioned(dl_versioned_t *self)
{
    release_export(self->context);
}

static void release_unversioned(dl_unversioned_t *self)
{
    release_export(self->context);
}

/* A consumer renames the capsule when it takes the tensor over. */
static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, versioned_name))
        release_versioned(PyCapsule_GetPointer(capsule, versioned_name));
    else if (PyCapsule_IsValid(capsule, unversioned_name))
        release_unversioned(PyCapsule_GetPointer(capsule, unversioned_name));
}

PyObject *core_make_dlpack(PyObject *Py_UNUSED(module), PyObject *args)
{
    export_t given = {};
    dl_tensor_t t = {};
    unsigned long long address = 0;
    int is_versioned = 0;

    if (!PyArg_ParseTuple(args, "OK(ii)(BBH)O&O&p", &given.owner, &address, &t.device_type,
                          &t.device_index, &t.type_code, &t.type_bits, &t.type_lanes, to_dims,
                          &given.shape, to_dims, &given.strides, &is_versioned))
        return nullptr;

    export_t *export = malloc(sizeof *export);

    if (!export)
        return PyErr_NoMemory();
    *export = given;
    Py_INCREF(export->owner);
    t.data = (void *)(uintptr_t)address;
    t.ndims = export->shape.ndims;
    t.shape = export->shape.dims;
    t.strides = export->strides.dims;
    export->versioned =
        (dl_versioned_t){.major = 1, .context = export, .release = release_versioned, .tensor = t};
    export->unversioned = (dl_unversioned_t){t, export, release_unversioned};

    PyObject *capsule =
        is_versioned ? PyCapsule_New(&export->versioned, versioned_name, destroy_capsule)
                     : PyCapsule_New(&export->unversioned, unversioned_name, destroy_capsule);

    if (!capsule)
        release_export(export);
    return capsule;
}
