// Sums and extremes of lists of float rows, kept in registers from a list's first row to its last.
#pragma once

#include "core/fold.h"
#include "cpu/isa.h"

typedef enum {
    PREFETCH_NOTHING,
    PREFETCH_LATER_ROWS,
    PREFETCH_NEXT_STRIP,
    PREFETCH_STREAM
} BagPrefetch;

// Bag s holds entries [bounds[s], bounds[s + 1]). Entry i is the row at in + rows[i] * pitch.
typedef struct {
    const char *in;
    Format format;
    int64_t columns, stride, pitch;
    const int64_t *rows; // with SPARE_POSITIONS more, which are only prefetched
    uint64_t last_row;   // a row above it, read as unsigned, is left out and sets *strayed
    bool *strayed;
    const void *weights; // of the fold's dtype, or NULL
    const int64_t *bounds;
    int64_t count;
    BagPrefetch prefetch;
    // A row for each bag: of results in the fold's dtype, or else the first field of partials.
    char *out;
    int64_t out_pitch;
    bool finishes, averages;
    bool updates;          // sums are added to what is there, and empty bags are left out
    const int64_t *labels; // the row of `out` for each bag, if that is not its number
    bool narrows;          // the results have the rows' own dtype instead
} Bags;

INLINE char *bag_output(const Bags *b, int64_t bag) {
    return b->out + (__builtin_expect(b->labels != NULL, 0) ? b->labels[bag] : bag) * b->out_pitch;
}

// True if the elements of a row lie side by side, or at most one apart.
INLINE bool lie_close(int64_t stride, int64_t size) { return stride > 0 && stride <= 2 * size; }

INLINE bool suits_bags(Fold f) {
    return (f.kind == FOLD_SUM || f.kind == FOLD_EXTREME) && is_float(f.dtype) && !f.skipna;
}

typedef struct {
    void (*fold)(const Fold *fold, const Bags *bags);
} BagLoops;

DECLARE_LOOPS(BagLoops, bag_loops);
