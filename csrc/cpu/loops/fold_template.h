// Instantiates the fold loops, each with a constant Fold. The file that includes this first defines
// KEEPS_KEYS, as keeps_keys is for all of its folds.
#pragma once

#include "cpu/loops/fold_few.h"
#include "cpu/loops/fold_lines.h"
#include "cpu/loops/sum_columns.h"

INLINE Fold constant_fold(FoldKind kind, DType dtype, bool skipna, bool weighted, uint64_t flip) {
    // A range of floats is never flipped, and knowing that saves an instruction.
    Fold f = {kind,     dtype, skipna,
              weighted, false, kind == FOLD_RANGE && is_float(dtype) ? 0 : flip};
    f.counts = counts_itself(f);
    return f;
}

// gcc copies a whole inline function for each fold before it meets the constants. Through these it
// first drops what no fold of this file reaches, which takes a third off the time to compile.
INLINE Fold listed(Fold f) {
    if (keeps_keys(f.kind) != KEEPS_KEYS || (KEEPS_KEYS && (f.weighted || f.counts)) ||
        f.dtype > FLOAT64 || f.dtype != working_dtype(f.dtype))
        __builtin_unreachable();
    return f;
}

INLINE void listed_rows(Fold f, Partials all, const Entries *entries, const FoldPlan *plan) {
    fold_rows(listed(f), all, entries, plan);
}

INLINE bool listed_items(Fold f, Partials all, const Entries *entries, uint64_t limit) {
    return fold_any_items(listed(f), all, entries, limit);
}

INLINE void listed_lines(Fold f, Partials all, const Lines *lines, const FoldPlan *plan) {
    fold_lines(listed(f), all, lines, plan);
}

INLINE void listed_few(Fold f, const FoldPlan *plan, const char *in, DType source,
                       const Axis *const *axes) {
    fold_few(listed(f), plan, in, source, axes);
}

INLINE void finish_all(Fold f, Finish finish, char *out, char *second, Partials all, int64_t count,
                       bool counted, double uniform, bool narrows) {
    const int64_t size = finished_size(f);
    f.counts = counted;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        Partial p = load_partial(f, all, i);
        p.count = counted ? p.count : uniform;
        uint64_t result = fold_finish(f, finish, p);
        store_bits(narrows ? 4 : size, out, i,
                   narrows ? float_bits((float)as_double(result)) : result);
        if (f.kind == FOLD_RANGE)
            store_bits(size, second, i, element_of_key(f, p.value));
    }
}

// A plain sum is spared the division that a mean needs.
INLINE void finish_as(Fold f, char *out, char *second, Partials all, int64_t count,
                      const FoldPlan *plan, bool narrows) {
    const Finish finish = plan->finish;
    if (!needs_counts(finish) && f.kind != FOLD_MOMENTS && !keeps_keys(f.kind))
        finish_all(f, (Finish){OP_SUM, finish.mode}, out, second, all, count, false, 0, narrows);
    else if (plan->fold.counts || f.counts)
        finish_all(f, finish, out, second, all, count, true, 0, narrows);
    else
        finish_all(f, finish, out, second, all, count, false, (double)plan->entries.count, narrows);
}

INLINE void finish_any(Fold f, char *out, char *second, Partials all, int64_t count,
                       const FoldPlan *plan) {
    if (finishes_narrow(f, plan))
        finish_as(f, out, second, all, count, plan, true);
    else
        finish_as(f, out, second, all, count, plan, false);
}

#define DEFINE_FOLD(name, ...)                                                                     \
    static void name##_start(Partials all, int64_t count) {                                        \
        start_all(constant_fold(__VA_ARGS__, 0), all, count);                                      \
    }                                                                                              \
    static void name##_rows(Partials all, const Entries *entries, const FoldPlan *plan) {          \
        listed_rows(constant_fold(__VA_ARGS__, plan->fold.flip), all, entries, plan);              \
    }                                                                                              \
    static bool name##_items(Partials all, const Entries *entries, uint64_t flip,                  \
                             uint64_t limit) {                                                     \
        return listed_items(constant_fold(__VA_ARGS__, flip), all, entries, limit);                \
    }                                                                                              \
    static void name##_lines(Partials all, const Lines *lines, const FoldPlan *plan) {             \
        listed_lines(constant_fold(__VA_ARGS__, plan->fold.flip), all, lines, plan);               \
    }                                                                                              \
    static void name##_join(Partials to, Partials from, int64_t count) {                           \
        join_all(constant_fold(__VA_ARGS__, 0), to, from, count);                                  \
    }                                                                                              \
    static void name##_finish(char *out, char *second, Partials all, int64_t count,                \
                              const FoldPlan *plan) {                                              \
        finish_any(constant_fold(__VA_ARGS__, plan->fold.flip), out, second, all, count, plan);    \
    }                                                                                              \
    static void name##_whole_columns(char *out, const Entries *entries, Operator op) {             \
        sum_whole_columns(constant_fold(__VA_ARGS__, 0), out, entries, op);                        \
    }                                                                                              \
    static void name##_few(const FoldPlan *plan, const char *in, DType source,                     \
                           const Axis *const axes[4]) {                                            \
        listed_few(constant_fold(__VA_ARGS__, plan->fold.flip), plan, in, source, axes);           \
    }                                                                                              \
    static void name##_one_line(const FoldPlan *plan, LineLoop *lines) {                           \
        fold_one_line(constant_fold(__VA_ARGS__, plan->fold.flip), plan, lines);                   \
    }
#define LIST_FOLD(name, ...)                                                                       \
    [FOLD_NUMBER(__VA_ARGS__)] = {name##_start,         name##_rows, name##_items,                 \
                                  name##_lines,         name##_join, name##_finish,                \
                                  name##_whole_columns, name##_few,  name##_one_line},

enum { KEEP_NAN, SKIP_NAN };
enum { PLAIN, WEIGHTED };
