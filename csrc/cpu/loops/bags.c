#include "cpu/loops/bags.h"

#include "cpu/loops/halves.h"
#include "cpu/loops/key_chunks.h"
#include "cpu/loops/positions.h"

// A strip of columns fills up to MOST_CHUNKS registers. Columns are independent, so how a row is
// cut into strips changes no bit.
enum { MOST_CHUNKS = 8 };

typedef struct {
    Fold f;
    DType source;
    int chunks;
    bool loose;      // its elements are strided or byte-swapped
    int64_t lanes;   // in use in each chunk
    int64_t columns; // the last chunk may overlap the one before
} Strip;

INLINE int64_t first_column(Strip s, int64_t chunk) {
    return chunk == 0 || chunk < s.chunks - 1 ? chunk * s.lanes : s.columns - s.lanes;
}

// Lanes past the strip's last hold anything.
INLINE Chunk load_strided(Strip s, const char *row, int64_t stride) {
    const int size = dtype_size(s.source);
#ifdef __AVX512F__
    if (stride == INT64_C(2) * size) {
        int64_t bytes = (2 * s.lanes - 1) * size;
        __m512i low = (__m512i)load_chunk(size, row, bytes);
        __m512i high = size == 2 ? low
                                 : (__m512i)load_chunk(size, row + least(bytes, VECTOR_BYTES),
                                                       greatest(bytes - VECTOR_BYTES, 0));
        __m512i words = _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0);
        __m512i doubles = _mm512_set_epi64(14, 12, 10, 8, 6, 4, 2, 0);
        return (Chunk)(size == 2   ? _mm512_castsi256_si512(_mm512_cvtepi32_epi16(low))
                       : size == 4 ? _mm512_permutex2var_epi32(low, words, high)
                                   : _mm512_permutex2var_epi64(low, doubles, high));
    }
#elif defined(__AVX2__)
    // The second load ends with the last element, and so holds its own in the odd places.
    if (stride == 4 && size == 2 && s.lanes == FLOAT_LANES) {
        __m128i low = _mm_loadu_si128((const __m128i *)row) & _mm_set1_epi32(0xffff);
        __m128i high = _mm_srli_epi32(_mm_loadu_si128((const __m128i *)(row + 14)), 16);
        return (Chunk)_mm256_castsi128_si256(_mm_packus_epi32(low, high));
    }
    if (stride == INT64_C(2) * size && size >= 4 && s.lanes * size == VECTOR_BYTES) {
        __m256 low = (__m256)load_chunk(size, row, VECTOR_BYTES);
        __m256 high = (__m256)load_chunk(size, row + VECTOR_BYTES - size, VECTOR_BYTES);
        __m256 mixed = size == 4 ? _mm256_shuffle_ps(low, high, _MM_SHUFFLE(3, 1, 2, 0))
                                 : _mm256_shuffle_ps(low, high, _MM_SHUFFLE(3, 2, 1, 0));
        return (Chunk)_mm256_permute4x64_pd((__m256d)mixed, _MM_SHUFFLE(3, 1, 2, 0));
    }
#endif
    Chunk16 halves = {0};
    Chunk32 words = {0};
    Chunk64 doubles = {0};
    const int lanes = VECTOR_BYTES / dtype_size(s.f.dtype);
#pragma GCC unroll 16
    for (int k = 0; k < lanes; k++) {
        uint64_t bits = load_bits(size, row + least(k, s.lanes - 1) * stride, 0);
        if (size == 2)
            halves[k] = (int16_t)bits;
        else if (size == 4)
            words[k] = (int32_t)bits;
        else
            doubles[k] = (int64_t)bits;
    }
    return size == 2 ? (Chunk)halves : size == 4 ? (Chunk)words : (Chunk)doubles;
}

INLINE Chunk swap_lanes(int size, Chunk lanes) {
    Chunk swapped;
#pragma GCC unroll 64
    for (int k = 0; k < VECTOR_BYTES; k++)
        swapped[k] = lanes[k ^ (size - 1)];
    return swapped;
}

INLINE Chunk load_lanes(Strip s, const Bags *b, const char *row, int64_t chunk) {
    const int size = dtype_size(s.source);

    Chunk lanes = s.loose && b->stride != size
                      ? load_strided(s, row + first_column(s, chunk) * b->stride, b->stride)
                      : load_chunk(size, row + first_column(s, chunk) * size, s.lanes * size);
    if (s.loose && b->format.swapped)
        lanes = swap_lanes(size, lanes);
    return size == 2 ? floats_of(s.source, lanes) : lanes;
}

// Each fold uses one of these. Were it cast at every step, gcc would keep it in two registers.
typedef struct {
    Chunk keys;
    FloatChunk floats;
    DoubleChunk doubles;
} Total;

INLINE Total total_of(Chunk lanes) { return (Total){lanes, (FloatChunk)lanes, (DoubleChunk)lanes}; }

INLINE Chunk lanes_of(Fold f, Total total) {
    return f.kind == FOLD_EXTREME ? total.keys
           : f.dtype == FLOAT64   ? (Chunk)total.doubles
                                  : (Chunk)total.floats;
}

INLINE Total add_lanes(Strip s, Total total, Chunk terms, Chunk weight) {
    const Fold f = s.f;
    if (f.kind == FOLD_EXTREME)
        total.keys = greater_keys(f, total.keys, terms ^ chunk_of(dtype_size(f.dtype), f.flip));
    else if (f.dtype == FLOAT64)
        total.doubles += f.weighted ? (DoubleChunk)terms * (DoubleChunk)weight : (DoubleChunk)terms;
    else if (f.weighted)
        total.floats += (FloatChunk)terms * (FloatChunk)weight;
    else if (s.source == FLOAT16 && s.chunks > 2) // the adders are busy converting
        total.floats = plus_floats(total.floats, (FloatChunk)terms);
    else
        total.floats += (FloatChunk)terms;
    return total;
}

INLINE void prefetch_strip(Strip s, const Bags *b, int64_t i) {
    const int64_t spacing = s.loose && s.chunks > 1 ? 2 : 1; // at most
    const int64_t bytes =
        spacing * s.chunks * VECTOR_BYTES / dtype_size(s.f.dtype) * dtype_size(s.source);
    const int64_t last_byte = s.columns * (s.loose ? b->stride : dtype_size(s.source)) - 1;
    int64_t next =
        b->prefetch == PREFETCH_LATER_ROWS
            ? b->rows[i + least(SPARE_POSITIONS, 4 * KIB / bytes)] * b->pitch
            : b->rows[i] * b->pitch + (b->prefetch == PREFETCH_STREAM ? STREAM_AHEAD : bytes);
    UNROLLED
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        prefetch(b->in, next + (at + CACHE_LINE < bytes / spacing ? at : least(at, last_byte)));
    prefetch(b->in, next + last_byte);
}

INLINE void fold_run(Strip s, const Bags *b, Chunk *totals, Chunk start, int64_t begin,
                     int64_t end) {
    const int size = dtype_size(s.f.dtype);
    Total running[MOST_CHUNKS];
    UNROLLED
    for (int k = 0; k < s.chunks; k++)
        running[k] = total_of(start);
    for (int64_t i = begin; i < end; i++) {
        if (b->prefetch)
            prefetch_strip(s, b, i);
        const char *row = b->in + b->rows[i] * b->pitch;
        Chunk weight = chunk_of(size, s.f.weighted ? load_bits(size, b->weights, i) : 0);
        UNROLLED
        for (int k = 0; k < s.chunks; k++)
            running[k] = add_lanes(s, running[k], load_lanes(s, b, row, k), weight);
    }
    UNROLLED
    for (int k = 0; k < s.chunks; k++)
        totals[k] = lanes_of(s.f, running[k]);
}

INLINE Chunk mean_of(Fold f, Chunk total, int64_t count) {
    return f.dtype == FLOAT64 ? (Chunk)((DoubleChunk)total / (double)count)
                              : (Chunk)((FloatChunk)total / (float)count);
}

INLINE Chunk load_target(Strip s, const char *out, int64_t chunk) {
    const int size = dtype_size(s.source);
    Chunk old = load_chunk(size, out + first_column(s, chunk) * size, s.lanes * size);
    return size == 2 ? floats_of(s.source, old) : old;
}

INLINE void store_results(Strip s, const Bags *b, char *out, int64_t chunk, Chunk results) {
    const int size = dtype_size(s.f.dtype);
    if (dtype_size(s.source) == 2 && b->narrows)
        store_chunk(2, out + first_column(s, chunk) * 2, s.lanes * 2, halves_of(s.source, results));
    else
        store_chunk(size, out + first_column(s, chunk) * size, s.lanes * size, results);
}

// The runs of a long float32 bag meet in float64.
INLINE void sum_long_bag(Strip s, const Bags *b, char *out, Chunk start, int64_t begin,
                         int64_t end) {
    Chunk totals[MOST_CHUNKS];
    WideChunk wide[MOST_CHUNKS];
#pragma GCC unroll 1
    for (int k = 0; k < s.chunks; k++)
        wide[k] = __builtin_convertvector((FloatChunk)(b->updates ? load_target(s, out, k) : start),
                                          WideChunk);
    for (int64_t first = begin; first < end; first += LONGEST_NARROW_RUN) {
        fold_run(s, b, totals, start, first, least(first + LONGEST_NARROW_RUN, end));
        UNROLLED
        for (int k = 0; k < s.chunks; k++)
            wide[k] += __builtin_convertvector((FloatChunk)totals[k], WideChunk);
    }
#pragma GCC unroll 1
    for (int64_t k = 0; k < s.chunks; k++)
        if (b->finishes) {
            WideChunk total = b->averages ? wide[k] / (double)(end - begin) : wide[k];
            store_results(
                s, b, out, k,
                canonical_lanes(FLOAT32, (Chunk) __builtin_convertvector(total, FloatChunk)));
        } else {
            for (int64_t at = 0; at < s.lanes * 8; at += VECTOR_BYTES)
                store_chunk(8, out + first_column(s, k) * 8 + at, s.lanes * 8 - at,
                            load_chunk(8, (const char *)&wide[k] + at, VECTOR_BYTES));
        }
}

INLINE void fold_strip(Strip s, Bags b) {
    const int size = dtype_size(s.f.dtype);
    const bool sums = s.f.kind == FOLD_SUM;
    const bool updates = sums && !s.f.weighted && b.updates;
    b.updates = updates;
    // As in result_of, a finished sum is never -0.
    const Chunk start = chunk_of(
        size, sums && b.finishes && !updates ? 0 : identity(sums ? OP_SUM : OP_MAX, s.f.dtype));
    for (int64_t bag = 0; bag < b.count; bag++) {
        int64_t begin = b.bounds[bag];
        int64_t end = b.bounds[bag + 1];
        if (updates && begin == end)
            continue;
        char *out = b.out + (updates && b.labels ? b.labels[bag] : bag) * b.out_pitch;
        if (sums && size == 4 &&
            __builtin_expect(end - begin > LONGEST_NARROW_RUN || !b.finishes, 0)) {
            sum_long_bag(s, &b, out, start, begin, end);
            continue;
        }
        Chunk totals[MOST_CHUNKS];
        fold_run(s, &b, totals, start, begin, end);
        if (updates) {
            UNROLLED
            for (int64_t k = 0; k < s.chunks; k++)
                totals[k] = lanes_of(
                    s.f, add_lanes(s, total_of(totals[k]), load_target(s, out, k), totals[k]));
        } else if (sums && b.finishes && b.averages) {
            UNROLLED
            for (int64_t k = 0; k < s.chunks; k++)
                totals[k] = mean_of(s.f, totals[k], end - begin);
        }
        const Chunk flip = chunk_of(size, b.finishes ? s.f.flip : 0);
        UNROLLED
        for (int64_t k = 0; k < s.chunks; k++)
            store_results(s, &b, out, k, canonical_lanes(s.f.dtype, totals[k] ^ flip));
    }
}

INLINE void fold_strips(FoldKind kind, bool weighted, DType source, uint64_t flip, Bags b) {
    Fold f = {kind, working_dtype(source), false, weighted, false, flip};
    const int64_t lanes = VECTOR_BYTES / dtype_size(f.dtype);
    const int64_t out_size =
        kind == FOLD_SUM && !b.finishes ? 8 : dtype_size(b.narrows ? source : f.dtype);
    bool loose = b.format.swapped || b.stride != b.format.size;
    bool close = lie_close(b.stride, b.format.size);
    for (int64_t left = b.columns; left > 0;) {
        int64_t columns = least(left, !loose                      ? MOST_CHUNKS * lanes
                                      : left > 3 * lanes && close ? 4 * lanes
                                                                  : lanes);
        if (loose && columns > lanes)
            fold_strip((Strip){f, source, 4, true, lanes, columns}, b);
        else if (loose)
            fold_strip((Strip){f, source, 1, true, columns, columns}, b);
        else if (columns < lanes)
            fold_strip((Strip){f, source, 1, false, columns % lanes, columns}, b);
        else if (columns <= lanes)
            fold_strip((Strip){f, source, 1, false, lanes, lanes}, b);
        else if (columns <= 2 * lanes)
            fold_strip((Strip){f, source, 2, false, lanes, columns}, b);
        else if (columns <= 3 * lanes)
            fold_strip((Strip){f, source, 3, false, lanes, columns}, b);
        else if (columns <= 4 * lanes)
            fold_strip((Strip){f, source, 4, false, lanes, columns}, b);
        else if (columns <= 5 * lanes)
            fold_strip((Strip){f, source, 5, false, lanes, columns}, b);
        else if (columns <= 6 * lanes)
            fold_strip((Strip){f, source, 6, false, lanes, columns}, b);
        else if (columns <= 7 * lanes)
            fold_strip((Strip){f, source, 7, false, lanes, columns}, b);
        else
            fold_strip((Strip){f, source, MOST_CHUNKS, false, lanes, columns}, b);
        left -= columns;
        b.in += left > 0 ? columns * b.stride : 0;
        b.out += left > 0 ? columns * out_size : 0;
    }
}

#define DEFINE(SOURCE)                                                                             \
    static void sum_##SOURCE(const Bags *b, uint64_t flip) {                                       \
        fold_strips(FOLD_SUM, false, SOURCE, 0, *b);                                               \
    }                                                                                              \
    static void weigh_##SOURCE(const Bags *b, uint64_t flip) {                                     \
        fold_strips(FOLD_SUM, true, SOURCE, 0, *b);                                                \
    }                                                                                              \
    static void compare_##SOURCE(const Bags *b, uint64_t flip) {                                   \
        fold_strips(FOLD_EXTREME, false, SOURCE, flip, *b);                                        \
    }
FOR_EACH_FLOAT(DEFINE)

static void fold(const Fold *f, const Bags *bags) {
#define LIST(SOURCE) {sum_##SOURCE, weigh_##SOURCE, compare_##SOURCE},
    static void (*const loops[][3])(const Bags *, uint64_t) = {FOR_EACH_FLOAT(LIST)};
    loops[bags->format.dtype - FLOAT16][f->kind == FOLD_EXTREME ? 2 : f->weighted](bags, f->flip);
}

const BagLoops THIS_ISA(bag_loops) = {fold};
