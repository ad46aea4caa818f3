#include "python/small_gather.h"

#include "cpu/loops/gather.h"
#include "python/devices.h"
#include "python/probe.h"
#include "python/request.h"

// Numbers that lie along one axis, or else in C order.
static PyArrayObject *plain_array(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    bool plain = PyArray_CheckExact(object) && PyArray_ISNUMBER(array) &&
                 (PyArray_NDIM(array) == 1 || PyArray_IS_C_CONTIGUOUS(array));
    return plain ? array : NULL;
}

// Negative if the argument is not a plain, valid axis.
static int plain_axis(PyObject *argument, int ndim) {
    if (argument && !PyLong_CheckExact(argument))
        return -1;
    int overflow = 0;
    long axis = argument ? PyLong_AsLongAndOverflow(argument, &overflow) : 0;
    return overflow || axis < -ndim || axis >= ndim ? -1 : (int)(axis < 0 ? axis + ndim : axis);
}

PyObject *small_gather(const Arguments *arguments) {
    PyArrayObject *x = plain_array(arguments->x);
    PyArrayObject *idx = x ? plain_array(arguments->idx) : NULL;
    if (!idx || !PyArray_ISINTEGER(idx) || !PyArray_ISNOTSWAPPED(idx) || PyArray_NDIM(idx) != 1 ||
        arguments->mode || arguments->out || arguments->device || arguments->launch ||
        default_ordinal != CPU || active_probe)
        return NULL;
    int ndim = PyArray_NDIM(x);
    int axis = plain_axis(arguments->axis, ndim);
    int64_t count = PyArray_DIM(idx, 0);
    if (axis < 0 || ndim > LONG_AXIS_LIMIT || count >= GIL_RELEASED_FROM_BYTES)
        return NULL;
    npy_intp dims[LONG_AXIS_LIMIT];
    int64_t lines = 1;
    int64_t width = PyArray_ITEMSIZE(x);
    for (int d = 0; d < ndim; d++) {
        dims[d] = d == axis ? count : PyArray_DIM(x, d);
        lines *= d < axis ? dims[d] : 1;
        width *= d > axis ? dims[d] : 1;
    }
    int64_t size = PyArray_DIM(x, axis);
    int64_t index_size = PyArray_ITEMSIZE(idx);
    int64_t bytes = least(lines * width, GIL_RELEASED_FROM_BYTES) * count;
    GatherTile tile = {NULL,
                       PyArray_BYTES(x),
                       PyArray_BYTES(idx),
                       {lines, {{count * width, size * width, 0}}},
                       {count, {{width, 0, PyArray_STRIDE(idx, 0)}}},
                       width,
                       ndim == 1 ? PyArray_STRIDE(x, 0) : width,
                       index_size,
                       last_index(signed_of_size(index_size) + PyArray_ISUNSIGNED(idx), size)};
    if (!size || !bytes || bytes >= GIL_RELEASED_FROM_BYTES || !has_loop(&tile))
        return NULL;
    PyObject *result =
        PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(PyArray_DESCR(x)), ndim,
                             dims, NULL, NULL, 0, NULL);
    if (!result)
        return NULL;
    static const GatherTuning untuned;
    tile.out = PyArray_BYTES((PyArrayObject *)result);
    if (LOOPS(gather_loops)->gather(&tile, &untuned) < lines * count)
        Py_CLEAR(result);
    return result;
}
