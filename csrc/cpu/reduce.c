// Plain reductions. Blocks take whole pieces of the entries, and the pieces join as a tree.
#include "cpu/loops/vector.h"
#include "cpu/reduce_cuts.h"
#include "cpu/short_fold.h"

enum { ROWS_AT_ONCE = 64 };

typedef struct {
    int64_t first, count;
} Range;

// Range `index` of a series in which each `stretch` is cut into `span`s.
static Range cut(int64_t stretch, int64_t span, int64_t index) {
    if (index == 0)
        return (Range){0, least(span, stretch)};
    int64_t cuts = ceil_div(stretch, span);
    int64_t within = index % cuts * span;
    return (Range){index / cuts * stretch + within, least(span, stretch - within)};
}

static void complete(const Reduce *job, Workspace *space, Range tile, int64_t piece) {
    if (!job->stores)
        folder_deliver(&job->folder, partials_of(space), (Results){0, 1, tile.first, tile.count},
                       space->elements);
    else
        folder_copy(&job->folder, partials_from(job->stored, piece * job->kept->count + tile.first),
                    partials_of(space), tile.count);
}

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

// One result whose pieces are plain lines: as many as lie evenly are folded in one call.
static void fold_pieces(void *context, Block block) {
    const Reduce *job = context;
    const FoldPlan *plan = job->folder.plan;
    Flat all = flat_of(job->entries, IN, plan->in, plan->in_format);
    for (int64_t piece = block.begin; piece < block.end;) {
        Sheet sheet = flat_sheet(all, piece * job->stretch, (block.end - piece) * job->stretch);
        folder_lines(&job->folder, partials_from(job->stored, piece),
                     &(Lines){sheet.run.data, sheet.lines, sheet.pitch, sheet.count});
        piece += sheet.lines;
    }
}

static bool has_lines_for_pieces(const Reduce *job) {
    const Axis *line = innermost(job->entries);
    return job->kept->count == 1 && job->stretch == line->size && job->span >= line->size &&
           job->folder.in_fold_dtype && line->stride.of[IN] == job->folder.size &&
           job->folder.plan->fold.kind != FOLD_POSITION;
}

// Units follow memory: along each line, or else across the tiles, which share cache lines.
static bool goes_along_lines(const Reduce *job) {
    const Axis *line = innermost(job->entries);
    bool interleaved = job->entries->rank > 1 && job->span > line->size &&
                       line[-1].stride.of[IN] >= magnitude(innermost(job->kept)->stride.of[IN]);
    return job->copies == 0 && entries_are_finest(job->folder.plan) && !interleaved;
}

// Where results interleave, the same part of each line comes in turn. Else two cores would write
// the same cache lines.
static Range tile_of(const Reduce *job, int64_t number) {
    const Loop *kept = &job->folder.plan->kept;
    const int64_t stretch = tile_stretch(job);
    if (results_interleave(kept) && job->pieces == 1 && stretch == kept->axes[1].size)
        number = number % kept->axes[0].size * ceil_div(stretch, job->tile_span) +
                 number / kept->axes[0].size;
    return cut(stretch, job->tile_span, number);
}

static void reduce_block(void *context, Block block) {
    const Reduce *job = context;
    Workspace space;
    bool along = goes_along_lines(job);
    int64_t span = along ? job->pieces : job->tiles;
    int64_t first = job->first_unit + block.begin;
    int64_t outer = first ? first / span : 0;
    int64_t inner = first - outer * span;
    for (int64_t unit = block.begin; unit < block.end; unit++) {
        int64_t piece = along ? inner : outer;
        Range steps = tile_of(job, along ? outer : inner);
        Range entries = cut(job->stretch, job->span, piece);
        if (!deliver_few_rows(job, &space, steps)) {
            (job->copies == 0   ? fold_lines
             : job->copies == 1 ? fold_columns
                                : fold_narrow_columns)(job, &space, steps, entries);
            complete(job, &space, steps, piece);
        }
        if (++inner == span) {
            inner = 0;
            outer++;
        }
    }
}

static void join_pieces(void *context, Block block) {
    const Reduce *job = context;
    alignas(CACHE_LINE) char buffer[STAGE_BYTES];
    int64_t count = job->kept->count;
    folder_join_copies(&job->folder, job->stored, job->pieces, count);
    for (int64_t first = 0; first < count; first += SLOTS)
        folder_deliver(&job->folder, partials_from(job->stored, first),
                       (Results){0, 1, first, least(SLOTS, count - first)}, buffer);
}

// The extreme of bools is known at the first True, or the first False.
static bool seeks_a_truth(const FoldPlan *plan) {
    return keeps_keys(plan->fold.kind) &&
           (plan->fold.dtype == BOOL || plan->out_format.dtype == BOOL);
}

static bool has_found_it(const Reduce *job, int64_t pieces) {
    Fold f = job->folder.plan->fold;
    Partial p = fold_start(f);
    for (int64_t piece = 0; piece < pieces; piece++)
        p = fold_join(f, p, load_partial(f, job->stored, piece));
    uint64_t fields[FIELD_LIMIT];
    Partials joined = {(char *)fields, 8, 0};
    store_partial(f, joined, 0, p);
    return settles_truth(f, joined, 1);
}

// Runs ever more pieces at a time, and leaves out those after the answer.
static Status search(Call *call, Reduce *job, Work work) {
    Launch launch;
    TRY(call_launch(call, work, &launch));
    int64_t bytes = work.bytes / job->pieces;
    do {
        work.units = least(3 * job->first_unit + 1, job->pieces - job->first_unit);
        work.bytes = work.units * bytes;
        cpu_run_blocks(call, work, launch.blocks, reduce_block, job);
        job->first_unit += work.units;
    } while (job->first_unit < job->pieces && !has_found_it(job, job->first_unit));
    job->pieces = job->first_unit;
    return OK;
}

// False if staging, or the arithmetic, takes longer than reading.
static bool reads_plainly(const Reduce *job) {
    const Loop *along = job->copies ? job->kept : job->entries;
    Fold f = job->folder.plan->fold;
    return (job->exact && !job->copies && innermost(along)->size >= SHORTEST_VECTOR_LINE) ||
           (job->folder.in_fold_dtype && innermost(along)->stride.of[IN] == job->folder.size &&
            !(job->copies && job->crosses) && f.kind != FOLD_MOMENTS);
}

typedef struct {
    ShortFold *fold;
    const FoldPlan *plan;
} ShortJob;

static void fold_short(void *context, Block block) {
    const ShortJob *job = context;
    job->fold(job->plan);
}

Status cpu_reduce(Call *call, const FoldPlan *plan) {
    Work work =
        fold_work(plan, entries_are_finest(plan) ? PATTERN_REDUCE_ROWS : PATTERN_REDUCE_COLUMNS);
    work.units = 1;
    if (!call->probe && seeks_a_truth(plan) && may_settle_early(plan) &&
        fold_if_settled_early(plan))
        return OK;
    ShortJob brief = {short_fold_for(plan), plan};
    if (brief.fold)
        return cpu_run(call, work, fold_short, &brief);
    Reduce job;
    cut_reduction(&job, plan, call->cores);
    work.units = job.tiles * job.pieces;
    if (!reads_plainly(&job))
        work.slow_bytes = 2 * work.bytes + 4 * plan->kept.count * plan->entries.count;

    if (!job.stores)
        return cpu_run(call, work, reduce_block, &job);
    TRY(folder_allocate(call, &job.folder, job.pieces * plan->kept.count, &job.stored));
    TRY(seeks_a_truth(plan) && plan->kept.count == 1
            ? search(call, &job, work)
            : cpu_run(call, work, has_lines_for_pieces(&job) ? fold_pieces : reduce_block, &job));
    cpu_run_blocks(call, (Work){.units = 1}, 1, join_pieces, &job);
    return OK;
}
