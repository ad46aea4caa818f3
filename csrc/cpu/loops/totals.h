// Float64 totals for the few positions of a line that a scatter names, found through a hash table.
#pragma once

#include "core/dtype.h"
#include "cpu/isa.h"

typedef struct {
    int64_t position;
    double sum;
} Total;

typedef struct {
    DType dtype;     // of the terms and the target: a float narrower than float64
    int shift;       // leaves enough bits of a hash for the cells
    uint32_t *cells; // 1 + the number of a total, or 0
    Total *totals;
    int64_t used;
} Totals;

typedef struct {
    // Leaves out the terms whose position is NOWHERE.
    void (*add)(Totals *totals, const int64_t *positions, const char *terms, int64_t count);
    // Adds each total to out + position * pitch, rounding once.
    void (*merge)(const Totals *totals, char *out, int64_t pitch);
} TotalLoops;

DECLARE_LOOPS(TotalLoops, total_loops);

INLINE int64_t cell_count(const Totals *totals) { return INT64_C(1) << (64 - totals->shift); }
