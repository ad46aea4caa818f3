// add, multiply, minimum and maximum.
#include "python/operation.h"

#include "ops/map.h"

// NumPy's float64 scalars are Python floats too, but keep their own dtype.
static bool is_weak(PyObject *object) {
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object);
}

static Status take_strong(Request *request, PyObject *object, Operand **operand) {
    TRY(request_input(request, object, operand));
    return require_numbers(&(*operand)->type, request->name, false);
}

// A Python number takes the other operand's dtype, unless that is of a lower kind.
static Status take_weak(Request *request, PyObject *number, DType other, Operand **operand) {
    DType dtype = is_float(other)              ? other
                  : PyFloat_CheckExact(number) ? FLOAT64
                  : other == BOOL              ? INT64
                                               : other;
    return request_scalar(request, number, dtype, operand);
}

// Each operator is commutative to the bit, so a Python number can always go second.
static Status take_operands(Request *request, PyObject *first, PyObject *second, Operand **a,
                            Operand **b) {
    if (is_weak(first) && is_weak(second)) {
        TRY(take_weak(request, first, PyFloat_CheckExact(second) ? FLOAT64 : BOOL, a));
        return take_weak(request, second, (*a)->view.format.dtype, b);
    }
    if (is_weak(first))
        return take_operands(request, second, first, a, b);
    TRY(take_strong(request, first, a));
    return is_weak(second) ? take_weak(request, second, (*a)->view.format.dtype, b)
                           : take_strong(request, second, b);
}

static Status broadcast_together(Shape *shape, View *a, View *b) {
    shape->ndim = 0;
    shape_broadcast(shape, &a->shape);
    if (same_shape(shape, &b->shape))
        return OK;
    if (!shape_broadcast(shape, &b->shape))
        return fail(VALUE_ERROR, "shapes %s and %s do not broadcast together",
                    shape_text(&a->shape).text, shape_text(&b->shape).text);
    TRY(shape_check(shape, 1));
    view_broadcast(a, shape);
    view_broadcast(b, shape);
    return OK;
}

static Status map(Request *request, const Arguments *arguments, int op) {
    Operand *a = NULL;
    Operand *b = NULL;
    Operand *out = NULL;
    Shape shape;
    TRY(take_operands(request, arguments->a, arguments->b, &a, &b));
    TRY(broadcast_together(&shape, &a->view, &b->view));
    DType dtype = promote(a->view.format.dtype, b->view.format.dtype);
    ElementType type = element_type(dtype);
    request->layout = view_is_stretched(&a->view) ? &b->view : &a->view;
    TRY(request_output(request, arguments->out, &type, &shape, SAME_KIND, &out));
    request->in_place_is_safe = true;
    TRY(request_start(request));
    return op_map(request->call, (Operator)op, dtype, &out->view, &a->view, &b->view);
}

#define MAP_PARAMETERS "a, b, *, " COMMON_KEYWORDS

OPERATION(add, map, OP_SUM, MAP_PARAMETERS,
          "a + b, with NumPy's broadcasting and type promotion. Integers wrap.\n\n"
          ">>> simtops.add([[10], [20]], [1, 2, 3])\n"
          "array([[11, 12, 13],\n"
          "       [21, 22, 23]])",
          small_map);

OPERATION(multiply, map, OP_PROD, MAP_PARAMETERS,
          "a * b, with NumPy's broadcasting and type promotion. Integers wrap.\n\n"
          ">>> simtops.multiply(np.float32([1, 2]), 0.5)\n"
          "array([0.5, 1. ], dtype=float32)",
          small_map);

OPERATION(minimum, map, OP_MIN, MAP_PARAMETERS,
          "The lesser of each pair of elements. A NaN wins, and -0.0 is below 0.0.\n\n"
          ">>> simtops.minimum([1.0, 5.0, np.nan], 2)\n"
          "array([ 1.,  2., nan])",
          small_map);

OPERATION(maximum, map, OP_MAX, MAP_PARAMETERS,
          "The greater of each pair of elements. A NaN wins, and 0.0 is above -0.0.\n\n"
          ">>> simtops.maximum([-1, 0, 3], 0)\n"
          "array([0, 0, 3])",
          small_map);

Operation *const map_operations[] = {&add_operation, &multiply_operation, &minimum_operation,
                                     &maximum_operation, NULL};
