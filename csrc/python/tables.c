#include "python/tables.h"

#include "python/arguments.h"
#include "python/devices.h"

// (the Table as bytes, its rows as the package gave them), at each ordinal plus one.
static PyObject *tables[DEVICE_LIMIT + 1];

static Status parse_pattern(PyObject *name, Pattern *pattern) {
    for (*pattern = 0; *pattern < PATTERN_COUNT; ++*pattern)
        if (!PyUnicode_CompareWithASCIIString(name, pattern_name(*pattern)))
            return OK;
    return raise_error(PyExc_ValueError, "there is no pattern %R", name);
}

// The package reports faults in files; this is the last guard against an unsafe launch.
static Status read_row(PyObject *source, const Device *device, TableRow *row) {
    PyObject *pattern = NULL;
    PyObject *kernel = NULL;
    PyObject *remark = NULL;
    long long numbers[4];
    NEED(PyArg_Parse(source, "(UUdLiLLLiOO)", &pattern, &kernel, &row->blocks_per_core, &numbers[0],
                     &row->threads, &numbers[1], &numbers[2], &numbers[3], &row->cores, &remark,
                     &remark));
    TRY(parse_pattern(pattern, &row->pattern));
    int choice = 0;
    TRY(parse_choice(kernel, "kernel", KERNEL_NAMES, KERNEL_COUNT, &choice));
    row->kernel = (Kernel)choice;
    row->block_bytes = numbers[0];
    row->width = numbers[1];
    row->from_bytes = numbers[2];
    row->below_bytes = numbers[3];
    return table_check_row(row, device);
}

static Status fill_table(Table *table, PyObject *ordered, PyObject *rows, const Device *device) {
    int count = (int)PyTuple_GET_SIZE(rows);
    TableRow *unordered = table->rows + count;
    for (int k = 0; k < count; k++)
        TRY(read_row(PyTuple_GET_ITEM(rows, k), device, &unordered[k]));
    int used = 0;
    for (Pattern pattern = 0; pattern <= PATTERN_COUNT; pattern++) {
        table->first_row[pattern] = used;
        for (int k = 0; k < count; k++)
            if (unordered[k].pattern == pattern) {
                table->rows[used++] = unordered[k];
                CHECK(PyList_Append(ordered, PyTuple_GET_ITEM(rows, k)));
            }
    }
    return OK;
}

static Status install(const Device *device, PyObject *sequence) {
    PyObject *rows = PySequence_Tuple(sequence);
    NEED(rows);
    size_t bytes = sizeof(Table) + 2 * (size_t)PyTuple_GET_SIZE(rows) * sizeof(TableRow);
    PyObject *owner = Py_BuildValue("(N[])", PyBytes_FromStringAndSize(NULL, (Py_ssize_t)bytes));
    Status status = owner ? fill_table((Table *)PyBytes_AS_STRING(PyTuple_GET_ITEM(owner, 0)),
                                       PyTuple_GET_ITEM(owner, 1), rows, device)
                          : RAISED;
    if (!status)
        Py_XSETREF(tables[device->ordinal + 1], Py_NewRef(owner));
    Py_XDECREF(owner);
    Py_DECREF(rows);
    return status;
}

static Status load(const Device *device) {
    PyObject *rows = call_imported("simtops._tables", "load", "(N)", device_id(device->ordinal));
    NEED(rows);
    Status status = install(device, rows);
    Py_DECREF(rows);
    return status;
}

PyObject *table_of(const Device *device, const Table **table) {
    PyObject **owner = &tables[device->ordinal + 1];
    while (!*owner) {
        Status status = load(device);
        if (status)
            return raise_status(status);
    }
    *table = (const Table *)PyBytes_AS_STRING(PyTuple_GET_ITEM(*owner, 0));
    return Py_NewRef(*owner);
}

PyObject *table_row(PyObject *owner, int row) {
    return PyList_GET_ITEM(PyTuple_GET_ITEM(owner, 1), row);
}

static PyObject *set_table(PyObject *module, PyObject *arguments) {
    PyObject *id = NULL;
    PyObject *rows = NULL;
    if (!PyArg_ParseTuple(arguments, "OO", &id, &rows))
        return NULL;
    const Device *device = NULL;
    Status status = find_device(id, &device);
    if (!status && rows != Py_None)
        status = install(device, rows);
    else if (!status)
        Py_CLEAR(tables[device->ordinal + 1]);
    return none_or_raise(status);
}

static PyObject *kernel_names(const Kernel *kernels) {
    int count = 0;
    while (kernels[count])
        count++;
    PyObject *names = PyTuple_New(count);
    for (int k = 0; names && k < count; k++)
        if (PyTuple_SetItem(names, k, PyUnicode_FromString(KERNEL_NAMES[kernels[k]])) ||
            PyErr_Occurred())
            Py_CLEAR(names);
    return names;
}

static PyObject *kernels(PyObject *module, PyObject *on_gpu) {
    Device device = {.ordinal = on_gpu == Py_True ? 0 : CPU};
    PyObject *offered = PyDict_New();
    for (Pattern pattern = 0; offered && pattern < PATTERN_COUNT; pattern++) {
        PyObject *names = kernel_names(pattern_kernels(pattern, &device));
        if (!names || PyDict_SetItemString(offered, pattern_name(pattern), names))
            Py_CLEAR(offered);
        Py_XDECREF(names);
    }
    return offered;
}

PyMethodDef table_functions[] = {
    {"set_table", set_table, METH_VARARGS, NULL},
    {"kernels", kernels, METH_O, NULL},
    {0},
};
