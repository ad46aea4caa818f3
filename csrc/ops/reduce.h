// Reductions, whole or by segment.
#pragma once

#include "plan/backend.h"
#include "plan/fold.h"

// The outputs have the dimensions of x. Only minmax has a `second`. The dtypes in `reduction` may
// be complex here.
Status op_reduce(Call *call, const View *out, const View *second, const View *x, uint64_t axes,
                 Reduction reduction);

// How the entries along one axis form segments. All views are 1-D; most may be NULL.
typedef struct {
    int axis;
    int64_t size;
    const View *ids; // checked positions; then the next two are not needed
    bool drops;      // some ids may be NOWHERE
    const View *offsets, *order;
    const View *indices;
    Mode mode;
    const View *weights;
} Segmentation;

// True if the back end would rather take the ids of `size` segments than their grouping.
bool prefers_ids(const Call *call, Operator op, const View *x, int axis, int64_t size);
Status op_segment_reduce(Call *call, const View *out, const View *x, const Segmentation *segments,
                         Reduction reduction);
