// Gathers strided rows or slices that are few. Each is packed into the output once, and copied
// from there for the other lines that name it.
#pragma once

#include "cpu/loops/gather_steps.h"
#include "cpu/loops/positions.h"
#include "cpu/loops/update.h"
#include "cpu/stage.h"

// Stops at the first line whose row has not been packed.
INLINE int64_t copy_packed_rows(int64_t word, int64_t bytes, int64_t index_size,
                                const GatherTile *tile, const int32_t *packed, int64_t number) {
    const int64_t *pitch = tile->lines.stride.of;
    const int64_t out_pitch = pitch[OUT];
    const int64_t index_pitch = pitch[AUX];
    const uint64_t last = tile->last;
    const char *const rows = tile->out;
    Line line = line_at(tile, number);
    for (const int64_t end = tile->lines.size; number < end;
         number++, line.out += out_pitch, line.indices += index_pitch) {
        uint64_t index = load_once(index_size, line.indices, 0);
        if (__builtin_expect(index > last || !packed[index], 0))
            break;
        if (packed[index] - 1 != number)
            copy_item(word, bytes, line.out, rows + (packed[index] - 1) * out_pitch);
    }
    return number;
}

INLINE int64_t copy_packed_by(int64_t index_size, int64_t bytes, const GatherTile *tile,
                              const int32_t *packed, int64_t number) {
    return WITH_WORD(bytes, copy_packed_rows, index_size, tile, packed, number);
}

static void pack_slice(Line line, const Axis *parts, const Axis *items, int64_t width) {
    if (parts->size > 1 && parts->size * items->size >= 64) {
        const Format item = raw_bytes(width);
        copy_tile(run_at(line.out, items->stride.of[OUT], item), parts->stride.of[OUT],
                  run_at(line.in, items->stride.of[IN], item), parts->stride.of[IN], parts->size,
                  items->size);
        return;
    }
    const Axis *along = items->size >= least(parts->size, 16) ? items : parts;
    const Axis *across = along == parts ? items : parts;
    for (int64_t k = 0; k < across->size; k++, line = step_line(line, across->stride))
        THIS_ISA(move_loops)
            .copy(line.out, along->stride.of[OUT], line.in, along->stride.of[IN], along->size,
                  width);
}

// Notes a line for each row, up to the first bad index.
INLINE void claim_lines(int64_t index_size, const GatherTile *given, int32_t *packed) {
    const GatherTile tile = *given;
    const int64_t end = least(least(tile.lines.size, INT32_MAX), 8 * ((int64_t)tile.last + 1));
    for (int64_t number = 0; number < end; number++) {
        uint64_t index = load_once(index_size, line_at(&tile, number).indices, 0);
        if (index > tile.last)
            return;
        packed[index] = (int32_t)number + 1;
    }
}

// Rows that lie side by side are transposed a band at a time, and then go to their lines.
static void pack_bands(const GatherTile *tile, const int32_t *packed) {
    enum { MOST_ROWS = 256, SPAN_BYTES = 256 };
    _Alignas(CACHE_LINE) char buffer[16 * KIB];
    const int64_t width = tile->width;
    const int64_t step = tile->items.stride.of[IN];
    const int64_t span = ceil_div(tile->items.size, ceil_div(tile->items.size * width, SPAN_BYTES));
    const int64_t band = least((int64_t)sizeof buffer / (span * width) & -16, MOST_ROWS);
    for (int64_t first = 0, rows = (int64_t)tile->last + 1; first < rows; first += band) {
        int64_t to[MOST_ROWS + SPARE_POSITIONS] = {0};
        int64_t from[MOST_ROWS + SPARE_POSITIONS] = {0};
        const int64_t height = least(band, rows - first);
        Updates moves = {tile->out, buffer, to, from, 0, 1, rows * tile->items.size * width >= MIB};
        for (int64_t row = 0; row < height; row++) {
            to[moves.count] = (packed[first + row] - 1) * tile->lines.stride.of[OUT];
            from[moves.count] = row * span * width;
            moves.count += packed[first + row] != 0;
        }
        for (int64_t i = 0; moves.count && i < tile->items.size; i += span) {
            const int64_t length = least(span, tile->items.size - i);
            THIS_ISA(move_loops)
                .transpose(buffer, span * width, tile->in + first * width + i * step, step, height,
                           length, width);
            moves.out = tile->out + i * width;
            THIS_ISA(update_loops).apply(OP_SET, raw_bytes(length * width), &moves);
        }
    }
}

static __attribute__((noinline)) int64_t repeat(const GatherTile *tile, const Axis *parts) {
    const int64_t bytes = parts->size * tile->items.size * tile->width;
    int32_t packed[FEW_ROWS]; // 1 + the line that has each row
    memset(packed, 0, (tile->last + 1) * sizeof *packed);
    if (parts->size == 1 &&
        suits_bands(&tile->lines, &tile->items, tile->width, tile->scale, tile->last)) {
        WITH_SIZE(tile->index_size, claim_lines, tile, packed);
        pack_bands(tile, packed);
    }
    for (int64_t number = 0;; number++) {
        number = WITH_SIZE(tile->index_size, copy_packed_by, bytes, tile, packed, number);
        if (number == tile->lines.size)
            return number;
        Line line = line_at(tile, number);
        uint64_t index = load_once(tile->index_size, line.indices, 0);
        if (index > tile->last)
            return number;
        line.in += (int64_t)index * tile->scale;
        pack_slice(line, parts, &tile->items, tile->width);
        packed[index] = number < INT32_MAX ? (int32_t)number + 1 : 0;
    }
}
