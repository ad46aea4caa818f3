// Gathers from a table so short that it fits a few registers, where one shuffle does a vector of
// items.
#pragma once

#include "cpu/loops/chunk.h"
#include "cpu/loops/gather.h"
#include "cpu/loops/positions.h"

#ifdef __AVX512F__
#include "cpu/loops/lookup_avx512.h"
#elif defined(__AVX2__)
#include "cpu/loops/lookup_avx2.h"
#endif

#ifdef __AVX2__
enum { LOOKUPS_AT_ONCE = 1024, TABLE_BYTES = TABLE_CHUNKS * TABLE_CHUNK_BYTES };

// True if there are enough items in each line to repay loading its table.
INLINE bool suits_lookup(const GatherTile *tile) {
    if (tile->last >= TABLE_BYTES || tile->width > 8 || !is_lined_up(tile) ||
        magnitude(tile->scale) < tile->width || tile->items.stride.of[IN] != 0)
        return false;
    int64_t size = (int64_t)tile->last + 1;
    int64_t items = tile->items.size;
    int64_t bytes = size * lane_size(tile->width);
    int64_t fewest = tile->scale != tile->width ? 2 * size + 32
                     : tile->lines.stride.of[AUX]
                         ? 1536 / VECTOR_BYTES + 3 * bytes / TABLE_CHUNK_BYTES
                         : 3 + 3 * bytes / TABLE_CHUNK_BYTES;
    return bytes <= most_chunks(tile->width) * TABLE_CHUNK_BYTES && items >= fewest &&
           items * tile->lines.size >= 48;
}

// Lines that share their indices take each stretch of them together.
INLINE int64_t look_up_tile(int64_t width, int chunks, const GatherTile *given, bool stream) {
    const GatherTile tile = *given;
    const int64_t *pitch = tile.lines.stride.of;
    const int64_t size = (int64_t)tile.last + 1;

    const int64_t together = pitch[AUX]                          ? 1
                             : tile.items.size > LOOKUPS_AT_ONCE ? 16
                                                                 : tile.lines.size;
    _Alignas(CACHE_LINE) char lanes[LOOKUPS_AT_ONCE * 8];
    const int64_t lines_ahead = 1 + 2 * KIB / TABLE_CHUNK_BYTES / chunks;
    char packed[TABLE_BYTES];
    TableShape shape;
    shape_table(&shape, width, chunks, size);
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
            prepare_picks(width, lanes, count);
            for (int64_t line = top; line < least(top + together, tile.lines.size); line++) {
                const char *in = tile.in + line * pitch[IN];
                // Masked loads do not set the hardware prefetching.
                for (int64_t at = 0; pitch[IN] && at < size * width; at += CACHE_LINE)
                    prefetch(in, lines_ahead * pitch[IN] + at);
                for (int64_t i = 0; tile.scale != width && i < size; i++)
                    store_bits(width, packed, i, load_bits(width, in + i * tile.scale, 0));
                look_up_line(width, chunks, tile.out + line * pitch[OUT] + first * width,
                             tile.scale == width ? in : packed, &shape, lanes, count,
                             stream && !skew);
            }
        }
    return tile.lines.size * tile.items.size;
}

INLINE int64_t look_up_width(int64_t width, const GatherTile *tile, bool stream) {
    int64_t chunks = ceil_div(((int64_t)tile->last + 1) * lane_size(width), TABLE_CHUNK_BYTES);
    const int64_t most = most_chunks(width);
    return chunks == 1                ? look_up_tile(width, 1, tile, stream)
           : chunks == 2 || most == 2 ? look_up_tile(width, 2, tile, stream)
           : chunks <= 4 || most == 4 ? look_up_tile(width, 4, tile, stream)
           : chunks <= 8 || most == 8 ? look_up_tile(width, 8, tile, stream)
                                      : look_up_tile(width, TABLE_CHUNKS, tile, stream);
}

static __attribute__((noinline)) int64_t look_up(const GatherTile *tile, bool stream) {
    int64_t done = WITH_SIZE(tile->width, look_up_width, tile, stream);
    if (stream)
        finish_streaming();
    return done;
}
#endif
