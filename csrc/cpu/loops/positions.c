#include "cpu/loops/positions.h"

#include "cpu/loops/chunk.h"

// Up to WIDE_LANES indices, and zeros after them.
INLINE Chunk64 load_indices(DType dtype, const char *indices, int64_t count) {
    const int size = dtype_size(dtype);
    Chunk64 wide = {0};
#ifdef __AVX2__
    Chunk narrow = {0};
    if (__builtin_constant_p(count) && size < 4)
        narrow = (Chunk)(Chunk64){(int64_t)load_bits(least(8, count * size), indices, 0),
                                  count * size > 8 ? (int64_t)load_bits(8, indices, 1) : 0};
    else
        narrow = load_chunk(size, indices, count * size);
    __m128i low;
    memcpy(&low, &narrow, sizeof low);
#ifdef __AVX512F__
#define WIDEN(bits, from)                                                                          \
    (Chunk64)(is_signed(dtype) ? _mm512_cvtepi##bits##_epi64(from)                                 \
                               : _mm512_cvtepu##bits##_epi64(from))
    __m256i half = _mm512_castsi512_si256((__m512i)narrow);
#else
#define WIDEN(bits, from)                                                                          \
    (Chunk64)(is_signed(dtype) ? _mm256_cvtepi##bits##_epi64(from)                                 \
                               : _mm256_cvtepu##bits##_epi64(from))
    __m128i half = low;
#endif
    wide = size == 8   ? (Chunk64)narrow
           : size == 4 ? WIDEN(32, half)
           : size == 2 ? WIDEN(16, low)
                       : WIDEN(8, low);
    __asm__("" : "+v"(wide)); // never loaded again
#else
    for (int k = 0; k < WIDE_LANES && k < count; k++)
        wide[k] = to_integer(dtype, load_once(size, indices, k));
#endif
    return wide;
}

// A lane is negative if its index is outside [0, last].
INLINE Chunk64 fetch_some(DType dtype, int64_t *positions, const char *indices, int64_t count,
                          int64_t last) {
    Chunk64 some = load_indices(dtype, indices, count);
    store_chunk(8, (char *)positions, 8 * count, (Chunk)some);
    return some | (last - some);
}

INLINE bool fetch_all(DType dtype, int64_t *positions, const char *indices, int64_t count,
                      int64_t last) {
    const int64_t size = dtype_size(dtype);
    Chunk64 signs = {0};
    int64_t i = 0;
    for (const int64_t step = INT64_C(4) * WIDE_LANES; i + step <= count; i += step) {
        prefetch_stream(indices, i * size + STREAM_AHEAD, step * size);
        UNROLLED
        for (int64_t k = 0; k < step; k += WIDE_LANES)
            signs |=
                fetch_some(dtype, positions + i + k, indices + (i + k) * size, WIDE_LANES, last);
    }
    for (; i + WIDE_LANES <= count; i += WIDE_LANES)
        signs |= fetch_some(dtype, positions + i, indices + i * size, WIDE_LANES, last);
    if (i < count)
        signs |= fetch_some(dtype, positions + i, indices + i * size, count - i, last);
    return !set_bytes((Chunk)(signs < 0));
}

static bool fetch(int64_t *positions, const char *indices, DType dtype, int64_t count,
                  int64_t size) {
    switch (dtype) {
#define CASE(DTYPE)                                                                                \
    case DTYPE:                                                                                    \
        return fetch_all(DTYPE, positions, indices, count, size - 1);
        FOR_EACH_INTEGER(CASE)
#undef CASE
    default:
        return false;
    }
}

INLINE void resolve_all(Mode mode, int64_t *indices, int64_t count, IndexRule rule) {
    rule.mode = mode;
    for (int64_t i = 0; i < count; i++)
        indices[i] = resolve_index(rule, indices[i]);
}

INLINE bool all_within(const Stored64 *indices, int64_t count, int64_t low, int64_t high) {
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; i++)
        signs |= (indices[i] - (uint64_t)low) | ((uint64_t)high - indices[i]);
    return signs >> 63 == 0;
}

static int64_t resolve(int64_t *indices, int64_t count, IndexRule rule) {
    if (all_within((const Stored64 *)indices, count, 0, rule.size - 1))
        return count;
    // Within one length below zero, wrapping needs no division.
    if ((rule.mode == MODE_RAISE || rule.mode == MODE_WRAP) && rule.dtype != UINT64 &&
        all_within((const Stored64 *)indices, count, -rule.size, rule.size - 1))
        resolve_all(MODE_RAISE, indices, count, (IndexRule){MODE_RAISE, INT64, rule.size});
    else if (rule.mode == MODE_SKIP)
        resolve_all(MODE_SKIP, indices, count, rule);
    else if (rule.mode == MODE_CLIP)
        resolve_all(MODE_CLIP, indices, count, rule);
    else if (rule.mode == MODE_FIRST)
        resolve_all(MODE_FIRST, indices, count, rule);
    else
        for (int64_t i = 0; i < count; i++) {
            int64_t position = resolve_index(rule, indices[i]);
            if (position == NOWHERE)
                return i;
            indices[i] = position;
        }
    return count;
}

INLINE bool none_above(int64_t size, const char *indices, int64_t count, uint64_t last) {
    if (size == 8)
        return all_within((const Stored64 *)indices, count, 0, (int64_t)last);
    uint32_t highest = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t index = (uint32_t)load_bits(size, indices, i);
        highest = index > highest ? index : highest;
    }
    return highest <= last;
}

static bool within(const char *indices, int64_t size, int64_t count, uint64_t last) {
    enum { STEP = 1024 };
    int64_t at = 0;
    for (; count * size >= 256 * KIB && at + STEP <= count * size; at += STEP) {
        prefetch_stream(indices, at + STREAM_AHEAD, STEP);
        if (!WITH_SIZE(size, none_above, indices + at, STEP / size, last))
            return false;
    }
    return WITH_SIZE(size, none_above, indices + at, count - at / size, last);
}

INLINE bool resize_all(int64_t index_size, int64_t size, char *restrict out,
                       const char *restrict indices, int64_t count, uint64_t last) {
    uint64_t signs = 0;
    uint32_t highest = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t index = load_bits(index_size, indices, i);
        if (index_size == 8)
            signs |= index | (last - index);
        else
            highest = (uint32_t)index > highest ? (uint32_t)index : highest;
        store_bits(size, out, i, index);
    }
    return signs >> 63 == 0 && highest <= last;
}

INLINE bool resize_to(int64_t size, char *out, const char *indices, int64_t index_size,
                      int64_t count, uint64_t last) {
    return WITH_SIZE(index_size, resize_all, size, out, indices, count, last);
}

static bool resize(char *out, int64_t size, const char *indices, int64_t index_size, int64_t count,
                   uint64_t last) {
    const int64_t step = count * index_size >= 16 * KIB ? 256 : count;
    bool within = true;
    for (int64_t i = 0; i < count; i += step) {
        if (step < count)
            prefetch_stream(indices, i * index_size + STREAM_AHEAD, step * index_size);
        within &= WITH_SIZE(size, resize_to, out + i * size, indices + i * index_size, index_size,
                            least(step, count - i), last);
    }
    return within;
}

static bool lie_between(const char *indices, int64_t count, int64_t low, int64_t high) {
    prefetch_stream(indices, STREAM_AHEAD, 8 * count);
    return all_within((const Stored64 *)indices, count, low, high - 1);
}

static void series(int64_t *numbers, int64_t count, int64_t first, int64_t step) {
    for (int64_t i = 0; i < count; i++, first += step)
        numbers[i] = first;
}

static void scale(int64_t *restrict numbers, int64_t count, int64_t factor,
                  const int64_t *restrict terms) {
    for (int64_t i = 0; terms && i < count; i++)
        numbers[i] = numbers[i] * factor + terms[i];
    for (int64_t i = 0; !terms && i < count; i++)
        numbers[i] *= factor;
}

static void deal(int64_t *numbers, int64_t count, int64_t number, int64_t first, int64_t ways) {
    for (int64_t i = 0; i < count; i++) {
        int64_t dealt = -(int64_t)(numbers[i] == number);
        numbers[i] ^= dealt & (number ^ (first + (i & (ways - 1))));
    }
}

static void spread(int64_t *numbers, int64_t count, int64_t step, int64_t ways) {
    for (int64_t i = 0, term = 0; i < count; i++, term += step)
        numbers[i] += term & (step * ways - 1);
}

#ifdef __AVX2__
// Bit k is set if lane k, read as unsigned, is below `limit`.
INLINE unsigned lanes_below(Chunk64 lanes, int64_t limit) {
#ifdef __AVX512F__
    uint8_t below = _mm512_cmplt_epu64_mask((__m512i)lanes, _mm512_set1_epi64(limit));
    SETTLE_MASK(below);
    return below;
#else
    return (unsigned)_mm256_movemask_pd((__m256d)((lanes - limit) & ~lanes));
#endif
}

// Stores the wanted ones of WIDE_LANES numbers of 4 or 8 bytes side by side, and anything after.
INLINE void store_wanted(int64_t size, void *out, Chunk lanes, unsigned wanted) {
#ifdef __AVX512F__
    __m256i low = _mm512_castsi512_si256((__m512i)lanes);
    if (size == 8)
        _mm512_storeu_si512(
            out, _mm512_mask_compress_epi64((__m512i)lanes, (__mmask8)wanted, (__m512i)lanes));
    else
        _mm256_storeu_si256(out, _mm256_mask_compress_epi32(low, (__mmask8)wanted, low));
#else
    static const int32_t picks[16][4] = {
        {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
        {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
    static const int32_t pairs[16][8] = {{0},
                                         {0, 1},
                                         {2, 3},
                                         {0, 1, 2, 3},
                                         {4, 5},
                                         {0, 1, 4, 5},
                                         {2, 3, 4, 5},
                                         {0, 1, 2, 3, 4, 5},
                                         {6, 7},
                                         {0, 1, 6, 7},
                                         {2, 3, 6, 7},
                                         {0, 1, 2, 3, 6, 7},
                                         {4, 5, 6, 7},
                                         {0, 1, 4, 5, 6, 7},
                                         {2, 3, 4, 5, 6, 7},
                                         {0, 1, 2, 3, 4, 5, 6, 7}};
    if (size == 8)
        _mm256_storeu_si256(
            out, _mm256_permutevar8x32_epi32((__m256i)lanes,
                                             _mm256_loadu_si256((const __m256i *)pairs[wanted])));
    else
        _mm_storeu_ps(out, _mm_permutevar_ps(_mm256_castps256_ps128((__m256)lanes),
                                             _mm_loadu_si128((const __m128i *)picks[wanted])));
#endif
}

INLINE void compact(int64_t *list, int64_t kept, int64_t i, unsigned wanted) {
    store_wanted(8, list + kept, load_chunk(8, (const char *)(list + i), VECTOR_BYTES), wanted);
}
#endif

static int64_t keep_between(int64_t *positions, int64_t *from, int64_t *to, int64_t count,
                            int64_t low, int64_t high) {
    int64_t kept = 0;
    int64_t i = 0;
#ifdef __AVX2__
    for (; i + WIDE_LANES <= count; i += WIDE_LANES) {
        Chunk64 some = (Chunk64)load_chunk(8, (const char *)(positions + i), VECTOR_BYTES);
        unsigned wanted = lanes_below(some - low, high - low);
        compact(positions, kept, i, wanted);
        compact(from, kept, i, wanted);
        if (to)
            compact(to, kept, i, wanted);
        kept += __builtin_popcount(wanted);
    }
#endif
    for (; i < count; i++) {
        int64_t position = positions[kept] = positions[i];
        from[kept] = from[i];
        if (to)
            to[kept] = to[i];
        kept += (uint64_t)(position - low) < (uint64_t)(high - low);
    }
    return kept;
}

INLINE int64_t take_share_of(int64_t width, int64_t *positions, char *values, Share s) {
    int64_t kept = 0;
    int64_t i = 0;
#ifdef __AVX2__
    for (; width >= 4 && i + WIDE_LANES <= s.count; i += WIDE_LANES) {
        prefetch(s.indices, 8 * i + STREAM_AHEAD);
        prefetch(s.values, width * i + STREAM_AHEAD);
        Chunk64 indices = (Chunk64)load_chunk(8, s.indices + 8 * i, VECTOR_BYTES);
        __asm__("" : "+v"(indices)); // never loaded again
        if (lanes_below(indices, s.size) != (1U << WIDE_LANES) - 1)
            return NOWHERE;
        unsigned wanted = lanes_below(indices - s.low, s.high - s.low);
        store_wanted(8, positions + kept, (Chunk)indices, wanted);
        store_wanted(width, values + width * kept,
                     load_chunk(width, s.values + width * i, width * WIDE_LANES), wanted);
        kept += __builtin_popcount(wanted);
    }
#endif
    for (; i < s.count; i++) {
        uint64_t index = load_once(8, s.indices, i);
        if (index >= (uint64_t)s.size)
            return NOWHERE;
        positions[kept] = (int64_t)index;
        store_bits(width, values, kept, load_bits(width, s.values, i));
        kept += index - (uint64_t)s.low < (uint64_t)(s.high - s.low);
    }
    return kept;
}

static int64_t take_share(int64_t *positions, char *values, const Share *share) {
    return WITH_SIZE(share->width, take_share_of, positions, values, *share);
}

static int64_t tally(uint8_t *hits, const int64_t *positions, int64_t count, int shift) {
    const uint32_t factor = shift ? 0x9e3779b1 : 1;
    int32_t cells[512];
    int32_t missing = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t high = (uint32_t)(positions[i] >> 32);
        int32_t nowhere = (int32_t)high >> 31;
        cells[i] = (int32_t)(((uint32_t)positions[i] + high) * factor >> shift) | nowhere;
        missing -= nowhere;
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++)
        hits[cells[i]]++;
    return count - missing;
}

const PositionLoops THIS_ISA(position_loops) = {fetch,   within,       resize,     lie_between,
                                                resolve, series,       scale,      deal,
                                                spread,  keep_between, take_share, tally};
