#include "ops/reduce.h"

#include "ops/move.h"

typedef struct {
    const View *second;
    uint64_t axes;
    const Segmentation *segments; // NULL for a plain reduction
} Folding;

static PerEntry per_entry(const View *view) {
    return view ? (PerEntry){view->data, view->strides[0], view->format} : (PerEntry){0};
}

static Status run_segments(Call *call, FoldPlan *plan, const View *out, const Segmentation *s) {
    loop_over_axes(&plan->rows, out, s->axis, s->axis + 1);
    plan->grouping.size = s->size;
    plan->weights = per_entry(s->weights);
    if (s->ids) {
        plan->indices = per_entry(s->ids);
        plan->entries.axes[0].stride.of[AUX] = plan->indices.stride;
        plan->rule = (IndexRule){s->drops ? MODE_SKIP : MODE_CLIP, s->ids->format.dtype, s->size};
        return call->backend->bins(call, plan);
    }
    plan->grouping.offsets = (const int64_t *)s->offsets->data;
    plan->grouping.order = s->order ? (const int64_t *)s->order->data : NULL;
    if (s->indices) {
        plan->indices = per_entry(s->indices);
        plan->grouping.count = s->indices->shape.dims[0];
        plan->rule = index_rule(s->mode, s->indices->format.dtype, plan->entries.count);
    }
    return call->backend->segments(call, plan);
}

static Status fold_reals(Call *call, const View *out, const View *x, const Folding *folding,
                         const Reduction *reduction, int64_t partner) {
    FoldPlan plan;
    plan_fold(&plan, reduction, out, x, folding->second, folding->axes);
    plan.partner = plan.fold.skipna ? partner : 0;
    if (!folding->segments)
        return call->backend->reduce(call, &plan);
    // Indices can bring any number of elements to one sum.
    if (folding->segments->indices)
        choose_fold(reduction, view_count(folding->segments->indices), &plan.fold, &plan.finish);
    return run_segments(call, &plan, out, folding->segments);
}

// The two halves are one more kept axis, unless a NaN in either must hide both or each has a fill.
static Status fold_complex(Call *call, const View *results, const View *elements,
                           const Folding *folding, Reduction reduction) {
    View out;
    View x;
    view_copy(&out, results);
    view_copy(&x, elements);
    bool complex_input = is_complex(x.format.dtype);
    reduction.via = real_part(reduction.via);
    reduction.result = real_part(reduction.result);
    if (reduction.mode == FINISH_LATER) // the caller has left room for two partials
        view_insert_axis(&out, out.shape.ndim, 2, sizeof(Partial));
    else
        view_split_complex(&out);
    if (complex_input)
        view_split_complex(&x);
    if (complex_input && !reduction.skipna && !reduction.fill)
        return fold_reals(call, &out, &x, folding, &reduction, 0);
    int64_t out_step = out.strides[out.shape.ndim - 1];
    int64_t step = complex_input ? x.format.size : 0;
    view_remove_axis(&out, out.shape.ndim - 1);
    if (complex_input)
        view_remove_axis(&x, x.shape.ndim - 1);
    TRY(fold_reals(call, &out, &x, folding, &reduction, step));
    out.data += out_step;
    x.data += step;
    if (reduction.fill)
        reduction.fill += dtype_size(reduction.result);
    return complex_input ? fold_reals(call, &out, &x, folding, &reduction, -step)
                         : op_zero(call, &out);
}

static Status fold(Call *call, const View *out, const View *x, const Folding *folding,
                   const Reduction *reduction) {
    if (is_complex(reduction->via))
        return fold_complex(call, out, x, folding, *reduction);
    return fold_reals(call, out, x, folding, reduction, 0);
}

Status op_reduce(Call *call, const View *out, const View *second, const View *x, uint64_t axes,
                 Reduction reduction) {
    if (view_count(out) == 0)
        return OK;
    TRY(fold(call, out, x, &(Folding){second, axes, NULL}, &reduction));
    if (!is_position(reduction.op) || !reduction.skipna || !is_float(reduction.via))
        return OK;
    Status status = op_positions(call, NULL, NULL, out, (IndexRule){MODE_STRICT, INT64, INT64_MAX});
    return status == INDEX_ERROR
               ? fail(VALUE_ERROR, "a slice holds only NaN, so it has no position")
               : status;
}

bool prefers_ids(const Call *call, Operator op, const View *x, int axis, int64_t size) {
    int64_t count = x->shape.dims[axis];
    int64_t finer = 1;
    for (int d = 0; d < x->shape.ndim; d++)
        if (d != axis && magnitude(x->strides[d]) < magnitude(x->strides[axis]))
            finer *= x->shape.dims[d];
    bool lines_pay = count >= 16 || view_count(x) <= 4 * count;
    // Wider rows are quicker by a grouping, once that has been made.
    bool adds = op == OP_SUM || op == OP_MEAN;
    bool narrow =
        finer <= 3 || (finer <= 6 && (adds || (is_extreme(op) && view_bytes(x) >= 8 * MIB)) &&
                       size > 1 && size * finer <= CACHED_BINS && count >= 2 * size);
    return call->backend->bins && narrow && lines_pay && size <= 2 * count;
}

Status op_segment_reduce(Call *call, const View *out, const View *x, const Segmentation *segments,
                         Reduction reduction) {
    const View *indices = segments->indices;
    // A fold meets only the indices that are in a segment and have a result.
    if (indices && segments->mode != MODE_SKIP && (segments->drops || view_count(out) == 0)) {
        IndexRule rule =
            index_rule(segments->mode, indices->format.dtype, x->shape.dims[segments->axis]);
        if (mode_raises(rule.mode))
            TRY(op_positions(call, NULL, NULL, indices, rule));
    }
    if (view_count(out) == 0)
        return OK;
    return fold(call, out, x, &(Folding){NULL, UINT64_C(1) << segments->axis, segments},
                &reduction);
}
