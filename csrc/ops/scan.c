#include "ops/scan.h"

#include "ops/move.h"
#include "plan/scan.h"

// True if widening `from` for the sum gives the same as converting it to `to` first.
static bool conversion_is_idle(DType from, DType to) {
    if (is_complex(from) != is_complex(to))
        return false;
    if (is_integer(to))
        return !is_float(from);
    return from == to || to == FLOAT64 || (to != BOOL && dtype_size(to) > dtype_size(from));
}

// Gives a one-dimensional view another shape with as many elements.
static void unflatten(View *view, const Shape *shape) {
    view_contiguous(view, view->data, (Format){OPAQUE, false, view->strides[0]}, shape);
}

// Terms that cannot be read where they lie are copied to the output, and summed there in place.
static Status prepare_terms(Call *call, View *terms, const View *out, Scan scan) {
    View source;
    view_copy(&source, terms);
    view_copy(terms, out);
    if (out->format.dtype != scan.dtype && !is_integer(scan.dtype))
        TRY(call_temporary(call, terms, native(scan.dtype), &out->shape));
    View target;
    view_copy(&target, terms);
    if (scan.axis == FLATTENED) {
        unflatten(&target, &source.shape);
        target.format = terms->format;
    }
    return op_copy(call, &target, &source);
}

static Status scan_lines(Call *call, View *out, const View *x, Scan scan) {
    int axis = scan.axis == FLATTENED ? 0 : scan.axis;
    bool along_rows = scan.axis == FLATTENED || scan_is_along_rows(x, axis);
    View terms;
    view_copy(&terms, x);
    if (scan.axis == FLATTENED || !conversion_is_idle(x->format.dtype, scan.dtype))
        TRY(prepare_terms(call, &terms, out, scan));
    if (is_complex(scan.dtype)) {
        view_split_complex(out);
        view_split_complex(&terms);
    }
    ScanPlan plan;
    plan_scan(&plan, out, &terms, axis, along_rows);
    return call->backend->scan(call, &plan);
}

Status op_cumsum(Call *call, const View *out, const View *x, Scan scan) {
    int axis = scan.axis == FLATTENED ? 0 : scan.axis;
    View part;
    if (view_count(x)) {
        view_copy(&part, out);
        part.data += scan.include_initial * out->strides[axis];
        part.shape.dims[axis] = out->shape.dims[axis] - scan.include_initial;
        TRY(scan_lines(call, &part, x, scan));
    }
    if (!scan.include_initial)
        return OK;
    view_copy(&part, out);
    part.shape.dims[axis] = 1;
    return op_zero(call, &part);
}
