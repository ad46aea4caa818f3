#include "cpu/gather_tile.h"

#include "cpu/flat.h"
#include "cpu/loops/vector.h"

// The tile has one index, and its lines lie closer together than its items, as a pixel's channels
// or the rows of a Fortran array do.
static bool is_transposed_slice(const GatherTile *tile) {
    const int64_t *across = tile->lines.stride.of;
    const int64_t *along = tile->items.stride.of;
    return !along[AUX] && !across[AUX] && along[OUT] == tile->width && tile->width <= 8 &&
           tile->lines.size >= 16 && tile->items.size >= 4 && across[IN] > 0 &&
           across[IN] <= 4 * tile->width && across[IN] < magnitude(along[IN]);
}

int64_t gather_or_transpose(const GatherTile *tile, const GatherTuning *tuning) {
    if (!is_transposed_slice(tile))
        return LOOPS(gather_loops)->gather(tile, tuning);
    uint64_t index = load_once(tile->index_size, tile->indices, 0);
    if (index > tile->last)
        return 0;
    Format item = raw_bytes(tile->width);
    copy_tile(run_at(tile->out, item.size, item), tile->lines.stride.of[OUT],
              run_at(tile->in + (int64_t)index * tile->scale, tile->items.stride.of[IN], item),
              tile->lines.stride.of[IN], tile->lines.size, tile->items.size);
    return tile->lines.size * tile->items.size;
}

static void fill_tile(const GatherPlan *plan, const GatherTile *tile) {
    for (int64_t line = 0; line < tile->lines.size; line++)
        for (int64_t i = 0; i < tile->items.size; i++) {
            char *item =
                tile->out + line * tile->lines.stride.of[OUT] + i * tile->items.stride.of[OUT];
            if (!plan->fill)
                memset(item, 0, (size_t)plan->width);
            else if (plan->width == plan->item_size)
                memcpy(item, plan->fill, (size_t)plan->width);
            else
                LOOPS(move_loops)
                    ->copy(item, plan->item_size, plan->fill, 0, plan->width / plan->item_size,
                           plan->item_size);
        }
}

// How many different indices lie along an axis.
static int64_t index_count(const Axis *axis) { return axis->stride.of[AUX] ? axis->size : 1; }

static bool read_tile_positions(const Resolver *job, int64_t *positions, const GatherTile *tile) {
    int64_t lines = index_count(&tile->lines);
    int64_t count = index_count(&tile->items);
    int64_t pitch = tile->lines.stride.of[AUX];
    int64_t stride = count > 1 ? tile->items.stride.of[AUX] : pitch;
    if (pitch == count * stride) {
        count *= lines;
        lines = 1;
    }
    for (int64_t line = 0; line < lines; line++)
        if (!read_positions(positions + line * count,
                            run_at(tile->indices + line * pitch, stride, job->plan->index_format),
                            count, job->plan->rule, job->bad))
            return false;
    return true;
}

// The tile has up to STAGE different indices.
static bool gather_piece(const Resolver *job, GatherTile tile) {
    const GatherPlan *plan = job->plan;
    int64_t positions[STAGE];
    if (!read_tile_positions(job, positions, &tile))
        return false;
    int64_t lines = index_count(&tile.lines);
    int64_t count = index_count(&tile.items);
    // Missing items are first read from position 0, which keeps the copy free of branches.
    int16_t missing[STAGE];
    int64_t missed = 0;
    for (int64_t i = 0; plan->rule.mode == MODE_SKIP && i < lines * count; i++) {
        missing[missed] = (int16_t)i;
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): as many were read
        missed += positions[i] == NOWHERE;
        positions[i] = greatest(positions[i], 0);
    }
    if (missed == lines * count) {
        fill_tile(plan, &tile);
        return true;
    }
    if (plan->source.rank > 1)
        locate_all(positions, lines * count, &plan->source);
    tile.indices = (const char *)positions;
    tile.index_size = sizeof *positions;
    tile.last = plan->source.rank > 1 ? UINT64_MAX : (uint64_t)plan->rule.size - 1;
    tile.items.stride.of[AUX] = count > 1 ? tile.index_size : 0;
    tile.lines.stride.of[AUX] = lines > 1 ? count * tile.index_size : 0;
    LOOPS(gather_loops)->gather(&tile, job->tuning);
    for (int64_t k = 0; k < missed; k++) {
        int64_t line = lines > 1 ? missing[k] / count : 0;
        GatherTile part = part_of(&tile, line, missing[k] - line * count, lines > 1 ? 1 : INT64_MAX,
                                  count > 1 ? 1 : INT64_MAX);
        fill_tile(plan, &part);
    }
    return true;
}

bool gather_staged(const Resolver *job, const GatherTile *tile, int64_t done) {
    enum { LINES_A_LOOK = 16 }; // when they share their indices, but each has its own source
    int64_t size = tile->items.size;
    int64_t items = tile->items.stride.of[AUX] ? least(size, STAGE) : size;
    int64_t lines = tile->lines.stride.of[AUX] ? STAGE / least(index_count(&tile->items), STAGE)
                    : items < size             ? LINES_A_LOOK
                                               : tile->lines.size;
    for (int64_t line = done / size; line < tile->lines.size; line += lines)
        for (int64_t item = tile->lines.size > 1 ? 0 : done; item < size; item += items)
            if (!gather_piece(job, part_of(tile, line, item, lines, items)))
                return false;
    return true;
}
