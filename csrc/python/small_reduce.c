#include "python/small.h"

#include "cpu/cpu.h"
#include "cpu/short_fold.h"
#include "python/reduction.h"
#include "python/tables.h"

// 0 unless the argument names plain, valid axes.
INLINE uint64_t small_axes(PyObject *argument, int ndim, Operator op) {
    if (!is_given(argument))
        return (UINT64_C(1) << ndim) - 1;
    bool several = PyTuple_CheckExact(argument) && !is_position(op);
    uint64_t axes = 0;
    for (Py_ssize_t k = 0; k < (several ? PyTuple_GET_SIZE(argument) : 1); k++) {
        int axis = small_axis(several ? PyTuple_GET_ITEM(argument, k) : argument, ndim, 0);
        if (axis < 0 || axes >> axis & 1)
            return 0;
        axes |= UINT64_C(1) << axis;
    }
    return axes;
}

// The results will lie in C order, and so will any second ones.
INLINE void arrange_axes(FoldPlan *plan, const View *x, uint64_t axes, Shape *shape, bool twice) {
    int64_t strides[SMALL_NDIM];
    int64_t stride = plan->out_format.size;
    for (int d = x->shape.ndim - 1; d >= 0; d--) {
        strides[d] = stride;
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): small_input has set them
        stride *= axes >> d & 1 ? 1 : x->shape.dims[d];
    }
    shape->ndim = 0;
    for (int d = 0; d < x->shape.ndim; d++) {
        int64_t size = x->shape.dims[d];
        if (axes >> d & 1) {
            loop_extend(&plan->entries, size, 0, x->strides[d], 0);
        } else {
            loop_extend(&plan->kept, size, strides[d], x->strides[d], twice ? strides[d] : 0);
            shape->dims[shape->ndim++] = size;
        }
    }
}

// A NumPy scalar is made afterwards, from `bits`. None stands in for it until then.
INLINE PyObject *new_results(Operand *out, const Operand *x, DType dtype, uint64_t *bits,
                             char **data) {
    bool scalar = out->view.shape.ndim == 0 && x->kind == KIND_NUMPY;
    PyObject *results = scalar ? Py_None : small_output(out, x, dtype, NULL);
    *data = scalar || !results ? (char *)bits : out->view.data;
    return results;
}

INLINE PyObject *completed(PyObject *results, DType dtype, const uint64_t *bits) {
    return results == Py_None ? scalar_of(dtype, bits) : results;
}

// A slice of nothing but NaNs has no position.
static bool lacks_position(const FoldPlan *plan) {
    int64_t signs = 0;
    for (int64_t i = 0; i < plan->kept.count; i++)
        signs |= ((const int64_t *)plan->out)[i];
    return signs < 0;
}

// For a plan that has no short fold. False after raising an exception.
static bool reduce_on_back_end(FoldPlan *plan) {
    Call call;
    call_start(&call, &CPU_BACKEND, &cpu_device);
    PyObject *table = table_of(&cpu_device, &call.table);
    if (!table)
        return false;
    plan_one_segment(plan);
    Status status = CPU_BACKEND.reduce(&call, plan);
    status = first_failure(status, call_release(&call, 0));
    Py_DECREF(table);
    if (status)
        raise_status(status);
    return !status;
}

HOT PyObject *small_reduce_axes(const Arguments *arguments, Operator op, bool skipna) {
    Operand x;
    Operand out;
    if (!small_input(arguments->x, &x))
        return NULL;
    DType given = x.view.format.dtype;
    uint64_t axes = small_axes(arguments->axis, x.view.shape.ndim, op);
    // However many bools there are, the first few mostly settle their extremes.
    bool searches = given == BOOL && (is_extreme(op) || is_position(op));
    bool small = small_count(&x.view.shape, LONGEST_SHORT_FOLD);
    if (!axes || !is_real(given) || !(searches || small))
        return NULL;

    Reduction reduction = plain_reduction(op, given, skipna);
    DType dtype = reduction.result;
    FoldPlan plan;
    plan_fold_begin(&plan, &reduction, &x.view);
    plan.out_format = native(dtype);
    plan.second_format = native(dtype);
    plan.second = NULL;
    arrange_axes(&plan, &x.view, axes, &out.view.shape, op == OP_MINMAX);
    plan_fold_end(&plan, &reduction);
    searches = searches && plan.kept.count > 0 && may_settle_early(&plan) &&
               plan.kept.count <= MOST_SHORT_RESULTS;
    if (!(small || searches) || !is_plain_input(&x))
        return NULL;

    uint64_t bits[2] = {0};
    PyObject *first = new_results(&out, &x, dtype, &bits[0], &plan.out);
    PyObject *second = NULL;
    if (first && op == OP_MINMAX &&
        !(second = new_results(&out, &x, dtype, &bits[1], &plan.second)))
        Py_CLEAR(first);
    if (!first)
        return NULL;
    bool done = searches && fold_if_settled_early(&plan);
    ShortFold *fold = done ? NULL : short_fold_for(&plan);
    if (fold)
        fold(&plan);
    done = done || fold || (small && reduce_on_back_end(&plan));
    bool fails = !done || (is_position(op) && plan.fold.skipna && lacks_position(&plan));
    first = completed(first, dtype, &bits[0]);
    first = second ? pair_of(first, completed(second, dtype, &bits[1])) : first;
    if (fails)
        Py_CLEAR(first);
    return first;
}
