#include "cpu/reduce_tile.h"

#include "cpu/loops/vector.h"

enum { ROWS_AT_ONCE = 64 };

static void fold_lines(const Reduce *job, Workspace *space, Range tile, Range piece) {
    const Folder *folder = &job->folder;
    const FoldPlan *plan = folder->plan;
    for (int64_t done = 0; done < tile.count;) {
        Sheet starts = flat_sheet(flat_of(job->kept, IN, plan->in, plan->in_format),
                                  tile.first + done, tile.count - done);
        Sheet line = flat_sheet(flat_of(job->entries, IN, starts.run.data, plan->in_format),
                                piece.first, piece.count);
        Lines lines = {line.run.data, starts.count, starts.run.stride, piece.count, piece.first};
        if (line.count == piece.count && job->exact) {
            fold_exactly(plan, job->exact, partials_from(partials_of(space), done), lines,
                         space->elements);
            done += lines.count;
            continue;
        }
        if (line.count < piece.count) {
            lines.count = 1;
            lines.in = folder_read(folder, space->elements, job->entries,
                                   starts.run.data - plan->in, piece.first, piece.count);
        } else if (!folder->in_fold_dtype || line.run.stride != folder->size) {
            folder_stage(folder, space->elements,
                         (Sheet){line.run, lines.pitch, lines.count, line.count});
            lines.in = space->elements;
            lines.pitch = line.count * folder->size;
        }
        folder_lines(folder, partials_from(partials_of(space), done), &lines);
        done += lines.count;
    }
}

// Stages each entry's part of the tile as one row, which transposes short lines.
static void stage_crossing(const Reduce *job, Workspace *space, Range tile, Entries *rows,
                           int64_t *offsets) {
    const Folder *folder = &job->folder;
    const FoldPlan *plan = folder->plan;
    int64_t bytes = tile.count * folder->size;
    bool regular = job->kept->rank == 1 && job->entries->rank == 1;
    if (regular) {
        int64_t stride = job->kept->axes[0].stride.of[IN];
        Run run = run_at(plan->in + offsets[0] + tile.first * stride, stride, plan->in_format);
        folder_stage(folder, space->elements,
                     (Sheet){run, job->entries->axes[0].stride.of[IN], rows->count, tile.count});
        // Short lines are transposed in an order that the hardware does not foresee.
        if (job->tiles > 64 && stride > 0 && entries_are_finest(plan) &&
            stride <= 4 * (int64_t)CACHE_LINE)
            prefetch_stream(run.data, tile.count * stride, tile.count * stride);
    }
    for (int64_t k = 0; k < rows->count; k++) {
        char *row = space->elements + k * bytes;
        const char *read =
            regular ? row : folder_read(folder, row, job->kept, offsets[k], tile.first, tile.count);
        if (read != row)
            memcpy(row, read, (size_t)bytes);
        offsets[k] = k * bytes;
    }
    rows->in = space->elements;
    rows->columns = tile.count;
}

static int64_t input_bytes(const Reduce *job) {
    return job->kept->count * job->entries->count * job->folder.plan->in_format.size;
}

static bool is_uncached(const Reduce *job) { return input_bytes(job) > 2 * STREAM_FROM_BYTES; }

// How far ahead to prefetch when each row has `columns` elements, from `entries` entries. An input
// that fits the nearer caches is quicker without.
static int64_t reach_for(const Reduce *job, int64_t entries, int64_t columns) {
    int64_t size = job->folder.plan->in_format.size;
    const Axis *down = innermost(job->entries);
    int64_t rows = greatest(6 * KIB / (columns * size), FOLD_STEP) * entries;
    if (input_bytes(job) <= 2 * MIB)
        return 0;
    if (2 * rows < down->size && (down->size > 32 || !is_uncached(job)))
        return rows * down->stride.of[IN];
    // Where the rows are few, the next tile comes sooner than later rows do.
    return is_uncached(job) ? columns * innermost(job->kept)->stride.of[IN] : 0;
}

static void fold_columns(const Reduce *job, Workspace *space, Range tile, Range piece) {
    const Folder *folder = &job->folder;
    const Axis *across = innermost(job->kept);
    int64_t offsets[ROWS_AT_ONCE];
    int64_t places[ROWS_AT_ONCE];
    int64_t columns = least(tile.count, across->size);
    int64_t reach = job->crosses ? 0 : reach_for(job, 1, columns);
    int64_t at_once = ROWS_AT_ONCE;
    if (job->crosses)
        at_once =
            least(at_once, STAGE_BYTES / (job->tile_span * folder->size) / FOLD_STEP * FOLD_STEP);
    folder_start(folder, partials_of(space), tile.count);
    for (int64_t first = piece.first, end = first + piece.count; first < end; first += at_once) {
        Entries rows = {.count = least(at_once, end - first), .offsets = offsets, .places = places};
        flat_offsets(offsets, job->entries, IN, first, rows.count);
        for (int64_t k = 0; k < rows.count; k++)
            places[k] = first + k;
        if (job->crosses) {
            stage_crossing(job, space, tile, &rows, offsets);
            folder_rows(folder, partials_of(space), &rows, 0, space->elements);
            continue;
        }
        rows.columns = columns;
        rows.reach = reach;
        rows.uncached = is_uncached(job);
        for (int64_t done = 0; done < tile.count; done += rows.columns) {
            rows.in = folder->plan->in + locate(job->kept, tile.first + done).of[IN];
            folder_rows(folder, partials_from(partials_of(space), done), &rows,
                        across->stride.of[IN], space->elements);
        }
    }
}

// Few rows go straight to their results. False, with nothing done, if the tile does not suit that.
static bool deliver_few_rows(const Reduce *job, Workspace *space, Range tile) {
    const Folder *folder = &job->folder;
    const Axis *across = innermost(job->kept);
    int64_t offsets[MOST_WHOLE_ROWS];
    Entries rows = {.count = job->entries->count, .offsets = offsets};
    bool readable = job->crosses ? rows.count * tile.count * folder->size <= STAGE_BYTES
                                 : folder->in_fold_dtype && across->stride.of[IN] == folder->size;
    rows.columns = job->crosses ? tile.count : least(tile.count, across->size);
    if (job->copies != 1 || job->stores || !readable ||
        !takes_whole_columns(folder->plan, rows.columns))
        return false;
    flat_offsets(offsets, job->entries, IN, 0, rows.count);
    for (int64_t first = tile.first; first < tile.first + tile.count; first += rows.columns) {
        rows.in = folder->plan->in + locate(job->kept, first).of[IN];
        if (job->crosses)
            stage_crossing(job, space, tile, &rows, offsets);
        folder_deliver_columns(folder, &rows, (Results){0, 1, first, rows.columns},
                               (char *)space->fields);
    }
    return true;
}

// Reads `copies` narrow rows as one wide one, and joins the copies at the end.
static void fold_narrow_columns(const Reduce *job, Workspace *space, Range tile, Range piece) {
    const Folder *folder = &job->folder;
    Partials all = partials_of(space);
    int64_t stride = innermost(job->kept)->stride.of[IN];
    int64_t offsets[ROWS_AT_ONCE];
    int64_t places[ROWS_AT_ONCE];
    Entries rows = {folder->plan->in + locate(job->kept, tile.first).of[IN], .offsets = offsets,
                    .places = places,
                    .reach = reach_for(job, job->copies, job->copies * tile.count),
                    .uncached = is_uncached(job)};
    folder_start(folder, all, job->copies * tile.count);
    for (int64_t first = piece.first, end = first + piece.count; first < end;) {
        int64_t copies = least(job->copies, end - first);
        rows.count = least(ROWS_AT_ONCE, (end - first) / copies);
        rows.columns = copies * tile.count;
        for (int64_t k = 0; k < rows.count; k++, first += copies) {
            offsets[k] = locate(job->entries, first).of[IN];
            places[k] = first;
        }
        folder_rows(folder, all, &rows, stride, space->elements);
    }
    uint64_t *found = space->fields[FIELD_ERROR];
    for (int64_t copy = 0; folder->plan->fold.kind == FOLD_POSITION && copy < job->copies; copy++)
        for (int64_t c = 0; c < tile.count; c++, found++)
            *found += *found == UINT64_MAX ? 0 : (uint64_t)copy;
    folder_join_copies(folder, all, job->copies, tile.count);
}

void reduce_tile(const Reduce *job, Workspace *space, Range tile, Range piece, int64_t number) {
    if (deliver_few_rows(job, space, tile))
        return;
    (job->copies == 0   ? fold_lines
     : job->copies == 1 ? fold_columns
                        : fold_narrow_columns)(job, space, tile, piece);
    if (!job->stores)
        folder_deliver(&job->folder, partials_of(space), (Results){0, 1, tile.first, tile.count},
                       space->elements);
    else
        folder_copy(&job->folder,
                    partials_from(job->stored, number * job->kept->count + tile.first),
                    partials_of(space), tile.count);
}
