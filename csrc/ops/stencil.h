// Weighted sums over neighbourhoods.
#pragma once

#include "plan/backend.h"
#include "plan/stencil.h"

// A dense window is wider than 1 along at most WINDOWED_AXES axes, a separable one along at least
// one.
Status op_stencil(Call *call, const View *out, const View *in, const Window *window);
