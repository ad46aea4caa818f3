// The end of a fold: from complete partials to the output.
#include "cpu/folder.h"
#include "cpu/loops/update.h"
#include "cpu/loops/vector.h"

static int64_t row_offset(const FoldPlan *plan, int64_t segment) {
    const int64_t *labels = plan->grouping.labels;
    return locate(&plan->rows, labels ? labels[segment] : segment).of[IN];
}

static void hand_on(const FoldPlan *plan, Partials all, Results r) {
    for (int64_t s = 0; s < r.segments; s++)
        for (int64_t c = 0; c < r.columns; c++) {
            Partial p = load_partial(plan->fold, all, s * r.columns + c);
            memcpy(plan->out + row_offset(plan, r.segment + s) +
                       locate(&plan->kept, r.column + c).of[OUT],
                   &p, sizeof p);
        }
}

static void put_tile(const FoldPlan *plan, Tile tile, Run from) {
    int64_t from_pitch = tile.count * from.stride;
    if (plan->finish.mode == FINISH_WRITE) {
        copy_tile(tile.run, tile.pitch, from, from_pitch, tile.lines, tile.count);
        return;
    }
    alignas(CACHE_LINE) uint64_t copy[SLOTS];
    DType dtype = tile.run.format.dtype;
    int64_t pitch = tile.count * tile.run.format.size;
    bool packed = tile.lines == 1 && is_packed(tile.run, dtype);
    Run target = packed ? tile.run : packed_run(copy, dtype);
    if (!packed)
        copy_tile(target, pitch, tile.run, tile.pitch, tile.lines, tile.count);
    LOOPS(update_loops)
        ->merge(plan->finish.op, target.data, dtype, from.data, from.format.dtype,
                tile.lines * tile.count);
    if (!packed)
        copy_tile(tile.run, tile.pitch, target, pitch, tile.lines, tile.count);
}

static void put_flat(const FoldPlan *plan, Flat out, Results r, Run from) {
    for (int64_t done = 0; done < r.columns;) {
        Tile tile = flat_tile(out, r.column + done, r.columns - done);
        put_tile(plan, tile, from);
        done += tile.lines * tile.count;
        from.data += tile.lines * tile.count * from.stride;
    }
}

bool results_as_tile(const FoldPlan *plan, Results r, Tile *tile) {
    if (plan->grouping.labels || plan->rows.rank > 1)
        return false;
    int64_t pitch = plan->rows.axes[0].stride.of[IN];
    Tile row = flat_tile(flat_of(&plan->kept, OUT, plan->out + r.segment * pitch, plan->out_format),
                         r.column, r.columns);
    *tile = (Tile){row.run, pitch, r.segments, r.columns};
    return row.count == r.columns;
}

static void update_element(const FoldPlan *plan, char *out, Run from) {
    Format format = plan->out_format;
    store_bits(format.size, out, 0,
               updated(plan->finish.op, format.dtype, load_bits(format.size, out, 0),
                       from.format.dtype, load_bits(from.format.size, from.data, 0)));
}

static void put_rows(const FoldPlan *plan, Results r, Run from) {
    enum { ROWS_AHEAD = 8 };
    const int64_t *offsets = plan->grouping.offsets;
    for (int64_t s = r.segment, end = s + r.segments; s < end; s++) {
        if (plan->grouping.labels && s + ROWS_AHEAD < end)
            prefetch(plan->out, row_offset(plan, s + ROWS_AHEAD));
        // The label of an empty segment need not name a row.
        bool present = !plan->grouping.labels || offsets[s] < offsets[s + 1];
        if (present && plan->kept.count == 1 && plan->finish.mode == FINISH_UPDATE &&
            !plan->out_format.swapped)
            update_element(plan, plan->out + row_offset(plan, s), from);
        else if (present)
            put_flat(plan,
                     flat_of(&plan->kept, OUT, plan->out + row_offset(plan, s), plan->out_format),
                     r, from);
        from.data += r.columns * from.stride;
    }
}

void put_results(const FoldPlan *plan, Results r, const char *results, DType dtype) {
    Tile tile;
    if (!results_as_tile(plan, r, &tile)) {
        put_rows(plan, r, packed_run(results, dtype));
        return;
    }
    if (r.columns == 1)
        tile.run.stride = tile.pitch;
    if (tile.pitch == r.columns * tile.run.stride)
        tile = (Tile){tile.run, 0, 1, r.segments * r.columns};
    put_tile(plan, tile, packed_run(results, dtype));
}

void folder_deliver(const Folder *folder, Partials all, Results r, char *buffer) {
    const FoldPlan *plan = folder->plan;
    if (plan->finish.mode == FINISH_LATER) {
        hand_on(plan, all, r);
        return;
    }
    char *second = buffer + STAGE_BYTES / 2;
    folder->loops->finish(buffer, second, all, r.segments * r.columns, &plan->fold, &plan->finish,
                          (double)plan->entries.count);
    if (plan->second)
        put_flat(plan, flat_of(&plan->kept, AUX, plan->second, plan->second_format), r,
                 packed_run(second, plan->finish.dtype));
    put_results(plan, r, buffer, plan->finish.dtype);
}
