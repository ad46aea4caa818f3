// The typed loops of one fold. Elements are contiguous and of the fold's dtype.
#pragma once

#include "core/fold_plan.h"
#include "core/partials.h"
#include "cpu/isa.h"
#include "cpu/loops/vector.h"

// Entry i is the row at in + offsets[i], and enters the partials from slots[i] on.
typedef struct {
    const char *in;
    int64_t count, columns;
    const int64_t *offsets;
    const int64_t *slots; // NULL if all are 0
    const int64_t *places;
    const uint64_t *weights;
    int64_t ahead;  // rows to prefetch ahead
    bool crowded;   // most partials get many entries, so an extreme seldom changes
    int64_t reach;  // if not 0, each row prefetches the one that lies this many bytes on
    bool uncached;  // and all of it, where otherwise its start would do
    double *counts; // if not NULL, `items` adds 1 to these for each entry
} Entries;

INLINE void prefetch_beyond(const Entries *e, int64_t i, int64_t at, int64_t bytes) {
    if (e->reach)
        prefetch_stream(e->in, e->offsets[i] + at + e->reach, least(bytes, KIB));
    else if (e->ahead && i + e->ahead < e->count)
        prefetch_row(e->in, e->offsets[i + e->ahead], bytes);
}

// Line j starts at in + j * pitch, or covers elements [bounds[j], bounds[j + 1]) of `in`, if the
// element at `in` has the place `place`.
typedef struct {
    const char *in;
    int64_t count, pitch, length, place;
    const int64_t *bounds;
} Lines;

// Line j alone, for elements of `size` bytes.
INLINE Lines line_among(Lines l, int64_t j, int64_t size) {
    int64_t place = l.bounds ? l.bounds[j] : l.place;
    int64_t length = l.bounds ? l.bounds[j + 1] - place : l.length;
    return (Lines){l.in + j * l.pitch + (place - l.place) * size, 1, 0, length, place};
}

// Overwrites partial j with that of line j. Takes no weights.
typedef void LineLoop(Partials all, const Lines *lines, const FoldPlan *plan);
typedef void RowLoop(Partials all, const Entries *entries, const FoldPlan *plan);

// A whole plain reduction, an element at a time. It has two kept axes and two of entries.
typedef void FewLoop(const FoldPlan *plan, const char *in, DType source, const Axis *const axes[4]);
// A whole plain reduction to one result, of a line that `lines` takes as it lies.
typedef void OneLineLoop(const FoldPlan *plan, LineLoop *lines);

// Lines shorter than this hardly repay joining the lanes of a vector.
enum { SHORTEST_VECTOR_LINE = 32 };

// These leave the count field to the caller, unless the fold counts itself.
typedef struct {
    void (*start)(Partials all, int64_t count);
    RowLoop *rows;
    // As `rows` for a few columns, with the entries packed at `in` and slots that number whole rows
    // of partials. Counts in the first column alone. With one column it gives up, and returns
    // false, at a slot that is not below `limit`.
    bool (*items)(Partials all, const Entries *entries, uint64_t flip, uint64_t limit);
    LineLoop *lines;
    void (*join)(Partials to, Partials from, int64_t count);
    // The results have the `delivered_dtype`.
    void (*finish)(char *out, char *second, Partials all, int64_t count, const FoldPlan *plan);
    // As `start`, `rows` and `finish` together, if takes_whole_columns.
    void (*whole_columns)(char *out, const Entries *entries, Operator op);
    FewLoop *few;
    OneLineLoop *one_line;
} FoldLoops;

// True if `items` adds two columns at a time.
INLINE bool sums_in_pairs(Fold f) { return f.kind == FOLD_SUM && !f.skipna && !f.weighted; }

INLINE int finished_size(Fold f) {
    return field_size(f, f.kind == FOLD_POSITION ? FIELD_ERROR : FIELD_TOTAL);
}

// Float32 results of float32 elements are rounded as they are finished.
INLINE bool finishes_narrow(Fold f, const FoldPlan *plan) {
    return f.dtype == FLOAT32 && f.kind >= FOLD_SUM && plan->out_format.dtype == FLOAT32 &&
           plan->finish.mode == FINISH_WRITE;
}

INLINE DType delivered_dtype(const FoldPlan *plan) {
    return finishes_narrow(plan->fold, plan) ? FLOAT32 : plan->finish.dtype;
}

INLINE bool has_whole_columns(Fold f) {
    return !f.weighted && (f.kind == FOLD_PRODUCT || f.kind == FOLD_COMPENSATED ||
                           (f.kind == FOLD_SUM && f.dtype == FLOAT32));
}

enum { MOST_WHOLE_ROWS = 16 };

// The hardware follows only a few rows at once. The results have the fold's dtype.
INLINE bool takes_whole_columns(const FoldPlan *plan, int64_t columns) {
    const Fold f = plan->fold;
    const int64_t rows = plan->entries.count;
    return has_whole_columns(f) && columns >= CACHE_LINE / 4 && rows > 0 &&
           rows <= (f.dtype == FLOAT32 ? MOST_WHOLE_ROWS : MOST_WHOLE_ROWS / 2) &&
           delivered_dtype(plan) == f.dtype && plan->finish.mode == FINISH_WRITE &&
           !(f.skipna && plan->finish.op == OP_MEAN);
}

// Out of line, since few results need it.
void store_cast(char *out, DType to, DType from, uint64_t bits);

// Stores one finished result, whose dtype `from` has `size` bytes.
INLINE void store_result(char *out, DType to, DType from, int size, uint64_t bits) {
    if (to == from)
        store_bits(size, out, 0, bits);
    else if (size == 8 && from == FLOAT64 && to == FLOAT32)
        store_bits(4, out, 0, float_bits((float)as_double(bits)));
    else
        store_cast(out, to, from, bits);
}

// The dtypes that `few` takes besides the fold's own: common integers, for means and variances.
INLINE bool few_widens(Fold f, DType source) {
    bool spread = f.kind == FOLD_MOMENTS && f.dtype == FLOAT64;
    return !f.skipna && !f.weighted &&
           (source == INT64 ? spread || f.kind == FOLD_COMPENSATED : source == INT32 && spread);
}

#define FOLD_NUMBER(kind, dtype, skipna, weighted)                                                 \
    ((((skipna)*2 + (weighted)) * (FOLD_MOMENTS + 1) + (kind)) * (FLOAT64 + 1) + (dtype))
typedef FoldLoops FoldList[FOLD_NUMBER(FOLD_MOMENTS, FLOAT64, 1, 1) + 1];
DECLARE_LOOPS(FoldList, arithmetic_folds);
DECLARE_LOOPS(FoldList, key_folds);
