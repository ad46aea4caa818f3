// Reductions that are over before the general plan would be made.
#pragma once

#include "plan/fold.h"

enum { LONGEST_SHORT_FOLD = 64 * 1024 };

typedef void ShortFold(const FoldPlan *plan);

// NULL if the plan needs the general way. Only shapes, strides and dtypes decide, as they must.
ShortFold *short_fold_for(const FoldPlan *plan);

// For the extremes of bools: true if no later element could change the partial.
bool settles_truth(Fold f, Partial p);
// Gives the one result of such a plan if its first few elements settle it. Else returns false.
bool fold_if_settled_early(const FoldPlan *plan);
