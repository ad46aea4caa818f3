// Folding consecutive ranges of a grouping's entries, with or without indices in between.
#pragma once

#include "cpu/folder.h"

// The most entries, and the most ranges, in one call: on one column, and for sums and extremes of
// more.
enum { RANGE_LIMIT = STAGE_BYTES / 8, BAG_LIMIT = 2048 };

// One tile of kept steps, within one line of them.
typedef struct {
    const Folder *folder;
    Workspace *space;
    BadIndex *bad;
    int64_t column, columns;
    int64_t at;         // the tile's offset in the input
    const char *packed; // if not NULL, a buffer that has the tile's part of every row
} RangeTile;

INLINE int64_t packed_pitch(const FoldPlan *plan, int64_t columns) {
    int64_t bytes = columns * plan->in_format.size;
    return bytes < CACHE_LINE ? bytes : round_up(bytes, CACHE_LINE);
}

// True if rows of several columns are folded in registers.
bool folds_bags(const Folder *folder);

// Leaves in the workspace the partials of entries [begin, end).
void fold_range(const RangeTile *tile, int64_t begin, int64_t end);
// Folds `count` whole segments from `first` on, and puts their results in the output.
void fold_segments(const RangeTile *tile, int64_t first, int64_t count);
