// Running sums.
#pragma once

#include "plan/backend.h"

enum { FLATTENED = -1 };

typedef struct {
    int axis;    // or FLATTENED
    DType dtype; // what the terms are converted to
    bool include_initial;
} Scan;

// `out` is of the same kind as the dtype: bool, integer, float or complex. It may be `x` itself.
Status op_cumsum(Call *call, const View *out, const View *x, Scan scan);
