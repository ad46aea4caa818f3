// For simtops.mpi: reductions that stop at their partials, which are then joined and finished.
#pragma once

#include "python/request.h"

#include "plan/fold.h"

// A host array of words, with one more axis than `shape` for each result's partials. Appends to the
// list `report` a pair: the recipe that the other two steps take, and the shape of x.
Status partials_output(Request *request, const Reduction *reduction, const View *x,
                       const Shape *shape, Operand **operand);

extern PyMethodDef partial_functions[];
