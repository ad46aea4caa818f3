// Declaring a public operation.
#pragma once

#include "python/request.h"
#include "python/small.h"

// `variant` tells apart the operations that share a body.
typedef Status OperationBody(Request *request, const Arguments *arguments, int variant);

typedef struct {
    PyMethodDef method;
    OperationBody *body;
    int variant;
    Shortcut *shortcut; // if set, it is tried first
    Signature signature;
} Operation;

PyObject *run_operation(const Operation *operation, PyObject *const *values, Py_ssize_t positional,
                        PyObject *keywords);

// Defines `name_operation`. The parameters are given as Python would write them.
#define OPERATION(name, body, variant, parameters, doc, ...)                                       \
    static Operation name##_operation;                                                             \
    static HOT PyObject *name##_entry(PyObject *module, PyObject *const *values,                   \
                                      Py_ssize_t positional, PyObject *keywords) {                 \
        return run_operation(&name##_operation, values, positional, keywords);                     \
    }                                                                                              \
    static Operation name##_operation = {{#name, AS_METHOD(name##_entry),                          \
                                          METH_FASTCALL | METH_KEYWORDS,                           \
                                          #name "(" parameters ")\n--\n\n" doc},                   \
                                         body,                                                     \
                                         variant,                                                  \
                                         __VA_ARGS__}

#define WHERE_AND_HOW "device=None, launch=None"
#define COMMON_KEYWORDS "out=None, " WHERE_AND_HOW

// Each file of operations defines one list, which ends in NULL.
#define FOR_EACH_OPERATION_LIST(X)                                                                 \
    X(move_operations)                                                                             \
    X(reduce_operations)                                                                           \
    X(scatter_operations)                                                                          \
    X(segment_operations)                                                                          \
    X(scan_operations)                                                                             \
    X(map_operations) X(stencil_operations) X(matmul_operations) X(partial_operations)

#define DECLARE(list) extern Operation *const list[];
FOR_EACH_OPERATION_LIST(DECLARE)
#undef DECLARE
