// The fold loops in which rows enter partials in memory.
#pragma once

#include "cpu/loops/key_lines.h"
#include "cpu/loops/sum_chunks.h"

INLINE void start_all(Fold f, Partials all, int64_t count) {
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        store_partial(f, all, i, fold_start(f));
}

INLINE void join_all(Fold f, Partials to, Partials from, int64_t count) {
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        store_partial(f, to, i, fold_join(f, load_partial(f, to, i), load_partial(f, from, i)));
}

// Adds `n` rows to the same partials, so that these are loaded and stored once for all of them.
INLINE void add_rows(Fold f, Partials all, const char *const *rows, Step step, int n, int64_t first,
                     int64_t end) {
    INDEPENDENT
    for (int64_t c = first; c < end; c++) {
        UNROLLED
        for (int k = 0; k < n; k++)
            step.bits[k] = load_bits(dtype_size(f.dtype), rows[k], c);
        store_partial(f, all, c, fold_add(f, load_partial(f, all, c), &step, n));
    }
}

INLINE Step step_at(Fold f, const Entries *e, int64_t i, int n) {
    Step step = {{0}};
    UNROLLED
    for (int k = 0; k < n; k++) {
        step.weights[k] = f.weighted ? e->weights[i + k] : 0;
        step.places[k] = f.kind == FOLD_POSITION ? e->places[i + k] : 0;
    }
    return step;
}

INLINE void add_entries(Fold f, DType source, Partials all, const Entries *e, int64_t i, int n) {
    const char *rows[FOLD_STEP];
    UNROLLED
    for (int k = 0; k < n; k++)
        rows[k] = e->in + e->offsets[i + k];
    const int size = dtype_size(source);
    const Step step = step_at(f, e, i, n);
    all = partials_from(all, e->slots ? e->slots[i] : 0);
    // Prefetches are spread along wide rows, so that memory and arithmetic overlap.
    const int64_t part = e->uncached ? 512 / size : e->columns;
    for (int64_t first = 0; first < e->columns; first += part) {
        int64_t columns = least(part, e->columns - first);
        for (int64_t k = i; (e->ahead || e->reach) && k < i + n; k++)
            prefetch_beyond(e, k, first * size, columns * size);
        Partials some = partials_from(all, first);
        int64_t done =
            has_chunk_rules(f) && !f.counts ? sum_rows(f, source, some, rows, n, columns) : 0;
        add_rows(f, some, rows, step, n, done, columns);
        UNROLLED
        for (int k = 0; k < n; k++)
            rows[k] += columns * size;
    }
}

// Many rows as narrow as this stay in the nearest cache, and so may be read a column at a time.
enum { NARROW_ROW_BYTES = 512 };

INLINE void fold_rows_of(Fold f, DType source, Partials all, Entries e) {
    bool cached = !e.reach && !e.uncached && !e.ahead;
    if (has_chunk_rules(f) && !f.counts && !e.slots && cached &&
        e.columns * dtype_size(source) <= NARROW_ROW_BYTES) {
        const int64_t lanes = VECTOR_BYTES / dtype_size(f.dtype);
        int64_t c = 0;
        for (; c + lanes <= e.columns; c += lanes)
            sum_down_columns(f, source, all, &e, c, lanes);
        if (c < e.columns)
            sum_down_columns(f, source, all, &e, c, e.columns % lanes);
        return;
    }
    for (int64_t i = 0; i < e.count;) {
        if (i + FOLD_STEP <= e.count && (!e.slots || are_all_equal(e.slots + i, FOLD_STEP))) {
            add_entries(f, source, all, &e, i, FOLD_STEP);
            i += FOLD_STEP;
        } else {
            add_entries(f, source, all, &e, i++, 1);
        }
    }
}

INLINE void fold_rows(Fold f, Partials all, const Entries *e, const FoldPlan *plan) {
    for (int64_t k = 0; k < least(e->ahead, e->count); k++)
        prefetch_row(e->in, e->offsets[k], e->columns * dtype_size(f.dtype));
    if (keeps_keys(f.kind))
        fold_key_rows(f, all, e);
    else if (has_chunk_rules(f) && f.counts && !needs_counts(plan->finish))
        fold_rows_of(without_counts(f), f.dtype, all, *e);
    else
        fold_rows_of(f, f.dtype, all, *e);
}
