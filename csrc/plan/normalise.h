// The one normaliser: drops, sorts and merges axes, so that back ends never see a layout.
#pragma once

#include "core/loop.h"
#include "plan/view.h"

INLINE void loop_start(Loop *loop) {
    loop->rank = 0;
    loop->count = 1;
}

// Cheaper than assignment, which copies the unused axes too.
INLINE void loop_copy(Loop *to, const Loop *from) {
    to->rank = from->rank;
    to->count = from->count;
    for (int d = 0; d < from->rank; d++)
        to->axes[d] = from->axes[d];
}

// Adds an innermost axis, unless its size is 1.
INLINE void loop_add(Loop *loop, int64_t size, int64_t out, int64_t in, int64_t aux) {
    loop->count *= size;
    if (size > 1)
        loop->axes[loop->rank++] = (Axis){size, {{out, in, aux}}};
}

INLINE bool axis_continues(const Axis *outer, int64_t size, int64_t out, int64_t in, int64_t aux) {
    const int64_t *stride = outer->stride.of;
    return stride[OUT] == out * size && stride[IN] == in * size && stride[AUX] == aux * size;
}

// As loop_add, but an axis that steps as one with the last is merged into it.
INLINE void loop_extend(Loop *loop, int64_t size, int64_t out, int64_t in, int64_t aux) {
    if (size > 1 && loop->rank && axis_continues(innermost(loop), size, out, in, aux)) {
        Axis *last = &loop->axes[loop->rank - 1];
        *last = (Axis){last->size * size, {{out, in, aux}}};
        loop->count *= size;
    } else {
        loop_add(loop, size, out, in, aux);
    }
}

// Finishes a loop whose axes need no merging.
INLINE void loop_close(Loop *loop) {
    if (loop->rank == 0 || loop->count == 0) {
        loop->axes[0].size = loop->count;
        for (int k = 0; k < LOOP_ARRAYS; k++)
            loop->axes[0].stride.of[k] = 0;
        loop->rank = 1;
    }
}

// Orders the axes by falling stride of one array. Axes that it does not move along go outermost.
void loop_sort(Loop *loop, int array);
// Merges neighbouring axes that step as one, keeping the order of the steps.
void loop_finish(Loop *loop);
// A sorted, finished loop over views of one shape. `in` and `aux` may be NULL.
void loop_over(Loop *loop, const View *out, const View *in, const View *aux);
// A finished loop over axes [begin, end) of one view in C order, as array IN.
void loop_over_axes(Loop *loop, const View *view, int begin, int end);
// Leaves the loop unfinished: the other axes keep their order, and there may be none.
Axis loop_remove(Loop *loop, int axis);
Axis loop_take(Loop *loop, int axis);
// The axis along which `array` moves in the smallest steps.
int loop_finest(const Loop *loop, int array);
// If the innermost axis is a contiguous run of at most `limit` bytes in OUT and IN, and AUX stays
// put, makes the run one item. Returns the bytes in an item.
int64_t loop_widen_item(Loop *loop, int64_t item_size, int64_t limit);
// The bytes between the first and the last element of one array.
int64_t loop_span(const Loop *loop, int array);
// All strides of one array or-ed together: its low zero bits are the alignment they keep.
int64_t loop_stride_bits(const Loop *loop, int array);
