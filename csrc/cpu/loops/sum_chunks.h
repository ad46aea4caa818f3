// The rules of core/fold.h for float sums and products, a chunk at a time.
#pragma once

#include "cpu/loops/fold.h"
#include "cpu/loops/halves.h"

INLINE bool has_chunk_rules(Fold f) {
    return f.kind >= FOLD_SUM && f.kind <= FOLD_COMPENSATED && !f.weighted;
}

INLINE Chunk neutral_lanes(Fold f, DType dtype) {
    return chunk_of(dtype_size(dtype), identity(f.kind == FOLD_PRODUCT ? OP_PROD : OP_SUM, dtype));
}

// a + b or a - b, for a `sign` of 1 or -1, on the units that `plus` uses.
INLINE DoubleChunk add_signed(DoubleChunk a, double sign, DoubleChunk b) {
    return multiply_add(b, (DoubleChunk){0} + sign, a);
}

typedef struct {
    DoubleChunk total, error;
} Sums;

// Conversions keep the adders busy, and so does half of a two-sum.
INLINE Sums add_terms(Fold f, Sums s, DoubleChunk terms) {
    if (f.kind == FOLD_PRODUCT)
        return (Sums){s.total * terms};
    if (f.kind == FOLD_SUM)
        return (Sums){f.dtype == FLOAT32 ? add_signed(s.total, 1, terms) : s.total + terms};
    DoubleChunk total = s.total + terms;
    DoubleChunk taken = total - s.total;
    DoubleChunk lost = add_signed(s.total, -1, add_signed(total, -1, taken));
    return (Sums){total, s.error + add_signed(lost, 1, add_signed(terms, -1, taken))};
}

INLINE Sums join_sums(Fold f, Sums a, Sums b) {
    a.error += b.error;
    return f.kind == FOLD_SUM ? (Sums){a.total + b.total} : add_terms(f, a, b.total);
}

INLINE Chunk without_nans(Fold f, Chunk terms) {
    const DType dtype = f.dtype;
    if (f.kind == FOLD_PRODUCT)
        return select_lanes(nan_lanes(dtype, terms), neutral_lanes(f, dtype), terms);
#ifdef __AVX512F__
    // A digit for each class of number: 8 gives +0 for both kinds of NaN, and 0 keeps the rest.
    const __m512i table = _mm512_set1_epi32(0x88);
    return dtype == FLOAT32 ? (Chunk)_mm512_fixupimm_ps((__m512)terms, (__m512)terms, table, 0)
                            : (Chunk)_mm512_fixupimm_pd((__m512d)terms, (__m512d)terms, table, 0);
#else
    return terms & ~nan_lanes(dtype, terms);
#endif
}

// WIDE_LANES of float32, or of float16 where the hardware converts it. Converting straight from
// memory saves a shuffle, and gcc would load a register first.
INLINE DoubleChunk load_doubles(DType source, const char *in) {
#ifdef __AVX512F__
    if (source == FLOAT16)
        return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)in)));
#elif defined(__AVX2__)
    if (source == FLOAT16)
        return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const __m128i *)in)));
#endif
#if defined(__AVX2__) && !defined(__SANITIZE_ADDRESS__)
    DoubleChunk doubles;
    __asm__("vcvtps2pd %1, %0" : "=v"(doubles) : "m"(*(const char(*)[VECTOR_BYTES / 2]) in));
    return doubles;
#else
    return doubles_of(load_chunk(4, in, VECTOR_BYTES / 2), false);
#endif
}

// What a chunk of the fold's dtype holds: one chunk of doubles, or two.
typedef struct {
    DoubleChunk of[2];
} Terms;

// Lanes from `count` on are neutral. If the fold counts, each NaN adds 1 to every 32 bits of its
// lane in `missing`.
INLINE Terms load_terms(Fold f, DType source, const char *in, int64_t count, Chunk32 *missing) {
    const int64_t size = dtype_size(f.dtype);
    const int64_t in_size = dtype_size(source);
    const bool whole = __builtin_constant_p(count) && count * size == VECTOR_BYTES;
    if (size == 4 && whole && !f.skipna)
        return (Terms){{load_doubles(source, in), load_doubles(source, in + WIDE_LANES * in_size)}};
    Chunk terms = load_chunk(in_size, in, count * in_size);
    terms = source == f.dtype ? terms : floats_of(source, terms);
    if (!whole)
        terms |= ~leading_bytes(count * size) & neutral_lanes(f, f.dtype);
    if (f.counts)
        *missing -= (Chunk32)nan_lanes(f.dtype, terms);
    terms = f.skipna ? without_nans(f, terms) : terms;
    return size == 4 ? (Terms){{doubles_of(terms, false), doubles_of(terms, true)}}
                     : (Terms){{(DoubleChunk)terms}};
}

INLINE Fold without_counts(Fold f) {
    f.counts = false;
    return f;
}

// These two move a field of up to WIDE_LANES partials, if the fold has it.
INLINE DoubleChunk load_lanes(Fold f, Partials all, int field, int64_t count) {
    if (!has_field(f, field))
        return (DoubleChunk){0};
    return (DoubleChunk)load_chunk(8, all.data + field * all.pitch + 8 * all.first, 8 * count);
}

INLINE void store_lanes(Fold f, Partials all, int field, int64_t count, DoubleChunk lanes) {
    if (has_field(f, field))
        store_chunk(8, all.data + field * all.pitch + 8 * all.first, 8 * count, (Chunk)lanes);
}

// The partials of up to a chunk of columns.
typedef struct {
    Sums of[2];
} Columns;

INLINE int64_t lanes_in_use(int64_t count, int64_t chunk) {
    return clamp(count - chunk * WIDE_LANES, 0, WIDE_LANES);
}

INLINE Columns load_columns(Fold f, Partials all, int64_t count) {
    Columns c = {0};
    const int64_t chunks = 8 / dtype_size(f.dtype);
    UNROLLED
    for (int64_t h = 0; h < chunks; h++) {
        const Partials some = partials_from(all, h * WIDE_LANES);
        c.of[h] = (Sums){load_lanes(f, some, FIELD_TOTAL, lanes_in_use(count, h)),
                         load_lanes(f, some, FIELD_ERROR, lanes_in_use(count, h))};
    }
    return c;
}

INLINE void store_columns(Fold f, Partials all, int64_t count, Columns c) {
    const int64_t chunks = 8 / dtype_size(f.dtype);
    UNROLLED
    for (int64_t h = 0; h < chunks; h++) {
        const Partials some = partials_from(all, h * WIDE_LANES);
        store_lanes(f, some, FIELD_TOTAL, lanes_in_use(count, h), c.of[h].total);
        store_lanes(f, some, FIELD_ERROR, lanes_in_use(count, h), c.of[h].error);
    }
}

// As add_rows, to the bit, for up to a chunk of columns from `first` on.
INLINE Columns add_to_columns(Fold f, DType source, Columns c, const char *const *rows, int n,
                              int64_t first, int64_t count) {
    Terms terms[FOLD_STEP];
    UNROLLED
    for (int k = 0; k < n; k++)
        terms[k] = load_terms(f, source, rows[k] + first * dtype_size(source), count, NULL);
    const int64_t chunks = 8 / dtype_size(f.dtype);
    UNROLLED
    for (int64_t h = 0; h < chunks; h++) {
        if (f.kind == FOLD_COMPENSATED || n < FOLD_STEP) {
            UNROLLED
            for (int k = 0; k < n; k++)
                c.of[h] = add_terms(f, c.of[h], terms[k].of[h]);
        } else {
            Sums pair = add_terms(f, (Sums){terms[0].of[h]}, terms[1].of[h]);
            Sums other = add_terms(f, (Sums){terms[2].of[h]}, terms[3].of[h]);
            c.of[h] = add_terms(f, c.of[h], add_terms(f, pair, other.total).total);
        }
    }
    return c;
}

INLINE void sum_columns(Fold f, DType source, Partials all, const char *const *rows, int n,
                        int64_t first, int64_t count) {
    all = partials_from(all, first);
    store_columns(f, all, count,
                  add_to_columns(f, source, load_columns(f, all, count), rows, n, first, count));
}

INLINE Columns add_all_rows(Fold f, DType source, Columns c, const Entries *e, int64_t first,
                            int64_t count) {
    int64_t i = 0;
    for (; i + FOLD_STEP <= e->count; i += FOLD_STEP) {
        const char *rows[FOLD_STEP];
        UNROLLED
        for (int k = 0; k < FOLD_STEP; k++)
            rows[k] = e->in + e->offsets[i + k];
        c = add_to_columns(f, source, c, rows, FOLD_STEP, first, count);
    }
    for (; i < e->count; i++)
        c = add_to_columns(f, source, c, &(const char *){e->in + e->offsets[i]}, 1, first, count);
    return c;
}

// As sum_columns for all the entries, with the partials in registers meanwhile.
INLINE void sum_down_columns(Fold f, DType source, Partials all, const Entries *e, int64_t first,
                             int64_t count) {
    all = partials_from(all, first);
    store_columns(f, all, count,
                  add_all_rows(f, source, load_columns(f, all, count), e, first, count));
}

// Returns how many columns it has done. The next rows would have to wait for a masked store, so
// the last few are left to add_rows, unless they need the hardware to convert them.
INLINE int64_t sum_rows(Fold f, DType source, Partials all, const char *const *rows, int n,
                        int64_t columns) {
    const int64_t lanes = VECTOR_BYTES / dtype_size(f.dtype);
    int64_t c = 0;
    for (; c + lanes <= columns; c += lanes)
        sum_columns(f, source, all, rows, n, c, lanes);
    if (source == f.dtype || c == columns)
        return c;
    sum_columns(f, source, all, rows, n, c, columns - c);
    return columns;
}
