// A strided array, owned by someone else, on whichever device the call runs on.
#pragma once

#include "core/dtype.h"
#include "plan/status.h"

// NumPy's limit, plus an axis for the halves of complex numbers.
enum { NDIM_LIMIT = 64, VIEW_NDIM = NDIM_LIMIT + 1 };

typedef struct {
    int ndim;
    int64_t dims[VIEW_NDIM];
} Shape;

typedef struct {
    char *data;
    Format format;
    Shape shape;
    int64_t strides[VIEW_NDIM];
} View;

typedef struct {
    char text[96];
} ShapeText;

INLINE int64_t shape_product(const Shape *shape, int begin, int end) {
    int64_t product = 1;
    for (int d = begin; d < end; d++)
        product *= shape->dims[d];
    return product;
}

INLINE int64_t view_count(const View *v) { return shape_product(&v->shape, 0, v->shape.ndim); }
INLINE int64_t view_bytes(const View *v) { return view_count(v) * v->format.size; }

// Cheaper than assignment, which copies the unused axes too.
INLINE void view_copy(View *to, const View *from) {
    to->data = from->data;
    to->format = from->format;
    to->shape.ndim = from->shape.ndim;
    for (int d = 0; d < from->shape.ndim; d++) {
        to->shape.dims[d] = from->shape.dims[d];
        to->strides[d] = from->strides[d];
    }
}

ShapeText shape_text(const Shape *shape);
bool same_shape(const Shape *a, const Shape *b);
// Refuses shapes with too many long axes, or whose bytes do not fit in 63 bits.
Status shape_check(const Shape *shape, int64_t item_size);
// Appends axes [begin, end) of `from`.
Status shape_extend(Shape *shape, const Shape *from, int begin, int end);
// Widens `shape` so that `other` broadcasts to it; false if they do not match.
bool shape_broadcast(Shape *shape, const Shape *other);

void view_contiguous(View *view, void *data, Format format, const Shape *shape);
void view_vector(View *view, void *data, Format format, int64_t count);
bool view_is_contiguous(const View *view);
// Stretches `view` to `shape` with zero strides; false if it does not broadcast.
bool view_broadcast(View *view, const Shape *shape);
// True if an axis longer than 1 has a stride of 0.
bool view_is_stretched(const View *view);
// Gives every axis of stride 0 a size of 1.
void view_shrink_stretched(View *view);
void view_insert_axis(View *view, int axis, int64_t size, int64_t stride);
void view_remove_axis(View *view, int axis);
// Shows a complex view as real numbers with a last axis of two.
void view_split_complex(View *view);
bool same_view(const View *a, const View *b);
// True if the address ranges meet, even where no byte is shared.
bool views_may_overlap(const View *a, const View *b);
// True if two of the view's own elements may share a byte.
bool view_may_repeat(const View *view);
