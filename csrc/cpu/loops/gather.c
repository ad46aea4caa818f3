// Chooses the loop for a tile, and what it prefetches.
#include "cpu/loops/gather.h"

#include "cpu/loops/gather_steps.h"
#include "cpu/loops/lookup.h"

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
        copy_item(word, bytes, line.out, rows + (packed[index] - 1) * out_pitch);
    }
    return number;
}

INLINE int64_t copy_packed_by(int64_t index_size, int64_t bytes, const GatherTile *tile,
                              const int32_t *packed, int64_t number) {
    return WITH_WORD(bytes, copy_packed_rows, index_size, tile, packed, number);
}

static void pack_slice(Line line, const Axis *parts, const Axis *items, int64_t width) {
    const MoveLoops *loops = &THIS_ISA(move_loops);
    if (parts->stride.of[IN] == width && parts->size * items->size >= 64) {
        loops->transpose(line.out, parts->stride.of[OUT], line.in, items->stride.of[IN],
                         parts->size, items->size, width);
        return;
    }
    const Axis *along = items->size >= least(parts->size, 16) ? items : parts;
    const Axis *across = along == parts ? items : parts;
    for (int64_t k = 0; k < across->size; k++, line = step_line(line, across->stride))
        loops->copy(line.out, along->stride.of[OUT], line.in, along->stride.of[IN], along->size,
                    width);
}

// A strided row that has been packed once is copied again from the output.
static __attribute__((noinline)) int64_t repeat(const GatherTile *tile, const Axis *parts) {
    const int64_t bytes = parts->size * tile->items.size * tile->width;
    int32_t packed[FEW_ROWS]; // 1 + the line that has each row
    memset(packed, 0, (tile->last + 1) * sizeof *packed);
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

static __attribute__((noinline)) int64_t gather_any(const GatherTile *tile, const Hints *hints) {
    enum { LONG_LINE = 48 };
    int64_t width = tile->width;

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
    if (repeats_rows(&tile->lines, &tile->items, tile->width, tile->last))
        return repeat(tile, ONE_STEP) * tile->items.size;
    return tuning ? gather_tuned(tile, tuning) : gather_with(tile, &NO_HINTS);
}

const GatherLoops THIS_ISA(gather_loops) = {gather, repeat};
