// The commonest small gather, of a NumPy array's contiguous rows, with as little code as can be.
#include "python/small.h"

#include "cpu/loops/gather.h"
#include "cpu/loops/vector.h"

// So few rows are copied before the loops would have chosen a way. After a pause, their
// code takes as long to fetch as many more do to copy.
enum { FEW_INDICES = 96, FEW_BYTES = 4096, IDLE_BYTES = 16 * FEW_BYTES };

INLINE bool copy_rows(int64_t word, int64_t width, GatherTile t) {
    for (int64_t i = 0; i < t.items.size; i++, t.out += width) {
        uint64_t index =
            t.index_size == 8 ? load_once(8, t.indices, i) : load_once(4, t.indices, i);
        if (__builtin_expect(index > t.last, 0))
            return false;
        copy_item(word, width, t.out, t.in + (int64_t)index * t.scale);
    }
    return true;
}

// False at an index that needs its mode's rule.
INLINE bool fill_rows(char *out, PyArrayObject *x, PyArrayObject *idx, DType dtype, int64_t width) {
    const int64_t count = PyArray_DIM(idx, 0);
    const int64_t size = PyArray_ITEMSIZE(idx);
    const int64_t rows = PyArray_DIM(x, 0);
    GatherTile tile = {out,
                       PyArray_BYTES(x),
                       PyArray_BYTES(idx),
                       {1},
                       {count, {{width, 0, size}}},
                       width,
                       index_scale(rows, PyArray_STRIDE(x, 0), width),
                       size,
                       last_index(dtype, rows)};
    const int64_t effort = greatest(count * (FEW_BYTES / FEW_INDICES), count * width);
    if (size >= 4 && (effort <= FEW_BYTES || (effort <= IDLE_BYTES && follows_a_pause())))
        return WITH_WORD(width, copy_rows, tile);
    GatherTile passed = tile; // so that the loop above may keep its own in registers
    return LOOPS(gather_loops)->gather(&passed, NULL) == count;
}

// The bytes in a row of `x`, or 0 if the call is not for this way.
INLINE int64_t row_width(PyArrayObject *x, PyArrayObject *idx, DType dtype) {
    int ndim = PyArray_NDIM(x);
    if (!is_integer(dtype) || PyArray_ISBYTESWAPPED(idx) || PyArray_NDIM(idx) != 1 ||
        !PyArray_IS_C_CONTIGUOUS(idx) || ndim < 1 || ndim > SMALL_NDIM ||
        builtin_dtype(PyArray_TYPE(x)) == OPAQUE || PyArray_DIM(x, 0) == 0)
        return 0;
    int64_t width = PyArray_ITEMSIZE(x);
    for (int d = ndim - 1; d > 0; d--) {
        if (PyArray_STRIDE(x, d) != width)
            return 0;
        width *= PyArray_DIM(x, d);
    }
    int64_t count = PyArray_DIM(idx, 0);
    return width < SMALL_BYTES && count < SMALL_BYTES && is_small_gather(count * width, width)
               ? width
               : 0;
}

INLINE PyObject *gather_rows(PyArrayObject *x, PyArrayObject *idx, DType dtype, int64_t width) {
    // These arrive while the result is being made.
    __builtin_prefetch(PyArray_BYTES(idx));
    __builtin_prefetch(PyArray_BYTES(x));
    npy_intp dims[SMALL_NDIM];
    dims[0] = PyArray_DIM(idx, 0);
    for (int d = 1; d < PyArray_NDIM(x); d++) {
        STAY_SCALAR;
        dims[d] = PyArray_DIM(x, d);
    }
    PyObject *result = new_numpy_array(PyArray_DESCR(x), PyArray_NDIM(x), dims);
    if (result && !fill_rows(PyArray_BYTES((PyArrayObject *)result), x, idx, dtype, width))
        Py_CLEAR(result);
    return result;
}

HOT PyObject *small_gather(const Arguments *arguments, int along) {
    if (arguments->mode)
        return NULL;
    PyArrayObject *x = (PyArrayObject *)arguments->x;
    PyArrayObject *idx = (PyArrayObject *)arguments->idx;
    bool by_rows = !along && PyArray_CheckExact(x) && PyArray_CheckExact(idx) &&
                   small_axis(arguments->axis, PyArray_NDIM(x), 0) == 0;
    DType dtype = by_rows ? builtin_dtype(PyArray_TYPE(idx)) : OPAQUE;
    int64_t width = by_rows ? row_width(x, idx, dtype) : 0;
    return __builtin_expect(width != 0, 1) ? gather_rows(x, idx, dtype, width)
                                           : small_gather_axis(arguments, along);
}
