#pragma once

#include "core/index.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, SORT_THREADS = 256 };

// One pass of a stable radix sort. A warp takes a tile of `span` entries.
typedef struct {
    const char *ids;
    const int64_t *order; // NULL before the first pass
    char *sorted_ids;
    int64_t *sorted_order;
    DType dtype, sorted_dtype;
    int shift;
    int64_t count, size, span, tiles;
    int64_t *counts; // by digit and tile, and then the total of each digit
} SortArgs;

// From sorted ids to the offsets of a GroupPlan.
typedef struct {
    const char *ids;
    DType dtype;
    bool by_entry;
    int64_t count, size;
    int64_t *offsets;
} BoundsArgs;

typedef struct {
    const int64_t *offsets;
    int64_t count;
    int64_t *first, *last, *fall;
} OffsetsArgs;
