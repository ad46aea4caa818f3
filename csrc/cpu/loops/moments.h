// Moments of lines of bools and of integers of up to 16 bits, in exact integer arithmetic.
#pragma once

#include "cpu/loops/fold.h"

enum { LONGEST_EXACT_LINE = 32768 };

typedef struct {
    // As the `lines` of float64 moments, for lines that are not empty.
    void (*lines)(Partials all, const Lines *lines, DType dtype);
} MomentLoops;

DECLARE_LOOPS(MomentLoops, moment_loops);
