#include "plan/view.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/loop.h"

ShapeText shape_text(const Shape *shape) {
    enum { ROOM_FOR_ONE_MORE = 28 };
    ShapeText out = {"("};
    size_t used = 1;
    int d = 0;
    for (; d < shape->ndim && used < sizeof out.text - ROOM_FOR_ONE_MORE; d++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 d ? ", " : "", shape->dims[d]);
    const char *ending = d < shape->ndim ? ", ...)" : d == 1 ? ",)" : ")";
    (void)snprintf(out.text + used, sizeof out.text - used, "%s", ending);
    return out;
}

bool same_shape(const Shape *a, const Shape *b) {
    return a->ndim == b->ndim && !memcmp(a->dims, b->dims, (size_t)a->ndim * sizeof a->dims[0]);
}

Status shape_check(const Shape *shape, int64_t item_size) {
    int long_axes = 0;
    int64_t bytes = greatest(item_size, 1);
    for (int d = 0; d < shape->ndim; d++) {
        long_axes += shape->dims[d] > 1;
        if (shape->dims[d] < 0 ||
            __builtin_mul_overflow(bytes, greatest(shape->dims[d], 1), &bytes))
            return fail(VALUE_ERROR, "an array of shape %s is too big", shape_text(shape).text);
    }
    if (long_axes > LONG_AXIS_LIMIT)
        return fail(VALUE_ERROR, "an array may have at most %d axes longer than 1, not %d",
                    LONG_AXIS_LIMIT, long_axes);
    return OK;
}

Status shape_extend(Shape *shape, const Shape *from, int begin, int end) {
    if (shape->ndim + end - begin > NDIM_LIMIT)
        return fail(VALUE_ERROR, "the result would have more than %d dimensions", NDIM_LIMIT);
    for (int d = begin; d < end; d++)
        shape->dims[shape->ndim++] = from->dims[d];
    return OK;
}

bool shape_broadcast(Shape *shape, const Shape *other) {
    int ndim = (int)greatest(shape->ndim, other->ndim);
    for (int back = 1; back <= ndim; back++) {
        int64_t mine = back <= shape->ndim ? shape->dims[shape->ndim - back] : 1;
        int64_t theirs = back <= other->ndim ? other->dims[other->ndim - back] : 1;
        if (mine != theirs && mine != 1 && theirs != 1)
            return false;
        shape->dims[ndim - back] = mine == 1 ? theirs : mine;
    }
    shape->ndim = ndim;
    return true;
}

void view_contiguous(View *view, void *data, Format format, const Shape *shape) {
    view->data = data;
    view->format = format;
    view->shape.ndim = shape->ndim;
    int64_t stride = format.size;
    for (int d = shape->ndim - 1; d >= 0; d--) {
        view->shape.dims[d] = shape->dims[d];
        view->strides[d] = stride;
        stride *= greatest(shape->dims[d], 1);
    }
}

void view_vector(View *view, void *data, Format format, int64_t count) {
    view->shape.ndim = 1;
    view->shape.dims[0] = count;
    view_contiguous(view, data, format, &view->shape);
}

bool view_is_contiguous(const View *view) {
    int64_t stride = view->format.size;
    for (int d = view->shape.ndim - 1; d >= 0; d--) {
        if (view->shape.dims[d] > 1 && view->strides[d] != stride)
            return false;
        stride *= view->shape.dims[d];
    }
    return true;
}

bool view_broadcast(View *view, const Shape *shape) {
    while (view->shape.ndim > shape->ndim && view->shape.dims[0] == 1)
        view_remove_axis(view, 0);
    int added = shape->ndim - view->shape.ndim;
    if (added < 0)
        return false;
    for (int d = 0; d < view->shape.ndim; d++)
        if (view->shape.dims[d] != 1 && view->shape.dims[d] != shape->dims[d + added])
            return false;
    for (int d = shape->ndim - 1; d >= 0; d--) {
        bool stretched = d < added || view->shape.dims[d - added] == 1;
        view->strides[d] = stretched ? 0 : view->strides[d - added];
        view->shape.dims[d] = shape->dims[d];
    }
    view->shape.ndim = shape->ndim;
    return true;
}

bool view_is_stretched(const View *view) {
    for (int d = 0; d < view->shape.ndim; d++)
        if (view->shape.dims[d] > 1 && view->strides[d] == 0)
            return true;
    return false;
}

void view_shrink_stretched(View *view) {
    for (int d = 0; d < view->shape.ndim; d++)
        if (view->strides[d] == 0)
            view->shape.dims[d] = least(view->shape.dims[d], 1);
}

void view_insert_axis(View *view, int axis, int64_t size, int64_t stride) {
    for (int d = view->shape.ndim++; d > axis; d--) {
        view->shape.dims[d] = view->shape.dims[d - 1];
        view->strides[d] = view->strides[d - 1];
    }
    view->shape.dims[axis] = size;
    view->strides[axis] = stride;
}

void view_remove_axis(View *view, int axis) {
    view->shape.ndim--;
    for (int d = axis; d < view->shape.ndim; d++) {
        view->shape.dims[d] = view->shape.dims[d + 1];
        view->strides[d] = view->strides[d + 1];
    }
}

void view_split_complex(View *view) {
    view->format.dtype = real_part(view->format.dtype);
    view->format.size /= 2;
    view_insert_axis(view, view->shape.ndim, 2, view->format.size);
}

bool same_view(const View *a, const View *b) {
    if (a->data != b->data || a->format.size != b->format.size || !same_shape(&a->shape, &b->shape))
        return false;
    for (int d = 0; d < a->shape.ndim; d++)
        if (a->shape.dims[d] > 1 && a->strides[d] != b->strides[d])
            return false;
    return true;
}

typedef struct {
    uintptr_t begin, end;
} Extent;

static Extent extent_of(const View *view) {
    Extent extent = {(uintptr_t)view->data, (uintptr_t)view->data + (uintptr_t)view->format.size};
    for (int d = 0; d < view->shape.ndim; d++) {
        int64_t reach = (view->shape.dims[d] - 1) * view->strides[d];
        *(reach < 0 ? &extent.begin : &extent.end) += (uintptr_t)reach;
    }
    return extent;
}

bool views_may_overlap(const View *a, const View *b) {
    Extent first = extent_of(a);
    Extent second = extent_of(b);
    return first.begin < second.end && second.begin < first.end && view_bytes(a) && view_bytes(b);
}

// No byte repeats if every axis steps over all that the finer axes reach together.
bool view_may_repeat(const View *view) {
    const int64_t *dims = view->shape.dims;
    for (int d = 0; d < view->shape.ndim; d++) {
        int64_t reach = view->format.size;
        for (int other = 0; other < view->shape.ndim; other++)
            if (other != d && magnitude(view->strides[other]) <= magnitude(view->strides[d]))
                reach += (dims[other] - 1) * magnitude(view->strides[other]);
        if (dims[d] > 1 && magnitude(view->strides[d]) < reach)
            return view_bytes(view) != 0;
    }
    return false;
}
