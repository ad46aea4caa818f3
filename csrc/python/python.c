#include "python/python.h"

PyObject *explained_error;
Attributes attributes;

Status python_prepare(void) {
#define INTERN(name) NEED(attributes.name##_ = PyUnicode_InternFromString(#name));
    FOR_EACH_ATTRIBUTE(INTERN)
#undef INTERN
    NEED(explained_error = PyErr_NewException("_simtops.Explained", PyExc_BaseException, NULL));
    return OK;
}

PyObject *raise_status(Status status) {
    PyObject *types[] = {[INDEX_ERROR] = PyExc_IndexError,    [VALUE_ERROR] = PyExc_ValueError,
                         [TYPE_ERROR] = PyExc_TypeError,      [MEMORY_ERROR] = PyExc_MemoryError,
                         [DEVICE_ERROR] = PyExc_RuntimeError, [EXPLAINED] = explained_error};
    return status == RAISED ? NULL : PyErr_Format(types[status], "%s", failure_message());
}

Status optional_attribute(PyObject *object, PyObject *name, PyObject **value) {
#if PY_VERSION_HEX >= 0x030D0000
    CHECK(PyObject_GetOptionalAttr(object, name, value));
#else
    CHECK(_PyObject_LookupAttr(object, name, value));
#endif
    return OK;
}

PyObject *pair_of(PyObject *first, PyObject *second) {
    PyObject *pair = first && second ? PyTuple_Pack(2, first, second) : NULL;
    Py_XDECREF(first);
    Py_XDECREF(second);
    return pair;
}

PyObject *imported(const char *module, const char *name) {
    PyObject *loaded = PyImport_ImportModule(module);
    PyObject *found = loaded ? PyObject_GetAttrString(loaded, name) : NULL;
    Py_XDECREF(loaded);
    return found;
}

PyObject *call_imported(const char *module, const char *function, const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *callable = arguments ? imported(module, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(arguments);
    return result;
}
