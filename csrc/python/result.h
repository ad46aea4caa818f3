// Making a result of the same kind as an argument.
#pragma once

#include "python/operand.h"

#include "plan/call.h"

Status results_prepare(void);
// Allocates a C-contiguous array where `like` lives, which is the device of `call`.
Status result_create(Operand *result, const Operand *like, Call *call, const ElementType *type,
                     const Shape *shape);
// Lays a new NumPy result out in the order that the axes of `model` have in memory, as NumPy does
// to spare a transposition. Other kinds of result stay in C order. False if the model is
// stretched, and so has no order to give.
bool result_follow(Operand *result, const View *model);
// Once the result is complete, a new reference to it as an object of the kind of `like`.
PyObject *result_object(const Operand *result, const Operand *like);
