// Shortcuts for calls on small host arrays, which are over sooner than a request could be set up.
// Each gives the very result that the general way would. Anything unusual or wrong it declines, by
// returning NULL with no exception, and the general way then deals with it.
#pragma once

#include "python/arguments.h"

#include "core/operator.h"
#include "cpu/pool.h"
#include "plan/normalise.h"
#include "python/devices.h"
#include "python/probe.h"
#include "python/result.h"

// A shortcut keeps the GIL and mostly runs on one thread, so its result is smaller than
// SMALL_BYTES. While the workers sleep the general way would run alone too, and the limits are
// LONE_FACTOR times higher.
enum { SMALL_NDIM = 6, SMALL_BYTES = 192 * 1024, LONE_FACTOR = 6 };

typedef PyObject *Shortcut(const Arguments *arguments, int variant);
Shortcut small_gather, small_transpose, small_reduce, small_scatter, small_cumsum, small_map;

// For tensors, and for the axes and layouts that small_reduce and small_gather do not take
// directly.
PyObject *small_reduce_axes(const Arguments *arguments, Operator op, bool skipna);
PyObject *small_gather_axis(const Arguments *arguments, bool along);
// Both, whenever the instruction set has been chosen.
void prepare_vector_folds(void);
void forget_planned_reductions(void);

INLINE bool allows_shortcut(const Arguments *arguments) {
    return !arguments->out && !arguments->device && !arguments->launch && default_ordinal == CPU &&
           !probes_running;
}

// Borrows a NumPy array of numbers, or a CPU tensor. A tensor must then pass `is_plain_input`,
// which costs too much to ask before the call is known to be small.
INLINE bool small_input(PyObject *object, Operand *operand) {
    PyArrayObject *array = (PyArrayObject *)object;
    operand->object = object;
    if (__builtin_expect(!PyArray_CheckExact(object), 0))
        return operand_from_known_tensor(operand) && operand->view.shape.ndim <= SMALL_NDIM;
    PyArray_Descr *descr = operand->type.descr = PyArray_DESCR(array);
    DType dtype = builtin_dtype(descr->type_num);
    if (dtype == OPAQUE || PyArray_NDIM(array) > SMALL_NDIM)
        return false;
    operand->kind = KIND_NUMPY;
    operand->writable = PyArray_ISWRITEABLE(array);
    view_of_numpy(&operand->view, array, dtype, !PyArray_ISNBO(descr->byteorder));
    return true;
}

INLINE bool is_plain_input(const Operand *operand) {
    return __builtin_expect(operand->kind == KIND_NUMPY, 1) || tensor_is_plain(operand);
}

// Negative unless the argument is a plain, valid axis.
INLINE int small_axis(PyObject *argument, int ndim, int absent) {
    if (argument && !PyLong_CheckExact(argument))
        return -1;
    int overflow = 0;
    long axis = argument ? PyLong_AsLongAndOverflow(argument, &overflow) : absent;
    return overflow || axis < -ndim || axis >= ndim ? -1 : (int)(axis < 0 ? axis + ndim : axis);
}

INLINE PyObject *new_numpy_array(PyArray_Descr *descr, int ndim, const npy_intp *dims) {
    return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(descr), ndim, dims, NULL,
                                NULL, 0, NULL);
}

// A new array of the kind of `like`, with the shape that `out` has. Its dtype is `dtype`, or for
// OPAQUE exactly that of `like`. For `layout`, see result_create.
INLINE PyObject *small_output(Operand *out, const Operand *like, DType dtype, const View *layout) {
    if (__builtin_expect(like->kind != KIND_NUMPY, 0))
        return result_like_tensor(out, like, dtype, layout);
    PyArray_Descr *descr = dtype == OPAQUE ? like->type.descr : builtin_descrs[dtype];
    const Shape *shape = &out->view.shape;
    out->owner = new_numpy_array(descr, shape->ndim, (const npy_intp *)shape->dims);
    if (!out->owner)
        return NULL;
    bool same = dtype == OPAQUE;
    view_of_numpy(&out->view, (PyArrayObject *)out->owner, same ? like->view.format.dtype : dtype,
                  same && like->view.format.swapped);
    if (layout && shape->ndim > 1)
        lay_out_numpy(out, layout);
    return out->owner;
}

// Indices for one axis of `array`: a vector, or if `along` an array that matches its other axes.
// Gives the shape of what they select.
INLINE bool small_indexing(const View *array, const View *indices, int axis, bool along,
                           Shape *shape) {
    int ndim = shape->ndim = array->shape.ndim;
    if (axis < 0 || !is_integer(indices->format.dtype) || indices->format.swapped ||
        indices->shape.ndim != (along ? ndim : 1) || array->shape.dims[axis] == 0)
        return false;
    for (int d = 0; d < ndim; d++) {
        shape->dims[d] = d == axis ? indices->shape.dims[along ? d : 0] : array->shape.dims[d];
        if (along && shape->dims[d] != indices->shape.dims[d])
            return false;
    }
    return true;
}

// The elements of a shape, or 0 if there are more than `most`.
INLINE int64_t small_count(const Shape *shape, int64_t most) {
    int64_t count = 1;
    for (int d = 0; d < shape->ndim; d++)
        count = least(count * least(shape->dims[d], most + 1), most + 1);
    return count > most ? 0 : count;
}

// True if the clock has ticked since this was last asked, which it does every few milliseconds.
// That is far cheaper to read than the time is.
INLINE bool follows_a_pause(void) {
    static HOT_DATA long last_tick;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    bool ticked = now.tv_nsec != last_tick;
    last_tick = now.tv_nsec;
    return ticked;
}

INLINE bool is_small_job(int64_t bytes, int64_t limit) {
    return bytes && (bytes < limit || (bytes < LONE_FACTOR * limit && pool_leaves_job()));
}

// Beyond a few thousand steps of `width` bytes, threads and the order of the axes begin to matter.
INLINE bool is_small_gather(int64_t bytes, int64_t width) {
    enum { MOST_STEPS = 6000 };
    return is_small_job(bytes, least(SMALL_BYTES, MOST_STEPS * least(width, KIB) + 1));
}
