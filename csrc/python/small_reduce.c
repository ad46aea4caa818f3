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

static Reduction plain_reduction(Operator op, DType given, bool skipna) {
    return (Reduction){op,     FINISH_WRITE,      given,
                       skipna, .weights = OPAQUE, .result = result_dtype(op, given)};
}

// By operator, dtype and `skipna`.
static VectorFold vector_folds[OP_MINMAX + 1][FLOAT64 + 1][2];

void prepare_vector_folds(void) {
    static const Operator reducing[] = {OP_SUM,    OP_PROD,   OP_MIN, OP_MAX, OP_MEAN,
                                        OP_ARGMIN, OP_ARGMAX, OP_VAR, OP_STD, OP_MINMAX};
    for (int k = 0; k < LENGTH_OF(reducing); k++)
        for (DType dtype = BOOL; dtype <= FLOAT64; dtype++)
            for (int skipna = 0; skipna < 2; skipna++) {
                Reduction reduction = plain_reduction(reducing[k], dtype, skipna);
                View x;
                View out;
                view_vector(&x, NULL, native(dtype), SHORTEST_VECTOR_LINE);
                view_vector(&out, NULL, native(reduction.result), 1);
                FoldPlan model;
                plan_fold(&model, &reduction, &out, &x, reduction.op == OP_MINMAX ? &out : NULL, 1);
                prepare_vector_fold(&vector_folds[reduction.op][dtype][skipna], &model);
            }
}

// All of a NumPy array that lies in one line: the commonest call, and so the one with the least
// code.
INLINE PyObject *reduce_vector(PyArrayObject *x, Operator op, bool skipna) {
    const PyArray_Descr *descr = PyArray_DESCR(x);
    DType dtype = builtin_dtype(descr->type_num);
    int64_t count = 1;
    for (int d = 0; d < PyArray_NDIM(x); d++)
        count *= PyArray_DIM(x, d);
    bool packed = PyArray_IS_C_CONTIGUOUS(x) || (PyArray_IS_F_CONTIGUOUS(x) && !is_position(op));
    int64_t stride = packed ? PyArray_ITEMSIZE(x) : PyArray_STRIDE(x, 0);
    if (!is_real(dtype) || !PyArray_ISNBO(descr->byteorder) || count == 0 ||
        !(packed || PyArray_NDIM(x) == 1))
        return NULL;
    const char *in = PyArray_BYTES(x);
    if (stride < 0 && !is_position(op)) { // as a plan does, it follows memory
        in += (count - 1) * stride;
        stride = -stride;
    }
    const VectorFold *fold = &vector_folds[op][dtype][skipna];
    uint64_t bits[2];
    if (!fold_vector(fold, in, count, stride, stride == PyArray_ITEMSIZE(x), bits) ||
        (is_position(op) && (int64_t)bits[0] < 0))
        return NULL;
    PyObject *first = scalar_of(fold->result, &bits[0]);
    return op == OP_MINMAX ? pair_of(first, scalar_of(fold->result, &bits[1])) : first;
}

static HOT __attribute__((noinline)) PyObject *reduce_axes(const Arguments *arguments, Operator op,
                                                           bool skipna) {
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

HOT PyObject *small_reduce(const Arguments *arguments, int op) {
    PyObject *skipna = arguments->skipna;
    if (arguments->keepdims || arguments->dtype || arguments->ddof ||
        (skipna && !PyBool_Check(skipna)))
        return NULL;
    PyObject *result = NULL;
    PyArrayObject *x = (PyArrayObject *)arguments->x;
    if (__builtin_expect(PyArray_CheckExact(x) &&
                             (!is_given(arguments->axis) ||
                              (PyArray_NDIM(x) == 1 && small_axis(arguments->axis, 1, 0) == 0)),
                         1))
        result = reduce_vector(x, op, skipna == Py_True);
    return result || PyErr_Occurred() ? result : reduce_axes(arguments, op, skipna == Py_True);
}
