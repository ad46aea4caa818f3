// The commonest small reduction, of all of a NumPy array that lies in one line, with as little
// code as can be: after a pause, all of it must come from memory.
#include "python/small.h"

#include "cpu/short_fold.h"
#include "python/reduction.h"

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

INLINE PyObject *reduce_vector(PyArrayObject *x, Operator op, bool skipna) {
    const PyArray_Descr *descr = PyArray_DESCR(x);
    DType dtype = builtin_dtype(descr->type_num);
    bool finds = is_position(op);
    int64_t count = 1;
    for (int d = 0; d < PyArray_NDIM(x); d++)
        count *= PyArray_DIM(x, d);
    bool packed = PyArray_IS_C_CONTIGUOUS(x) || (PyArray_IS_F_CONTIGUOUS(x) && !finds);
    if (!is_real(dtype) || !PyArray_ISNBO(descr->byteorder) || count == 0 ||
        !(packed || PyArray_NDIM(x) == 1))
        return NULL;
    const char *in = PyArray_BYTES(x);
    __builtin_prefetch(in);
    int64_t stride = packed ? PyArray_ITEMSIZE(x) : PyArray_STRIDE(x, 0);
    if (stride < 0 && !finds) { // as a plan does, it follows memory
        in += (count - 1) * stride;
        stride = -stride;
    }
    const VectorFold *known = &vector_folds[op][dtype][skipna];
    uint64_t bits[2];
    if (!fold_vector(known, in, count, stride, stride == PyArray_ITEMSIZE(x), bits) ||
        (finds && (int64_t)bits[0] < 0))
        return NULL;
    PyObject *first = scalar_of(known->result, &bits[0]);
    return op == OP_MINMAX ? pair_of(first, scalar_of(known->result, &bits[1])) : first;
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
    return result || PyErr_Occurred() ? result
                                      : small_reduce_axes(arguments, op, skipna == Py_True);
}
