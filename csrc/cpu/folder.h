// What the drivers of reductions, segments and bins share: a plan with its typed loops, and the
// steps of a fold with staging and counting added.
#pragma once

#include <stdalign.h>

#include "cpu/drivers.h"
#include "cpu/flat.h"
#include "cpu/loops/exact.h"
#include "plan/fold.h"

// Partials that a block holds at once, and bytes that it stages at once.
enum { SLOTS = 2048, STAGE_BYTES = FOLD_STEP * SLOTS * 8 };

typedef struct {
    // The padding keeps the fields out of one another's cache sets.
    alignas(CACHE_LINE) uint64_t fields[FIELD_LIMIT][SLOTS + 40];
    alignas(CACHE_LINE) char elements[STAGE_BYTES];
} Workspace;

typedef struct {
    const FoldPlan *plan;
    const FoldLoops *loops;
    int64_t size;       // of an element of the fold's dtype
    bool casts_twice;   // staging needs more than one copy
    bool in_fold_dtype; // contiguous elements need no staging
    bool counts_here;   // the partials keep counts, and the loops leave them alone
} Folder;

INLINE Partials partials_of(Workspace *workspace) {
    return (Partials){(char *)workspace->fields, sizeof workspace->fields[0], 0};
}

INLINE const FoldLoops *fold_loops_for(const Fold *f) {
    bool keys = keeps_keys(f->kind);
    bool by_size = keys ? is_integer(f->dtype) : f->dtype == UINT64;
    DType dtype = by_size ? signed_of_size(dtype_size(f->dtype)) : f->dtype;
    return &(keys ? *LOOPS(key_folds)
                  : *LOOPS(arithmetic_folds))[FOLD_NUMBER(f->kind, dtype, f->skipna, f->weighted)];
}

INLINE bool needs_two_casts(const FoldPlan *plan) {
    return plan->partner || (plan->via != plan->in_format.dtype && plan->via != plan->fold.dtype);
}

INLINE bool has_half_loops(const FoldPlan *plan) {
    const Fold *f = &plan->fold;
    return (f->kind == FOLD_SUM || (f->kind == FOLD_PRODUCT && !f->skipna)) && !f->weighted &&
           plan->via == FLOAT16 && plan->in_format.dtype == FLOAT16;
}

// The loop that takes the lines of a plain reduction as they lie, if there is one.
INLINE LineLoop *exact_lines_for(const FoldPlan *plan) {
    const Fold *f = &plan->fold;
    if (plan->via == f->dtype || f->counts != f->skipna || plan->partner ||
        plan->via != plan->in_format.dtype ||
        innermost(&plan->entries)->stride.of[IN] != plan->in_format.size)
        return NULL;
    const ExactLoops *loops = LOOPS(exact_loops);
    if (f->kind == FOLD_EXTREME || f->kind == FOLD_RANGE)
        return is_float(plan->via) && !f->skipna && innermost(&plan->entries)->size >= 192
                   ? loops->half_extremes
                   : NULL;
    if (f->kind == FOLD_MOMENTS)
        return plan->via <= UINT16 ? loops->moments : NULL;
    if (f->kind == FOLD_COMPENSATED)
        return plan->via == INT64 || plan->via == UINT64 ? loops->wide_sums : NULL;
    return has_half_loops(plan) ? loops->half_lines : NULL;
}

// Swapped bytes are put in order in `buffer` first, so that they get the same result.
INLINE void fold_exactly(const FoldPlan *plan, LineLoop *exact, Partials all, Lines lines,
                         char *buffer) {
    if (plan->in_format.swapped) {
        int64_t size = plan->in_format.size;
        copy_tile(packed_run(buffer, plan->via), lines.length * size,
                  run_at(lines.in, size, plan->in_format), lines.pitch, lines.count, lines.length);
        lines.in = buffer;
        lines.pitch = lines.length * size;
    }
    exact(all, &lines, plan);
}

void folder_open(Folder *folder, const FoldPlan *plan);
Status folder_allocate(Call *call, const Folder *folder, int64_t count, Partials *partials);

// Packs a sheet of the input into `buffer` as the fold's dtype.
void folder_stage(const Folder *folder, char *buffer, Sheet sheet);
// Steps of `loop`, from the input at offset `at`: themselves if they are packed, else in `buffer`.
const char *folder_read(const Folder *folder, char *buffer, const Loop *loop, int64_t at,
                        int64_t first, int64_t count);

void folder_start(const Folder *folder, Partials all, int64_t count);
// The rows are in the input's format, with elements `stride` bytes apart.
void folder_rows(const Folder *folder, Partials all, const Entries *entries, int64_t stride,
                 char *buffer);
// These two take elements of the fold's dtype, and count in the first of a row's partials alone.
void folder_shared_rows(const Folder *folder, Partials all, const Entries *entries);
void folder_items(const Folder *folder, Partials all, Entries *entries);
// Then gives the others that count.
void folder_spread_counts(const Folder *folder, Partials all, int64_t rows, int64_t columns);
void folder_lines(const Folder *folder, Partials all, const Lines *lines);
// Sets the counts of a row of partials for each range of entries, unless the loops keep them.
void folder_count_ranges(const Folder *folder, Partials all, const int64_t *bounds, int64_t ranges,
                         int64_t columns);
void folder_join(const Folder *folder, Partials to, Partials from, int64_t count);
// Joins `copies` groups of `count` partials into the first, as a tree.
void folder_join_copies(const Folder *folder, Partials all, int64_t copies, int64_t count);
void folder_copy(const Folder *folder, Partials to, Partials from, int64_t count);

// Partial s * columns + c belongs to segment `segment + s` and step `column + c` of the kept loop.
typedef struct {
    int64_t segment, segments, column, columns;
} Results;

// Where results go in the output, a line for each segment. False if no one sheet holds them.
bool results_as_sheet(const FoldPlan *plan, Results results, Sheet *sheet);
void put_results(const FoldPlan *plan, Results r, const char *results, DType dtype);
// Finishes up to SLOTS partials and puts them in the output. `buffer` has STAGE_BYTES.
void folder_deliver(const Folder *folder, Partials all, Results results, char *buffer);
// The same straight from all the rows, if the plan takes_whole_columns. `buffer` has SLOTS results.
void folder_deliver_columns(const Folder *folder, const Entries *rows, Results results,
                            char *buffer);
