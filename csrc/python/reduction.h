// Reading the arguments that whole and segmented reductions share.
#pragma once

#include "python/request.h"

#include "plan/fold.h"

INLINE DType result_dtype(Operator op, DType dtype) {
    if (is_position(op) || op == OP_COUNT)
        return INT64;
    if (is_extreme(op) || dtype >= FLOAT16)
        return dtype;
    return op > OP_PROD ? FLOAT64 : sum_dtype(dtype);
}

INLINE Reduction plain_reduction(Operator op, DType given, bool skipna) {
    return (Reduction){op,     FINISH_WRITE,      given,
                       skipna, .weights = OPAQUE, .result = result_dtype(op, given)};
}

// `reduction` comes with its operator, mode, `segmented` and weights, and leaves complete.
Status parse_reduction(Request *request, const Operand *x, Reduction *reduction);
// An output for results of `shape`. Its view has their dtype, which a wider `out` may change.
Status reduction_output(Request *request, PyObject *out, Reduction *reduction, const Shape *shape,
                        Operand **operand);
Status parse_reducing_operator(PyObject *argument, Operator *op);
