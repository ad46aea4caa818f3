// Folds over a grouping, with or without indices in between.
//
// Entry e of segment s has the coordinate e + s, so that entries and segments both count as work,
// and coordinates are cut into cells. A cell folds the short segments that start in it, and its own
// part of any long one. The parts of long segments join afterwards.
#include "cpu/range_bags.h"
#include "cpu/ranges.h"

// A strip takes no more memory than the other buffers of a block do.
enum { STRIP_BYTES = 128 * 1024, NARROWEST_STRIP = 32 };

typedef struct {
    Folder folder;
    Grouping grouping;
    int64_t cell, cells; // a segment of more than `cell` entries is long
    int64_t tile_span, tiles_in_line, tiles;
    Partials parts; // by cell, side and kept step; side 1 is a segment that starts in the cell
    char *strips;   // if not NULL, `strip_bytes` for each worker to pack its part of the table in
    int64_t strip_bytes;
    atomic_bool has_long;
    BadIndex bad;
} Segmented;

// The first segment of [low, high) that starts at or after a coordinate, or `high`.
static int64_t segment_from(const Grouping *g, int64_t coordinate, int64_t low, int64_t high) {
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        bool before = g->offsets[middle] + middle < coordinate;
        low = before ? middle + 1 : low;
        high = before ? high : middle;
    }
    return low;
}

static bool is_long(const Segmented *job, int64_t s) {
    return job->grouping.offsets[s + 1] - job->grouping.offsets[s] > job->cell;
}

static Partials part_of(const Segmented *job, const RangeTile *tile, int64_t cell, int side) {
    return partials_from(job->parts,
                         (2 * cell + side) * job->folder.plan->kept.count + tile->column);
}

static void fold_part(Segmented *job, const RangeTile *tile, int64_t s, int64_t cell, int side) {
    const int64_t *offsets = job->grouping.offsets;
    int64_t end = least(offsets[s + 1], (cell + 1) * job->cell - s);
    fold_range(tile, least(greatest(offsets[s], cell * job->cell - s), end), end);
    folder_copy(&job->folder, part_of(job, tile, cell, side), partials_of(tile->space),
                tile->columns);
    if (!job->has_long)
        job->has_long = true;
}

static void fold_cell(Segmented *job, const RangeTile *tile, int64_t cell, int64_t begin,
                      int64_t end) {
    if (begin > 0 && is_long(job, begin - 1))
        fold_part(job, tile, begin - 1, cell, 0);
    if (begin < end && is_long(job, end - 1))
        fold_part(job, tile, --end, cell, 1);
    if (begin < end)
        fold_segments(tile, begin, end - begin);
}

static void join_long_segment(Segmented *job, const RangeTile *tile, int64_t cell, int64_t begin,
                              int64_t end) {
    int64_t s = end - 1;
    if (begin == end || !is_long(job, s))
        return;
    Partials total = part_of(job, tile, cell, 1);
    while (++cell * job->cell < job->grouping.offsets[s + 1] + s)
        folder_join(&job->folder, total, part_of(job, tile, cell, 0), tile->columns);
    folder_deliver(&job->folder, total, (Results){s, 1, tile->column, tile->columns},
                   tile->space->elements);
}

typedef void CellTask(Segmented *job, const RangeTile *tile, int64_t cell, int64_t begin,
                      int64_t end);

static void pack_strip(const Segmented *job, RangeTile *tile, int worker) {
    const FoldPlan *plan = job->folder.plan;
    char *strip = job->strips + worker * job->strip_bytes;
    copy_tile(packed_run(strip, plan->in_format.dtype), packed_pitch(plan, tile->columns),
              run_at(plan->in + tile->at, innermost(&plan->kept)->stride.of[IN], plan->in_format),
              plan->entries.axes[0].stride.of[IN], plan->entries.count, tile->columns);
    tile->packed = strip;
}

static void visit_cells(Segmented *job, Block block, CellTask *task) {
    const FoldPlan *plan = job->folder.plan;
    const Grouping *g = &job->grouping;
    int64_t line = innermost(&plan->kept)->size;
    // Single columns of the same rows share their cache lines, so they take each cell in turn.
    int64_t together = job->tile_span == 1 && !entries_are_finest(plan) ? line : 1;
    Workspace space;
    bool strayed = false;
    for (int64_t unit = block.begin; unit < block.end;) {
        int64_t cell = unit / together % job->cells;
        int64_t number = unit / together / job->cells * together + unit % together;
        int64_t cells = together > 1 ? 1 : least(job->cells - cell, block.end - unit);
        int64_t within = number % job->tiles_in_line * job->tile_span;
        RangeTile tile = {&job->folder,
                          &space,
                          &job->bad,
                          &strayed,
                          number / job->tiles_in_line * line + within,
                          least(job->tile_span, line - within)};
        tile.at = locate(&plan->kept, tile.column).of[IN];
        tile.as_bags = job->tile_span > 1 && folds_bags(&job->folder);
        if (job->strips &&
            cells * job->cell * (plan->indices.data ? 1 : 4) >= 2 * plan->entries.count)
            pack_strip(job, &tile, block.worker);
        int64_t begin = segment_from(g, cell * job->cell, 0, g->size);
        for (int64_t last = unit + cells; unit < last; cell++, unit++) {
            int64_t end =
                segment_from(g, (cell + 1) * job->cell, begin, least(begin + job->cell, g->size));
            bool had_strayed = strayed;
            task(job, &tile, cell, begin, end);
            if (strayed != had_strayed) // this time, and from now on, by the rule
                task(job, &tile, cell, begin, end);
            begin = end;
        }
    }
}

static void fold_block(void *job, Block block) { visit_cells(job, block, fold_cell); }
static void join_block(void *job, Block block) { visit_cells(job, block, join_long_segment); }

// Strided rows are staged, a strip of columns at a time, if each is read many times or if they can
// be transposed in vectors. Returns how many columns fit the buffer, or 0 to read them in place.
static int64_t widest_strip(const Folder *folder) {
    enum { TRANSPOSED_COLUMNS = 128 };
    const FoldPlan *plan = folder->plan;
    const Grouping *g = &plan->grouping;
    const Axis *across = innermost(&plan->kept);
    int64_t rows = plan->entries.count;
    bool loose = across->stride.of[IN] != plan->in_format.size ||
                 (plan->in_format.swapped && !entries_are_finest(plan));
    bool pays = plan->indices.data ? g->count >= 3 * rows
                                   : entries_are_finest(plan) && across->size >= NARROWEST_STRIP &&
                                         (rows < 128 || rows < 12 * g->size);
    if (!pays || !loose || !folds_bags(folder) || across->size == 1 || plan->entries.rank > 1 ||
        rows == 0)
        return 0;
    int64_t columns = STRIP_BYTES / rows / plan->in_format.size;
    if (!plan->indices.data)
        columns = least(columns, greatest(TRANSPOSED_COLUMNS, SLOTS / greatest(g->size, 1)));
    return columns >= across->size ? across->size : columns / NARROWEST_STRIP * NARROWEST_STRIP;
}

static int64_t choose_tile_span(const Folder *folder, int64_t strip) {
    const FoldPlan *plan = folder->plan;
    const Grouping *g = &plan->grouping;
    int64_t line = innermost(&plan->kept)->size;
    int64_t widest = strip ? least(strip, SLOTS / 2) : SLOTS / 2;
    if (!strip && entries_are_finest(plan) && g->count >= 128) {
        // A table is quicker read by rows, however far apart their elements lie, if it stays in the
        // cache or its rows are added in registers. A few columns at a time do stay there.
        bool large = plan->entries.count * line * plan->in_format.size > 512 * KIB;
        bool by_rows = plan->indices.data ? !large || folds_bags(folder) || g->count < 4 * g->size
                                          : g->count < (large ? 3 : 12) * g->size;
        if (line < 8 || !by_rows)
            return 1;
        widest = plan->indices.data && large && g->count >= 4 * g->size ? 32 : widest;
    }
    // Narrow rows in long segments fill vectors better a column at a time.
    if (reads_in_order(plan) && line <= 4 &&
        g->count >= (folds_bags(folder) ? 16 : 4) * line * g->size)
        return 1;
    int64_t tiles = ceil_div(line, widest);
    return round_up(ceil_div(line, tiles), tiles > 1 ? 32 : 1);
}

// Sums are cut at the cells, so `span` must not follow the byte order, as a strip's does. A cell's
// short segments have fewer than two cells of entries.
static int64_t choose_cell(const FoldPlan *plan, int64_t span) {
    if (span <= 64)
        return span == 1 ? RANGE_LIMIT / 2 : BAG_LIMIT / 2;
    // Large partials get longer cells, or they would take much memory beside the input.
    return plan->fold.kind == FOLD_MOMENTS ? BAG_LIMIT : BAG_LIMIT / 4;
}

Status cpu_segments(Call *call, const FoldPlan *plan) {
    Segmented job;
    job.grouping = plan->grouping;
    atomic_init(&job.has_long, false);
    job.bad = (BadIndex){0};
    folder_open(&job.folder, plan);
    int64_t line = innermost(&plan->kept)->size;
    int64_t strip = widest_strip(&job.folder);
    job.tile_span = choose_tile_span(&job.folder, strip);
    job.tiles_in_line = ceil_div(line, job.tile_span);
    job.tiles = plan->kept.count / line * job.tiles_in_line;
    job.cell = choose_cell(plan, strip ? line : job.tile_span);
    job.cells = ceil_div(plan->grouping.count + plan->grouping.size, job.cell);
    if (plan->grouping.count > job.cell)
        TRY(folder_allocate(call, &job.folder, 2 * job.cells * plan->kept.count, &job.parts));
    Work work = fold_work(plan, PATTERN_SEGMENTS);
    work.units = job.cells * job.tiles;
    work.slow_bytes = 16 * job.tiles * (plan->grouping.count + plan->grouping.size);
    Launch launch;
    TRY(call_launch(call, work, &launch));
    job.strips = NULL;
    if (strip) {
        job.strip_bytes =
            round_up(plan->entries.count * packed_pitch(plan, job.tile_span), CACHE_LINE);
        TRY(call_scratch(call, launch.blocks > 1 ? call->cores : 1, job.strip_bytes, &job.strips));
    }
    cpu_run_blocks(call, work, launch.blocks, fold_block, &job);
    job.strips = NULL; // joining reads no rows
    TRY(report_bad_index(&job.bad, plan->rule));
    if (job.has_long)
        cpu_run_blocks(call, work, launch.blocks, join_block, &job);
    return OK;
}
