// Gathers from a table so short that it fits a few registers, where one shuffle does a vector of
// items. Bytes are looked up as 16-bit lanes, since shuffling them needs a later extension.
#pragma once

#include "cpu/loops/chunk.h"
#include "cpu/loops/gather.h"
#include "cpu/loops/positions.h"

#ifdef __AVX512F__
enum { TABLE_CHUNKS = 16, LOOKUPS_AT_ONCE = 1024 };

INLINE int64_t lane_size(int64_t width) { return greatest(width, 2); }

// True if there are enough items in each line to repay loading its table.
INLINE bool suits_lookup(const GatherTile *tile) {
    if (tile->last >= TABLE_CHUNKS * VECTOR_BYTES / 2 || tile->width > 8 || !is_lined_up(tile) ||
        magnitude(tile->scale) < tile->width || tile->items.stride.of[IN] != 0)
        return false;
    int64_t size = (int64_t)tile->last + 1;
    int64_t items = tile->items.size;
    int64_t bytes = size * lane_size(tile->width);
    int64_t fewest = tile->scale != tile->width   ? 2 * size + 32
                     : tile->lines.stride.of[AUX] ? 24 + 3 * bytes / VECTOR_BYTES
                                                  : 3 + 3 * bytes / VECTOR_BYTES;
    return bytes <= (int64_t)TABLE_CHUNKS * VECTOR_BYTES && items >= fewest &&
           items * tile->lines.size >= 48;
}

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
        UNROLLED
        for (int64_t k = 0; k < chunks >> (level + 1); k++)
            found[k] = pick_by_bit(lane, picks, (VECTOR_BYTES / lane) << level, found[2 * k],
                                   found[2 * k + 1]);
    }
    Chunk items = (Chunk)found[0];
    return width == 1 ? (Chunk)_mm512_castsi256_si512(_mm512_cvtepi16_epi8((__m512i)items)) : items;
}

INLINE void look_up_line(int64_t width, int chunks, char *out, const char *in,
                         const __mmask64 *present, const char *lanes, int64_t count, bool stream) {
    const int64_t step = VECTOR_BYTES / lane_size(width);
    __m512i table[TABLE_CHUNKS] = {0};
#pragma GCC unroll 16
    for (int64_t k = 0; k < chunks; k++) {
        const char *part = in + k * step * width;
        table[k] = width == 1
                       ? _mm512_cvtepu8_epi16(_mm256_maskz_loadu_epi8((__mmask32)present[k], part))
                       : _mm512_maskz_loadu_epi8(present[k], part);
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

// Lines that share their indices take each stretch of them together.
INLINE int64_t look_up_tile(int64_t width, int chunks, const GatherTile *given, bool stream) {
    const GatherTile tile = *given;
    const int64_t *pitch = tile.lines.stride.of;
    const int64_t size = (int64_t)tile.last + 1;
    const int64_t step = VECTOR_BYTES / lane_size(width);
    const int64_t together = pitch[AUX]                          ? 1
                             : tile.items.size > LOOKUPS_AT_ONCE ? 16
                                                                 : tile.lines.size;
    _Alignas(CACHE_LINE) char lanes[LOOKUPS_AT_ONCE * 8];
    const int64_t lines_ahead = 1 + 32 / chunks;
    char packed[TABLE_CHUNKS * VECTOR_BYTES];
    __mmask64 present[TABLE_CHUNKS];
    for (int k = 0; k < chunks; k++)
        present[k] = _bzhi_u64(UINT64_MAX, (unsigned)(clamp(size - k * step, 0, step) * width));
    stream = stream && tile.lines.size == 1 && (intptr_t)tile.out % width == 0;
    for (int64_t top = 0; top < tile.lines.size; top += together)
        for (int64_t first = 0, count = 0; first < tile.items.size; first += count) {
            int64_t skew = stream ? ((intptr_t)tile.out + first * width) % CACHE_LINE : 0;
            count = least(LOOKUPS_AT_ONCE - skew / width, tile.items.size - first);
            // An index that another thread changes meanwhile still picks some lane of the table.
            if (!THIS_ISA(position_loops)
                     .resize(lanes, lane_size(width),
                             tile.indices + top * pitch[AUX] + first * tile.index_size,
                             tile.index_size, count, tile.last))
                return top * tile.items.size + (tile.lines.size == 1 ? first : 0);
            for (int64_t line = top; line < least(top + together, tile.lines.size); line++) {
                const char *in = tile.in + line * pitch[IN];
                // Masked loads do not set the hardware prefetching.
                for (int64_t at = 0; pitch[IN] && at < size * width; at += CACHE_LINE)
                    prefetch(in, lines_ahead * pitch[IN] + at);
                for (int64_t i = 0; tile.scale != width && i < size; i++)
                    store_bits(width, packed, i, load_bits(width, in + i * tile.scale, 0));
                look_up_line(width, chunks, tile.out + line * pitch[OUT] + first * width,
                             tile.scale == width ? in : packed, present, lanes, count,
                             stream && !skew);
            }
        }
    return tile.lines.size * tile.items.size;
}

INLINE int64_t look_up_width(int64_t width, const GatherTile *tile, bool stream) {
    int64_t bytes = ((int64_t)tile->last + 1) * lane_size(width);
    return bytes <= VECTOR_BYTES                ? look_up_tile(width, 1, tile, stream)
           : bytes <= INT64_C(2) * VECTOR_BYTES ? look_up_tile(width, 2, tile, stream)
           : bytes <= INT64_C(4) * VECTOR_BYTES ? look_up_tile(width, 4, tile, stream)
           : bytes <= INT64_C(8) * VECTOR_BYTES ? look_up_tile(width, 8, tile, stream)
                                                : look_up_tile(width, TABLE_CHUNKS, tile, stream);
}

static __attribute__((noinline)) int64_t look_up(const GatherTile *tile, bool stream) {
    int64_t done = WITH_SIZE(tile->width, look_up_width, tile, stream);
    if (stream)
        finish_streaming();
    return done;
}
#endif

// One shuffle of bytes does several lines. Returns how many it has done: the last few lack the
// 16 bytes that it reads and writes.
static int64_t shuffle_lines(const GatherTile *tile) {
#ifdef __AVX2__
    int64_t in_pitch = tile->lines.stride.of[IN];
    int64_t out_pitch = tile->lines.stride.of[OUT];
    int64_t together = 16 / greatest(in_pitch, out_pitch);
    char order[16] = {0};
    for (int64_t i = 0; i < tile->items.size; i++) {
        uint64_t index =
            load_once(tile->index_size, tile->indices + i * tile->items.stride.of[AUX], 0);
        int64_t offset = (int64_t)index * tile->scale;
        if (index > tile->last || offset < 0 || offset + tile->width > in_pitch)
            return 0;
        for (int64_t line = 0; line < together; line++)
            for (int64_t k = 0; k < tile->width; k++)
                order[line * out_pitch + i * tile->width + k] =
                    (char)(line * in_pitch + offset + k);
    }
    __m128i shuffle = _mm_loadu_si128((const __m128i *)order);
    char *out = tile->out;
    const char *in = tile->in;
    int64_t line = 0;
    for (int64_t end = tile->lines.size - 16; line < end; line += together)
        _mm_storeu_si128(
            (__m128i *)(out + line * out_pitch),
            _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)(in + line * in_pitch)), shuffle));
    return line;
#else
    return 0;
#endif
}
