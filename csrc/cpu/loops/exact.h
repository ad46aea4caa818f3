// Folds that read elements as they lie, where the fold's own loops would need them widened first.
// They are exact, so that the order of the terms is free, or else keep that order.
#pragma once

#include "cpu/loops/fold.h"

// Elements in a line, beyond which a sum could round.
enum { LONGEST_INTEGER_LINE = 32768, LONGEST_HALF_LINE = 8192 };

// Lines are contiguous, not empty, and of the plan's `via`.
typedef struct {
    LineLoop *moments;       // of bools and integers of up to 16 bits
    LineLoop *wide_sums;     // of 64-bit integers, for a mean
    LineLoop *half_extremes; // of float16 and bfloat16, unless NaNs are skipped
    // As the `lines` and `rows` of a float32 sum or product, to the bit, for float16. NULL if the
    // hardware cannot convert it.
    LineLoop *half_lines;
    RowLoop *half_rows;
} ExactLoops;

DECLARE_LOOPS(ExactLoops, exact_loops);
