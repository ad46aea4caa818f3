// Each device's launch table, which the package loads on first use.
#pragma once

#include "python/python.h"

#include "plan/table.h"

extern PyMethodDef table_functions[];

// A new reference to what keeps *table alive.
PyObject *table_of(const Device *device, const Table **table);
// The package's own description of a row; borrowed from the result of table_of.
PyObject *table_row(PyObject *owner, int row);
