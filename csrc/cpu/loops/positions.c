#include "cpu/loops/positions.h"

#include "cpu/loops/chunk.h"

// The C library copies a few kilobytes with an instruction that is slow to start on some CPUs.
static void fetch(int64_t *positions, const char *indices, int64_t count) {
    const int64_t ahead = 4 * KIB;
    for (int64_t at = 0; at < 8 * count; at += VECTOR_BYTES) {
        prefetch(indices, at + ahead);
        store_chunk(8, (char *)positions + at, 8 * count - at,
                    load_chunk(8, indices + at, 8 * count - at));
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
    return WITH_SIZE(size, none_above, indices, count, last);
}

INLINE bool resize_all(int64_t index_size, int64_t size, char *restrict out,
                       const char *restrict indices, int64_t count, uint64_t last) {
    uint64_t highest = 0;
    uint32_t highest_short = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t index = load_bits(index_size, indices, i);
        if (index_size == 8)
            highest = index > highest ? index : highest;
        else
            highest_short = (uint32_t)index > highest_short ? (uint32_t)index : highest_short;
        store_bits(size, out, i, index);
    }
    return highest <= last && highest_short <= last;
}

INLINE bool resize_to(int64_t size, char *out, const char *indices, int64_t index_size,
                      int64_t count, uint64_t last) {
    return WITH_SIZE(index_size, resize_all, size, out, indices, count, last);
}

static bool resize(char *out, int64_t size, const char *indices, int64_t index_size, int64_t count,
                   uint64_t last) {
    return WITH_SIZE(size, resize_to, out, indices, index_size, count, last);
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

#ifdef __AVX512F__
INLINE void compact(int64_t *list, int64_t kept, int64_t i, __mmask8 wanted) {
    __m512i entries = _mm512_loadu_si512(list + i);
    _mm512_storeu_si512(list + kept, _mm512_mask_compress_epi64(entries, wanted, entries));
}
#endif

static int64_t keep_between(int64_t *positions, int64_t *from, int64_t *to, int64_t count,
                            int64_t low, int64_t high) {
    int64_t kept = 0;
    int64_t i = 0;
#ifdef __AVX512F__
    for (; i + 8 <= count; i += 8) {
        __m512i above = _mm512_sub_epi64(_mm512_loadu_si512(positions + i), _mm512_set1_epi64(low));
        __mmask8 wanted = _mm512_cmplt_epu64_mask(above, _mm512_set1_epi64(high - low));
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

const PositionLoops THIS_ISA(position_loops) = {fetch,  within, resize, resolve,
                                                series, scale,  deal,   keep_between};
