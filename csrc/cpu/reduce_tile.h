// One unit of a plain reduction: a piece of the entries, for a tile of the kept steps.
#pragma once

#include "cpu/reduce_cuts.h"

typedef struct {
    int64_t first, count;
} Range;

// Delivers the results, or stores the partials as those of piece `number`.
void reduce_tile(const Reduce *job, Workspace *space, Range tile, Range piece, int64_t number);
