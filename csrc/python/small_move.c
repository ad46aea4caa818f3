#include "python/small.h"

#include "cpu/drivers.h"
#include "cpu/loops/gather.h"
#include "cpu/loops/vector.h"

// Takes the last axis off an unfinished loop. Field by field, as it was written: a wider load would
// have to wait for those stores.
INLINE void pop_axis(Axis *axis, Loop *loop) {

    const volatile Axis *last = loop->rank ? &loop->axes[--loop->rank] : ONE_STEP;
    axis->size = last->size;
    for (int k = 0; k < LOOP_ARRAYS; k++)
        axis->stride.of[k] = last->stride.of[k];
}

// These two are false at an index that needs its mode's rule.
INLINE bool gather_line(GatherTile *tile, const View *out, const View *idx) {
    tile->lines = *ONE_STEP;
    tile->items = (Axis){out->shape.dims[0], {{tile->width, 0, idx->strides[0]}}};
    return LOOPS(gather_loops)->gather(tile, NULL) == out->shape.dims[0];
}

INLINE bool gather_nest(GatherTile *tile, const View *out, const View *x, const View *idx, int axis,
                        bool along) {
    Loop nest;
    Loop *loop = &nest;
    loop_start(loop);
    for (int d = 0; d < out->shape.ndim; d++)
        loop_extend(loop, out->shape.dims[d], out->strides[d], d == axis ? 0 : x->strides[d],
                    along || d == axis ? idx->strides[along ? d : 0] : 0);
    if (loop->rank > 1 && innermost(loop)->stride.of[OUT] != tile->width)
        loop_sort(loop, OUT);

    if (loop->rank && !innermost(loop)->stride.of[AUX] &&
        innermost(loop)->stride.of[IN] == tile->width)
        tile->width *= loop->axes[--loop->rank].size;
    bool crosses = loop->rank > 1 && innermost(loop)->size <= 4 && innermost(loop)[-1].size > 8 &&
                   !picks_fields(innermost(loop) - 1, innermost(loop), tile->width);
    pop_axis(crosses ? &tile->lines : &tile->items, loop);
    pop_axis(crosses ? &tile->items : &tile->lines, loop);
    int64_t steps = tile->lines.size * tile->items.size;
    if (loop->rank == 0)
        return LOOPS(gather_loops)->gather(tile, NULL) == steps;
    int64_t tiles = 1;
    for (int d = 0; d < loop->rank; d++)
        tiles *= loop->axes[d].size;
    for (int64_t number = 0; number < tiles; number++) {
        Offsets at = locate(loop, number);
        GatherTile moved = *tile;
        moved.out += at.of[OUT];
        moved.in += at.of[IN];
        moved.indices += at.of[AUX];
        if (LOOPS(gather_loops)->gather(&moved, NULL) < steps)
            return false;
    }
    return true;
}

// Beyond a few thousand steps, threads and the order of the axes begin to matter.
INLINE bool is_small_gather(const View *x, const Shape *shape, int axis, bool along) {
    enum { MOST_STEPS = 6000 };
    int64_t count = small_count(shape, (int64_t)LONE_FACTOR * SMALL_BYTES);
    int64_t width = x->format.size;
    for (int d = shape->ndim - 1; d > axis && !along && x->strides[d] == width; d--)
        width *= shape->dims[d];
    return is_small_job(count * x->format.size,
                        least(SMALL_BYTES, MOST_STEPS * least(width, KIB) + 1));
}

static HOT __attribute__((noinline)) PyObject *gather_any_axis(const Arguments *arguments,
                                                               bool along) {
    Operand x;
    Operand idx;
    Operand out;
    if (!small_input(arguments->x, &x) || !small_input(arguments->idx, &idx))
        return NULL;
    const Shape *shape = &out.view.shape;
    int axis = small_axis(arguments->axis, x.view.shape.ndim, -along);
    if (!small_indexing(&x.view, &idx.view, axis, along, &out.view.shape) ||
        !is_small_gather(&x.view, shape, axis, along) || !is_plain_input(&x))
        return NULL;
    PyObject *result = small_output(&out, &x, OPAQUE, axis && !along ? &x.view : NULL);
    if (!result)
        return NULL;

    GatherTile tile;
    tile.out = out.view.data;
    tile.in = x.view.data;
    tile.indices = idx.view.data;
    tile.width = x.view.format.size;
    tile.scale = index_scale(x.view.shape.dims[axis], x.view.strides[axis], tile.width);
    tile.index_size = idx.view.format.size;
    tile.last = last_index(idx.view.format.dtype, x.view.shape.dims[axis]);
    if (!(shape->ndim == 1 ? gather_line(&tile, &out.view, &idx.view)
                           : gather_nest(&tile, &out.view, &x.view, &idx.view, axis, along)))
        Py_CLEAR(result);
    return result;
}

INLINE bool copy_rows(int64_t word, int64_t width, char *out, PyArrayObject *x, PyArrayObject *idx,
                      uint64_t last) {
    const char *in = PyArray_BYTES(x);
    const int64_t pitch = PyArray_STRIDE(x, 0);
    const char *indices = PyArray_BYTES(idx);
    const bool wide = PyArray_ITEMSIZE(idx) == 8;
    for (int64_t i = 0, count = PyArray_DIM(idx, 0); i < count; i++, out += width) {
        uint64_t index = wide ? load_once(8, indices, i) : load_once(4, indices, i);
        if (__builtin_expect(index > last, 0))
            return false;
        copy_item(word, width, out, in + (int64_t)index * pitch);
    }
    return true;
}

// A few contiguous rows of a NumPy array: the commonest call, and so the one with the least code.
INLINE PyObject *gather_few_rows(PyArrayObject *x, PyArrayObject *idx) {
    enum { MOST_ROWS = 96, MOST_BYTES = 4096 };
    const PyArray_Descr *indices = PyArray_DESCR(idx);
    DType dtype = builtin_dtype(indices->type_num);
    int ndim = PyArray_NDIM(x);
    if (dtype < INT32 || dtype > UINT64 || !PyArray_ISNBO(indices->byteorder) ||
        PyArray_NDIM(idx) != 1 || !PyArray_IS_C_CONTIGUOUS(idx) ||
        PyArray_DIM(idx, 0) > MOST_ROWS || ndim < 1 || ndim > SMALL_NDIM ||
        builtin_dtype(PyArray_TYPE(x)) == OPAQUE || PyArray_DIM(x, 0) == 0)
        return NULL;
    npy_intp dims[SMALL_NDIM];
    dims[0] = PyArray_DIM(idx, 0);
    int64_t width = PyArray_ITEMSIZE(x);
    for (int d = ndim - 1; d > 0; d--) {
        if (PyArray_STRIDE(x, d) != width)
            return NULL;
        width *= dims[d] = PyArray_DIM(x, d);
    }
    if (width == 0 || width > MOST_BYTES || width * dims[0] > MOST_BYTES)
        return NULL;
    PyObject *result = new_numpy_array(PyArray_DESCR(x), ndim, dims);
    if (result && !WITH_WORD(width, copy_rows, PyArray_BYTES((PyArrayObject *)result), x, idx,
                             last_index(dtype, PyArray_DIM(x, 0))))
        Py_CLEAR(result);
    return result;
}

HOT PyObject *small_gather(const Arguments *arguments, int along) {
    if (arguments->mode)
        return NULL;
    PyObject *result = NULL;
    if (__builtin_expect(
            !along && PyArray_CheckExact(arguments->x) && PyArray_CheckExact(arguments->idx) &&
                small_axis(arguments->axis, PyArray_NDIM((PyArrayObject *)arguments->x), 0) == 0,
            1))
        result = gather_few_rows((PyArrayObject *)arguments->x, (PyArrayObject *)arguments->idx);
    return result || PyErr_Occurred() ? result : gather_any_axis(arguments, along);
}

HOT PyObject *small_transpose(const Arguments *arguments, int unused) {
    enum { UNTILED_BYTES = 128 * 1024 };
    Operand x;
    Operand out;
    PyObject *axes = is_given(arguments->axes) ? arguments->axes : NULL;
    if (!small_input(arguments->x, &x))
        return NULL;
    int ndim = out.view.shape.ndim = x.view.shape.ndim;
    int64_t count = small_count(&x.view.shape, UNTILED_BYTES);
    if (!count || count * x.view.format.size >= UNTILED_BYTES ||
        (axes && (!PyTuple_CheckExact(axes) || PyTuple_GET_SIZE(axes) != ndim)))
        return NULL;
    int64_t strides[SMALL_NDIM];
    for (int d = 0, seen = 0; d < ndim; d++) {
        int axis = axes ? small_axis(PyTuple_GET_ITEM(axes, d), ndim, 0) : ndim - 1 - d;
        if (axis < 0 || seen >> axis & 1)
            return NULL;
        seen |= 1 << axis;
        out.view.shape.dims[d] = x.view.shape.dims[axis];
        strides[d] = x.view.strides[axis];
    }
    PyObject *result = is_plain_input(&x) ? small_output(&out, &x, OPAQUE, NULL) : NULL;
    if (!result)
        return NULL;

    CopyPlan plan;
    loop_start(&plan.loop);
    for (int d = 0; d < ndim; d++)
        loop_extend(&plan.loop, out.view.shape.dims[d], out.view.strides[d], strides[d], 0);
    loop_close(&plan.loop);
    plan_raw_copy(&plan, out.view.data, x.view.data, x.view.format.size);
    cpu_copy_inline(&plan);
    return result;
}
