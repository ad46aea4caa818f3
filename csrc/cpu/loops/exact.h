// Folds that read elements as they lie, where the fold's own loops would need them widened first.
// They are exact, so the order of the terms is free.
#pragma once

#include "cpu/loops/fold.h"

// As a fold's `lines`, for contiguous lines of `dtype` that are not empty.
typedef void ExactLines(Partials all, const Lines *lines, DType dtype, const Fold *f);

// Elements in a line, beyond which a sum could round.
enum { LONGEST_INTEGER_LINE = 32768, LONGEST_HALF_LINE = 8192 };

typedef struct {
    ExactLines *moments;       // of bools and integers of up to 16 bits
    ExactLines *wide_sums;     // of 64-bit integers, for a mean
    ExactLines *half_extremes; // of float16 and bfloat16, unless NaNs are skipped
    ExactLines *half_sums;     // of float16; NULL if the hardware cannot convert it
    // As the `rows` of a plain float32 sum, to the bit, for rows of float16. NULL likewise.
    void (*half_rows)(Partials all, const Entries *entries);
} ExactLoops;

DECLARE_LOOPS(ExactLoops, exact_loops);
