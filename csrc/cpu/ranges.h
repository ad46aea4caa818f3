// Folding consecutive ranges of a grouping's entries, with or without indices in between.
#pragma once

#include "cpu/range_tile.h"

// The most entries, and the most ranges, in one call on one column.
enum { RANGE_LIMIT = STAGE_BYTES / 8 };

// Leaves in the workspace the partials of entries [begin, end).
void fold_range(const RangeTile *tile, int64_t begin, int64_t end);
// Folds `count` whole segments from `first` on, and puts their results in the output.
void fold_segments(const RangeTile *tile, int64_t first, int64_t count);
