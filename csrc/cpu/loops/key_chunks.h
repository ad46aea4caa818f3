// The rules of core/fold.h for keys, a chunk at a time, and the fold loops that are built on them.
#pragma once

#include "cpu/loops/chunk.h"
#include "cpu/loops/fold.h"

INLINE Chunk greater_keys(Fold f, Chunk best, Chunk keys) {
    Chunk greater = greater_lanes(f.dtype, keys, best);
    return f.skipna ? select_lanes(nan_lanes(f.dtype, best), keys, greater)
                    : greater | nan_lanes(f.dtype, keys);
}

INLINE Chunk keys_beat(Fold f, Chunk keys, Chunk best) {
    Chunk nan_wins = f.skipna ? nan_lanes(f.dtype, best) & ~nan_lanes(f.dtype, keys)
                              : nan_lanes(f.dtype, keys) & ~nan_lanes(f.dtype, best);
    return lanes_above(f.dtype, keys, best) | nan_wins;
}

INLINE Chunk load_keys(Fold f, const char *in, int64_t bytes) {
    Chunk bits = load_chunk(dtype_size(f.dtype), in, bytes);
    return (f.dtype == BOOL ? -(bits != 0) : bits) ^ chunk_of(dtype_size(f.dtype), f.flip);
}

// The greatest keys so far and, for a range, the greatest reversed keys.
typedef struct {
    Chunk best, other;
} Extremes;

INLINE Extremes add_keys(Fold f, Extremes e, Chunk keys) {
    Chunk reversed = keys ^ chunk_of(dtype_size(f.dtype), reversal(f.dtype));
    return (Extremes){greater_keys(f, e.best, keys), greater_keys(f, e.other, reversed)};
}

INLINE Extremes join_extremes(Fold f, Extremes a, Extremes b) {
    return (Extremes){greater_keys(f, a.best, b.best), greater_keys(f, a.other, b.other)};
}

enum { KEY_ROWS = 8 };

// Rows that enter the same partials. If these are `fresh`, the first row wins whatever it holds.
typedef struct {
    const char *rows[KEY_ROWS];
    int64_t places[KEY_ROWS + 1]; // from 1
    int count;
    bool fresh;
    bool even; // the places rise in equal steps
} KeyRows;

// The winners' row numbers stay as narrow as the keys until there is something to record.
INLINE void locate_in_rows(Fold f, char *keys_at, uint64_t *places, const KeyRows *r, int64_t at,
                           int64_t bytes) {
    const int size = dtype_size(f.dtype);
    Chunk best = r->fresh ? load_keys(f, r->rows[0] + at, bytes) : load_chunk(size, keys_at, bytes);
    Chunk winners = chunk_of(size, r->fresh);
    Chunk number = {0};
    for (int k = 0; k < r->count; k++) {
        Chunk keys = load_keys(f, r->rows[k] + at, bytes);
        Chunk wins = keys_beat(f, keys, best);
        number += chunk_of(size, 1);
        best = select_lanes(wins, keys, best);
        winners = select_lanes(wins, number, winners);
    }
    if (!set_bytes(winners > 0))
        return;
    store_chunk(size, keys_at, bytes, best);
    if (r->even && bytes == VECTOR_BYTES) {
        const uint32_t step = (uint32_t)(r->places[r->count > 1 ? 2 : 1] - r->places[1]);
        const uint64_t before = (uint64_t)r->places[1] - step;
#pragma omp simd
        for (int lane = 0; lane < VECTOR_BYTES / size; lane++) {
            uint32_t row = (uint32_t)load_bits(size, &winners, lane);
            places[lane] = row ? before + (uint32_t)(row * step) : places[lane];
        }
        return;
    }
    for (int64_t lane = 0; lane < bytes / size; lane++) {
        uint64_t row = load_bits(size, &winners, lane);
        uint64_t kept = places[lane] & -(uint64_t)(row == 0);
        places[lane] = kept | (uint64_t)r->places[row];
    }
}

INLINE void add_key_rows(Fold f, Partials all, const KeyRows *r, int64_t at, int64_t bytes) {
    const int size = dtype_size(f.dtype);
    char *best = all.data + all.first * size + at;
    if (f.kind == FOLD_POSITION) {
        locate_in_rows(f, best, (uint64_t *)(all.data + all.pitch) + all.first + at / size, r, at,
                       bytes);
        return;
    }
    Extremes e = {load_chunk(size, best, bytes)};
    if (f.kind == FOLD_RANGE)
        e.other = load_chunk(size, best + all.pitch, bytes);
    for (int k = 0; k < r->count; k++)
        e = add_keys(f, e, load_keys(f, r->rows[k] + at, bytes));
    store_chunk(size, best, bytes, e.best);
    if (f.kind == FOLD_RANGE)
        store_chunk(size, best + all.pitch, bytes, e.other);
}

INLINE void fold_key_rows(Fold f, Partials all, const Entries *entries) {
    const Entries e = *entries;
    const int64_t bytes = e.columns * dtype_size(f.dtype);
    for (int64_t i = 0; i < e.count;) {
        int64_t slot = e.slots ? e.slots[i] : 0;
        Partials to = partials_from(all, slot);
        KeyRows r;
        r.fresh =
            f.kind == FOLD_POSITION && !f.skipna && partial_is_empty(f, load_partial(f, to, 0));
        r.places[0] = r.places[1] = r.count = 0;
        for (; r.count < KEY_ROWS && i < e.count && (!e.slots || e.slots[i] == slot); i++) {
            r.rows[r.count++] = e.in + e.offsets[i];
            r.places[r.count] = f.kind == FOLD_POSITION ? e.places[i] : 0;
            prefetch_beyond(&e, i, 0, bytes);
        }
        r.even = f.kind == FOLD_POSITION && r.places[r.count] - r.places[1] <= INT32_MAX;
        for (int k = 3; f.kind == FOLD_POSITION && k <= r.count; k++)
            r.even &= r.places[k] - r.places[k - 1] == r.places[2] - r.places[1];
        int64_t at = 0;
        for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
            add_key_rows(f, to, &r, at, VECTOR_BYTES);
        if (at < bytes)
            add_key_rows(f, to, &r, at, bytes % VECTOR_BYTES);
    }
}

// The offset of the first element that `key` does not beat. Another thread may have changed the
// line since the key was found, and then it is the last.
INLINE int64_t find_key(Fold f, const char *line, int64_t bytes, uint64_t key) {
    const int size = dtype_size(f.dtype);
    Chunk best = chunk_of(size, key);
    // Backwards through a short line, there is no exit to mispredict.
    if (bytes <= 512) {
        int64_t first = bytes - size;
        for (int64_t at = (bytes - 1) & -VECTOR_BYTES; at >= 0; at -= VECTOR_BYTES) {
            uint64_t found = set_bytes(~keys_beat(f, best, load_keys(f, line + at, bytes - at)));
            int64_t here = (at + __builtin_ctzll(found | UINT64_C(1) << 63)) | -(int64_t)!found;
            first = (int64_t)((uint64_t)here < (uint64_t)first ? here : first);
        }
        return first;
    }
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        uint64_t found = set_bytes(~keys_beat(f, best, load_keys(f, line + at, bytes - at)));
        if (found)
            return least(at + __builtin_ctzll(found), bytes - size);
    }
    return bytes - size;
}

INLINE Extremes lane_extremes(Fold f, const char *line, int64_t bytes) {
    enum { CHAINS = 4, STEP_BYTES = CHAINS * VECTOR_BYTES };
    const int size = dtype_size(f.dtype);
    Chunk lowest = chunk_of(size, lowest_key(f));
    Extremes e[CHAINS] = {{lowest, lowest}, {lowest, lowest}, {lowest, lowest}, {lowest, lowest}};
    int64_t at = 0;
    if (bytes >= STEP_BYTES) {
        for (; at + STEP_BYTES <= bytes; at += STEP_BYTES) {
            UNROLLED
            for (int64_t k = 0; k < CHAINS; k++) {
                if (k * VECTOR_BYTES % CACHE_LINE == 0)
                    prefetch(line, at + k * VECTOR_BYTES + STREAM_AHEAD);
                e[k] = add_keys(f, e[k], load_keys(f, line + at + k * VECTOR_BYTES, VECTOR_BYTES));
            }
        }
        e[0] = join_extremes(f, join_extremes(f, e[0], e[1]), join_extremes(f, e[2], e[3]));
    }
    // An extreme may see an element twice: the last chunk overlaps, or repeats the first element.
    if (bytes >= VECTOR_BYTES)
        for (; at < bytes; at += VECTOR_BYTES)
            e[0] = add_keys(f, e[0],
                            load_keys(f, line + least(at, bytes - VECTOR_BYTES), VECTOR_BYTES));
    else if (bytes > 0)
        e[0] = add_keys(f, e[0],
                        select_lanes(leading_bytes(bytes), load_keys(f, line, bytes),
                                     chunk_of(size, key_of(f, load_bits(size, line, 0)))));
    return e[0];
}

INLINE Chunk greatest_lane(Fold f, bool has_nans, Chunk keys) {
    UNROLLED
    for (int half = VECTOR_BYTES / 2; half >= dtype_size(f.dtype); half /= 2)
        keys = has_nans ? greater_keys(f, keys, lanes_down(keys, half))
                        : greater_lanes(f.dtype, keys, lanes_down(keys, half));
    return keys;
}

// Lanes meet in an order that follows the instruction set, and either zero may win a tie.
INLINE Partial join_lanes(Fold f, Extremes e) {
    const int size = dtype_size(f.dtype);
    if (is_float(f.dtype) && set_bytes(nan_lanes(f.dtype, e.best)))
        e = (Extremes){greatest_lane(f, true, e.best), greatest_lane(f, true, e.other)};
    else
        e = (Extremes){greatest_lane(f, false, e.best), greatest_lane(f, false, e.other)};
    return (Partial){load_bits(size, &e.best, 0), load_bits(size, &e.other, 0)};
}

// As in every other loop, the first zero wins.
INLINE uint64_t settle_zero(Fold f, const char *line, int64_t bytes, uint64_t key) {
    if (!is_float(f.dtype) || to_double(f.dtype, key) != 0)
        return key;
    return load_bits(dtype_size(f.dtype), line + find_key(f, line, bytes, key), 0) ^ f.flip;
}

// The first bool that is the better of the two values, or else the first of all.
INLINE Partial locate_truth(Fold f, const char *line, int64_t bytes, int64_t place) {
    uint64_t better = greater_key(f, key_of(f, 0), key_of(f, 1));
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        uint64_t found = set_bytes(load_keys(f, line + at, bytes - at) == chunk_of(1, better));
        if (found && at + __builtin_ctzll(found) < bytes)
            return (Partial){better, (uint64_t)(place + at + __builtin_ctzll(found))};
    }
    return bytes ? (Partial){better ^ 1, (uint64_t)place} : fold_start(f);
}

// Finds the stretch with the extreme at the speed of a maximum, then searches that stretch alone.
INLINE Partial locate_in_line(Fold f, const char *line, int64_t bytes, int64_t place) {
    const int64_t stretch = bytes > 32 * KIB ? 4 * KIB : KIB;
    const int size = dtype_size(f.dtype);
    const uint64_t unbeaten = sign_bit(f.dtype) - 1;
    Partial p = fold_start(f);
    int64_t start = 0;
    for (int64_t at = 0; at < bytes && p.value != unbeaten; at += stretch) {
        Extremes e = lane_extremes(f, line + at, least(stretch, bytes - at));
        if (set_bytes(keys_beat(f, e.best, chunk_of(size, p.value)))) {
            p.value = join_lanes(f, e).value;
            start = at;
        }
    }
    if (bytes > 0 && !(f.skipna && to_double(f.dtype, p.value) != to_double(f.dtype, p.value))) {
        start += find_key(f, line + start, bytes - start, p.value);
        p.other = (uint64_t)(place + start / dtype_size(f.dtype));
    }
    return p;
}

INLINE Partial fold_key_line(Fold f, const char *line, int64_t length, int64_t place) {
    int64_t bytes = length * dtype_size(f.dtype);
    if (f.kind == FOLD_POSITION)
        return f.dtype == BOOL ? locate_truth(f, line, bytes, place)
                               : locate_in_line(f, line, bytes, place);
    Partial p = join_lanes(f, lane_extremes(f, line, bytes));
    p.value = settle_zero(f, line, bytes, p.value);
    f.flip ^= reversal(f.dtype);
    p.other = f.kind == FOLD_RANGE ? settle_zero(f, line, bytes, p.other) : 0;
    return p;
}
