#include "python/arguments.h"

#define NAME(name) #name,
static const char *const PARAMETER_NAMES[] = {FOR_EACH_PARAMETER(NAME)};
#undef NAME

static Status add_parameter(Signature *signature, const char *name, size_t length) {
    for (int slot = 0; slot < LENGTH_OF(PARAMETER_NAMES); slot++) {
        if (strlen(PARAMETER_NAMES[slot]) != length ||
            strncmp(PARAMETER_NAMES[slot], name, length) != 0)
            continue;
        signature->slots[signature->count] = (uint8_t)slot;
        NEED(signature->names[signature->count++] =
                 PyUnicode_InternFromString(PARAMETER_NAMES[slot]));
        return OK;
    }
    return raise_error(PyExc_SystemError, "%s has an unlisted parameter", signature->name);
}

Status signature_from_doc(Signature *signature, const char *name, const char *doc) {
    *signature = (Signature){.name = name};
    bool by_keyword = false;
    for (const char *at = strchr(doc, '('); *at != ')'; at += strcspn(at, ",)")) {
        at += strspn(at, "(, ");
        by_keyword |= *at == '*';
        if (*at == '*')
            continue;
        size_t length = strcspn(at, "=,)");
        TRY(add_parameter(signature, at, length));
        signature->required += at[length] != '=';
        signature->positional += !by_keyword;
    }
    return OK;
}

static int find_keyword(const Signature *signature, PyObject *keyword) {
    for (int k = 0; k < signature->count; k++)
        if (signature->names[k] == keyword)
            return k;
    for (int k = 0; k < signature->count; k++)
        if (!PyUnicode_Compare(signature->names[k], keyword))
            return k;
    return -1;
}

HOT Status match_arguments(const Signature *signature, PyObject *const *values,
                           Py_ssize_t positional, PyObject *keywords, Arguments *arguments) {
    PyObject **slots = (PyObject **)arguments;
    if (positional > signature->positional)
        return fail(TYPE_ERROR, "%s() takes at most %d positional arguments, not %zd",
                    signature->name, signature->positional, positional);
    place_positional(signature, values, positional, arguments);
    for (Py_ssize_t k = 0; keywords && k < PyTuple_GET_SIZE(keywords); k++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, k);
        int place = find_keyword(signature, keyword);
        if (place < positional)
            return raise_error(PyExc_TypeError, "%s() got %s argument %R", signature->name,
                               place < 0 ? "an unexpected keyword" : "multiple values for",
                               keyword);
        slots[signature->slots[place]] = values[positional + k];
    }
    for (Py_ssize_t k = positional; k < signature->required; k++)
        if (!slots[signature->slots[k]])
            return raise_error(PyExc_TypeError, "%s() is missing its argument %R", signature->name,
                               signature->names[k]);
    return OK;
}

Status parse_flag(PyObject *argument, bool *flag) {
    int truth = argument ? PyObject_IsTrue(argument) : *flag;
    CHECK(truth);
    *flag = truth;
    return OK;
}

Status parse_integer(PyObject *argument, int64_t *value) {
    if (!argument)
        return OK;
    if (PyBool_Check(argument))
        return fail(TYPE_ERROR, "an integer is required, not a bool");
    *value = PyNumber_AsSsize_t(argument, NULL);
    return *value == -1 && PyErr_Occurred() ? RAISED : OK;
}

Status parse_real(PyObject *argument, double *value) {
    if (!argument)
        return OK;
    *value = PyFloat_AsDouble(argument);
    return *value == -1 && PyErr_Occurred() ? RAISED : OK;
}

HOT int find_choice(PyObject *argument, const char *const *choices, int count) {
    if (!PyUnicode_Check(argument) || !PyUnicode_IS_ASCII(argument))
        return -1;
    const char *text = PyUnicode_DATA(argument);
    for (int k = 0; k < count; k++) {
        Py_ssize_t same = 0;
        while (choices[k] && choices[k][same] && choices[k][same] == text[same])
            same++;
        if (choices[k] && !choices[k][same] && same == PyUnicode_GET_LENGTH(argument))
            return k;
    }
    return -1;
}

Status parse_choice(PyObject *argument, const char *parameter, const char *const *choices,
                    int count, int *choice) {
    int found = argument ? find_choice(argument, choices, count) : *choice;
    if (!argument || found >= 0) {
        *choice = found;
        return OK;
    }
    char list[256] = "";
    for (int k = 0, used = 0; k < count; k++)
        if (choices[k])
            used += snprintf(list + used, sizeof list - (size_t)used, "%s'%s'", used ? ", " : "",
                             choices[k]);
    return raise_error(PyUnicode_Check(argument) ? PyExc_ValueError : PyExc_TypeError,
                       "%s must be one of %s, not %R", parameter, list, argument);
}

Status parse_mode(PyObject *argument, ModeSet set, Mode *mode) {
    enum { MODES = MODE_STRICT + 1 };
    static const char *const names[][MODES] = {
        [READING_MODES] = {"raise", "wrap", "clip", "first", "fill"},
        [UPDATING_MODES] = {"raise", "wrap", "clip", [MODE_SKIP] = "drop"},
        [GROUPING_MODES] = {[MODE_SKIP] = "drop", [MODE_STRICT] = "raise"},
    };
    int choice = set == GROUPING_MODES ? MODE_STRICT : MODE_RAISE;
    TRY(parse_choice(argument, "mode", names[set], MODES, &choice));
    *mode = (Mode)choice;
    return OK;
}

// A Launch has checked its own fields, and gives them as numbers, with 0 for None.
Status parse_launch(PyObject *argument, Launch *launch) {
    if (!is_given(argument))
        return OK;
    PyObject *numbers = call_imported("simtops._launch", "launch_numbers", "(O)", argument);
    NEED(numbers);
    long long blocks = 0;
    int kernel = 0;
    int parsed = PyArg_ParseTuple(numbers, "Lii", &blocks, &launch->threads, &kernel);
    Py_DECREF(numbers);
    launch->blocks = blocks;
    launch->kernel = (Kernel)kernel;
    return parsed ? OK : RAISED;
}

Status parse_axis(PyObject *argument, int ndim, int *axis) {
    int64_t value = *axis;
    TRY(parse_integer(argument, &value));
    if (value >= -ndim && value < ndim) {
        *axis = (int)(value < 0 ? value + ndim : value);
        return OK;
    }
    PyObject *error =
        call_imported("numpy.exceptions", "AxisError", "(Li)", (long long)value, ndim);
    NEED(error);
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
    return RAISED;
}

static Status add_axes(AxisList *list, int ndim, PyObject *tuple) {
    uint64_t seen = 0;
    for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(tuple); k++) {
        int axis = 0;
        TRY(parse_axis(PyTuple_GET_ITEM(tuple, k), ndim, &axis));
        if (seen >> axis & 1)
            return fail(VALUE_ERROR, "axis %d is repeated", axis);
        seen |= UINT64_C(1) << axis;
        list->axes[list->count++] = axis;
    }
    return OK;
}

Status parse_axes(PyObject *argument, int ndim, AxisList *list) {
    list->count = 0;
    if (!is_given(argument)) {
        for (; list->count < ndim; list->count++)
            list->axes[list->count] = list->count;
        return OK;
    }
    bool several = PyTuple_Check(argument) || PyList_Check(argument) ||
                   (PyArray_Check(argument) && PyArray_NDIM((PyArrayObject *)argument));
    if (!several) {
        list->axes[list->count++] = 0;
        return parse_axis(argument, ndim, &list->axes[0]);
    }
    PyObject *tuple = PySequence_Tuple(argument);
    NEED(tuple);
    Status status = add_axes(list, ndim, tuple);
    Py_DECREF(tuple);
    return status;
}
