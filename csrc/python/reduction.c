#include "python/reduction.h"

#include "python/partials.h"

Status parse_reducing_operator(PyObject *argument, Operator *op) {
    static const char *const names[] = {
        [OP_SUM] = "sum",     [OP_MIN] = "min",       [OP_MAX] = "max",
        [OP_MEAN] = "mean",   [OP_ARGMIN] = "argmin", [OP_ARGMAX] = "argmax",
        [OP_COUNT] = "count", [OP_VAR] = "var",       [OP_STD] = "std"};
    int choice = OP_SUM;
    TRY(parse_choice(argument, "op", names, LENGTH_OF(names), &choice));
    *op = (Operator)choice;
    return OK;
}

static Status apply_dtype(PyObject *argument, DType given, Reduction *r) {
    if (!is_given(argument))
        return OK;
    if (is_position(r->op) || r->op == OP_COUNT)
        return fail(TYPE_ERROR, "positions and counts are int64, and take no dtype");
    TRY(parse_dtype(argument, &r->result));
    if (is_complex(r->result) && r->op != OP_SUM && r->op != OP_MEAN)
        return fail(TYPE_ERROR, "only sums and means may have dtype=%s", dtype_name(r->result));
    TRY(require_imaginary_parts(given, r->result));
    // Integers wrap alike whether they are cast before or after. As in NumPy, a variance takes its
    // deviations from the elements as they are.
    bool wraps = r->op <= OP_PROD && is_integer(r->result) && given < FLOAT16;
    r->via = wraps || is_spread(r->op) ? given : r->result;
    return OK;
}

Status parse_reduction(Request *request, const Operand *x, Reduction *r) {
    const Arguments *arguments = request->arguments;
    bool takes_complex = r->op == OP_SUM || r->op == OP_MEAN;
    TRY(require_numbers(&x->type, request->name, takes_complex));
    DType given = r->via = x->view.format.dtype;
    r->result = result_dtype(r->op, given);
    if (r->op == OP_SUM && r->weights != OPAQUE)
        r->result = promote(r->result, r->weights);
    TRY(apply_dtype(arguments->dtype, given, r));
    TRY(parse_flag(arguments->skipna, &r->skipna));
    TRY(parse_real(arguments->ddof, &r->ddof));
    if (!is_given(arguments->fill_value))
        return OK;
    ElementType type = element_type(r->result);
    return request_item(request, arguments->fill_value, &type, &r->fill);
}

static bool keeps_several_axes(const Reduction *reduction, const Shape *shape) {
    return shape->ndim + is_complex(reduction->result) > 1 + reduction->segmented;
}

Status reduction_output(Request *request, PyObject *out, Reduction *reduction, const Shape *shape,
                        Operand **operand) {
    if (reduction->mode == FINISH_LATER)
        return partials_output(request, reduction, &request->operands[0].view, shape, operand);
    ElementType type = element_type(reduction->result);
    TRY(request_output(request, out, &type, shape, SAME_KIND, operand));
    Format *written = &request->outputs[request->output_count - 1].format;
    // As in NumPy, a wider `out` gets the digits that it can hold.
    DType part = real_part(reduction->result);
    if (is_float(part) && !is_extreme(reduction->op) && !reduction->fill &&
        written->dtype != OPAQUE && dtype_size(real_part(written->dtype)) > dtype_size(part) &&
        !is_given(request->arguments->dtype))
        reduction->result = written->dtype;
    if (written->dtype != reduction->result)
        *written = type.format;
    // The output's layout decides which axes merge, and so could change the order of a sum.
    const View *view = &(*operand)->view;
    if (is_float(real_part(written->dtype)) && !is_extreme(reduction->op) &&
        (view->format.swapped ||
         (keeps_several_axes(reduction, shape) && !view_is_contiguous(view))))
        request->outputs[request->output_count - 1].staged = true;
    return OK;
}
