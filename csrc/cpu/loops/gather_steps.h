// The loops that gather an item at a time, for each way in which a tile can lie.
#pragma once

#include "cpu/loops/chunk.h"
#include "cpu/loops/gather.h"
#include "cpu/loops/move.h"

// Far enough ahead to cover a trip to memory.
enum { ITEMS_AHEAD = 128, BYTES_AHEAD = 8192 };
// Items that are copied between two looks at the hints.
enum { BATCH = 8 };

typedef struct {
    bool ahead, stream, hardware;
    int64_t in, aux; // from a step to the one that is fetched meanwhile
    int64_t sweep;   // bytes of a later line's source to fetch for each item
    int64_t out_bytes, index_bytes, lines_ahead; // of a strip
} Hints;

static const Hints NO_HINTS;

typedef struct {
    char *out;
    const char *in, *indices;
} Line;

INLINE Line line_at(const GatherTile *tile, int64_t line) {
    const int64_t *pitch = tile->lines.stride.of;
    return (Line){tile->out + line * pitch[OUT], tile->in + line * pitch[IN],
                  tile->indices + line * pitch[AUX]};
}

INLINE Line step_line(Line line, Offsets stride) {
    return (Line){line.out + stride.of[OUT], line.in + stride.of[IN],
                  line.indices + stride.of[AUX]};
}

// The hardware does not foresee the jump from one line of a strip to the next.
INLINE void prefetch_strip(Line line, Offsets pitch, Hints hints) {
    if (hints.out_bytes)
        prefetch_bytes(line.out, hints.lines_ahead * pitch.of[OUT], hints.out_bytes);
    if (hints.index_bytes)
        prefetch_bytes(line.indices, hints.lines_ahead * pitch.of[AUX], hints.index_bytes);
}

INLINE int64_t offset_ahead(int64_t index_size, int64_t scale, Line line, Hints hints, int64_t i) {
    return hints.in + (int64_t)load_bits(index_size, line.indices + hints.aux, i) * scale;
}

INLINE void copy_element(int64_t width, bool stream, char *to, const char *from) {
#ifdef __AVX2__
    if (stream && width == 4)
        _mm_stream_si32((int *)to, (int)load_bits(4, from, 0));
    else if (stream)
        _mm_stream_si64((long long *)to, (long long)load_bits(8, from, 0));
    else
#endif
        memcpy(to, from, (size_t)width);
}

INLINE bool gather_elements(int64_t width, int64_t index_size, int count, bool stream, Line line,
                            uint64_t last, int64_t first) {
#pragma GCC unroll 8
    for (int k = 0; k < count; k++) {
        uint64_t index = load_once(index_size, line.indices, first + k);
        if (__builtin_expect(index > last, 0))
            return false;
        copy_element(width, stream, line.out + (first + k) * width,
                     line.in + (int64_t)index * width);
    }
    return true;
}

#ifdef __AVX2__
// Elements of 4 or 8 bytes, and indices likewise.
INLINE bool gather_in_hardware(int64_t width, int64_t index_size, Line line, uint64_t last,
                               int64_t i) {
#ifdef __AVX512F__
    const void *indices = line.indices + i * index_size;
    __m512i index = index_size == 4 ? _mm512_cvtepu32_epi64(_mm256_loadu_si256(indices))
                                    : _mm512_loadu_si512(indices);
    __asm__("" : "+v"(index)); // never loaded again
    if (_mm512_cmpgt_epu64_mask(index, _mm512_set1_epi64((int64_t)last)))
        return false;
    void *out = line.out + i * width;
    if (width == 4)
        _mm256_storeu_si256(out, _mm512_i64gather_epi32(index, line.in, 4));
    else
        _mm512_storeu_si512(out, _mm512_i64gather_epi64(index, line.in, 8));
#else
    for (int64_t half = i; half < i + BATCH; half += BATCH / 2) {
        const void *indices = line.indices + half * index_size;
        __m256i index = index_size == 4 ? _mm256_cvtepu32_epi64(_mm_loadu_si128(indices))
                                        : _mm256_loadu_si256(indices);
        __asm__("" : "+x"(index)); // never loaded again
        __m256i sign = _mm256_set1_epi64x(INT64_MIN);
        if (_mm256_movemask_epi8(
                _mm256_cmpgt_epi64(index ^ sign, _mm256_set1_epi64x((int64_t)last) ^ sign)))
            return false;
        void *out = line.out + half * width;
        if (width == 4)
            _mm_storeu_si128(out, _mm256_i64gather_epi32((const int *)line.in, index, 4));
        else
            _mm256_storeu_si256(out, _mm256_i64gather_epi64((const long long *)line.in, index, 8));
    }
#endif
    return true;
}
#endif

INLINE bool gather_batch(int64_t width, int64_t index_size, Line line, uint64_t last, Hints hints,
                         int64_t i) {
#ifdef __AVX2__
    if ((width == 4 || width == 8) && index_size >= 4 && __builtin_expect(hints.hardware, 0))
        return gather_in_hardware(width, index_size, line, last, i);
    if ((width == 4 || width == 8) && hints.stream)
        return gather_elements(width, index_size, BATCH, true, line, last, i);
#endif
    return gather_elements(width, index_size, BATCH, false, line, last, i);
}

INLINE int64_t gather_packed(int64_t index_size, int64_t width, const GatherTile *tile,
                             const Hints *given) {
    const Hints hints = *given;
    const int64_t count = tile->items.size;
    const uint64_t last = tile->last;
    const Axis lines = tile->lines;
    Line line = line_at(tile, 0);
    for (int64_t number = 0; number < lines.size; number++, line = step_line(line, lines.stride)) {
        prefetch_strip(line, lines.stride, hints);
        int64_t i = 0;
        for (; i + BATCH <= count; i += BATCH) {
            if (hints.ahead) {
#pragma GCC unroll 8
                for (int k = 0; k < BATCH; k++)
                    prefetch_far(line.in, offset_ahead(index_size, width, line, hints, i + k));
            } else if (hints.sweep) {
                prefetch_far(line.in, hints.in + i * hints.sweep);
                prefetch_far(line.in, hints.in + (i + BATCH / 2) * hints.sweep);
            }
            if (hints.stream)
                prefetch(line.indices, i * index_size + STREAM_AHEAD);
            if (!gather_batch(width, index_size, line, last, hints, i))
                return number * count + i;
        }
#pragma GCC unroll 1
        for (; i < count; i++) {
            if (hints.ahead)
                prefetch_far(line.in, offset_ahead(index_size, width, line, hints, i));
            if (!gather_elements(width, index_size, 1, false, line, last, i))
                return number * count + i;
        }
    }
    return lines.size * count;
}

INLINE int64_t gather_packed_width(int64_t width, const GatherTile *tile, const Hints *hints) {
    return WITH_SIZE(tile->index_size, gather_packed, width, tile, hints);
}

INLINE void prefetch_item(int64_t word, int64_t width, const char *in, int64_t offset) {
    if (word < CACHE_LINE) {
        prefetch_far(in, offset);
        if (word > 8 || width != word)
            prefetch_far(in, offset + width - 1);
    } else {
        prefetch_row(in, offset, width);
    }
}

INLINE int64_t gather_strided(int64_t word, int64_t width, int64_t index_size,
                              const GatherTile *given, const Hints *given_hints) {
    const Hints hints = *given_hints;
    const GatherTile tile = *given;
    for (int64_t number = 0; number < tile.lines.size; number++) {
        Line line = line_at(&tile, number);
        prefetch_strip(line, tile.lines.stride, hints);
#pragma GCC unroll 2
        for (int64_t i = 0; i < tile.items.size; i++, line = step_line(line, tile.items.stride)) {
            if (hints.ahead)
                prefetch_item(word, width, line.in,
                              offset_ahead(index_size, tile.scale, line, hints, 0));
            uint64_t index = load_once(index_size, line.indices, 0);
            if (__builtin_expect(index > tile.last, 0))
                return number * tile.items.size + i;
            const char *from = line.in + (int64_t)index * tile.scale;
            if (word == CACHE_LINE && hints.stream)
                for (int64_t at = 0; at < width; at += VECTOR_BYTES)
                    stream_chunk(line.out + at, load_chunk(1, from + at, VECTOR_BYTES));
            else
                copy_item(word, width, line.out, from);
        }
    }
    return tile.lines.size * tile.items.size;
}

// As gather_packed, from a source in any strides.
INLINE int64_t gather_lined_up(int64_t index_size, int64_t width, const GatherTile *tile) {
    const int64_t count = tile->items.size;
    const int64_t scale = tile->scale;
    const int64_t step = tile->items.stride.of[IN];
    const uint64_t last = tile->last;
    const Axis lines = tile->lines;
    Line line = line_at(tile, 0);
    for (int64_t number = 0; number < lines.size; number++, line = step_line(line, lines.stride)) {
        const char *in = line.in;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++, in += step) {
            uint64_t index = load_once(index_size, line.indices, i);
            if (__builtin_expect(index > last, 0))
                return number * count + i;
            store_bits(width, line.out, i, load_bits(width, in + (int64_t)index * scale, 0));
        }
    }
    return lines.size * count;
}

INLINE int64_t gather_lined_up_width(int64_t width, const GatherTile *tile) {
    return WITH_SIZE(tile->index_size, gather_lined_up, width, tile);
}

// Each line has one index. A `size` of 0 leaves the items to the general copy.
INLINE int64_t gather_lines(int64_t size, const GatherTile *given, const Hints *given_hints) {
    const Hints hints = *given_hints;
    const GatherTile tile = *given;
    const int64_t *stride = tile.items.stride.of;
    const int64_t step = magnitude(stride[IN]);
    const int64_t together = hints.ahead && step && step < CACHE_LINE ? CACHE_LINE / step : 1;
    const int64_t fetched = least(tile.items.size, step < CACHE_LINE ? 16 * together : ITEMS_AHEAD);
    for (int64_t number = 0; number < tile.lines.size; number++) {
        Line line = line_at(&tile, number);
        prefetch_strip(line, tile.lines.stride, hints);
        if (hints.ahead) {
            int64_t first = offset_ahead(tile.index_size, tile.scale, line, hints, 0);
            for (int64_t i = 0; i < fetched - 1; i += together)
                prefetch_far(line.in, first + i * stride[IN]);
            prefetch_far(line.in, first + (fetched - 1) * stride[IN]);
        }
        uint64_t index = load_once(tile.index_size, line.indices, 0);
        if (index > tile.last)
            return number * tile.items.size;
        const char *from = line.in + (int64_t)index * tile.scale;
        if (size == 0) {
            THIS_ISA(move_loops)
                .copy(line.out, stride[OUT], from, stride[IN], tile.items.size, tile.width);
            continue;
        }
#pragma GCC unroll 4
        for (int64_t i = 0; i < tile.items.size; i++)
            memcpy(line.out + i * stride[OUT], from + i * stride[IN], (size_t)size);
    }
    return tile.lines.size * tile.items.size;
}

INLINE int64_t gather_short_rows(int64_t index_size, int64_t width, int count,
                                 const GatherTile *given, const Hints *given_hints) {
    const Hints hints = *given_hints;
    const GatherTile tile = *given;
    const int64_t stride = tile.items.stride.of[IN];
    Line line = line_at(&tile, 0);
#pragma GCC unroll 1
    for (int64_t left = tile.lines.size; left > 0; left--) {
        uint64_t index = load_once(index_size, line.indices, 0);
        if (__builtin_expect(index > tile.last, 0))
            return (tile.lines.size - left) * count;
        const char *from = line.in + (int64_t)index * tile.scale;
        uint64_t row[4] = {0};
        UNROLLED
        for (int k = 0; k < count; k++) {
            if (hints.ahead)
                prefetch_far(line.in,
                             offset_ahead(index_size, tile.scale, line, hints, 0) + k * stride);
            row[k * width / 8] |= load_bits(width, from + k * stride, 0) << k * width % 8 * 8;
        }
        UNROLLED
        for (int64_t at = 0; at < count * width; at += 8)
            memcpy(line.out + at, &row[at / 8], (size_t)least(count * width - at, 8));
        line = step_line(line, tile.lines.stride);
    }
    return tile.lines.size * count;
}

INLINE int64_t gather_short_rows_width(int64_t width, const GatherTile *tile, const Hints *hints) {
    const int64_t size = tile->index_size;
    return tile->items.size == 2   ? WITH_SIZE(size, gather_short_rows, width, 2, tile, hints)
           : tile->items.size == 3 ? WITH_SIZE(size, gather_short_rows, width, 3, tile, hints)
                                   : WITH_SIZE(size, gather_short_rows, width, 4, tile, hints);
}
