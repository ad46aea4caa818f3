#include "python/small.h"

#include "cpu/drivers.h"
#include "cpu/gather_tile.h"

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
    if (loop->rank == 3 && repeats_slices(loop->axes, tile->width, tile->last)) {
        tile->lines = loop->axes[0];
        tile->items = loop->axes[2];
        return LOOPS(gather_loops)->repeat(tile, &loop->axes[1]) == tile->lines.size;
    }
    bool crosses =
        loop->rank > 1 && innermost(loop)->size <= 4 && innermost(loop)[-1].size > 8 &&
        !suits_short_lines(innermost(loop) - 1, innermost(loop), tile->width, tile->last);
    pop_axis(crosses ? &tile->lines : &tile->items, loop);
    pop_axis(crosses ? &tile->items : &tile->lines, loop);
    int64_t steps = tile->lines.size * tile->items.size;
    if (loop->rank == 0)
        return LOOPS(gather_loops)->gather(tile, NULL) == steps;
    if (steps <= 32 && innermost(loop)->size >= 2 * steps) {
        Axis longest = *innermost(loop);
        loop->axes[loop->rank - 1] = tile->items;
        tile->items = longest;
        steps = tile->lines.size * longest.size;
    }
    int64_t tiles = 1;
    for (int d = 0; d < loop->rank; d++)
        tiles *= loop->axes[d].size;
    for (int64_t number = 0; number < tiles; number++) {
        Offsets at = locate(loop, number);
        GatherTile moved = *tile;
        moved.out += at.of[OUT];
        moved.in += at.of[IN];
        moved.indices += at.of[AUX];
        if (gather_or_transpose(&moved, NULL) < steps)
            return false;
    }
    return true;
}

INLINE bool suits_shortcut(const View *x, const Shape *shape, int axis, bool along) {
    int64_t count = small_count(shape, (int64_t)LONE_FACTOR * SMALL_BYTES);
    int64_t width = x->format.size;
    for (int d = shape->ndim - 1; d > axis && !along && x->strides[d] == width; d--)
        width *= shape->dims[d];
    return is_small_gather(count * x->format.size, width);
}

HOT PyObject *small_gather_axis(const Arguments *arguments, bool along) {
    Operand x;
    Operand idx;
    Operand out;
    if (!small_input(arguments->x, &x) || !small_input(arguments->idx, &idx))
        return NULL;
    const Shape *shape = &out.view.shape;
    int axis = small_axis(arguments->axis, x.view.shape.ndim, -along);
    if (!small_indexing(&x.view, &idx.view, axis, along, &out.view.shape) ||
        !suits_shortcut(&x.view, shape, axis, along) || !is_plain_input(&x))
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
