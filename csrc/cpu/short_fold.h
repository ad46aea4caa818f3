// Reductions that are over before the general plan would be made.
#pragma once

#include "cpu/loops/fold.h"
#include "plan/fold.h"

enum { LONGEST_SHORT_FOLD = 64 * 1024, MOST_SHORT_RESULTS = 256, FEW_ELEMENTS = 256 };

typedef void ShortFold(const FoldPlan *plan);

// NULL if the plan needs the general way. Only shapes, strides and dtypes decide, as they must.
ShortFold *short_fold_for(const FoldPlan *plan);

// After a pause, fetching the code of `usual` takes longer than an element at a time would. If that
// gives the same bits, this is the fold to run then; else NULL.
ShortFold *idle_fold_for(const FoldPlan *plan, ShortFold *usual);

// All that is the same for any short vector of one native dtype, reduced to one result.
typedef struct {
    Fold fold;
    Finish finish;
    OneLineLoop *one_line;
    LineLoop *lines;
    FewLoop *few; // NULL if the elements would need staging
    int32_t longest_line;
    DType via, result;
} VectorFold;

// `model` is the plan for a packed vector of SHORTEST_VECTOR_LINE elements.
void prepare_vector_fold(VectorFold *vector, const FoldPlan *model);

// Does what short_fold_for would, with nothing to plan. False if that would need staging.
INLINE bool fold_vector(const VectorFold *vector, const char *in, int64_t count, int64_t stride,
                        bool packed, uint64_t results[2]) {
    FoldPlan plan;
    plan.fold = vector->fold;
    plan.finish = vector->finish;
    plan.via = vector->via;
    plan.in = in;
    plan.entries.count = count;
    plan.out = (char *)&results[0];
    plan.second = (char *)&results[1];
    plan.out_format.dtype = vector->result;
    if (packed && count >= SHORTEST_VECTOR_LINE) {
        if (count > vector->longest_line)
            return false;
        vector->one_line(&plan, vector->lines);
        return true;
    }
    if (count > FEW_ELEMENTS || !vector->few)
        return false;
    Axis one = {1};
    vector->few(&plan, in, vector->via,
                (const Axis *[]){&one, &one, &one, &(Axis){count, {{0, stride}}}});
    return true;
}

// For the extremes of bools: true if no later element could change these partials.
bool settles_truth(Fold f, Partials all, int64_t count);
// True if such a plan has long lines of bytes.
bool may_settle_early(const FoldPlan *plan);
// Then gives its results if the start of each line settles them. Else returns false.
bool fold_if_settled_early(const FoldPlan *plan);
