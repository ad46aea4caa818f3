// The steps of lookup.h with AVX-512. Bytes are looked up as 16-bit lanes, since shuffling them
// needs a later extension.
#pragma once

#include "cpu/loops/chunk.h"

enum { TABLE_CHUNKS = 16, TABLE_CHUNK_BYTES = VECTOR_BYTES };

INLINE int64_t lane_size(int64_t width) { return greatest(width, 2); }
INLINE int64_t most_chunks(int64_t width) { return TABLE_CHUNKS; }

typedef struct {
    __mmask64 present[TABLE_CHUNKS];
} TableShape;

INLINE void shape_table(TableShape *shape, int64_t width, int chunks, int64_t size) {
    const int64_t step = VECTOR_BYTES / lane_size(width);
    for (int k = 0; k < chunks; k++)
        shape->present[k] =
            _bzhi_u64(UINT64_MAX, (unsigned)(clamp(size - k * step, 0, step) * width));
}

INLINE void prepare_picks(int64_t width, const char *lanes, int64_t count) {}

INLINE __m512i pick_from_pair(int64_t lane, const __m512i *pair, __m512i picks) {
    return lane == 2   ? _mm512_permutex2var_epi16(pair[0], picks, pair[1])
           : lane == 4 ? _mm512_permutex2var_epi32(pair[0], picks, pair[1])
                       : _mm512_permutex2var_epi64(pair[0], picks, pair[1]);
}

INLINE __m512i pick_by_bit(int64_t lane, __m512i picks, int64_t bit, __m512i clear, __m512i set) {
    __m512i bits = (__m512i)chunk_of(lane, (uint64_t)bit);
    return lane == 2   ? _mm512_mask_mov_epi16(clear, _mm512_test_epi16_mask(picks, bits), set)
           : lane == 4 ? _mm512_mask_mov_epi32(clear, _mm512_test_epi32_mask(picks, bits), set)
                       : _mm512_mask_mov_epi64(clear, _mm512_test_epi64_mask(picks, bits), set);
}

INLINE Chunk pick_lanes(int64_t width, int chunks, const __m512i *table, const char *lanes) {
    const int64_t lane = lane_size(width);
    __m512i picks = _mm512_load_si512(lanes);
    __m512i found[TABLE_CHUNKS / 2];
    UNROLLED
    for (int64_t k = 0; 2 * k < chunks; k++)
        found[k] = pick_from_pair(lane, table + 2 * k, picks);
    UNROLLED
    for (int level = 1; level < 4; level++) {
        const int64_t pairs = chunks >> (level + 1);
        UNROLLED
        for (int64_t k = 0; k < pairs; k++)
            found[k] = pick_by_bit(lane, picks, (VECTOR_BYTES / lane) << level, found[2 * k],
                                   found[2 * k + 1]);
    }
    Chunk items = (Chunk)found[0];
    return width == 1 ? (Chunk)_mm512_castsi256_si512(_mm512_cvtepi16_epi8((__m512i)items)) : items;
}

INLINE void look_up_line(int64_t width, int chunks, char *out, const char *in,
                         const TableShape *shape, const char *lanes, int64_t count, bool stream) {
    const int64_t step = VECTOR_BYTES / lane_size(width);
    __m512i table[TABLE_CHUNKS] = {0};
#pragma GCC unroll 16
    for (int64_t k = 0; k < chunks; k++) {
        const char *part = in + k * step * width;
        table[k] =
            width == 1
                ? _mm512_cvtepu8_epi16(_mm256_maskz_loadu_epi8((__mmask32)shape->present[k], part))
                : _mm512_maskz_loadu_epi8(shape->present[k], part);
    }
    for (; count >= step; count -= step, out += step * width, lanes += VECTOR_BYTES) {
        Chunk items = pick_lanes(width, chunks, table, lanes);
        if (width > 1 && stream)
            stream_chunk(out, items);
        else
            memcpy(out, &items, (size_t)(step * width));
    }
    if (count)
        store_chunk(1, out, count * width % VECTOR_BYTES, pick_lanes(width, chunks, table, lanes));
}
