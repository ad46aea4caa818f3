// The ways to gather one tile that need more than the typed loops.
#pragma once

#include "cpu/loops/gather.h"
#include "cpu/stage.h"
#include "plan/move.h"

// As the loop `gather` does, but it may also transpose.
int64_t gather_or_transpose(const GatherTile *tile, const GatherTuning *tuning);

typedef struct {
    const GatherPlan *plan;
    const GatherTuning *tuning;
    BadIndex *bad;
} Resolver;

// The steps from `done` on, with their indices resolved in a buffer first: for those that the loops
// cannot read as they are, or that need their mode's rule. False if one is bad.
bool gather_staged(const Resolver *job, const GatherTile *tile, int64_t done);
