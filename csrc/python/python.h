// Python's and NumPy's headers, and how their errors meet ours. Include it first.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL simtops_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "plan/status.h"

// Sets a Python exception, with PyErr_Format's conversions.
#define raise_error(...) (PyErr_Format(__VA_ARGS__), RAISED)

// For calls that return NULL, or a negative number, with an exception set.
#define NEED(pointer) TRY((pointer) ? OK : RAISED)
#define CHECK(code) TRY((code) < 0 ? RAISED : OK)

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

// Raised at an operation's launch, under `explain`.
extern PyObject *explained_error;

// Sets the exception that a failure stands for, and returns NULL.
PyObject *raise_status(Status status);

INLINE PyObject *none_or_raise(Status status) {
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

INLINE bool is_given(PyObject *argument) { return argument && argument != Py_None; }

// Attributes that are looked up on every call.
// clang-format off
#define FOR_EACH_ATTRIBUTE(X) \
    X(__cuda_array_interface__) X(__dlpack__) X(__dlpack_c_exchange_api__) X(__dlpack_device__) \
    X(_mask) X(is_conj) X(is_neg) X(requires_grad)
// clang-format on

typedef struct {
#define FIELD(name) PyObject *name##_;
    FOR_EACH_ATTRIBUTE(FIELD)
#undef FIELD
} Attributes;

extern Attributes attributes;

#define ATTRIBUTE(name) (attributes.name##_)

Status python_prepare(void);
// A new reference in *value, or NULL if there is no such attribute.
Status optional_attribute(PyObject *object, PyObject *name, PyObject **value);
// Takes over both references. Either may be NULL, with an exception set.
PyObject *pair_of(PyObject *first, PyObject *second);

PyObject *imported(const char *module, const char *name);
// Calls module.function with arguments as for Py_BuildValue, which must build a tuple.
PyObject *call_imported(const char *module, const char *function, const char *format, ...);
