// The rules of core/fold.h for keys, a chunk at a time, and the loop over rows of them.
#pragma once

#include "cpu/loops/chunk.h"
#include "cpu/loops/fold.h"

INLINE Chunk greater_keys(Fold f, Chunk best, Chunk keys) {
#ifdef __AVX512F__
    Chunk tested = f.skipna ? best : keys;
    if (f.dtype == FLOAT32)
        return (Chunk)_mm512_mask_max_ps((__m512)keys,
                                         _mm512_cmpord_ps_mask((__m512)tested, (__m512)tested),
                                         (__m512)keys, (__m512)best);
    if (f.dtype == FLOAT64)
        return (Chunk)_mm512_mask_max_pd((__m512d)keys,
                                         _mm512_cmpord_pd_mask((__m512d)tested, (__m512d)tested),
                                         (__m512d)keys, (__m512d)best);
#endif
    Chunk greater = greater_lanes(f.dtype, keys, best);
    return f.skipna ? select_lanes(nan_lanes(f.dtype, best), keys, greater)
                    : greater | nan_lanes(f.dtype, keys);
}

INLINE Chunk keys_beat(Fold f, Chunk keys, Chunk best) {
    if (!is_float(f.dtype))
        return lanes_above(f.dtype, keys, best);
    Chunk tested = f.skipna ? keys : best;
#ifdef __AVX512F__
    if (f.dtype == FLOAT32)
        return (Chunk)_mm512_movm_epi32(_mm512_mask_cmpnle_ps_mask(
            _mm512_cmpord_ps_mask((__m512)tested, (__m512)tested), (__m512)keys, (__m512)best));
    return (Chunk)_mm512_movm_epi64(_mm512_mask_cmpnle_pd_mask(
        _mm512_cmpord_pd_mask((__m512d)tested, (__m512d)tested), (__m512d)keys, (__m512d)best));
#else
    Chunk loses = f.dtype == FLOAT32 ? (Chunk)((FloatChunk)keys <= (FloatChunk)best)
                                     : (Chunk)((DoubleChunk)keys <= (DoubleChunk)best);
    return ~(loses | nan_lanes(f.dtype, tested));
#endif
}

INLINE Chunk load_keys(Fold f, const char *in, int64_t bytes) {
    Chunk bits = load_chunk(dtype_size(f.dtype), in, bytes);
    return (f.dtype == BOOL ? -(bits != 0) : bits) ^ chunk_of(dtype_size(f.dtype), f.flip);
}

// The greatest keys so far and, for a range, the greatest reversed keys.
typedef struct {
    Chunk best, other;
} Extremes;

INLINE Extremes extremes_of(Fold f, Chunk keys) {
    return (Extremes){keys, keys ^ chunk_of(dtype_size(f.dtype), reversal(f.dtype))};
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
        // Not by way of `wins`, for which the next row would have to wait.
        best = greater_keys(f, best, keys);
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
        e = join_extremes(f, e, extremes_of(f, load_keys(f, r->rows[k] + at, bytes)));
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
