#include "cpu/loops/bags.h"

#include "cpu/loops/key_chunks.h"
#include "cpu/loops/positions.h"

// A strip of columns fills up to MOST_CHUNKS registers. Columns are independent, so how a row is
// cut into strips changes no bit.
enum { MOST_CHUNKS = 8 };

typedef struct {
    Fold f;
    DType source;
    int chunks;
    bool loose; // its elements are strided or byte-swapped
    int64_t lanes;
} Strip;

INLINE Chunk widen_halves(DType source, Chunk halves) {
#ifdef __AVX512F__
    __m256i low = _mm512_castsi512_si256((__m512i)halves);
    return source == FLOAT16 ? (Chunk)_mm512_cvtph_ps(low)
                             : (Chunk)((Chunk32)_mm512_cvtepu16_epi32(low) << 16);
#elif defined(__AVX2__)
    __m128i low = _mm256_castsi256_si128((__m256i)halves);
    return source == FLOAT16 ? (Chunk)_mm256_cvtph_ps(low)
                             : (Chunk)((Chunk32)_mm256_cvtepu16_epi32(low) << 16);
#else
    FloatChunk floats;
    for (int k = 0; k < VECTOR_BYTES / 4; k++)
        floats[k] = to_float(source, (uint16_t)((Chunk16)halves)[k]);
    return (Chunk)floats;
#endif
}

// Lanes past the strip's last repeat it.
INLINE Chunk load_strided(Strip s, const char *row, int64_t stride) {
    const int size = dtype_size(s.source);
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
    const int64_t full = (int64_t)VECTOR_BYTES / dtype_size(s.f.dtype) * size;
    Chunk lanes = s.loose && b->stride != size
                      ? load_strided(s, row, b->stride)
                      : load_chunk(size, row + chunk * full, s.lanes * size);
    if (s.loose && b->format.swapped)
        lanes = swap_lanes(size, lanes);
    return size == 2 ? widen_halves(s.source, lanes) : lanes;
}

INLINE Chunk add_lanes(Fold f, Chunk total, Chunk terms, Chunk weight) {
    if (f.kind == FOLD_EXTREME)
        return greater_keys(f, total, terms ^ chunk_of(dtype_size(f.dtype), f.flip));
    if (f.dtype == FLOAT64)
        return (Chunk)((DoubleChunk)total + (f.weighted ? (DoubleChunk)terms * (DoubleChunk)weight
                                                        : (DoubleChunk)terms));
    return (Chunk)((FloatChunk)total +
                   (f.weighted ? (FloatChunk)terms * (FloatChunk)weight : (FloatChunk)terms));
}

INLINE void fold_run(Strip s, const Bags *b, Chunk *totals, int64_t begin, int64_t end) {
    const int size = dtype_size(s.f.dtype);
    const int64_t bytes = (int64_t)s.chunks * VECTOR_BYTES / size * dtype_size(s.source);
    const int64_t ahead = least(SPARE_POSITIONS, 4 * KIB / bytes);
    UNROLLED
    for (int k = 0; k < s.chunks; k++)
        totals[k] = chunk_of(size, identity(s.f.kind == FOLD_SUM ? OP_SUM : OP_MAX, s.f.dtype));
    for (int64_t i = begin; i < end; i++) {
        if (b->prefetch) {
            int64_t next = b->rows[i + ahead] * b->pitch;
            UNROLLED
            for (int64_t at = 0; at < bytes; at += CACHE_LINE)
                prefetch(b->in, next + at);
            prefetch(b->in, next + bytes - 1);
        }
        const char *row = b->in + b->rows[i] * b->pitch;
        Chunk weight = chunk_of(size, s.f.weighted ? load_bits(size, b->weights, i) : 0);
        UNROLLED
        for (int k = 0; k < s.chunks; k++)
            totals[k] = add_lanes(s.f, totals[k], load_lanes(s, b, row, k), weight);
    }
}

// As result_of does, this turns the -0 of an empty sum into 0 and makes every NaN the same.
INLINE Chunk finish_lanes(Fold f, Chunk total, bool divides, int64_t count) {
    const int size = dtype_size(f.dtype);
    if (f.kind == FOLD_EXTREME)
        total ^= chunk_of(size, f.flip);
    else if (f.dtype == FLOAT64)
        total = (Chunk)((divides ? (DoubleChunk)total / (double)count : (DoubleChunk)total) + 0.0);
    else
        total = (Chunk)((divides ? (FloatChunk)total / (float)count : (FloatChunk)total) + 0.0F);
    return canonical_lanes(f.dtype, total);
}

// Runs of float32 terms meet in float64.
INLINE void sum_long_bag(Strip s, const Bags *b, char *out, int64_t begin, int64_t end) {
    Chunk totals[MOST_CHUNKS];
    WideChunk wide[MOST_CHUNKS];
    for (int k = 0; k < s.chunks; k++)
        wide[k] = -(WideChunk){0};
    for (int64_t first = begin; first < end; first += LONGEST_NARROW_RUN) {
        fold_run(s, b, totals, first, least(first + LONGEST_NARROW_RUN, end));
        UNROLLED
        for (int k = 0; k < s.chunks; k++)
            wide[k] += __builtin_convertvector((FloatChunk)totals[k], WideChunk);
    }
    for (int64_t k = 0; k < s.chunks; k++)
        if (b->finishes) {
            WideChunk total = b->averages ? wide[k] / (double)(end - begin) : wide[k];
            store_chunk(
                4, out + k * VECTOR_BYTES, s.lanes * 4,
                finish_lanes(s.f, (Chunk) __builtin_convertvector(total, FloatChunk), false, 0));
        } else {
            for (int64_t at = 0; at < s.lanes * 8; at += VECTOR_BYTES)
                store_chunk(8, out + 2 * k * VECTOR_BYTES + at, s.lanes * 8 - at,
                            load_chunk(8, (const char *)&wide[k] + at, VECTOR_BYTES));
        }
}

INLINE void fold_strip(Strip s, Bags b) {
    const int size = dtype_size(s.f.dtype);
    for (int64_t bag = 0; bag < b.count; bag++, b.out += b.out_pitch) {
        int64_t begin = b.bounds[bag];
        int64_t end = b.bounds[bag + 1];
        if (s.f.kind == FOLD_SUM && size == 4 &&
            (end - begin > LONGEST_NARROW_RUN || !b.finishes)) {
            sum_long_bag(s, &b, b.out, begin, end);
            continue;
        }
        Chunk totals[MOST_CHUNKS];
        fold_run(s, &b, totals, begin, end);
        UNROLLED
        for (int64_t k = 0; k < s.chunks; k++)
            store_chunk(size, b.out + k * VECTOR_BYTES, s.lanes * size,
                        b.finishes ? finish_lanes(s.f, totals[k], b.averages, end - begin)
                                   : totals[k]);
    }
}

INLINE void fold_strips(FoldKind kind, bool weighted, DType source, uint64_t flip, Bags b) {
    Fold f = {kind, working_dtype(source), false, weighted, false, flip};
    const int64_t lanes = VECTOR_BYTES / dtype_size(f.dtype);
    const int64_t out_size = kind == FOLD_SUM && !b.finishes ? 8 : dtype_size(f.dtype);
    bool loose = b.format.swapped || b.stride != b.format.size;
    for (int64_t left = b.columns; left > 0;) {
        int64_t chunks = loose ? 1 : floor_power_of_two(least(left / lanes, MOST_CHUNKS));
        if (loose)
            fold_strip((Strip){f, source, 1, true, least(left, lanes)}, b);
        else if (left < lanes)
            fold_strip((Strip){f, source, 1, false, left % lanes}, b);
        else if (chunks == 1)
            fold_strip((Strip){f, source, 1, false, lanes}, b);
        else if (chunks == 2)
            fold_strip((Strip){f, source, 2, false, lanes}, b);
        else if (chunks == 4)
            fold_strip((Strip){f, source, 4, false, lanes}, b);
        else
            fold_strip((Strip){f, source, MOST_CHUNKS, false, lanes}, b);
        left -= chunks * lanes;
        b.in += left > 0 ? chunks * lanes * b.stride : 0;
        b.out += left > 0 ? chunks * lanes * out_size : 0;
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
