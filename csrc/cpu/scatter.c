// Scatters in place. No two blocks touch the same element, and each keeps the order of the
// entries, so the result is that of a plain loop.
#include "cpu/drivers.h"
#include "cpu/loops/vector.h"
#include "cpu/scatter_job.h"

enum { SHORTEST_LINE = 24, TILE_STEPS = 256, SPLIT_FROM_BYTES = 4096 };

// A tile of the line at a time, so that the axes inside it find their cache lines still there.
static void scatter_tiles(Scatter *job, const Loop *loop, Offsets start, Owned owned) {
    Axis line = loop->axes[job->line_axis];
    Loop outer;
    Loop inside;
    loop_start(&outer);
    loop_start(&inside);
    for (int d = 0; d < loop->rank; d++) {
        const int64_t *stride = loop->axes[d].stride.of;
        bool within = d > job->line_axis || d == job->value_axis || (job->row_tile && !stride[OUT]);
        if (d != job->line_axis)
            loop_add(within ? &inside : &outer, loop->axes[d].size, stride[OUT], stride[IN],
                     stride[AUX]);
    }
    int64_t tile = inside.count == 1                                    ? line.size
                   : job->row_tile && job->value_axis == job->line_axis ? job->row_tile
                                                                        : TILE_STEPS;
    for (int64_t step = 0; step < outer.count; step++) {
        Offsets at = advance(start, locate(&outer, step), 1);
        for (int64_t first = 0; first < line.size; first += tile) {
            Offsets corner = advance(at, line.stride, first);
            Axis part = {least(tile, line.size - first), line.stride};
            for (int64_t row = owned.low; job->fetches_tiles && row < owned.high; row++)
                prefetch_bytes(job->plan->out,
                               corner.of[OUT] + locate(&job->plan->rows, row).of[IN],
                               part.size * job->format.size);
            for (int64_t k = 0; k < inside.count; k++)
                scatter_line(job, advance(corner, locate(&inside, k), 1), part, owned);
        }
    }
}

static void scatter_block(void *context, Block block) {
    Scatter *job = context;
    Owned owned = {block.begin,
                   block.end < reachable(job->plan->rule) ? block.end : job->plan->rule.size};
    Offsets start = {{0}};
    Loop loop;
    loop_copy(&loop, &job->loop);
    if (job->split_axis != NO_AXIS) {
        Axis *split = &loop.axes[job->split_axis];
        owned = (Owned){0, job->plan->rule.size};
        start = advance(start, split->stride, block.begin);
        loop.count = loop.count / split->size * (block.end - block.begin);
        split->size = block.end - block.begin;
    }
    if (scatter_sheets(job, &loop, start, owned))
        return;
    if (job->line_axis != NO_AXIS)
        scatter_tiles(job, &loop, start, owned);
    else
        scatter_listed(job, &loop, start, 0, loop.count, owned);
}

// Blocks that wrote side by side would fight over cache lines. Where each step has indices of its
// own, or takes all its entries before the next, they seldom meet. In a target that outgrows their
// caches they have no lines to fight over.
static bool may_split(const Axis *axis, int64_t span, bool holds_entries) {
    int64_t bytes = axis->size * magnitude(axis->stride.of[OUT]);
    return bytes >= (axis->stride.of[AUX] && span >= 4 * MIB ? 1
                     : axis->stride.of[AUX] || holds_entries ? SPLIT_FROM_BYTES / 8
                                                             : SPLIT_FROM_BYTES);
}

static void choose_axes(Scatter *job, int64_t span, int64_t cores) {
    const Loop *loop = &job->loop;
    int entry_axes = 0;
    int line = loop->rank - 1;
    bool reorders = false;
    job->split_axis = NO_AXIS;
    for (int d = loop->rank - 1; d >= 0; d--) {
        const Axis *axis = &loop->axes[d];
        if (loop->axes[line].size < SHORTEST_LINE && axis->size > loop->axes[line].size) {
            line = d;
            reorders = is_entry_axis(axis) && entry_axes;
        }
        entry_axes += is_entry_axis(axis);
        // An outer axis leaves each core longer runs of memory, if it divides well enough.
        bool divides = axis->size >= least(16, 4 * cores) || axis->size % cores == 0;
        if (may_split(axis, span, entry_axes > 0) && (job->split_axis == NO_AXIS || divides))
            job->split_axis = d;
    }
    int finest = loop_finest(loop, IN);
    bool may_move = !is_entry_axis(&loop->axes[finest]) || entry_axes == 1;
    // A short line of entries is better crossed by the axis that the values lie along.
    const Axis *across = &loop->axes[finest];
    if (is_entry_axis(&loop->axes[line]) && loop->axes[line].size <= 64 && !reorders &&
        !is_entry_axis(across) && !across->stride.of[AUX] && across->size >= TILE_STEPS)
        line = finest;
    // Prefetches look ahead within a list, so that must be long.
    bool brief = job->prefetch && job->columns == 1 && loop->axes[line].size < TILE_STEPS;
    job->line_axis = reorders || brief ? NO_AXIS : line;
    job->value_axis = may_move ? finest : NO_AXIS;
}

// How many inner axes lie as one row in the target, and fit the buffer.
static int packable_axes(const Scatter *job, int64_t *columns) {
    // A long row is copied as well where it lies, unless the entries lie closer together.
    bool crossed = loop_finest(&job->loop, IN) != job->loop.rank - 1;
    const int64_t widest = crossed || innermost(&job->loop)->size < 32 ? WIDEST_STAGED_ROW : KIB;
    int taken = 0;
    for (*columns = 1; taken < job->loop.rank; taken++) {
        const Axis *axis = innermost(&job->loop) - taken;
        int64_t bytes = *columns * job->format.size;
        if (axis->stride.of[AUX] || axis->stride.of[OUT] != bytes || axis->size * bytes > widest)
            break;
        *columns *= axis->size;
    }
    return taken;
}

// Makes a step of each contiguous row of the target, and returns its bytes.
static int64_t take_rows(Scatter *job) {
    Axis row = *innermost(&job->plan->loop);
    int64_t size = job->format.size;
    bool packs = job->staged || row.stride.of[IN] != size;
    int64_t columns = row.size;
    int axes = packs ? packable_axes(job, &columns)
                     : !row.stride.of[AUX] && row.stride.of[OUT] == size &&
                           row.size * size <= (job->plan->rule.size < 8 ? 16 : 32) * KIB;
    job->columns = 1;
    // Packing pays for itself only through vectors.
    if (!axes || columns < (!packs ? 2 : job->plan->op == OP_SET ? 8 : 4))
        return size;
    job->row.rank = axes;
    job->row.count = columns;
    for (int d = axes - 1; d >= 0; d--)
        job->row.axes[d] = loop_take(&job->loop, job->loop.rank - 1);
    job->columns = columns;
    job->staged = packs;
    return columns * size;
}

// Blocks that share out positions all read every index. For single elements that pays only while
// it brings each block's part of the target into a nearer cache.
static int64_t useful_owners(const Scatter *job, int64_t width, int64_t span, int cores) {
    if ((width >= CACHE_LINE / 2 && !job->staged) ||
        (span >= 16 * MIB && (job->prefetch || job->columns > 1 || job->loop.rank == 1)))
        return cores;
    // A long line with one index is taken or skipped whole.
    const Axis *line = job->line_axis == NO_AXIS ? ONE_STEP : &job->loop.axes[job->line_axis];
    if (job->columns == 1 && !line->stride.of[AUX] && line->stride.of[OUT] == width &&
        line->size * width >= KIB)
        return cores;
    if (job->loop.rank > 1 || !shares_runs(job, job->loop.axes) || job->format.size < 4 ||
        job->loop.count < 64 * KIB)
        return 1;
    return clamp(span / (job->plan->op == OP_SET ? 3 * MIB / 2 : MIB / 2), 1, cores);
}

// Updates of single elements overlap by themselves until they miss every cache, and plain stores
// for longest.
static bool wants_prefetch(const Scatter *job, int64_t span) {
    if (job->columns > 1)
        return span >= 512 * KIB;
    const ScatterPlan *plan = job->plan;
    return span >= (plan->op == OP_SET ? 32 : 20) * MIB && job->loop.count > STAGE &&
           plan->rule.size > FEW_TARGET_ROWS && !job->row_tile && !job->close;
}

// Long rows of the target are cut into tiles that stay in the cache, if the rows are few, or if
// each column has indices of its own and they reach most cache lines.
static void choose_row_tile(Scatter *job, int64_t entries) {
    const Axis *line = innermost(&job->loop);
    int64_t rows = job->plan->rule.size;
    int64_t size = job->format.size;
    job->row_tile = 0;
    job->fetches_tiles = false;
    if (job->columns > 1 || is_entry_axis(line) || line->size * rows * size <= 512 * KIB)
        return;
    int64_t tile = greatest(256 * KIB / (rows * size), 1);
    job->fetches_tiles = line->stride.of[AUX] && line->stride.of[OUT] == size &&
                         tile >= TILE_STEPS / 2 && entries > 1 &&
                         entries * CACHE_LINE >= rows * size &&
                         line->size * rows * size >= 4 * MIB && !job->close;
    if (job->fetches_tiles ||
        (!line->stride.of[AUX] && rows <= FEW_TARGET_ROWS && line->size >= SHORTEST_LINE))
        job->row_tile = tile;
}

// True if a sample of a long line of entries names one position again and again.
static bool has_hot_position(const ScatterPlan *plan, const Axis *items) {
    enum { SAMPLE = 48 };
    if (!is_entry_axis(items) || items->size < KIB)
        return false;
    const int64_t size = plan->index_format.size;
    const int64_t step = items->stride.of[AUX];
    const uint64_t hot = load_bits(size, plan->indices + SAMPLE / 2 * step, 0);
    int hits = 0;
    for (int64_t i = 0; i < SAMPLE; i++)
        hits += load_bits(size, plan->indices + i * step, 0) == hot;
    return 3 * hits >= SAMPLE;
}

Status cpu_scatter(Call *call, const ScatterPlan *plan) {
    Scatter job;
    job.plan = plan;
    job.bad = (BadIndex){0};
    if (plan->loop.rank < 1)
        __builtin_unreachable();
    loop_copy(&job.loop, &plan->loop);
    job.format = plan->out_format;
    if (plan->op == OP_SET && same_format(plan->in_format, job.format))
        job.format = raw_bytes(job.format.size);
    job.staged =
        job.format.dtype != OPAQUE && !same_format(plan->in_format, native(job.format.dtype));
    int64_t width = take_rows(&job);
    int64_t span = reach_of(&plan->rows, plan->rule);
    int64_t entries = 1;
    for (int d = 0; d < plan->loop.rank; d++)
        entries *= is_entry_axis(&plan->loop.axes[d]) ? plan->loop.axes[d].size : 1;
    const Axis *items = innermost(&job.loop);
    job.close = job.columns == 1 &&
                stays_close(run_at(plan->indices, items->stride.of[AUX], plan->index_format),
                            items->size, magnitude(innermost(&plan->rows)->stride.of[IN]));
    choose_row_tile(&job, entries);
    job.prefetch = wants_prefetch(&job, span);
    choose_axes(&job, span, call->cores);
    const Axis *line = job.line_axis == NO_AXIS ? items : &job.loop.axes[job.line_axis];
    job.crowded =
        entries / 64 >= reachable(plan->rule) ||
        (is_extreme(plan->op) && has_hot_position(plan, is_entry_axis(items) ? items : line));
    Work work = scatter_work(plan);
    work.units =
        job.split_axis == NO_AXIS ? reachable(plan->rule) : job.loop.axes[job.split_axis].size;
    work.indivisible = job.split_axis == NO_AXIS;
    // A single element takes as long as this many bytes of a row do.
    if (job.columns == 1 && !work.indivisible && innermost(&job.loop)->stride.of[AUX])
        work.slow_bytes = (job.format.size == 2 && plan->op != OP_SET ? 48 : 24) * job.loop.count;
    Work shared = work;
    if (job.split_axis == NO_AXIS)
        shared.units = least(work.units, useful_owners(&job, width, span, call->cores));
    Launch launch;
    TRY(call_launch(call, shared, &launch));
    cpu_run_blocks(call, work, launch.blocks, scatter_block, &job);
    return report_bad_index(&job.bad, plan->rule);
}
