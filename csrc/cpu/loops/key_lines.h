// Extremes and their positions along contiguous lines.
#pragma once

#include "cpu/loops/key_chunks.h"

// A bit for each of up to 64 elements, set where it has the key.
INLINE uint64_t match_keys(Fold f, bool is_nan, uint64_t key, const char *in, int64_t bytes) {
    const int size = dtype_size(f.dtype);
    const Chunk wanted = chunk_of(size, key ^ f.flip);
    uint64_t found = 0;
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        Chunk elements = load_chunk(size, in + at, bytes - at);
        uint64_t some = is_nan ? ~equal_bits(f.dtype, elements, elements) &
                                     UINT64_MAX >> (64 - VECTOR_BYTES / size)
                               : equal_bits(f.dtype, elements, wanted);
        found |= some << at / size;
    }
    return found;
}

INLINE int64_t find_first(Fold f, bool is_nan, const char *line, int64_t bytes, uint64_t key) {
    const int64_t size = dtype_size(f.dtype);
    const int64_t step = 64 * size;
    const uint64_t last_bit = UINT64_C(1) << 63;
    int64_t at = 0;
    // Through two steps or fewer, there is no exit to mispredict.
    for (; bytes - at > 2 * step; at += step) {
        uint64_t found = match_keys(f, is_nan, key, line + at, step);
        if (found)
            return at + size * __builtin_ctzll(found);
    }
    if (bytes < step)
        return least(size * __builtin_ctzll(match_keys(f, is_nan, key, line, bytes) | last_bit),
                     bytes - size);
    uint64_t early = match_keys(f, is_nan, key, line + at, step);
    uint64_t late = match_keys(f, is_nan, key, line + bytes - step, step);
    int64_t missed = -(int64_t)!early;
    return at + ((bytes - step - at) & missed) +
           size * __builtin_ctzll(early | (late & (uint64_t)missed) | last_bit);
}

// The offset of the first element with the line's greatest key. Another thread may have changed
// the line since the key was found, and then it is the last.
INLINE int64_t find_key(Fold f, const char *line, int64_t bytes, uint64_t key) {
    bool is_nan = is_float(f.dtype) && to_double(f.dtype, key) != to_double(f.dtype, key);
    return __builtin_expect(is_nan, 0) ? find_first(f, true, line, bytes, key)
                                       : find_first(f, false, line, bytes, key);
}

// Unless NaNs are skipped, they are noted apart, so that no comparison waits for that.
INLINE bool notes_nans(Fold f) { return is_float(f.dtype) && !f.skipna; }

INLINE Extremes raise_extremes(Fold f, Extremes a, Extremes b) {
    if (!notes_nans(f))
        return join_extremes(f, a, b);
    return (Extremes){greater_lanes(f.dtype, b.best, a.best),
                      greater_lanes(f.dtype, b.other, a.other)};
}

INLINE Extremes lane_extremes(Fold f, const char *line, int64_t bytes) {
    enum { CHAINS = 4, STEP_BYTES = CHAINS * VECTOR_BYTES };
    const int size = dtype_size(f.dtype);
    Chunk lowest = chunk_of(size, lowest_key(f));
    Extremes e[CHAINS] = {{lowest, lowest}, {lowest, lowest}, {lowest, lowest}, {lowest, lowest}};
    Chunk nans = {0};
    int64_t at = 0;
    if (bytes >= STEP_BYTES) {
        for (; at + STEP_BYTES <= bytes; at += STEP_BYTES) {
            Chunk keys[CHAINS];
            prefetch_stream(line, at + STREAM_AHEAD, STEP_BYTES);
            UNROLLED
            for (int64_t k = 0; k < CHAINS; k++)
                keys[k] = load_keys(f, line + at + k * VECTOR_BYTES, VECTOR_BYTES);
            // A range joins pairs first, or its chains would not fit 16 registers.
            UNROLLED
            for (int64_t k = 0; k < CHAINS; k += 1 + (f.kind == FOLD_RANGE)) {
                Extremes some = extremes_of(f, keys[k]);
                some = f.kind == FOLD_RANGE ? raise_extremes(f, some, extremes_of(f, keys[k + 1]))
                                            : some;
                e[k] = raise_extremes(f, e[k], some);
            }
            if (notes_nans(f))
                nans |= unordered_lanes(f.dtype, keys[0], keys[1]) |
                        unordered_lanes(f.dtype, keys[2], keys[3]);
        }
        e[0] = raise_extremes(f, raise_extremes(f, e[0], e[1]), raise_extremes(f, e[2], e[3]));
    }
    // An extreme may see an element twice: the last chunk overlaps, or repeats the first element.
    if (bytes >= VECTOR_BYTES)
        for (; at < bytes; at += VECTOR_BYTES) {
            Chunk keys = load_keys(f, line + least(at, bytes - VECTOR_BYTES), VECTOR_BYTES);
            e[0] = raise_extremes(f, e[0], extremes_of(f, keys));
            nans |= nan_lanes(f.dtype, keys);
        }
    else if (bytes > 0)
        return extremes_of(f, select_lanes(leading_bytes(bytes), load_keys(f, line, bytes),
                                           chunk_of(size, key_of(f, load_bits(size, line, 0)))));
    return notes_nans(f) ? (Extremes){e[0].best | nans, e[0].other | nans} : e[0];
}

INLINE Chunk greatest_lane(Fold f, bool has_nans, Chunk best) {
    const int levels = __builtin_ctz(VECTOR_BYTES / dtype_size(f.dtype));
    UNROLLED
    for (int level = 1; level <= levels; level++) {
        Chunk upper = lanes_down(best, VECTOR_BYTES >> level);
        best = has_nans ? greater_keys(f, best, upper) : greater_lanes(f.dtype, best, upper);
    }
    return best;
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
        if (at == 0 || set_bytes(keys_beat(f, e.best, chunk_of(size, p.value)))) {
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
