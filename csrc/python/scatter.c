// scatter and scatter_along_axis.
#include "python/operation.h"

#include "ops/scatter.h"
#include "python/indices.h"
#include "python/scatter.h"

const char *const UPDATE_NAMES[] = {"set", "sum", "prod", "min", "max", "and", "or", "xor"};

static Status parse_operator(PyObject *argument, const Operand *target, int *op) {
    TRY(parse_choice(argument, "op", UPDATE_NAMES, LENGTH_OF(UPDATE_NAMES), op));
    if (*op == OP_SET)
        return OK;
    TRY(require_numbers(&target->type, UPDATE_NAMES[*op], *op == OP_SUM));
    DType dtype = target->view.format.dtype;
    if (is_bitwise(*op) && is_float(dtype))
        return fail(TYPE_ERROR, "op='%s' needs a target of integers or bool, not %s",
                    UPDATE_NAMES[*op], dtype_name(dtype));
    return OK;
}

// Only NumPy knows how to cast strings, dates and records.
static Status take_opaque_values(Request *request, const Operand *target, Operand *values) {
    if (same_type(&target->type, &values->type))
        return OK;
    if (values->kind > KIND_NUMPY || !target->type.descr)
        return fail(TYPE_ERROR, "values must have the dtype of the target");
    PyObject *cast =
        PyObject_CallMethod(values->owner, "astype", "Oss", target->type.descr, "K", "same_kind");
    NEED(cast);
    Py_CLEAR(values->owner);
    return operand_from_numpy(values, cast);
}

// As in NumPy, a Python number takes the target's dtype if it is not of a higher kind.
static Status take_values(Request *request, const Operand *target, Operand **values) {
    PyObject *object = request->arguments->values;
    DType dtype = target->view.format.dtype;
    bool weak = PyLong_CheckExact(object)    ? dtype != BOOL
                : PyFloat_CheckExact(object) ? dtype >= FLOAT16
                                             : PyComplex_CheckExact(object) && is_complex(dtype);
    if (weak && dtype != OPAQUE)
        return request_scalar(request, object, dtype, values);
    TRY(request_input(request, object, values));
    if (dtype == OPAQUE || (*values)->view.format.dtype == OPAQUE)
        return take_opaque_values(request, target, *values);
    if ((*values)->kind == KIND_PLAIN && view_count(&(*values)->view) == 0)
        return OK;
    return require_same_kind((*values)->view.format.dtype, dtype, "values");
}

static Status scatter(Request *request, const Arguments *arguments, int along) {
    Operand *target = NULL;
    Operand *values = NULL;
    Indices indices;
    Shape shape;
    int op = OP_SET;
    bool deterministic = true;
    TRY(request_input(request, arguments->target, &target));
    TRY(parse_operator(arguments->op, target, &op));
    TRY(parse_flag(arguments->deterministic, &deterministic));
    TRY(parse_indices(request, &target->view, along, UPDATING_MODES, &indices, &shape));
    TRY(shape_check(&shape, greatest(target->view.format.size, sizeof(int64_t))));
    TRY(take_values(request, target, &values));
    View stretched;
    view_copy(&stretched, &values->view);
    if (!view_broadcast(&stretched, &shape))
        return fail(VALUE_ERROR, "values of shape %s do not broadcast to the indexed shape %s",
                    shape_text(&values->view.shape).text, shape_text(&shape).text);
    // As raw bytes, elements keep their bits and their byte order on any device.
    bool moves_bytes = op == OP_SET && same_format(target->view.format, values->view.format);
    TRY(request_update(request, "target", &target));
    if (moves_bytes && !request->outputs[0].initial)
        target->view.format = values->view.format = request->outputs[0].format =
            raw_bytes(target->view.format.size);
    TRY(request_start(request));
    if (is_complex(target->view.format.dtype) && !is_complex(values->view.format.dtype))
        TRY(op_detach(request->call, &values->view, native(target->view.format.dtype)));
    view_broadcast(&values->view, &shape);
    return op_scatter(request->call, &target->view, &indices, &values->view, op, deterministic);
}

#define UPDATING "*, op='set', mode='raise', deterministic=True, " WHERE_AND_HOW

OPERATION(scatter, scatter, false, "target, idx, values, axis=0, " UPDATING,
          "Update target[idx] with values, in place, and return target.\n\n"
          "op is 'set' (the last duplicate wins), 'sum', 'prod', 'min', 'max', 'and', 'or'\n"
          "or 'xor'; the old value takes part, as in ufunc.at. mode is 'raise', 'wrap',\n"
          "'clip' or 'drop'. A bad index leaves target untouched. deterministic=False lets\n"
          "a GPU add floats in any order.\n\n"
          ">>> simtops.scatter(np.zeros(3), [2, 0, 2], [1.0, 2.0, 4.0], op='sum')\n"
          "array([2., 0., 5.])",
          small_scatter);

OPERATION(scatter_along_axis, scatter, true, "target, idx, values, axis=-1, " UPDATING,
          "Update each line of target at the same line of idx, as np.put_along_axis does.\n\n"
          "op, mode and deterministic are those of scatter.\n\n"
          ">>> simtops.scatter_along_axis(np.zeros((2, 3), int), [[2], [0]], 7)\n"
          "array([[0, 0, 7],\n"
          "       [7, 0, 0]])",
          small_scatter);

Operation *const scatter_operations[] = {&scatter_operation, &scatter_along_axis_operation, NULL};
