// The fold loops in which single items, or narrow rows, each enter partials of their own slot.
#pragma once

#include "cpu/loops/fold_entries.h"

// Adds column `c` of entries [i, i + n), which are packed rows.
INLINE Partial add_column(Fold f, Partial p, const Entries *e, int64_t i, int n, int64_t columns,
                          int64_t c) {
    Step step = step_at(f, e, i, n);
    UNROLLED
    for (int k = 0; k < n; k++)
        step.bits[k] = load_bits(dtype_size(f.dtype), e->in, (i + k) * columns + c);
    return fold_add(f, p, &step, n);
}

INLINE Partial add_items(Fold f, Partial p, const Entries *e, int64_t i, int n) {
    return add_column(f, p, e, i, n, 1, 0);
}

INLINE bool key_loses(Fold f, uint64_t key, uint64_t best) {
    return f.dtype == FLOAT32   ? to_float(f.dtype, key) <= to_float(f.dtype, best)
           : f.dtype == FLOAT64 ? as_double(key) <= as_double(best)
                                : !key_beats(f, key, best);
}

// As greater_key, with a branch for NaN alone.
INLINE void raise_key(Fold f, char *best, uint64_t key) {
    if (__builtin_expect(to_double(f.dtype, key) != to_double(f.dtype, key), 0)) {
        STAY_SCALAR;
        store_bits(dtype_size(f.dtype), best, 0, key);
    } else {
        store_extreme(true, f.dtype, best, key, load_bits(dtype_size(f.dtype), best, 0));
    }
}

// As add_column, for the partial at `slot`.
INLINE void update_partial(Fold f, Partials all, int64_t slot, const Entries *e, int64_t i, int n,
                           int64_t columns, int64_t c) {
    if (n == 1 && f.kind == FOLD_EXTREME && is_float(f.dtype) && !f.skipna)
        raise_key(f, all.data + (all.first + slot) * dtype_size(f.dtype),
                  load_flipped(f.dtype, e->in, i * columns + c, f.flip));
    else
        store_partial(f, all, slot, add_column(f, load_partial(f, all, slot), e, i, n, columns, c));
}

INLINE bool add_item(Fold f, Partials all, const Entries *e, int64_t i, uint64_t limit,
                     bool crowded) {
    int64_t slot = (int64_t)load_once(8, (const char *)e->slots, i);
    if (__builtin_expect((uint64_t)slot >= limit, 0))
        return false;
    if (e->counts)
        e->counts[slot] += 1;
    if (!crowded || __builtin_expect(!key_loses(f, load_flipped(f.dtype, e->in, i, f.flip),
                                                load_partial(f, all, slot).value),
                                     0))
        update_partial(f, all, slot, e, i, 1, 1, 0);
    return true;
}

typedef double Pair __attribute__((vector_size(16), aligned(1)));

INLINE Pair load_pair(Fold f, const char *in, int64_t element) {
    const StoredFloat *floats = (const StoredFloat *)in + element;
    return f.dtype == FLOAT64 ? *(const Pair *)(in + 8 * element) : (Pair){floats[0], floats[1]};
}

// Entries [i, i + n), which have the same slot.
INLINE void add_narrow_rows(Fold f, Partials all, const Entries *e, int64_t columns, int64_t i,
                            int n) {
    const int64_t slot = e->slots[i] * columns;
    if (e->counts)
        e->counts[slot] += n;
    int64_t c = 0;
    for (; sums_in_pairs(f) && c + 2 <= columns; c += 2) {
        STAY_SCALAR;
        Pair terms = load_pair(f, e->in, i * columns + c);
        UNROLLED
        for (int k = 1; k < n; k++)
            terms += load_pair(f, e->in, (i + k) * columns + c);
        *(Pair *)(all.data + 8 * (all.first + slot + c)) += terms;
    }
    for (; c < columns; c++) {
        STAY_SCALAR;
        update_partial(f, all, slot + c, e, i, n, columns, c);
    }
}

INLINE void fold_narrow_rows(Fold f, Partials all, Entries e, int64_t columns) {
    enum { AHEAD = 24, RUN = 2 * FOLD_STEP };
    const int64_t row_bytes = columns * dtype_size(f.dtype);
    for (int64_t i = 0; i < e.count;) {
        const int64_t end = least(i + RUN, e.count);
        prefetch_stream(e.in, i * row_bytes + STREAM_AHEAD, RUN * row_bytes);
        if (end - i == RUN && are_all_equal(e.slots + i, RUN))
            for (; i < end; i += FOLD_STEP)
                add_narrow_rows(f, all, &e, columns, i, FOLD_STEP);
#pragma GCC unroll 1
        for (; i < end; i++) {
            if (e.uncached)
                prefetch(all.data, (all.first + e.slots[least(i + AHEAD, e.count - 1)] * columns) *
                                       field_size(f, FIELD_TOTAL));
            add_narrow_rows(f, all, &e, columns, i, 1);
        }
    }
}

INLINE void sum_few_columns(DType dtype, Partials all, Entries e) {
    const Fold f = {FOLD_SUM, dtype};
    e.columns == 2   ? fold_narrow_rows(f, all, e, 2)
    : e.columns == 3 ? fold_narrow_rows(f, all, e, 3)
                     : fold_narrow_rows(f, all, e, 4);
}

INLINE void skip_items(Fold f, Entries *e, int64_t count) {
    e->in += count * dtype_size(f.dtype);
    e->slots += count;
    e->places = f.kind == FOLD_POSITION ? e->places + count : NULL;
    e->weights = f.weighted ? e->weights + count : NULL;
}

// A run of one slot stays in registers: through memory, each update would wait for the last.
INLINE bool fold_items(Fold f, Partials all, Entries e, uint64_t limit, bool crowded) {
    enum { RUN = 4 * FOLD_STEP };
    const int64_t size = dtype_size(f.dtype);
    const int64_t *const end = e.slots + e.count;
    if (f.kind != FOLD_POSITION)
        all = (Partials){all.data + all.first * field_size(f, FIELD_TOTAL), all.pitch, 0};
    OPAQUE_POINTER(all.data);
    while (end - e.slots >= RUN) {
        prefetch_stream(e.in, STREAM_AHEAD, RUN * size);
        prefetch_stream(e.slots, STREAM_AHEAD, RUN * sizeof *e.slots);
        if (e.uncached && end - e.slots >= INT64_C(3) * RUN) {
#pragma GCC unroll 4
            for (int k = 2 * RUN; k < 3 * RUN; k++)
                prefetch_far(all.data, (int64_t)(((uint64_t)all.first + (uint64_t)e.slots[k]) *
                                                 field_size(f, FIELD_TOTAL)));
        }
        if (are_all_equal(e.slots, RUN)) {
            uint64_t slot = load_once(8, (const char *)e.slots, 0);
            if (slot >= limit)
                return false;
            Partial p = load_partial(f, all, (int64_t)slot);
            if (f.kind == FOLD_EXTREME)
                p = fold_join(f, p, fold_key_line(f, e.in, RUN, 0));
            else
                for (int64_t i = 0; i < RUN; i += FOLD_STEP)
                    p = add_items(f, p, &e, i, FOLD_STEP);
            store_partial(f, all, (int64_t)slot, p);
            if (e.counts)
                e.counts[slot] += RUN;
            skip_items(f, &e, RUN);
            continue;
        }
#pragma GCC unroll 1
        for (const int64_t *stop = e.slots + RUN; e.slots < stop; skip_items(f, &e, FOLD_STEP)) {
            UNROLLED
            for (int k = 0; k < FOLD_STEP; k++)
                if (!add_item(f, all, &e, k, limit, crowded))
                    return false;
        }
    }
    while (e.slots < end && add_item(f, all, &e, 0, limit, false))
        skip_items(f, &e, 1);
    return e.slots == end;
}

// The commonest folds get a loop that does not count.
INLINE bool fold_any_items(Fold f, Partials all, const Entries *entries, uint64_t limit) {
    Entries e = *entries;
    bool common = f.kind == FOLD_SUM || f.kind == FOLD_INTEGER_SUM || f.kind == FOLD_EXTREME;
    if (e.columns > 1) {
        if (!sums_in_pairs(f) || e.columns > 4)
            fold_narrow_rows(f, all, e, e.columns);
        else if (f.dtype == FLOAT32)
            sum_few_columns(FLOAT32, all, e);
        else
            sum_few_columns(FLOAT64, all, e);
        return true;
    }
    if (!common || f.weighted || e.counts)
        return fold_items(f, all, e, limit, false);
    e.counts = NULL;
    return f.kind == FOLD_EXTREME && e.crowded ? fold_items(f, all, e, limit, true)
                                               : fold_items(f, all, e, limit, false);
}
