// Float64 totals for the positions of a line that a scatter names: in a hash table, or for a short
// line in an array.
#pragma once

#include "core/fold.h"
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

// Counts the terms of a line's elements, up to one more than LONGEST_NARROW_RUN. Positions share
// the counts by a hash, which can only overstate them.
typedef struct {
    uint8_t *hits;
    int shift;
} Census;

// Line j starts at out + starts[j], and has `count` of the packed positions and terms.
typedef struct {
    DType dtype; // as in Totals
    char *out;
    const int64_t *starts, *positions;
    const char *terms;
    int64_t lines, count, size, pitch;
    double *totals; // -0 before and after; with room for [NOWHERE], and for a chunk past `size`
} ShortLines;

typedef struct {
    // Adds each element's terms to it, rounding once.
    void (*add_short_lines)(const ShortLines *lines);
    void (*count)(Census census, const int64_t *positions, int64_t count);
    // Adds in place the float32 terms of elements that get few. Moves the others to the front, and
    // returns how many they are. Takes up to 512.
    int64_t (*add_rare)(Census census, char *out, int64_t pitch, int64_t *positions, float *terms,
                        int64_t count);
    // Leaves out the terms whose position is NOWHERE.
    void (*add)(Totals *totals, const int64_t *positions, const char *terms, int64_t count);
    // Adds each total to out + position * pitch, rounding once.
    void (*merge)(const Totals *totals, char *out, int64_t pitch);
} TotalLoops;

DECLARE_LOOPS(TotalLoops, total_loops);

INLINE int64_t cells_for(int shift) { return INT64_C(1) << (64 - shift); }
