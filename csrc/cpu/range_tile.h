// Where a tile of a segment fold finds its entries.
#pragma once

#include "cpu/folder.h"

// One tile of kept steps, within one line of them.
typedef struct {
    const Folder *folder;
    Workspace *space;
    BadIndex *bad;
    bool *strayed; // indices that were read as they lie turned out to need their rule
    int64_t column, columns;
    int64_t at;         // the tile's offset in the input
    bool as_bags;       // the same for all tiles, so that no bit depends on their widths
    const char *packed; // if not NULL, a buffer that has the tile's part of every row
} RangeTile;

INLINE int64_t packed_pitch(const FoldPlan *plan, int64_t columns) {
    int64_t bytes = columns * plan->in_format.size;
    return bytes < CACHE_LINE ? bytes : round_up(bytes, CACHE_LINE);
}

INLINE bool may_drop(const FoldPlan *plan) {
    return plan->indices.data && plan->rule.mode == MODE_SKIP;
}

INLINE bool reads_in_order(const FoldPlan *plan) {
    return !plan->grouping.order && !plan->indices.data;
}

INLINE bool wants_prefetch(const FoldPlan *plan) {
    if (reads_in_order(plan))
        return false;
    int64_t reach =
        plan->indices.data ? reach_of(&plan->entries, plan->rule) : loop_span(&plan->entries, IN);
    return reach >= 768 * KIB;
}

// The places of entries [first, first + count) of the grouping.
void find_places(const Grouping *g, int64_t *places, int64_t first, int64_t count);
// The step of the entries' loop that each of up to STAGE entries reads, or NOWHERE, and its weight.
// False if an index is bad.
bool find_entries(const RangeTile *tile, int64_t *steps, Run weights, int64_t first, int64_t count);
