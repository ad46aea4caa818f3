// Ranges of float rows as bags: each is summed or compared in registers.
#pragma once

#include "cpu/range_tile.h"

// The most entries, and the most bags, in one call.
enum { BAG_LIMIT = 2048 };

// True if rows of several columns are folded in registers.
bool folds_bags(const Folder *folder);

// As fold_segments and fold_range.
void fold_bags(const RangeTile *tile, int64_t first, int64_t count);
void fold_bag_to_partials(const RangeTile *tile, const int64_t bounds[2]);
