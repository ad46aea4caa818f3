// The plan of a fold. Kernels take it as it is, so it stands here and not in plan/.
#pragma once

#include "core/finish.h"
#include "core/index.h"
#include "core/loop.h"

// Segment s holds the entries order[offsets[s]], ..., order[offsets[s + 1] - 1], in rising order.
typedef struct {
    int64_t size;           // segments
    int64_t count;          // entries, of which some at the end may be in no segment
    const int64_t *offsets; // NULL for a plain reduction
    const int64_t *order;   // NULL if the entries are in order already
    const int64_t *labels;  // the output row of each segment; NULL if that is its number
} Grouping;

// One number for each entry.
typedef struct {
    const char *data;
    int64_t stride;
    Format format;
} PerEntry;

// For each step of `kept` and each segment, folds the segment's entries into one result.
typedef struct FoldPlan {
    Fold fold;
    Finish finish;
    char *out, *second; // the second takes the maxima of a range, at the offsets AUX
    Format out_format, second_format;
    const char *in;
    Format in_format;
    DType via;          // elements are cast to this, and then to the fold's dtype
    bool narrow_result; // it is float32 or narrower, and so are any weights
    int64_t partner;    // if not 0, an element is NaN where the number this many bytes on is
    Grouping grouping;
    PerEntry weights;
    // With a grouping, entry e reads step indices[e] of `entries`. Without one these are the
    // entries' segments, at the offsets AUX of `kept` and `entries`.
    PerEntry indices;
    IndexRule rule;
    Loop kept;    // sorted for reading
    Loop entries; // IN
    Loop rows;    // IN is where each segment's result goes in the output
} FoldPlan;

INLINE DType weight_dtype(Fold f) { return f.kind == FOLD_INTEGER_SUM ? INT64 : FLOAT64; }
