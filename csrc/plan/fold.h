// Choosing the fold for an operator, and the shape in which a back end runs it.
#pragma once

#include "core/fold_plan.h"
#include "core/partials.h"
#include "plan/normalise.h"
#include "plan/table.h"

// What the caller asked for.
typedef struct {
    Operator op;
    FinishMode mode;
    DType via; // real; see FoldPlan
    bool skipna;
    bool segmented;
    DType weights; // OPAQUE if there are none
    double ddof;
    const char *fill; // one element of `result` in host memory, or NULL for the default
    DType result;     // real
} Reduction;

// `count` bounds the number of elements in a partial.
void choose_fold(const Reduction *reduction, int64_t count, Fold *fold, Finish *finish);

// Folds the axes of `x` that are set in `axes`. The outputs have the shape of x, with any size on
// those axes. `beside` is the second output, or the segment ids, or NULL.
void plan_fold(FoldPlan *plan, const Reduction *reduction, const View *out, const View *x,
               const View *beside, uint64_t axes);

// The part of plan_fold that a short reduction needs. In between, add the axes to the loops.
INLINE void plan_fold_begin(FoldPlan *plan, const Reduction *reduction, const View *x) {
    // Any nonzero byte is the greater truth value, so only positions need them made equal.
    bool as_bytes = reduction->via == BOOL && is_extreme(reduction->op);
    plan->in = x->data;
    plan->in_format =
        (Format){as_bytes ? UINT8 : x->format.dtype, x->format.swapped, x->format.size};
    plan->via = as_bytes ? UINT8 : reduction->via;
    plan->partner = 0;
    loop_start(&plan->kept);
    loop_start(&plan->entries);
}
void plan_fold_end(FoldPlan *plan, const Reduction *reduction);
// What a back end needs besides: all entries in one segment, with no weights or indices.
void plan_one_segment(FoldPlan *plan);

// True if the entries lie closer together than the kept steps do.
bool entries_are_finest(const FoldPlan *plan);
// Rows of up to NARROW_ROW elements can enter bins as they lie, and so many bins stay in the cache.
enum { NARROW_ROW = 8, CACHED_BINS = 32768 };
// True if some results may be written before all ids are read. Lines with ids of their own are
// spared a separate check of those if the bins of all of them are small beside the input.
INLINE bool bins_write_early(const FoldPlan *plan) {
    bool own_ids = loop_stride_bits(&plan->kept, AUX) != 0;
    return plan->kept.count > 1 &&
           (!own_ids || 8 * (plan->grouping.size + 16) > plan->entries.count);
}
// Leaves the units to the back end.
Work fold_work(const FoldPlan *plan, Pattern pattern);
