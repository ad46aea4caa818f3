// The extension module. It stands at top level, so that the package finds it even when imported
// from a source checkout.
#define IMPORTS_NUMPY
#include "python/operation.h"

#include "cpu/isa.h"
#include "python/device_array.h"
#include "python/devices.h"
#include "python/partials.h"
#include "python/probe.h"
#include "python/result.h"
#include "python/segments.h"
#include "python/tables.h"

HOT_DATA void **PY_ARRAY_UNIQUE_SYMBOL;

// Apart, so that a shortcut does not run beyond a request's large frame, on cold pages of stack.
static __attribute__((noinline)) PyObject *run_request(const Operation *operation,
                                                       const Arguments *arguments) {
    Request request;
    request_begin(&request, operation->method.ml_name, arguments);
    return request_finish(&request, operation->body(&request, arguments, operation->variant));
}

HOT PyObject *run_operation(const Operation *operation, PyObject *const *values,
                            Py_ssize_t positional, PyObject *keywords) {
    Arguments arguments;
    const Signature *signature = &operation->signature;
    if (__builtin_expect(!keywords && positional >= signature->required &&
                             positional <= signature->positional,
                         1)) {
        place_positional(signature, values, positional, &arguments);
    } else {
        Status status = match_arguments(signature, values, positional, keywords, &arguments);
        if (status)
            return raise_status(status);
    }
    if (operation->shortcut && allows_shortcut(&arguments)) {
        PyObject *result = operation->shortcut(&arguments, operation->variant);
        if (result || PyErr_Occurred())
            return result;
    }
    return run_request(operation, &arguments);
}

static Status add_operations(PyObject *module, Operation *const *list) {
    for (; *list; list++) {
        PyMethodDef *method = &(*list)->method;
        TRY(signature_from_doc(&(*list)->signature, method->ml_name, method->ml_doc));
        PyObject *function = PyCFunction_NewEx(method, module, NULL);
        NEED(function);
        PyObject *home = PyModule_GetNameObject(module);
        ((PyCFunctionObject *)function)->m_module = home;
        int added = home ? PyModule_AddObjectRef(module, method->ml_name, function) : -1;
        Py_DECREF(function);
        CHECK(added);
    }
    return OK;
}

static Status add_constants(PyObject *module) {
    PyObject *names = PyTuple_New(KERNEL_COUNT);
    NEED(names);
    for (int k = 0; k < KERNEL_COUNT; k++)
        PyTuple_SET_ITEM(names, k, PyUnicode_FromString(KERNEL_NAMES[k]));
    int added = PyErr_Occurred() ? -1 : PyModule_AddObjectRef(module, "KERNEL_NAMES", names);
    Py_DECREF(names);
    CHECK(added);
    CHECK(PyModule_AddObjectRef(module, "HAS_CUDA", BUILT_WITH_CUDA ? Py_True : Py_False));
    return OK;
}

static Status fill_module(PyObject *module) {
    CHECK(PyArray_ImportNumPyAPI());
    isa_select(ISA_COUNT - 1);
    prepare_vector_folds();
    TRY(python_prepare());
    TRY(dtypes_prepare());
    TRY(results_prepare());
    TRY(add_constants(module));
    TRY(segments_prepare());
    CHECK(PyModule_AddType(module, &DeviceArrayType));
    CHECK(PyModule_AddType(module, &SegmentsType));
    CHECK(PyModule_AddFunctions(module, device_functions));
    CHECK(PyModule_AddFunctions(module, table_functions));
    CHECK(PyModule_AddFunctions(module, probe_functions));
    CHECK(PyModule_AddFunctions(module, partial_functions));
#define ADD(list) TRY(add_operations(module, list));
    FOR_EACH_OPERATION_LIST(ADD)
#undef ADD
    return OK;
}

PyMODINIT_FUNC PyInit__simtops(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_simtops",
                                     "The compiled part of simtops.", -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && fill_module(module))
        Py_CLEAR(module);
    return module;
}
