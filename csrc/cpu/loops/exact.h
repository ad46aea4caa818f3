// Folds that read elements as they lie, where the fold's own loops would need them widened first.
// They are exact, so the order of the terms is free.
#pragma once

#include "cpu/loops/fold.h"

// Elements in a line, beyond which a sum could round.
enum { LONGEST_INTEGER_LINE = 32768, LONGEST_HALF_LINE = 8192 };

// Lines are contiguous, not empty, and of the plan's `via`.
typedef struct {
    LineLoop *moments;       // of bools and integers of up to 16 bits
    LineLoop *wide_sums;     // of 64-bit integers, for a mean
    LineLoop *half_extremes; // of float16 and bfloat16, unless NaNs are skipped
    LineLoop *half_sums;     // of float16; NULL if the hardware cannot convert it
    // As the `rows` of a plain float32 sum, to the bit, for rows of float16. NULL likewise.
    RowLoop *half_rows;
} ExactLoops;

DECLARE_LOOPS(ExactLoops, exact_loops);
