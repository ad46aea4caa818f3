// Chooses the loop for a tile, and what it prefetches.
#include "cpu/loops/gather.h"

#include "cpu/loops/fields.h"
#include "cpu/loops/lookup.h"
#include "cpu/loops/repeats.h"

// Functions of their own: inside one large function these loops run short of registers.
#define DEFINE_STRIDED(SIZE)                                                                       \
    static __attribute__((noinline))                                                               \
    int64_t gather_strided_##SIZE(const GatherTile *tile, const Hints *hints) {                    \
        return hints->ahead || hints->stream || hints->out_bytes                                   \
                   ? WITH_WORD(tile->width, gather_strided, SIZE, tile, hints)                     \
                   : WITH_WORD(tile->width, gather_strided, SIZE, tile, &NO_HINTS);                \
    }
DEFINE_STRIDED(1)
DEFINE_STRIDED(2)
DEFINE_STRIDED(4)
DEFINE_STRIDED(8)

static __attribute__((noinline)) int64_t gather_short(const GatherTile *tile, const Hints *hints) {
    return hints->ahead ? WITH_SIZE(tile->width, gather_short_rows_width, tile, hints)
                        : WITH_SIZE(tile->width, gather_short_rows_width, tile, &NO_HINTS);
}

static __attribute__((noinline)) int64_t gather_any(const GatherTile *tile, const Hints *hints) {
    enum { LONG_LINE = 48 };
    int64_t width = tile->width;
    if (is_short_row(&tile->lines, &tile->items, width))
        return gather_short(tile, hints);
    if (tile->items.stride.of[AUX] == 0 && tile->items.size >= LONG_LINE)
        return gather_lines(0, tile, hints);
    if (tile->items.stride.of[AUX] == 0 && width <= 8 && is_power_of_two(width))
        return WITH_SIZE(width, gather_lines, tile, hints);
    if (is_lined_up(tile) && width <= 8 && !hints->ahead && !hints->out_bytes)
        return WITH_SIZE(width, gather_lined_up_width, tile);
    int64_t size = tile->index_size;
    return (size == 8   ? gather_strided_8
            : size == 4 ? gather_strided_4
            : size == 2 ? gather_strided_2
                        : gather_strided_1)(tile, hints);
}

static int64_t gather_with(const GatherTile *tile, const Hints *hints) {
    if (!is_packed_tile(tile) || (tile->items.size < BATCH && !hints->ahead && !hints->sweep))
        return gather_any(tile, hints);
    return tile->width == 16 ? gather_packed_width(16, tile, hints)
                             : WITH_SIZE(tile->width, gather_packed_width, tile, hints);
}

// Looks ahead along the lines, or along the items of a single line. The last steps have no
// indices to look ahead to.
static int64_t gather_ahead_once(const GatherTile *tile, const Hints *hints) {
    GatherTile part = *tile;
    Axis *axis = &part.items;
    int64_t distance = clamp(BYTES_AHEAD / tile->width, 2, ITEMS_AHEAD);
    if (tile->lines.size > 1 || axis->stride.of[AUX] == 0) {
        bool close = !axis->stride.of[AUX] && magnitude(axis->stride.of[IN]) < CACHE_LINE;
        distance = ceil_div(close ? 2 * distance : distance, axis->size);
        axis = &part.lines;
    } else {
        for (int64_t i = 0; i < least(distance, axis->size); i++) {
            uint64_t index =
                load_bits(tile->index_size, tile->indices + i * axis->stride.of[AUX], 0);
            prefetch_far(tile->in, i * axis->stride.of[IN] + (int64_t)index * tile->scale);
        }
    }
    if (axis->size <= distance)
        return gather_with(tile, hints);
    axis->size -= distance;
    Hints looking = *hints;
    looking.ahead = true;
    looking.in = distance * axis->stride.of[IN];
    looking.aux = distance * axis->stride.of[AUX];
    int64_t done = gather_with(&part, &looking);
    if (done < part.lines.size * part.items.size)
        return done;
    bool by_lines = axis == &part.lines;
    GatherTile rest =
        part_of(tile, by_lines ? axis->size : 0, by_lines ? 0 : axis->size, INT64_MAX, INT64_MAX);
    return done + gather_with(&rest, hints);
}

// What is fetched for the next of several long lines would be gone before its turn.
static int64_t gather_ahead(const GatherTile *tile, const Hints *hints) {
    if (tile->items.size * CACHE_LINE < 256 * KIB || !tile->items.stride.of[AUX])
        return gather_ahead_once(tile, hints);
    int64_t done = 0;
    for (int64_t line = 0; line < tile->lines.size && done == line * tile->items.size; line++) {
        GatherTile part = part_of(tile, line, 0, 1, tile->items.size);
        done += gather_ahead_once(&part, hints);
    }
    return done;
}

// Only whole cache lines are worth streaming, and single elements only if prefetches are not
// competing with them for the core's buffers.
static bool can_stream(const GatherTile *tile, const GatherTuning *tuning) {
    if (is_packed_tile(tile))
        return tile->lines.size == 1 && !tuning->prefetch;
    int64_t bits = (intptr_t)tile->out | tile->lines.stride.of[OUT] | tile->items.stride.of[OUT];
    return (bits | tile->width) % CACHE_LINE == 0;
}

static __attribute__((noinline)) int64_t gather_fields(const GatherTile *tile) {
    int64_t done = shuffle_lines(tile);
    GatherTile rest = part_of(tile, done, 0, INT64_MAX, INT64_MAX);
    return done * tile->items.size + gather_with(&rest, &NO_HINTS);
}

static __attribute__((noinline)) int64_t gather_stretched(const GatherTile *tile) {
    for (int64_t i = 0; i < tile->items.size; i++)
        if (load_once(tile->index_size, tile->indices + i * tile->items.stride.of[AUX], 0))
            return 0;
    Axis lines = tile->lines;
    lines.size -= ceil_div(STRETCH_SPILL, lines.stride.of[OUT]);
    THIS_ISA(move_loops).stretch(tile->out, tile->in, lines, tile->width);
    GatherTile rest = part_of(tile, lines.size, 0, INT64_MAX, INT64_MAX);
    return lines.size * tile->items.size + gather_with(&rest, &NO_HINTS);
}

static __attribute__((noinline)) int64_t gather_tuned(const GatherTile *tile,
                                                      const GatherTuning *tuning) {
    Hints hints = {.hardware = tuning->hardware,
                   .stream = tuning->stream && can_stream(tile, tuning)};
    int64_t count = tile->items.size;
    if (tuning->table_bytes) {
        hints.sweep = ceil_div(tuning->table_bytes, count);
        hints.in = tile->lines.stride.of[IN] * ceil_div(BYTES_AHEAD, tuning->table_bytes);
    }
    if (tuning->strip) {
        hints.out_bytes = count * tile->items.stride.of[OUT];
        hints.index_bytes = tile->lines.stride.of[AUX] ? count * tile->items.stride.of[AUX] : 0;
        hints.lines_ahead = 1 + ceil_div(2 * (int64_t)ITEMS_AHEAD, count);
    }
    int64_t done = tuning->prefetch ? gather_ahead(tile, &hints) : gather_with(tile, &hints);
    if (hints.stream)
        finish_streaming();
    return done;
}

static int64_t gather(const GatherTile *tile, const GatherTuning *tuning) {
    if (picks_fields(&tile->lines, &tile->items, tile->width))
        return gather_fields(tile);
    if (stretches(&tile->lines, &tile->items, tile->width, tile->last))
        return gather_stretched(tile);
#ifdef __AVX2__
    if (suits_lookup(tile))
        return look_up(tile, tuning && tuning->stream);
#endif
    if (repeats_rows(&tile->lines, &tile->items, tile->width, tile->last) ||
        suits_bands(&tile->lines, &tile->items, tile->width, tile->scale, tile->last))
        return repeat(tile, ONE_STEP) * tile->items.size;
    return tuning ? gather_tuned(tile, tuning) : gather_with(tile, &NO_HINTS);
}

const GatherLoops THIS_ISA(gather_loops) = {gather, repeat};
