// Elementwise arithmetic.
#pragma once

#include "core/operator.h"
#include "plan/backend.h"

// out = a op b, computed in `dtype`. The views have one shape, and `out` may be `a` or `b` itself.
Status op_map(Call *call, Operator op, DType dtype, const View *out, const View *a, const View *b);
