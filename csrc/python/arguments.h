// Matching a call's arguments to a signature, and reading the kinds that operations share.
#pragma once

#include "python/python.h"

#include "plan/table.h"
#include "plan/view.h"

// clang-format off
#define FOR_EACH_PARAMETER(X) \
    X(x) X(idx) X(axis) X(out) X(device) X(launch) X(mode) X(fill_value) X(keepdims) X(skipna) \
    X(dtype) X(ddof) X(target) X(values) X(op) X(deterministic) X(segments) X(weights) X(offsets) \
    X(ids) X(size) X(axes) X(include_initial) X(boundary) X(sigma) X(truncate) X(a) X(b) \
    X(report) X(recipe)
// clang-format on

// Borrowed references; NULL where the caller passed nothing.
typedef struct {
#define FIELD(name) PyObject *name;
    FOR_EACH_PARAMETER(FIELD)
#undef FIELD
} Arguments;

enum { PARAMETER_LIMIT = 16 };

typedef struct {
    const char *name;
    int count, required, positional;
    uint8_t slots[PARAMETER_LIMIT];
    PyObject *names[PARAMETER_LIMIT];
} Signature;

// Reads the signature that heads a docstring, so that each is written once.
Status signature_from_doc(Signature *signature, const char *name, const char *doc);

INLINE void place_positional(const Signature *signature, PyObject *const *values,
                             Py_ssize_t positional, Arguments *arguments) {
    PyObject **slots = (PyObject **)arguments;
    // In pairs, or compilers use a string instruction, which is slow to start.
    typedef uintptr_t Pair __attribute__((vector_size(2 * sizeof(uintptr_t)), aligned(1)));
    _Static_assert(sizeof(Arguments) % sizeof(Pair) == 0, "parameters come in pairs");
#pragma GCC unroll 16
    for (size_t k = 0; k < sizeof(Arguments) / sizeof(Pair); k++)
        ((Pair *)slots)[k] = (Pair){0};
    for (Py_ssize_t k = 0; k < positional; k++)
        slots[signature->slots[k]] = values[k];
}

Status match_arguments(const Signature *signature, PyObject *const *values, Py_ssize_t positional,
                       PyObject *keywords, Arguments *arguments);

// Each of these leaves its result alone if the argument is NULL.
Status parse_flag(PyObject *argument, bool *flag);
Status parse_integer(PyObject *argument, int64_t *value);
Status parse_real(PyObject *argument, double *value);
// Finds a string among `choices`, in which NULL entries are skipped; -1 if it is not there.
int find_choice(PyObject *argument, const char *const *choices, int count);
Status parse_choice(PyObject *argument, const char *parameter, const char *const *choices,
                    int count, int *choice);
Status parse_launch(PyObject *argument, Launch *launch);

typedef enum { READING_MODES, UPDATING_MODES, GROUPING_MODES } ModeSet;
Status parse_mode(PyObject *argument, ModeSet set, Mode *mode);

// *axis holds the default on entry, and a number in [0, ndim) on return.
Status parse_axis(PyObject *argument, int ndim, int *axis);

typedef struct {
    int count;
    int axes[NDIM_LIMIT];
} AxisList;

// None or NULL is every axis; otherwise one, or a sequence without repeats.
Status parse_axes(PyObject *argument, int ndim, AxisList *list);
