// Reductions over whole axes.
#include "python/operation.h"

#include "ops/reduce.h"
#include "python/reduction.h"

static Status parse_reduced_axes(PyObject *argument, const Reduction *reduction, const View *x,
                                 uint64_t *axes) {
    Operator op = reduction->op;
    // Other processes may have elements where this one has none.
    bool needs_elements = (is_extreme(op) || is_position(op)) && reduction->mode != FINISH_LATER;
    int ndim = x->shape.ndim;
    if (is_position(op) && is_given(argument) && !PyIndex_Check(argument))
        return raise_error(PyExc_TypeError, "axis must be an integer or None, not %R", argument);
    AxisList list;
    // As in NumPy, a 0-d array takes axis 0 or -1.
    TRY(parse_axes(argument, ndim == 0 && argument && PyIndex_Check(argument) ? 1 : ndim, &list));
    *axes = 0;
    for (int k = 0; k < list.count && ndim; k++) {
        *axes |= UINT64_C(1) << list.axes[k];
        if (x->shape.dims[list.axes[k]] == 0 && needs_elements)
            return fail(VALUE_ERROR, "axis %d is empty, so it has no least or greatest element",
                        list.axes[k]);
    }
    return OK;
}

static Status split_out(PyObject *out, Operator op, PyObject **outs) {
    outs[0] = out;
    if (op != OP_MINMAX || !is_given(out))
        return OK;
    if (!PyTuple_Check(out) || PyTuple_GET_SIZE(out) != 2)
        return fail(TYPE_ERROR, "out must be a tuple of two arrays, for the minima and the maxima");
    outs[0] = PyTuple_GET_ITEM(out, 0);
    outs[1] = PyTuple_GET_ITEM(out, 1);
    return OK;
}

static Status reduce(Request *request, const Arguments *arguments, int op) {
    Operand *x = NULL;
    Reduction reduction = {op, arguments->report ? FINISH_LATER : FINISH_WRITE, .weights = OPAQUE};
    uint64_t axes = 0;
    bool keepdims = false;
    PyObject *given[OUTPUT_LIMIT] = {NULL};
    TRY(request_input(request, arguments->x, &x));
    TRY(parse_reduction(request, x, &reduction));
    TRY(parse_reduced_axes(arguments->axis, &reduction, &x->view, &axes));
    TRY(parse_flag(arguments->keepdims, &keepdims));
    TRY(split_out(arguments->out, op, given));
    int ndim = x->view.shape.ndim;
    Shape shape;
    shape.ndim = 0;
    for (int d = 0; d < ndim; d++)
        if (keepdims || !(axes >> d & 1))
            shape.dims[shape.ndim++] = axes >> d & 1 ? 1 : x->view.shape.dims[d];
    int count = op == OP_MINMAX ? 2 : 1;
    Operand *outs[OUTPUT_LIMIT];
    View views[OUTPUT_LIMIT];
    for (int k = 0; k < count; k++)
        TRY(reduction_output(request, given[k], &reduction, &shape, &outs[k]));
    TRY(request_start(request));
    for (int k = 0; k < count; k++) {
        view_copy(&views[k], &outs[k]->view);
        views[k].shape.ndim = shape.ndim; // Partials have an axis more.
        for (int d = 0; d < ndim && !keepdims; d++)
            if (axes >> d & 1)
                view_insert_axis(&views[k], d, 1, 0);
    }
    return op_reduce(request->call, &views[0], count > 1 ? &views[1] : NULL, &x->view, axes,
                     reduction);
}

static Status reduce_partly(Request *request, const Arguments *arguments, int unused) {
    Operator op = OP_SUM;
    TRY(parse_reducing_operator(arguments->op, &op));
    return reduce(request, arguments, op);
}

#define REDUCING "x, axis=None, *, keepdims=False, skipna=False, "
#define WITH_DTYPE REDUCING "dtype=None, " COMMON_KEYWORDS
#define WITH_DDOF                                                                                  \
    "x, axis=None, *, ddof=0, keepdims=False, skipna=False, dtype=None, " COMMON_KEYWORDS

OPERATION(sum, reduce, OP_SUM, WITH_DTYPE,
          "The sum over an axis, a tuple of axes, or all of them.\n\n"
          "Narrow floats are added in float64 and rounded once; float64 is compensated.\n"
          "skipna leaves NaNs out, and dtype converts the elements first.\n\n"
          ">>> simtops.sum([1e16, 1, -1e16])\n"
          "np.float64(1.0)\n"
          ">>> simtops.sum([[1, 2], [3, 4]], axis=0)\n"
          "array([4, 6])",
          small_reduce);

OPERATION(prod, reduce, OP_PROD, WITH_DTYPE,
          "The product over an axis, a tuple of axes, or all of them.\n\n"
          ">>> simtops.prod([[1, 2], [3, 4]], axis=1)\n"
          "array([ 2, 12])",
          small_reduce);

OPERATION(mean, reduce, OP_MEAN, WITH_DTYPE,
          "The mean over an axis, a tuple of axes, or all of them; NaN if there is nothing.\n\n"
          ">>> simtops.mean([1.0, np.nan, 4.0], skipna=True)\n"
          "np.float64(2.5)",
          small_reduce);

OPERATION(min, reduce, OP_MIN, REDUCING COMMON_KEYWORDS,
          "The least element. A NaN wins, unless skipna is set.\n\n"
          ">>> simtops.min([[4, 2], [3, 5]], axis=0)\n"
          "array([3, 2])",
          small_reduce);

OPERATION(max, reduce, OP_MAX, REDUCING COMMON_KEYWORDS,
          "The greatest element. A NaN wins, unless skipna is set.\n\n"
          ">>> simtops.max([[4, 2], [3, 5]], axis=0)\n"
          "array([4, 5])",
          small_reduce);

OPERATION(minmax, reduce, OP_MINMAX, REDUCING COMMON_KEYWORDS,
          "min and max from one read of x. out is a tuple of two arrays.\n\n"
          ">>> simtops.minmax([4, 2, 5])\n"
          "(np.int64(2), np.int64(5))",
          small_reduce);

OPERATION(argmin, reduce, OP_ARGMIN, REDUCING COMMON_KEYWORDS,
          "The first position of the least element, along one axis or in flattened x.\n\n"
          ">>> simtops.argmin([4, 2, 2])\n"
          "np.int64(1)",
          small_reduce);

OPERATION(argmax, reduce, OP_ARGMAX, REDUCING COMMON_KEYWORDS,
          "The first position of the greatest element, along one axis or in flattened x.\n\n"
          ">>> simtops.argmax([[1, 7], [3, 7]], axis=0)\n"
          "array([1, 0])",
          small_reduce);

OPERATION(var, reduce, OP_VAR, WITH_DDOF,
          "The variance, from one read of x, with the divisor n - ddof.\n\n"
          ">>> simtops.var(1e9 + np.arange(4))\n"
          "np.float64(1.25)",
          small_reduce);

OPERATION(std, reduce, OP_STD, WITH_DDOF,
          "The standard deviation: the square root of var.\n\n"
          ">>> simtops.std([1, 3, 5], ddof=1)\n"
          "np.float64(2.0)",
          small_reduce);

OPERATION(partial_reduce, reduce_partly, 0, "x, op, axis, report, *, skipna=False, ddof=0",
          "A reduction as far as its partials, for simtops.mpi.");

Operation *const reduce_operations[] = {&partial_reduce_operation,
                                        &sum_operation,
                                        &prod_operation,
                                        &mean_operation,
                                        &min_operation,
                                        &max_operation,
                                        &minmax_operation,
                                        &argmin_operation,
                                        &argmax_operation,
                                        &var_operation,
                                        &std_operation,
                                        NULL};
