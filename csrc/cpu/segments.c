// Folds over a grouping, with or without indices in between.
//
// Entry e of segment s has the coordinate e + s, so that entries and segments both count as work,
// and coordinates are cut into cells. A cell folds the short segments that start in it, and its own
// part of any long one. The parts of long segments join afterwards.
#include "cpu/folder.h"
#include "cpu/loops/gather.h"
#include "cpu/loops/vector.h"

typedef struct {
    Folder folder;
    Grouping grouping;
    int64_t cell, cells; // a segment of more than `cell` entries is long
    int64_t tile_span, tiles_in_line, tiles;
    Partials parts; // by cell, side and kept step; side 1 is a segment that starts in the cell
    atomic_bool has_long;
    BadIndex bad;
} Segmented;

// One cell and one tile of kept steps.
typedef struct {
    Segmented *job;
    Workspace *space;
    int64_t column, columns;
    int64_t at; // the tile's offset in the input
} Unit;

typedef struct {
    int64_t offsets[STAGE], slots[STAGE], places[STAGE];
    uint64_t weights[STAGE];
} Lookups;

// The first segment that starts at or after a coordinate.
static int64_t segment_from(const Grouping *g, int64_t coordinate) {
    int64_t low = 0;
    for (int64_t high = g->size; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (g->offsets[middle] + middle < coordinate)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_long(const Segmented *job, int64_t s) {
    return job->grouping.offsets[s + 1] - job->grouping.offsets[s] > job->cell;
}

// The numbers of entries [first, first + count) of the grouping, in `buffer` if they must move.
static Run per_entry(const Grouping *g, PerEntry numbers, int64_t first, int64_t count,
                     uint64_t *buffer) {
    if (!g->order)
        return run_at(numbers.data + first * numbers.stride, numbers.stride, numbers.format);
    int64_t size = numbers.format.size;
    for (int64_t i = 0; i < count; i++)
        store_bits(size, buffer, i,
                   load_bits(size, numbers.data + g->order[first + i] * numbers.stride, 0));
    return run_at(buffer, size, numbers.format);
}

static int64_t drop_missing(Lookups *l, int64_t count) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = l->offsets[kept] = l->offsets[i];
        l->slots[kept] = l->slots[i];
        l->places[kept] = l->places[i];
        l->weights[kept] = l->weights[i];
        kept += position != NOWHERE;
    }
    return kept;
}

// Fills all but the slots, and returns how many entries remain.
static int64_t look_up(Segmented *job, Lookups *l, int64_t first, int64_t count) {
    const FoldPlan *plan = job->folder.plan;
    const Grouping *g = &job->grouping;
    uint64_t moved[STAGE];
    for (int64_t i = 0; i < count; i++)
        l->places[i] = g->order ? g->order[first + i] : first + i;
    if (plan->fold.weighted)
        copy_run(packed_run(l->weights, weight_dtype(plan->fold)),
                 per_entry(g, plan->weights, first, count, moved), count);
    if (!plan->indices.data)
        memcpy(l->offsets, l->places, (size_t)count * sizeof(int64_t));
    else if (!read_positions(l->offsets, per_entry(g, plan->indices, first, count, moved), count,
                             plan->rule, &job->bad))
        return 0;
    else if (plan->rule.mode == MODE_SKIP)
        count = drop_missing(l, count);
    locate_all(l->offsets, count, &plan->entries);
    return count;
}

static void fold_elements(const Unit *unit, Entries *entries) {
    const Folder *folder = &unit->job->folder;
    Format format = folder->plan->in_format;
    uint64_t raw[STAGE];
    char *elements = unit->space->elements;
    for (int64_t i = 0; folder->plan->partner && i < entries->count; i++)
        folder_stage(folder, elements + i * folder->size,
                     (Tile){run_at(entries->in + entries->offsets[i], 0, format), 0, 1, 1});
    if (!folder->plan->partner) {
        LOOPS(gather_loops)
            ->items(folder->in_fold_dtype ? elements : (char *)raw, format.size, entries->in,
                    entries->offsets, entries->count, format.size,
                    (GatherTuning){.prefetch = entries->ahead > 0});
        if (!folder->in_fold_dtype)
            folder_stage(folder, elements,
                         (Tile){run_at(raw, format.size, format), 0, 1, entries->count});
    }
    entries->in = elements;
    folder_items(folder, partials_of(unit->space), entries);
}

// Marks where segments start and spreads the marks: a loop for each would mispredict its end.
static void fill_slots(int64_t *slots, int64_t count, const int64_t *bounds, int64_t *segment,
                       int64_t first, int64_t columns) {
    int64_t s = *segment;
    memset(slots, 0, (size_t)count * sizeof(int64_t));
    slots[0] = s * columns;
    for (; bounds[s + 1] < first + count; s++)
        slots[bounds[s + 1] - first] = (s + 1) * columns;
    *segment = s;
    int64_t slot = 0;
    for (int64_t i = 0; i < count; i++)
        slots[i] = slot = greatest(slot, slots[i]);
}

// Leaves in the workspace the partials of `count` ranges of entries, which `bounds` divides.
static void fold_ranges(const Unit *unit, const int64_t *bounds, int64_t count) {
    Segmented *job = unit->job;
    const Folder *folder = &job->folder;
    const FoldPlan *plan = folder->plan;
    Partials all = partials_of(unit->space);
    bool in_order = !job->grouping.order && !plan->indices.data;
    if (unit->columns == 1 && in_order && !plan->fold.weighted && bounds[count] > bounds[0]) {
        const char *in = folder_read(folder, unit->space->elements, &plan->entries, unit->at,
                                     bounds[0], bounds[count] - bounds[0]);
        folder_lines(folder, all, &(Lines){in, count, .place = bounds[0], .bounds = bounds});
        return;
    }
    folder_start(folder, all, count * unit->columns);
    int64_t row_bytes = unit->columns * plan->in_format.size;
    bool cached = in_order || loop_span(&plan->entries, IN) < 256 * KIB;
    Lookups l;
    for (int64_t first = bounds[0], segment = 0; first < bounds[count]; first += STAGE) {
        int64_t n = least(STAGE, bounds[count] - first);
        fill_slots(l.slots, n, bounds, &segment, first, unit->columns);
        Entries entries = {plan->in + unit->at,
                           look_up(job, &l, first, n),
                           unit->columns,
                           l.offsets,
                           l.slots,
                           l.places,
                           l.weights,
                           cached ? 0 : clamp(4 * KIB / row_bytes, 4, 32)};
        if (unit->columns == 1)
            fold_elements(unit, &entries);
        else
            folder_rows(folder, all, &entries, innermost(&plan->kept)->stride.of[IN],
                        unit->space->elements);
    }
}

static Partials part_of(const Unit *unit, int64_t cell, int side) {
    return partials_from(unit->job->parts,
                         (2 * cell + side) * unit->job->folder.plan->kept.count + unit->column);
}

static void fold_part(const Unit *unit, int64_t s, int64_t cell, int side) {
    Segmented *job = unit->job;
    const int64_t *offsets = job->grouping.offsets;
    int64_t bounds[] = {greatest(offsets[s], cell * job->cell - s),
                        least(offsets[s + 1], (cell + 1) * job->cell - s)};
    fold_ranges(unit, bounds, 1);
    folder_copy(&job->folder, part_of(unit, cell, side), partials_of(unit->space), unit->columns);
    job->has_long = true;
}

static void fold_cell(const Unit *unit, int64_t cell, int64_t begin, int64_t end) {
    const Segmented *job = unit->job;
    if (begin > 0 && is_long(job, begin - 1))
        fold_part(unit, begin - 1, cell, 0);
    if (begin < end && is_long(job, end - 1))
        fold_part(unit, --end, cell, 1);
    for (int64_t s = begin, batch = SLOTS / unit->columns; s < end; s += batch) {
        int64_t count = least(batch, end - s);
        fold_ranges(unit, job->grouping.offsets + s, count);
        folder_deliver(&job->folder, partials_of(unit->space),
                       (Results){s, count, unit->column, unit->columns}, unit->space->elements);
    }
}

static void join_long_segment(const Unit *unit, int64_t cell, int64_t begin, int64_t end) {
    const Segmented *job = unit->job;
    int64_t s = end - 1;
    if (begin == end || !is_long(job, s))
        return;
    Partials total = part_of(unit, cell, 1);
    while (++cell * job->cell < job->grouping.offsets[s + 1] + s)
        folder_join(&job->folder, total, part_of(unit, cell, 0), unit->columns);
    folder_deliver(&job->folder, total, (Results){s, 1, unit->column, unit->columns},
                   unit->space->elements);
}

typedef void CellTask(const Unit *unit, int64_t cell, int64_t begin, int64_t end);

static void visit_cells(Segmented *job, Block block, CellTask *task) {
    const Loop *kept = &job->folder.plan->kept;
    int64_t line = innermost(kept)->size;
    Workspace space;
    for (int64_t u = block.begin; u < block.end; u++) {
        int64_t cell = u % job->cells;
        int64_t tile = u / job->cells;
        int64_t within = tile % job->tiles_in_line * job->tile_span;
        Unit unit = {job, &space, tile / job->tiles_in_line * line + within,
                     least(job->tile_span, line - within)};
        unit.at = locate(kept, unit.column).of[IN];
        task(&unit, cell, segment_from(&job->grouping, cell * job->cell),
             segment_from(&job->grouping, (cell + 1) * job->cell));
    }
}

static void fold_block(void *job, Block block) { visit_cells(job, block, fold_cell); }
static void join_block(void *job, Block block) { visit_cells(job, block, join_long_segment); }

Status cpu_segments(Call *call, const FoldPlan *plan) {
    Segmented job = {.grouping = plan->grouping};
    folder_open(&job.folder, plan);
    int64_t line = innermost(&plan->kept)->size;
    int64_t tiles = ceil_div(line, SLOTS / 2);
    bool along = entries_are_finest(plan) && plan->grouping.count >= 128;
    job.tile_span = along ? 1 : round_up(ceil_div(line, tiles), tiles > 1 ? 32 : 1);
    job.tiles_in_line = ceil_div(line, job.tile_span);
    job.tiles = plan->kept.count / line * job.tiles_in_line;
    // The entries of a cell's short segments, fewer than two cells, fit in the staging buffer.
    job.cell = clamp(32768 / job.tile_span, 512, STAGE_BYTES / 16);
    job.cells = ceil_div(plan->grouping.count + plan->grouping.size, job.cell);
    if (plan->grouping.count > job.cell)
        TRY(folder_allocate(call, &job.folder, 2 * job.cells * plan->kept.count, &job.parts));
    Work work = fold_work(plan, PATTERN_SEGMENTS);
    work.units = job.cells * job.tiles;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    cpu_run_blocks(call, work, launch.blocks, fold_block, &job);
    if (job.has_long)
        cpu_run_blocks(call, work, launch.blocks, join_block, &job);
    return report_bad_index(&job.bad, plan->rule);
}
