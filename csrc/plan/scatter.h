// Plans for scattering in place, and for grouping entries by their ids.
#pragma once

#include "core/fold.h"
#include "plan/move.h"

// So few rows of a target stay in the cache, a long stretch of each at a time.
enum { FEW_TARGET_ROWS = 8 };

// The sums of so many terms fit a hash table in the cache.
enum { MOST_HASHED_TERMS = 65536 };

// A line with so few entries, and elements, has a total for each element instead.
enum { MOST_SHORT_ENTRIES = 512, LONGEST_SHORT_LINE = 4096 };

INLINE bool are_short_lines(int64_t entries, int64_t size) {
    return entries <= MOST_SHORT_ENTRIES && size <= LONGEST_SHORT_LINE;
}

// A scatter with its three arrays in one shape.
typedef struct {
    View target; // stays put along the entry axes
    View values, indices;
    uint64_t entry_axes; // along these, steps may hit the same element, so their order counts
    IndexRule rule;
    Loop rows; // IN is the offset in the target of each position
} Placement;

// Step s of `loop` combines the value at IN into OUT + locate(rows, the index at AUX).
typedef struct ScatterPlan {
    Operator op;
    char *out;
    const char *in, *indices;
    Format out_format, in_format, index_format;
    IndexRule rule;
    Loop loop, rows;
} ScatterPlan;

// A stable sort of `count` contiguous ids, each NOWHERE or below `size`, into a Grouping. With
// `labels` there is a segment for each entry, of which all but the first of each id are empty.
typedef struct GroupPlan {
    const char *ids;
    DType dtype;
    int64_t count, size;
    int64_t *offsets, *order, *labels;
} GroupPlan;

// What a check of segment offsets finds.
typedef struct OffsetsReport {
    int64_t first, last;
    int64_t fall; // an offset that is less than the one before, or 0
} OffsetsReport;

// How many terms a narrow float may take one by one, in its own dtype.
INLINE int terms_in_place(DType dtype) { return dtype == FLOAT32 ? LONGEST_NARROW_RUN : 1; }

// True if combining `entries` values that way is accurate enough.
INLINE bool is_accurate_in_place(Operator op, DType dtype, int64_t entries) {
    return !rounds(op, dtype) || dtype == FLOAT64 ||
           ((dtype == FLOAT32 || op == OP_SUM) && entries <= terms_in_place(dtype));
}

// `values` has the shape of target[indices].
void place_scatter(Placement *placement, const View *target, const View *indices,
                   const View *values, Indexing indexing);
int64_t count_entries(const Placement *placement);
void plan_scatter(ScatterPlan *plan, Operator op, const Placement *placement);
// True if the plan sets whole slices, each so many times that only its last value is worth reading.
bool is_overwritten(const ScatterPlan *plan);
// Leaves the units to the back end.
Work scatter_work(const ScatterPlan *plan);
// How many bits a sort of the ids must look at.
int id_bits(const GroupPlan *plan);
