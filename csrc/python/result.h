// Making a result of the same kind as an argument.
#pragma once

#include "python/operand.h"

#include "plan/call.h"

Status results_prepare(void);
// Allocates a dense array where `like` lives, which is the device of `call`. It is in C order,
// unless it is a NumPy array or a CPU tensor and `layout` is given: then its axes take the order
// that those of `layout` have in memory, which spares a transposition.
Status result_create(Operand *result, const Operand *like, Call *call, const ElementType *type,
                     const Shape *shape, const View *layout);
// A NumPy scalar of a real type of 4 or 8 bytes, which is much cheaper than a 0-d array.
Status result_create_scalar(Operand *result, DType dtype);
// Once the result is complete, a new reference to it as an object of the kind of `like`.
PyObject *result_object(const Operand *result, const Operand *like);
