#include "python/small.h"

#include "cpu/cpu.h"
#include "cpu/short_fold.h"
#include "python/reduction.h"
#include "python/tables.h"

// All that follows from a call's operator, dtype, shape and strides. Small calls mostly come in
// loops, and planning one takes as long as running it.
typedef struct {
    uint64_t axes; // 0 if there is no plan
    bool skipna;
    bool running;        // making a tensor may run Python code, and so another call
    bool small, settles; // the start of each line may settle the extremes of bools
    Format format;
    int ndim, result_ndim;
    int64_t shift; // of the plan's input from the array's
    ShortFold *fold, *idle_fold;
    struct {
        int64_t size, stride, result_size;
    } axis[SMALL_NDIM];
    FoldPlan plan;
} Planned;

static Planned last_planned[OP_MINMAX + 1];

void forget_planned_reductions(void) {
    for (int op = 0; op < LENGTH_OF(last_planned); op++)
        last_planned[op].axes = 0;
}

// 0 unless the argument names plain, valid axes.
INLINE uint64_t small_axes(PyObject *argument, int ndim, Operator op) {
    if (!is_given(argument))
        return (UINT64_C(1) << ndim) - 1;
    bool several = __builtin_expect(PyTuple_CheckExact(argument), 0) && !is_position(op);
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
INLINE void arrange_axes(Planned *p, const View *x, uint64_t axes, bool twice) {
    FoldPlan *plan = &p->plan;
    int64_t strides[SMALL_NDIM];
    int64_t stride = plan->out_format.size;
    for (int d = x->shape.ndim - 1; d >= 0; d--) {
        strides[d] = stride;
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): small_input has set them
        stride *= axes >> d & 1 ? 1 : x->shape.dims[d];
    }
    p->ndim = x->shape.ndim;
    p->result_ndim = 0;
    for (int d = 0; d < x->shape.ndim; d++) {
        int64_t size = p->axis[d].size = x->shape.dims[d];
        p->axis[d].stride = x->strides[d];
        if (axes >> d & 1) {
            loop_extend(&plan->entries, size, 0, x->strides[d], 0);
        } else {
            loop_extend(&plan->kept, size, strides[d], x->strides[d], twice ? strides[d] : 0);
            p->axis[p->result_ndim++].result_size = size;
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
static __attribute__((noinline)) bool reduce_on_back_end(FoldPlan *plan) {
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

INLINE bool is_planned(const Planned *p, const View *x, uint64_t axes, bool skipna) {
    int64_t changes = (int64_t)(p->axes ^ axes) | (p->skipna ^ skipna) | (p->ndim ^ x->shape.ndim) |
                      (p->format.dtype ^ x->format.dtype) | (p->format.swapped ^ x->format.swapped);
#pragma GCC unroll 1
    for (int d = 0; d < x->shape.ndim; d++)
        changes |= (p->axis[d].size ^ x->shape.dims[d]) | (p->axis[d].stride ^ x->strides[d]);
    return !changes;
}

// False if the call is not for the shortcut.
static __attribute__((noinline)) bool plan_anew(Planned *p, const View *x, uint64_t axes,
                                                Operator op, bool skipna) {
    DType given = x->format.dtype;
    bool searches = given == BOOL && (is_extreme(op) || is_position(op));
    bool small = small_count(&x->shape, LONGEST_SHORT_FOLD);
    if (!is_real(given) || !(searches || small))
        return false;
    Reduction reduction = plain_reduction(op, given, skipna);
    FoldPlan *plan = &p->plan;
    plan_fold_begin(plan, &reduction, x);
    plan->out_format = plan->second_format = native(reduction.result);
    arrange_axes(p, x, axes, op == OP_MINMAX);
    plan_fold_end(plan, &reduction);
    p->small = small;
    p->settles = searches && plan->kept.count > 0 && may_settle_early(plan) &&
                 plan->kept.count <= MOST_SHORT_RESULTS;
    p->axes = small || p->settles ? axes : 0;
    p->skipna = skipna;
    p->format = x->format;
    p->shift = plan->in - x->data;
    p->fold = short_fold_for(plan);
    p->idle_fold = idle_fold_for(plan, p->fold);
    return p->axes;
}

INLINE bool run_planned(Planned *p) {
    if (__builtin_expect(p->settles, 0) && fold_if_settled_early(&p->plan))
        return true;
    ShortFold *fold = p->idle_fold && follows_a_pause() ? p->idle_fold : p->fold;
    if (__builtin_expect(!fold, 0))
        return p->small && reduce_on_back_end(&p->plan);
    fold(&p->plan);
    return true;
}

INLINE PyObject *reduce_as_planned(Planned *p, const Operand *x, Operator op) {
    FoldPlan *plan = &p->plan;
    const DType dtype = plan->out_format.dtype;
    Operand out;
    out.view.shape.ndim = p->result_ndim;
#pragma GCC unroll 1
    for (int d = 0; d < p->result_ndim; d++)
        out.view.shape.dims[d] = p->axis[d].result_size;
    plan->in = x->view.data + p->shift;
    uint64_t bits[2] = {0};
    PyObject *first = new_results(&out, x, dtype, &bits[0], &plan->out);
    PyObject *second = NULL;
    if (__builtin_expect(op == OP_MINMAX, 0) && first &&
        !(second = new_results(&out, x, dtype, &bits[1], &plan->second)))
        Py_CLEAR(first);
    if (!first)
        return NULL;
    bool fails = !run_planned(p) || (is_position(op) && plan->fold.skipna && lacks_position(plan));
    first = completed(first, dtype, &bits[0]);
    first = second ? pair_of(first, completed(second, dtype, &bits[1])) : first;
    if (fails)
        Py_CLEAR(first);
    return first;
}

HOT PyObject *small_reduce_axes(const Arguments *arguments, Operator op, bool skipna) {
    Planned *p = &last_planned[op];
    Operand x;
    if (!small_input(arguments->x, &x))
        return NULL;
    uint64_t axes = small_axes(arguments->axis, x.view.shape.ndim, op);
    __asm__("" : "+r"(p)); // or gcc works it out anew for each field
    if (!axes || p->running ||
        !(__builtin_expect(is_planned(p, &x.view, axes, skipna), 1) ||
          plan_anew(p, &x.view, axes, op, skipna)))
        return NULL;
    p->running = true;
    PyObject *first = is_plain_input(&x) ? reduce_as_planned(p, &x, op) : NULL;
    p->running = false;
    return first;
}
