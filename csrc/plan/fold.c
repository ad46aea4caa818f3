#include "plan/fold.h"

INLINE void choose_keys(const Reduction *reduction, Fold *fold) {
    Operator op = reduction->op;
    DType dtype = fold->dtype =
        reduction->via == BOOL && !is_position(op) ? UINT8 : working_dtype(reduction->via);
    fold->kind = op == OP_MINMAX ? FOLD_RANGE : is_position(op) ? FOLD_POSITION : FOLD_EXTREME;
    fold->flip = (is_float(dtype) || is_signed(dtype) ? 0 : sign_bit(dtype)) ^
                 (op == OP_MIN || op == OP_ARGMIN ? reversal(dtype) : 0);
}

INLINE Fold weighted_fold(const Reduction *reduction) {
    if (reduction->op == OP_MEAN)
        return (Fold){FOLD_WEIGHTED_MEAN, FLOAT64};
    if (!is_float(reduction->via) && !is_float(reduction->weights) && !is_float(reduction->result))
        return (Fold){FOLD_INTEGER_SUM, INT64};
    bool narrow = working_dtype(reduction->via) == FLOAT32 && !reduction->skipna;
    return (Fold){FOLD_SUM, narrow ? FLOAT32 : FLOAT64};
}

INLINE Fold arithmetic_fold(const Reduction *reduction, int64_t count) {
    Operator op = reduction->op;
    DType dtype = working_dtype(reduction->via);
    bool alone = !reduction->segmented && reduction->mode != FINISH_LATER;
    if (is_spread(op))
        return (Fold){FOLD_MOMENTS, dtype == FLOAT32 && alone ? FLOAT32 : FLOAT64};
    if (reduction->weights != OPAQUE)
        return weighted_fold(reduction);
    if (op == OP_PROD)
        return is_float(dtype) ? (Fold){FOLD_PRODUCT, dtype} : (Fold){FOLD_INTEGER_PRODUCT, INT64};
    // A mean must not wrap, and other processes may bring any number of elements.
    bool fits = dtype_size(dtype) < 8 && count >> (63 - 8 * dtype_size(dtype)) == 0 &&
                reduction->mode != FINISH_LATER;
    if (!is_float(dtype) && (op != OP_MEAN || fits))
        return (Fold){FOLD_INTEGER_SUM, dtype};
    if (dtype == FLOAT32)
        return (Fold){FOLD_SUM, FLOAT32};
    return (Fold){reduction->segmented ? FOLD_SUM : FOLD_COMPENSATED, FLOAT64};
}

INLINE DType finished_dtype(const Reduction *reduction, Fold fold) {
    if (keeps_keys(fold.kind))
        return fold.kind == FOLD_POSITION ? INT64 : fold.dtype;
    bool integers = fold.kind < FOLD_SUM && reduction->op <= OP_PROD;
    return !integers ? FLOAT64 : reduction->result == UINT64 ? UINT64 : INT64;
}

HOT void choose_fold(const Reduction *reduction, int64_t count, Fold *fold, Finish *finish) {
    Operator op = reduction->op;
    if (is_extreme(op) || is_position(op)) {
        choose_keys(reduction, fold);
    } else {
        Fold chosen = arithmetic_fold(reduction, count);
        fold->kind = chosen.kind;
        fold->dtype = chosen.dtype;
        fold->flip = 0;
    }
    fold->skipna = reduction->skipna && is_float(reduction->via);
    fold->weighted = reduction->weights != OPAQUE;
    *finish =
        (Finish){op, reduction->mode, finished_dtype(reduction, *fold), .ddof = reduction->ddof};
    DType result = reduction->result;
    finish->fills = reduction->fill || (reduction->segmented && is_extreme(op) && fold->skipna);
    if (reduction->fill)
        finish->fill =
            cast_bits(finish->dtype, result, load_bits(dtype_size(result), reduction->fill, 0));
    else if (finish->fills)
        finish->fill = identity(op, finish->dtype);
    // In a plain reduction every partial has seen every entry.
    bool varies = reduction->segmented && (op == OP_MEAN || op == OP_COUNT || reduction->fill);
    fold->counts = counts_itself(*fold) || varies || reduction->mode == FINISH_LATER;
}

// The order of a reduction's entries is free unless their places matter, so they follow memory.
static void follow_memory(FoldPlan *plan) {
    for (int d = 0; d < plan->entries.rank; d++) {
        Axis *axis = &plan->entries.axes[d];
        if (axis->stride.of[IN] < 0) {
            plan->in += (axis->size - 1) * axis->stride.of[IN];
            axis->stride.of[IN] = -axis->stride.of[IN];
        }
    }
    if (plan->entries.rank > 1)
        loop_sort(&plan->entries, IN);
}

HOT void plan_fold_end(FoldPlan *plan, const Reduction *reduction) {
    if (!reduction->segmented && !is_position(reduction->op))
        follow_memory(plan);
    if (plan->kept.rank > 1)
        loop_sort(&plan->kept, IN);
    plan->kept.rank > 1 ? loop_finish(&plan->kept) : loop_close(&plan->kept);
    plan->entries.rank > 1 ? loop_finish(&plan->entries) : loop_close(&plan->entries);
    choose_fold(reduction, plan->entries.count, &plan->fold, &plan->finish);
}

void plan_fold(FoldPlan *plan, const Reduction *reduction, const View *out, const View *x,
               const View *beside, uint64_t axes) {
    plan_fold_begin(plan, reduction, x);
    plan->out = out->data;
    plan->out_format = out->format;
    plan->narrow_result = reduction->result != FLOAT64 && reduction->mode != FINISH_LATER &&
                          (reduction->weights == OPAQUE ||
                           (reduction->weights >= FLOAT16 && reduction->weights <= FLOAT32));
    plan->second = reduction->op == OP_MINMAX ? beside->data : NULL;
    plan->second_format = plan->second ? beside->format : (Format){0};
    for (int d = 0; d < x->shape.ndim; d++) {
        int64_t aux = beside ? beside->strides[d] : 0;
        if (d < NDIM_LIMIT && axes >> d & 1)
            loop_extend(&plan->entries, x->shape.dims[d], 0, x->strides[d], plan->second ? 0 : aux);
        else
            loop_extend(&plan->kept, x->shape.dims[d], out->strides[d], x->strides[d], aux);
    }
    plan_fold_end(plan, reduction);
    plan_one_segment(plan);
}

HOT void plan_one_segment(FoldPlan *plan) {
    loop_start(&plan->rows);
    loop_close(&plan->rows);
    plan->grouping = (Grouping){1, plan->entries.count};
    plan->weights = plan->indices = (PerEntry){0};
    plan->rule = (IndexRule){0};
}

bool entries_are_finest(const FoldPlan *plan) {
    int64_t across = magnitude(innermost(&plan->kept)->stride.of[IN]);
    int64_t along = magnitude(innermost(&plan->entries)->stride.of[IN]);
    return plan->kept.count == 1 || (along && (!across || along < across));
}

Work fold_work(const FoldPlan *plan, Pattern pattern) {
    int64_t width = plan->in_format.size;
    int64_t count = plan->grouping.count;
    int64_t lookups = (plan->indices.data ? plan->indices.format.size : 0) +
                      (plan->grouping.order ? 8 : 0) + plan->weights.format.size;
    int64_t results = plan->grouping.size * plan->out_format.size;
    return (Work){pattern, width, plan->kept.count * (count * width + results) + count * lookups};
}
