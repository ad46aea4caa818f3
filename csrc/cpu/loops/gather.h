// Indexed copies, keyed by the width of an item.
#pragma once

#include "core/index.h"
#include "core/loop.h"
#include "cpu/isa.h"

// Each step copies `width` bytes to OUT from IN + scale * (the index at AUX).
typedef struct {
    char *out;
    const char *in, *indices;
    Axis lines, items;
    int64_t width, scale;
    int64_t index_size;
    uint64_t last; // the largest index allowed, read as unsigned
} GatherTile;

// Up to `lines` lines and `items` items, from those given on.
INLINE GatherTile part_of(const GatherTile *tile, int64_t line, int64_t item, int64_t lines,
                          int64_t items) {
    Offsets at =
        advance(advance((Offsets){{0}}, tile->lines.stride, line), tile->items.stride, item);
    GatherTile part = *tile;
    part.out += at.of[OUT];
    part.in += at.of[IN];
    part.indices += at.of[AUX];
    part.lines.size = least(lines, tile->lines.size - line);
    part.items.size = least(items, tile->items.size - item);
    return part;
}

typedef struct {
    bool prefetch;       // fetch the items that later indices name
    bool stream;         // write around the cache
    bool hardware;       // use gather instructions
    bool strip;          // lines are short parts of longer ones
    int64_t table_bytes; // if not 0, each line fetches this much of the next one's source
} GatherTuning;

// Along a line, the output and the indices are contiguous numbers.
INLINE bool is_lined_up(const GatherTile *tile) {
    const int64_t *stride = tile->items.stride.of;
    return tile->width <= 16 && is_power_of_two(tile->width) && stride[OUT] == tile->width &&
           stride[AUX] == tile->index_size;
}

// Each line is out[i] = in[indices[i]] on contiguous numbers.
INLINE bool is_packed_tile(const GatherTile *tile) {
    return is_lined_up(tile) && tile->scale == tile->width && tile->items.stride.of[IN] == 0;
}

// The same fields of many small structures, such as the channels of pixels.
INLINE bool picks_fields(const Axis *lines, const Axis *items, int64_t width) {
    const int64_t *pitch = lines->stride.of;
    return lines->size >= 48 && pitch[AUX] == 0 && pitch[IN] > 0 && pitch[IN] <= 16 &&
           pitch[OUT] <= 16 && pitch[OUT] == items->size * width &&
           items->stride.of[OUT] == width && items->stride.of[IN] == 0;
}

enum { FEW_ROWS = 65536 };

// Each line is one of a few rows, which `last` + 1 counts, and most come several times.
INLINE bool repeats_often(const Axis *lines, uint64_t last) {
    return last < FEW_ROWS && lines->size > 2 * (int64_t)last + 2 && lines->stride.of[IN] == 0;
}

// And these rows are strided.
INLINE bool repeats_rows(const Axis *lines, const Axis *items, int64_t width, uint64_t last) {
    const int64_t *stride = items->stride.of;
    return repeats_often(lines, last) && stride[AUX] == 0 && stride[OUT] == width &&
           stride[IN] != width &&
           (items->size >= 5 || (items->size >= 3 && lines->size > 32 * (int64_t)last + 32));
}

// Or the rows lie side by side, as in Fortran order, and the lines name a good part of them.
INLINE bool suits_bands(const Axis *lines, const Axis *items, int64_t width, int64_t scale,
                        uint64_t last) {
    const int64_t *stride = items->stride.of;
    const int64_t rows = (int64_t)last + 1;
    if (scale != width || stride[AUX] || stride[OUT] != width || last >= FEW_ROWS || width > 8 ||
        !is_power_of_two(width) || lines->stride.of[IN] || rows * width < CACHE_LINE)
        return false;
    return repeats_rows(lines, items, width, last)
               ? items->size * width >= 16 && rows * items->size >= KIB
               : items->size >= 12 && rows * items->size >= 8 * KIB &&
                     20 * lines->size >= rows * width;
}

// As repeats_rows, for slices of two axes that are packed in the output alone.
INLINE bool repeats_slices(const Axis axes[3], int64_t width, uint64_t last) {
    return repeats_often(&axes[0], last) && !axes[1].stride.of[AUX] && !axes[2].stride.of[AUX] &&
           axes[2].stride.of[OUT] == width && axes[1].stride.of[OUT] == axes[2].size * width;
}

// The indexed axis has one element, so each line is copies of one number.
INLINE bool stretches(const Axis *lines, const Axis *items, int64_t width, uint64_t last) {
    const int64_t *pitch = lines->stride.of;
    return last == 0 && lines->size >= 48 && !pitch[AUX] && !items->stride.of[IN] && width <= 8 &&
           is_power_of_two(width) && items->stride.of[OUT] == width &&
           pitch[OUT] == items->size * width && !picks_fields(lines, items, width);
}

// Each line has one index, and a few strided numbers.
INLINE bool is_short_row(const Axis *lines, const Axis *items, int64_t width) {
    return items->size >= 2 && items->size <= 4 && lines->stride.of[AUX] &&
           !items->stride.of[AUX] && items->stride.of[OUT] == width && width <= 8 &&
           is_power_of_two(width);
}

// True if the loops have a way with such lines, however short they are.
INLINE bool suits_short_lines(const Axis *lines, const Axis *items, int64_t width, uint64_t last) {
    return picks_fields(lines, items, width) || repeats_rows(lines, items, width, last) ||
           stretches(lines, items, width, last) || is_short_row(lines, items, width);
}

typedef struct {
    // Stops at or a little before the first index above `last`, and returns the steps done.
    // `tuning` may be NULL.
    int64_t (*gather)(const GatherTile *tile, const GatherTuning *tuning);
    // For lines that repeat often, in which each line has the items once for each step of `parts`.
    // Returns the lines done.
    int64_t (*repeat)(const GatherTile *tile, const Axis *parts);
} GatherLoops;

DECLARE_LOOPS(GatherLoops, gather_loops);

// Packs the items that lie at in + offsets[i].
INLINE void gather_offsets(char *out, const char *in, const int64_t *offsets, int64_t count,
                           int64_t width, bool prefetch) {
    Axis items = {count, {{width, 0, sizeof *offsets}}};
    GatherTile tile = {out,   in, (const char *)offsets, {1},       items,
                       width, 1,  sizeof *offsets,       UINT64_MAX};
    LOOPS(gather_loops)->gather(&tile, &(GatherTuning){.prefetch = prefetch});
}

// An axis of one element may have any stride, and the loops are quickest for a packed one.
INLINE int64_t index_scale(int64_t size, int64_t stride, int64_t width) {
    return size == 1 ? width : stride;
}
