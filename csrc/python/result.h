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
// Gives the axes of a new NumPy array the order that those of `layout` have in memory.
void lay_out_numpy(Operand *result, const View *layout);
// As small_output, for a `like` that is a CPU tensor.
PyObject *result_like_tensor(Operand *result, const Operand *like, DType dtype, const View *layout);
// A NumPy scalar, which is much cheaper than a 0-d array. Any real dtype but bool and bfloat16.
Status result_create_scalar(Operand *result, DType dtype);
// A new NumPy scalar that holds `bits`. Any real dtype but bfloat16.
PyObject *scalar_of(DType dtype, const void *bits);
// Once the result is complete, a new reference to it as an object of the kind of `like`.
PyObject *result_object(const Operand *result, const Operand *like);
