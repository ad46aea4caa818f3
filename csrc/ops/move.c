#include "ops/move.h"

static Status copy_reals(Call *call, const View *out, const View *in) {
    CopyPlan plan;
    plan_copy(&plan, out, in);
    return call->backend->copy(call, &plan);
}

static Status copy_to_complex(Call *call, const View *out, const View *in) {
    View to = *out;
    View from = *in;
    view_split_complex(&to);
    if (is_complex(in->format.dtype)) {
        view_split_complex(&from);
        return copy_reals(call, &to, &from);
    }
    view_remove_axis(&to, to.shape.ndim - 1);
    TRY(copy_reals(call, &to, &from));
    to.data += to.format.size;
    return op_zero(call, &to);
}

Status op_copy(Call *call, const View *out, const View *in) {
    if (view_bytes(out) == 0)
        return OK;
    if (is_complex(out->format.dtype) && !same_format(out->format, in->format))
        return copy_to_complex(call, out, in);
    return copy_reals(call, out, in);
}

Status op_zero(Call *call, const View *out) {
    View zero;
    view_contiguous(&zero, NULL, out->format, &(Shape){0});
    TRY(call->backend->constants(call, (uint64_t[2]){0}, zero.format.size, &zero.data));
    view_broadcast(&zero, &out->shape);
    return op_copy(call, out, &zero);
}

Status op_detach(Call *call, View *view, Format format) {
    Shape shape = view->shape;
    View source = *view;
    view_shrink_stretched(&source);
    TRY(call_temporary(call, view, format, &source.shape));
    TRY(op_copy(call, view, &source));
    view_broadcast(view, &shape);
    return OK;
}

Status op_positions(Call *call, const View *out, const View *outer, const View *indices,
                    IndexRule rule) {
    if (view_count(indices) == 0)
        return OK;
    IndexPlan plan;
    plan_index(&plan, out, outer, indices, rule);
    return call->backend->index(call, &plan);
}

Status op_ravel(Call *call, View *positions, const Indices *indices, const Shape *x) {
    Indexing indexing = indices->indexing;
    DType dtype = position_dtype(shape_product(x, indexing.first, indexing.end));
    TRY(call_temporary(call, positions, native(dtype > INT32 ? INT64 : INT32), &indices->shape));
    for (int k = 0; k < indices->count; k++) {
        View array = *indices->arrays[k];
        view_broadcast(&array, &indices->shape);
        TRY(op_positions(
            call, positions, k ? positions : NULL, &array,
            index_rule(indexing.mode, array.format.dtype, x->dims[indexing.first + k])));
    }
    return OK;
}

Status op_gather(Call *call, const View *out, const View *x, const Indices *indices,
                 const char *fill) {
    Indexing indexing = indices->indexing;
    const View *array = indices->arrays[0];
    View positions;
    if (indices->count > 1) {
        TRY(op_ravel(call, &positions, indices, &x->shape));
        array = &positions;
        indexing.mode = MODE_SKIP;
    }
    GatherPlan plan;
    plan_gather(&plan, out, x, array, indexing);
    plan.fill = fill;
    if (view_bytes(out) == 0)
        return mode_raises(plan.rule.mode) ? op_positions(call, NULL, NULL, array, plan.rule) : OK;
    return call->backend->gather(call, &plan);
}
