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
    bool loose;                      // its elements are strided or byte-swapped
    int64_t lanes;                   // in use in each chunk
    int64_t columns;                 // the last chunk may overlap the one before
    bool narrow;                     // it fits half a vector
    int64_t rows_ahead, bytes_ahead; // of what is prefetched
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

// A whole vector would mostly reach into the next cache line, even if that part is masked.
INLINE Chunk load_half_chunk(int64_t size, const char *in, int64_t bytes) {
#ifdef __AVX512F__
    return (Chunk)_mm512_zextsi256_si512(
        _mm256_maskz_loadu_epi8((__mmask32)((UINT64_C(1) << bytes) - 1), in));
#else
    return load_chunk(size, in, bytes);
#endif
}

INLINE Chunk load_lanes(Strip s, const Bags *b, const char *row, int64_t chunk) {
    const int size = dtype_size(s.source);

    Chunk lanes = s.loose && b->stride != size
                      ? load_strided(s, row + first_column(s, chunk) * b->stride, b->stride)
                  : s.narrow
                      ? load_half_chunk(size, row, s.lanes * size)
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

INLINE int64_t widest_spacing(Strip s) { return s.loose && s.chunks > 1 ? 2 : 1; }

INLINE int64_t strip_bytes(Strip s) {
    return widest_spacing(s) * s.chunks * VECTOR_BYTES / dtype_size(s.f.dtype) *
           dtype_size(s.source);
}

INLINE void prefetch_strip(Strip s, const Bags *b, int64_t i) {
    const int64_t spacing = widest_spacing(s);
    const int64_t bytes = strip_bytes(s);
    const int64_t last_byte = s.columns * (s.loose ? b->stride : dtype_size(s.source)) - 1;
    int64_t next = b->rows[i + s.rows_ahead] * b->pitch + s.bytes_ahead;
    UNROLLED
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        prefetch(b->in,
                 next + (at == 0 || at + CACHE_LINE < bytes / spacing ? at : least(at, last_byte)));
    prefetch(b->in, next + last_byte);
    if (s.chunks > 1)
        prefetch(b->rows + i, 2 * KIB);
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
        uint64_t number = load_once(8, (const char *)b->rows, i);
        if (__builtin_expect(number > b->last_row, 0)) {
            *b->strayed = true;
            continue;
        }
        const char *row = b->in + (int64_t)number * b->pitch;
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
    DoubleChunk wide[MOST_CHUNKS][2];
#pragma GCC unroll 1
    for (int k = 0; k < s.chunks; k++)
        for (int h = 0; h < 2; h++)
            wide[k][h] = doubles_of(b->updates ? load_target(s, out, k) : start, h);
    for (int64_t first = begin; first < end; first += LONGEST_NARROW_RUN) {
        fold_run(s, b, totals, start, first, least(first + LONGEST_NARROW_RUN, end));
        UNROLLED
        for (int k = 0; k < s.chunks; k++) {
            wide[k][0] += doubles_of(totals[k], false);
            wide[k][1] += doubles_of(totals[k], true);
        }
    }
#pragma GCC unroll 1
    for (int64_t k = 0; k < s.chunks; k++)
        if (b->finishes) {
            for (int h = 0; b->averages && h < 2; h++)
                wide[k][h] /= (double)(end - begin);
            store_results(s, b, out, k,
                          canonical_lanes(FLOAT32, floats_of_doubles(wide[k][0], wide[k][1])));
        } else {
            for (int64_t at = 0; at < s.lanes * 8; at += VECTOR_BYTES)
                store_chunk(8, out + first_column(s, k) * 8 + at, s.lanes * 8 - at,
                            (Chunk)wide[k][at / VECTOR_BYTES]);
        }
}

INLINE void fold_short_bag(Strip s, const Bags *b, char *out, Chunk start, int64_t begin,
                           int64_t end) {
    Chunk totals[MOST_CHUNKS];
    fold_run(s, b, totals, start, begin, end);
    const Chunk flip = chunk_of(dtype_size(s.f.dtype), b->finishes ? s.f.flip : 0);
    if (__builtin_expect(b->updates, 0)) {
        // The last chunk may overlap the one before, so it is read before that is written.
        const Chunk last = load_target(s, out, s.chunks - 1);
        UNROLLED
        for (int64_t k = 0; k < s.chunks; k++) {
            Chunk old = k == s.chunks - 1 ? last : load_target(s, out, k);
            Chunk sum = lanes_of(s.f, add_lanes(s, total_of(totals[k]), old, totals[k]));
            store_results(s, b, out, k, canonical_lanes(s.f.dtype, sum));
        }
    } else if (__builtin_expect(b->averages, 0)) {
        UNROLLED
        for (int64_t k = 0; k < s.chunks; k++)
            store_results(s, b, out, k,
                          canonical_lanes(s.f.dtype, mean_of(s.f, totals[k], end - begin)));
    } else {
        UNROLLED
        for (int64_t k = 0; k < s.chunks; k++)
            store_results(s, b, out, k, canonical_lanes(s.f.dtype, totals[k] ^ flip));
    }
}

// Short bags follow one another in a loop of their own, which leaves it enough registers.
INLINE void fold_strip(Strip s, Bags b, const char *in, char *out) {
    b.in = in;
    b.out = out;
    const int size = dtype_size(s.f.dtype);
    const bool sums = s.f.kind == FOLD_SUM;
    b.updates &= sums && !s.f.weighted;
    b.averages &= sums && b.finishes;
    s.rows_ahead =
        b.prefetch == PREFETCH_LATER_ROWS ? least(SPARE_POSITIONS, 4 * KIB / strip_bytes(s)) : 0;
    s.bytes_ahead = b.prefetch == PREFETCH_STREAM ? STREAM_AHEAD
                    : s.rows_ahead                ? 0
                                                  : strip_bytes(s);
    // As in result_of, a finished sum is never -0.
    const Chunk start = chunk_of(
        size, sums && b.finishes && !b.updates ? 0 : identity(sums ? OP_SUM : OP_MAX, s.f.dtype));
    const int64_t longest = b.finishes ? LONGEST_NARROW_RUN : -1;
    for (int64_t bag = 0; bag < b.count; bag++) {
        for (; bag < b.count; bag++) {
            int64_t begin = b.bounds[bag];
            int64_t end = b.bounds[bag + 1];
            if (sums && size == 4 && __builtin_expect(end - begin > longest, 0))
                break;
            if (__builtin_expect(!b.updates, 1) || begin < end)
                fold_short_bag(s, &b, bag_output(&b, bag), start, begin, end);
        }
        if (bag < b.count)
            sum_long_bag(s, &b, bag_output(&b, bag), start, b.bounds[bag], b.bounds[bag + 1]);
    }
}

// Shapes from 1 on are that many whole chunks.
enum { PART_OF_A_CHUNK, ONE_LOOSE_CHUNK = MOST_CHUNKS + 1, FOUR_LOOSE_CHUNKS, SHAPES };
enum { SUM, WEIGHTED_SUM, EXTREME, USES };

INLINE Strip strip_of(int shape, int use, DType source, uint64_t flip, int64_t columns) {
    Fold f = {use == EXTREME ? FOLD_EXTREME : FOLD_SUM,
              working_dtype(source),
              false,
              use == WEIGHTED_SUM,
              false,
              use == EXTREME ? flip : 0};
    const int64_t lanes = VECTOR_BYTES / dtype_size(f.dtype);
    return shape == PART_OF_A_CHUNK   ? (Strip){f,
                                                source,
                                                1,
                                                false,
                                                columns & (lanes - 1),
                                                columns,
                                                VECTOR_BYTES == CACHE_LINE &&
                                                    columns * dtype_size(source) <= VECTOR_BYTES / 2}
           : shape == ONE_LOOSE_CHUNK ? (Strip){f, source, 1, true, columns, columns}
           : shape == FOUR_LOOSE_CHUNKS
               ? (Strip){f, source, 4, true, lanes, columns}
               : (Strip){f, source, shape, false, lanes, shape == 1 ? lanes : columns};
}

// clang-format off
#define FOR_EACH_SHAPE(X, ...) \
    X(0, __VA_ARGS__) X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) \
    X(5, __VA_ARGS__) X(6, __VA_ARGS__) X(7, __VA_ARGS__) X(8, __VA_ARGS__) X(9, __VA_ARGS__) \
    X(10, __VA_ARGS__)
#define FOR_EACH_STRIP(X, SOURCE) \
    FOR_EACH_SHAPE(X, SUM, SOURCE) FOR_EACH_SHAPE(X, WEIGHTED_SUM, SOURCE) \
    FOR_EACH_SHAPE(X, EXTREME, SOURCE)
// clang-format on

// Functions of their own: inside one large function these loops run short of registers.
#define DEFINE_STRIP(SHAPE, USE, SOURCE)                                                           \
    static void fold_##USE##_##SOURCE##_##SHAPE(const Bags *b, uint64_t flip, const char *in,      \
                                                char *out, int64_t columns) {                      \
        fold_strip(strip_of(SHAPE, USE, SOURCE, flip, columns), *b, in, out);                      \
    }
#define LIST_STRIP(SHAPE, USE, SOURCE)                                                             \
    [(SOURCE)-FLOAT16][USE][SHAPE] = fold_##USE##_##SOURCE##_##SHAPE,
#define DEFINE_STRIPS(SOURCE) FOR_EACH_STRIP(DEFINE_STRIP, SOURCE)
#define LIST_STRIPS(SOURCE) FOR_EACH_STRIP(LIST_STRIP, SOURCE)
FOR_EACH_FLOAT(DEFINE_STRIPS)

typedef void StripLoop(const Bags *b, uint64_t flip, const char *in, char *out, int64_t columns);

static void fold(const Fold *f, const Bags *b) {
    static StripLoop *const loops[][USES][SHAPES] = {FOR_EACH_FLOAT(LIST_STRIPS)};
    const int use = f->kind == FOLD_EXTREME ? EXTREME : f->weighted ? WEIGHTED_SUM : SUM;
    const int lane_bits = __builtin_ctz(VECTOR_BYTES) - __builtin_ctz(dtype_size(f->dtype));
    const int64_t lanes = INT64_C(1) << lane_bits;
    const int64_t widest = MOST_CHUNKS * lanes;
    const int64_t out_size = use != EXTREME && !b->finishes ? 8
                             : b->narrows                   ? b->format.size
                                                            : dtype_size(f->dtype);
    bool loose = b->format.swapped || b->stride != b->format.size;
    bool close = lie_close(b->stride, b->format.size);
    for (int64_t first = 0, columns = 0; first < b->columns; first += columns) {
        int64_t left = b->columns - first;
        // Evenly: a narrow last strip would cost nearly as much as a full one.
        int64_t even =
            left > 2 * widest || left <= widest ? widest : (left / 2 + lanes - 1) & -lanes;
        columns = least(left, !loose ? even : left > 3 * lanes && close ? 4 * lanes : lanes);
        int64_t shape = loose             ? ONE_LOOSE_CHUNK + (columns > lanes)
                        : columns < lanes ? PART_OF_A_CHUNK
                                          : (columns + lanes - 1) >> lane_bits;
        loops[b->format.dtype - FLOAT16][use][shape](b, f->flip, b->in + first * b->stride,
                                                     b->out + first * out_size, columns);
    }
}

const BagLoops THIS_ISA(bag_loops) = {fold};
