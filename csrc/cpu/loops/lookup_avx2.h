// The steps of lookup.h with AVX2, whose shuffle picks bytes from 16.
#pragma once

#include "cpu/loops/chunk.h"

enum { TABLE_CHUNKS = 8, TABLE_CHUNK_BYTES = 16 };

INLINE int64_t lane_size(int64_t width) { return width; }
// Each chunk costs about as much as copying two items one by one.
INLINE int64_t most_chunks(int64_t width) { return least(TABLE_CHUNKS, VECTOR_BYTES / 2 / width); }

// A chunk that would run past the table is loaded from further back, and then moved into place.
typedef struct {
    int64_t bytes, starts[TABLE_CHUNKS];
    Chunk moves[TABLE_CHUNKS];
} TableShape;

INLINE void shape_table(TableShape *shape, int64_t width, int chunks, int64_t size) {
    Chunk places;
    for (int k = 0; k < VECTOR_BYTES; k++)
        places[k] = (int8_t)(k % TABLE_CHUNK_BYTES);
    shape->bytes = size * width;
    for (int64_t k = 0; k < chunks; k++) {
        shape->starts[k] = clamp(shape->bytes - TABLE_CHUNK_BYTES, 0, k * TABLE_CHUNK_BYTES);
        shape->moves[k] = places + (int8_t)(k * TABLE_CHUNK_BYTES - shape->starts[k]);
    }
}

// Turns each index into the offsets of its item's bytes.
INLINE void prepare_picks(int64_t width, char *lanes, int64_t count) {
    Chunk firsts;
    Chunk within;
    for (int k = 0; k < VECTOR_BYTES; k++) {
        firsts[k] = (int8_t)(k % TABLE_CHUNK_BYTES / width * width);
        within[k] = (int8_t)(k % width);
    }
    for (int64_t at = 0; width > 1 && at < count * width; at += VECTOR_BYTES) {
        Chunk offsets = (Chunk)((Chunk16)load_chunk(1, lanes + at, VECTOR_BYTES) * (int16_t)width);
        store_chunk(1, lanes + at, VECTOR_BYTES,
                    INTRINSIC(shuffle_epi8, i, offsets, firsts) + within);
    }
}

// Each chunk holds how it differs from the one before, and adds nothing for an offset below it.
INLINE Chunk pick_bytes(int chunks, const Chunk *table, const char *lanes) {
    Chunk picks = load_chunk(1, lanes, VECTOR_BYTES);
    Chunk items = {0};
    UNROLLED
    for (int k = 0; k < chunks; k++, picks -= TABLE_CHUNK_BYTES)
        items ^= INTRINSIC(shuffle_epi8, i, table[k], picks);
    return items;
}

INLINE void look_up_line(int64_t width, int chunks, char *out, const char *in,
                         const TableShape *shape, const char *lanes, int64_t count, bool stream) {
    Chunk table[TABLE_CHUNKS];
    Chunk before = {0};
    UNROLLED
    for (int k = 0; k < chunks; k++) {
        Chunk part = chunks == 1 ? load_chunk(width, in, shape->bytes % VECTOR_BYTES)
                                 : load_chunk(1, in + shape->starts[k], TABLE_CHUNK_BYTES);
        part = (Chunk)_mm256_broadcastsi128_si256(_mm256_castsi256_si128((__m256i)part));
        part = 2 * k < chunks ? part : INTRINSIC(shuffle_epi8, i, part, shape->moves[k]);
        table[k] = part ^ before;
        before = part;
    }
    const int64_t bytes = count * width;
    if (bytes < VECTOR_BYTES) {
        store_chunk(width, out, bytes, pick_bytes(chunks, table, lanes));
        return;
    }
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        if (stream)
            stream_chunk(out + at, pick_bytes(chunks, table, lanes + at));
        else
            store_chunk(1, out + at, VECTOR_BYTES, pick_bytes(chunks, table, lanes + at));
    if (at < bytes)
        store_chunk(1, out + bytes - VECTOR_BYTES, VECTOR_BYTES,
                    pick_bytes(chunks, table, lanes + bytes - VECTOR_BYTES));
}
