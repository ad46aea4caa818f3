// cumsum.
#include "python/operation.h"

#include "ops/scan.h"

// Makes the view one line if a single stride reaches all of its elements in C order.
static bool flatten(View *view) {
    Loop loop;
    loop_over_axes(&loop, view, 0, view->shape.ndim);
    if (loop.rank > 1)
        return false;
    view->shape.ndim = 1;
    view->shape.dims[0] = loop.count;
    view->strides[0] = loop.axes[0].stride.of[IN];
    return true;
}

static Status parse_line(PyObject *axis, View *x, Scan *scan, Shape *shape) {
    if ((!is_given(axis) || x->shape.ndim == 0) && !flatten(x))
        scan->axis = FLATTENED;
    else if (is_given(axis))
        TRY(parse_axis(axis, x->shape.ndim, &scan->axis));
    shape->ndim = 0;
    if (scan->axis == FLATTENED)
        shape->dims[shape->ndim++] = view_count(x);
    else
        TRY(shape_extend(shape, &x->shape, 0, x->shape.ndim));
    shape->dims[greatest(scan->axis, 0)] += scan->include_initial;
    return OK;
}

static Status cumsum(Request *request, const Arguments *arguments, int unused) {
    Operand *x = NULL;
    Operand *out = NULL;
    Shape shape;
    TRY(request_input(request, arguments->x, &x));
    TRY(require_numbers(&x->type, request->name, true));
    DType given = x->view.format.dtype;
    Scan scan = {.dtype = sum_dtype(given)};
    TRY(parse_dtype(arguments->dtype, &scan.dtype));
    TRY(require_imaginary_parts(given, scan.dtype));
    TRY(parse_flag(arguments->include_initial, &scan.include_initial));
    TRY(parse_line(arguments->axis, &x->view, &scan, &shape));
    ElementType type = element_type(scan.dtype);
    request->layout = &x->view;
    TRY(request_output(request, arguments->out, &type, &shape, SAME_KIND, &out));
    Format *written = &request->outputs[0].format;
    if (is_given(arguments->dtype) && written->dtype != scan.dtype)
        *written = type.format;
    else if (written->dtype >= FLOAT16 && written->dtype != scan.dtype)
        scan.dtype = promote(given, written->dtype);
    request->in_place_is_safe = true;
    TRY(request_start(request));
    return op_cumsum(request->call, &out->view, &x->view, scan);
}

OPERATION(cumsum, cumsum, 0, "x, axis=None, *, include_initial=False, dtype=None, " COMMON_KEYWORDS,
          "Running sums along an axis; axis=None flattens x.\n\n"
          "Floats are added in float64 and each result is rounded once. Small integers\n"
          "and bool give 64-bit integers, unless dtype names another type for the terms\n"
          "and results. include_initial starts each line with a zero. out=x works in place.\n\n"
          ">>> simtops.cumsum([[1, 2, 3], [4, 5, 6]], axis=1)\n"
          "array([[ 1,  3,  6],\n"
          "       [ 4,  9, 15]])\n"
          ">>> simtops.cumsum([2, 0, 3], include_initial=True)\n"
          "array([0, 2, 2, 5])",
          small_cumsum);

Operation *const scan_operations[] = {&cumsum_operation, NULL};
