// A copy as a gather: the offsets of a stretch of the output are listed once, and repeat. That
// costs about a cycle an item, however short or many the axes are.
#pragma once

#include "cpu/drivers.h"
#include "cpu/runs.h"

enum { LONGEST_PATTERN = 256 };

typedef struct {
    const CopyPlan *plan;
    Loop batch;
    Runs runs;
    // An axis may be cut into `parts`, each a pattern long but the last.
    int64_t length, whole_length, parts;
    Offsets part_stride;
    int64_t scale, lowest;
    uint64_t highest;                  // of the offsets
    uint32_t offsets[LONGEST_PATTERN]; // from the `lowest`, in steps of `scale` bytes
} CopyPattern;

// For two arrays of one format. Returns the units of work, or 0 if the layouts allow no pattern.
int64_t pattern_make(CopyPattern *pattern, const CopyPlan *plan);
void pattern_block(void *pattern, Block block);
