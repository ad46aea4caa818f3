// Scatters.
#pragma once

#include "core/operator.h"
#include "ops/move.h"

// `values` has the shape of target[indices], and is complex exactly if the target is.
Status op_scatter(Call *call, const View *target, const Indices *indices, const View *values,
                  Operator op, bool deterministic);
