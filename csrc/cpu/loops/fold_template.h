// Instantiates the fold loops, each with a constant Fold.
#pragma once

#include "cpu/loops/fold_few.h"
#include "cpu/loops/fold_lines.h"

INLINE Fold constant_fold(FoldKind kind, DType dtype, bool skipna, bool weighted, uint64_t flip) {
    // A range of floats is never flipped, and knowing that saves an instruction.
    Fold f = {kind,     dtype, skipna,
              weighted, false, kind == FOLD_RANGE && is_float(dtype) ? 0 : flip};
    f.counts = counts_itself(f);
    return f;
}

INLINE void finish_all(Fold f, Finish finish, char *out, char *second, Partials all, int64_t count,
                       bool counted, double uniform) {
    const int64_t size = finished_size(f);
    f.counts = counted;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        Partial p = load_partial(f, all, i);
        p.count = counted ? p.count : uniform;
        store_bits(size, out, i, fold_finish(f, finish, p));
        if (f.kind == FOLD_RANGE)
            store_bits(size, second, i, element_of_key(f, p.value));
    }
}

// A plain sum is spared the division that a mean needs.
INLINE void finish_any(Fold f, char *out, char *second, Partials all, int64_t count, bool counted,
                       Finish finish, double uniform) {
    if (!needs_counts(finish) && f.kind != FOLD_MOMENTS && !keeps_keys(f.kind))
        finish_all(f, (Finish){OP_SUM, finish.mode}, out, second, all, count, false, 0);
    else if (counted || f.counts)
        finish_all(f, finish, out, second, all, count, true, 0);
    else
        finish_all(f, finish, out, second, all, count, false, uniform);
}

#define DEFINE_FOLD(name, ...)                                                                     \
    static void name##_start(Partials all, int64_t count) {                                        \
        start_all(constant_fold(__VA_ARGS__, 0), all, count);                                      \
    }                                                                                              \
    static void name##_rows(Partials all, const Entries *entries, const FoldPlan *plan) {          \
        fold_rows(constant_fold(__VA_ARGS__, plan->fold.flip), all, entries, plan);                \
    }                                                                                              \
    static bool name##_items(Partials all, const Entries *entries, uint64_t flip,                  \
                             uint64_t limit) {                                                     \
        return fold_any_items(constant_fold(__VA_ARGS__, flip), all, entries, limit);              \
    }                                                                                              \
    static void name##_lines(Partials all, const Lines *lines, const FoldPlan *plan) {             \
        fold_lines(constant_fold(__VA_ARGS__, plan->fold.flip), all, lines, plan);                 \
    }                                                                                              \
    static void name##_join(Partials to, Partials from, int64_t count) {                           \
        join_all(constant_fold(__VA_ARGS__, 0), to, from, count);                                  \
    }                                                                                              \
    static void name##_finish(char *out, char *second, Partials all, int64_t count,                \
                              const Fold *fold, const Finish *finish, double uniform) {            \
        finish_any(constant_fold(__VA_ARGS__, fold->flip), out, second, all, count, fold->counts,  \
                   *finish, uniform);                                                              \
    }                                                                                              \
    static void name##_few(const FoldPlan *plan, const char *in, DType source,                     \
                           const Axis *const axes[4]) {                                            \
        fold_few(constant_fold(__VA_ARGS__, plan->fold.flip), plan, in, source, axes);             \
    }                                                                                              \
    static const FoldLoops name = {name##_start, name##_rows,   name##_items, name##_lines,        \
                                   name##_join,  name##_finish, name##_few};
#define LIST_FOLD(name, ...) [FOLD_NUMBER(__VA_ARGS__)] = &(name),

enum { KEEP_NAN, SKIP_NAN };
enum { PLAIN, WEIGHTED };
