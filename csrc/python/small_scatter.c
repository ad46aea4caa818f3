#include "python/small.h"

#include "cpu/loops/update.h"
#include "cpu/loops/vector.h"
#include "plan/scatter.h"
#include "python/scatter.h"

enum { MOST_UPDATES = 512, MOST_ELEMENTS = 8192 };

typedef struct {
    int64_t to[MOST_UPDATES], from[MOST_UPDATES];
} Lists;

// Lists the steps of the loop in order, an axis at a time. False at an index that needs its mode's
// rule, which is before anything is written.
static bool list_updates(Lists *lists, const Loop *loop, const View *indices, uint64_t last,
                         int64_t pitch) {
    const Axis inner = *innermost(loop);
    const int64_t size = indices->format.size;
    for (int64_t done = 0, line = 0; done < loop->count; line++) {
        Offsets at = locate_in(loop->axes, loop->rank - 1, line);
        for (int64_t end = done + inner.size; done < end; done++) {
            uint64_t index = load_once(size, indices->data + at.of[AUX], 0);
            if (index > last)
                return false;
            lists->to[done] = at.of[OUT] + (int64_t)index * pitch;
            lists->from[done] = at.of[IN];
            at = advance(at, inner.stride, 1);
        }
    }
    return true;
}

static bool is_plain_update(Operator op, DType dtype, int64_t entries) {
    bool allowed = op == OP_SET || (is_real(dtype) && !(is_bitwise(op) && is_float(dtype)));
    return allowed && is_accurate_in_place(op, dtype, entries);
}

PyObject *small_scatter(const Arguments *arguments, int along) {
    Operand target;
    Operand idx;
    Operand values;
    int op = arguments->op ? find_choice(arguments->op, UPDATE_NAMES, LENGTH_OF(UPDATE_NAMES)) : 0;
    if (op < 0 || arguments->mode || arguments->deterministic ||
        !small_input(arguments->values, &values))
        return NULL;
    const View *in = &values.view;
    const View *out = &target.view;
    if (!small_count(&in->shape, along ? MOST_UPDATES : MOST_ELEMENTS) ||
        !small_input(arguments->target, &target) || !small_input(arguments->idx, &idx))
        return NULL;
    Shape shape;
    int axis = small_axis(arguments->axis, out->shape.ndim, -along);
    if (!small_indexing(out, &idx.view, axis, along, &shape) || !same_shape(&shape, &in->shape) ||
        !target.writable || !same_format(out->format, native(in->format.dtype)) ||
        in->format.swapped || !is_plain_update(op, in->format.dtype, shape.dims[axis]))
        return NULL;

    Loop loop;
    loop_start(&loop);
    for (int d = 0; d < shape.ndim; d++)
        loop_extend(&loop, shape.dims[d], d == axis ? 0 : out->strides[d], in->strides[d],
                    along || d == axis ? idx.view.strides[along ? d : 0] : 0);
    loop_close(&loop);
    int64_t size = in->format.size;
    int64_t columns = loop_widen_item(&loop, size, INT64_MAX) >> __builtin_ctzll((uint64_t)size);
    Lists lists;
    if (loop.count > MOST_UPDATES || views_may_overlap(out, in) ||
        views_may_overlap(out, &idx.view) || view_may_repeat(out) ||
        !list_updates(&lists, &loop, &idx.view,
                      last_index(idx.view.format.dtype, out->shape.dims[axis]),
                      out->strides[axis]) ||
        !is_plain_input(&target) || !is_plain_input(&values))
        return NULL;
    Updates updates = {out->data, in->data, lists.to, lists.from, loop.count, columns};
    LOOPS(update_loops)->apply(op, op == OP_SET ? raw_bytes(size) : in->format, &updates);
    return Py_NewRef(arguments->target);
}
