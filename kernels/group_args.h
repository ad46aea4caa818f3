#pragma once

#include "core/index.h"

// A block has a thread for each digit, and each thread holds so many bytes of ids.
enum { DIGIT_BITS = 8, SORT_THREADS = 1 << DIGIT_BITS, SORT_BYTES = 64 };

// Signed numbers. Only the ids that a sort starts from can be narrower than int32.
typedef struct {
    char *data;
    DType dtype;
} Positions;

// One pass of a stable radix sort, by `bits` bits of the ids from `shift` on.
typedef struct {
    Positions ids, order; // there is no order before the first pass
    Positions sorted_ids, sorted_order;
    int shift, bits;
    int64_t count, size, tiles;
    int64_t *counts; // by digit and tile, and then the total of each digit; NULL for one tile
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
