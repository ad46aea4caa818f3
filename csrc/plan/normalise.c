#include "plan/normalise.h"

static int64_t coarseness(const Axis *axis, int array) {
    return axis->stride.of[array] ? magnitude(axis->stride.of[array]) : INT64_MAX;
}

void loop_sort(Loop *loop, int array) {
    for (int next = 1; next < loop->rank; next++) {
        Axis axis = loop->axes[next];
        int d = next;
        for (; d > 0 && coarseness(&loop->axes[d - 1], array) < coarseness(&axis, array); d--)
            loop->axes[d] = loop->axes[d - 1];
        loop->axes[d] = axis;
    }
}

void loop_finish(Loop *loop) {
    loop_close(loop);
    int last = 0;
    for (int d = 1; d < loop->rank; d++) {
        Axis axis = loop->axes[d];
        const int64_t *stride = axis.stride.of;
        if (axis_continues(&loop->axes[last], axis.size, stride[OUT], stride[IN], stride[AUX]))
            axis.size *= loop->axes[last].size;
        else
            last++;
        loop->axes[last] = axis;
    }
    loop->rank = last + 1;
}

void loop_over(Loop *loop, const View *out, const View *in, const View *aux) {
    loop_start(loop);
    for (int d = 0; d < out->shape.ndim; d++)
        loop_add(loop, out->shape.dims[d], out->strides[d], in ? in->strides[d] : 0,
                 aux ? aux->strides[d] : 0);
    loop_sort(loop, OUT);
    loop_finish(loop);
}

void loop_over_axes(Loop *loop, const View *view, int begin, int end) {
    loop_start(loop);
    for (int d = begin; d < end; d++)
        loop_add(loop, view->shape.dims[d], 0, view->strides[d], 0);
    loop_finish(loop);
}

Axis loop_remove(Loop *loop, int axis) {
    Axis taken = loop->axes[axis];
    loop->rank--;
    for (int d = axis; d < loop->rank; d++)
        loop->axes[d] = loop->axes[d + 1];
    loop->count = 1;
    for (int d = 0; d < loop->rank; d++)
        loop->count *= loop->axes[d].size;
    return taken;
}

Axis loop_take(Loop *loop, int axis) {
    Axis taken = loop_remove(loop, axis);
    loop_finish(loop);
    return taken;
}

int loop_finest(const Loop *loop, int array) {
    int finest = loop->rank - 1;
    for (int d = finest - 1; d >= 0; d--)
        if (coarseness(&loop->axes[d], array) < coarseness(&loop->axes[finest], array))
            finest = d;
    return finest;
}

int64_t loop_widen_item(Loop *loop, int64_t item_size, int64_t limit) {
    const Axis *inner = innermost(loop);
    const int64_t *stride = inner->stride.of;
    if (stride[AUX] != 0 || stride[OUT] != item_size || stride[IN] != item_size ||
        inner->size * item_size > limit)
        return item_size;
    return loop_take(loop, loop->rank - 1).size * item_size;
}

int64_t loop_span(const Loop *loop, int array) {
    int64_t span = 0;
    for (int d = 0; d < loop->rank; d++)
        span += (loop->axes[d].size - 1) * magnitude(loop->axes[d].stride.of[array]);
    return span;
}

int64_t loop_stride_bits(const Loop *loop, int array) {
    int64_t bits = 0;
    for (int d = 0; d < loop->rank; d++)
        bits |= loop->axes[d].stride.of[array];
    return bits;
}
