// Reductions that are over before the general plan would be made.
#pragma once

#include "plan/fold.h"

enum { LONGEST_SHORT_FOLD = 64 * 1024, MOST_SHORT_RESULTS = 256 };

typedef void ShortFold(const FoldPlan *plan);

// NULL if the plan needs the general way. Only shapes, strides and dtypes decide, as they must.
ShortFold *short_fold_for(const FoldPlan *plan);

// For the extremes of bools: true if no later element could change the partial.
bool settles_truth(Fold f, Partial p);
// True if such a plan has long, plain lines.
bool may_settle_early(const FoldPlan *plan);
// Then gives its results if the start of each line settles them. Else returns false.
bool fold_if_settled_early(const FoldPlan *plan);
