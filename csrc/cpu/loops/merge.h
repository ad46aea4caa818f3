// The end of a scatter that was run as a fold.
#pragma once

#include "core/operator.h"
#include "cpu/isa.h"

typedef struct {
    // Combines a fold's results into contiguous, native elements of the target, rounding once.
    void (*merge)(Operator op, char *out, DType dtype, const char *results, DType wide,
                  int64_t count);
} MergeLoops;

DECLARE_LOOPS(MergeLoops, merge_loops);
