// Reductions that are over before the general plan would be made.
#pragma once

#include "plan/fold.h"

enum { LONGEST_SHORT_FOLD = 64 * 1024 };

typedef void ShortFold(const FoldPlan *plan);

// NULL if the plan needs the general way. Only shapes, strides and dtypes decide, as they must.
ShortFold *short_fold_for(const FoldPlan *plan);
