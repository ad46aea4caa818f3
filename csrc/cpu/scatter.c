// Scatters in place. No two blocks touch the same element, and each keeps the order of the
// entries, so the result is that of a plain loop.
#include "plan/scatter.h"
#include <stdalign.h>

#include "cpu/drivers.h"
#include "cpu/flat.h"
#include "cpu/loops/positions.h"
#include "cpu/loops/update.h"
#include "cpu/loops/vector.h"

// Updates of single elements overlap by themselves until they miss every cache.
#define ROWS_PREFETCH_FROM_BYTES (512 * KIB)
#define ELEMENTS_PREFETCH_FROM_BYTES (32 * MIB)

enum {
    SHORTEST_LINE = 24,
    TILE_STEPS = 256,
    SPLIT_FROM_BYTES = 4096,
    STAGED_BYTES = 16384,
    NO_AXIS = -1
};

typedef struct {
    const ScatterPlan *plan;
    Loop loop;
    int64_t columns;       // elements in a step of the loop
    Format format;         // of the target; raw bytes if values are only copied
    int64_t column_stride; // of the values
    bool staged;           // the values need a cast, or their rows packing
    bool prefetch, crowded;
    int line_axis;  // runs follow it; NO_AXIS if that would reorder the entries
    int value_axis; // finest in the values, and taken inside each tile of a line; or NO_AXIS
    int split_axis; // blocks share it out; with NO_AXIS they share out the positions
    BadIndex bad;
} Scatter;

typedef struct {
    int64_t low, high;
} Owned;

static bool is_entry_axis(const Axis *axis) { return axis->stride.of[OUT] == 0; }

static bool owns_all(const Scatter *job, Owned owned) {
    return owned.high - owned.low == job->plan->rule.size;
}

// True if a block can take a run of which it owns only some positions.
static bool shares_runs(const Scatter *job, const Axis *axis) {
    return job->columns == 1 && job->plan->rows.rank == 1 && is_entry_axis(axis) &&
           job->format.size <= 8 && is_power_of_two(job->format.size);
}

static Format value_format(const Scatter *job) {
    return job->format.dtype == OPAQUE ? job->plan->in_format : native(job->format.dtype);
}

static void stage_rows(const Scatter *job, char *buffer, Flat starts, int64_t first,
                       int64_t count) {
    int64_t size = job->format.size;
    Format format = value_format(job);
    for (int64_t done = 0; done < count;) {
        Sheet line = flat_sheet(starts, first + done, count - done);
        copy_tile(run_at(buffer + done * job->columns * size, size, format), job->columns * size,
                  run_at(line.run.data, job->column_stride, starts.format), line.run.stride,
                  line.count, job->columns);
        done += line.count;
    }
}

static int64_t steps_at_once(const Scatter *job) {
    return job->staged ? least(STAGE, STAGED_BYTES / (job->columns * job->format.size)) : STAGE;
}

// Any steps, through lists of offsets.
static void scatter_listed(Scatter *job, const Loop *loop, Offsets at, int64_t first, int64_t count,
                           Owned owned) {
    const ScatterPlan *plan = job->plan;
    const PositionLoops *loops = LOOPS(position_loops);
    int64_t positions[STAGE + SPARE_POSITIONS];
    int64_t from[STAGE + SPARE_POSITIONS];
    int64_t to[STAGE];
    alignas(CACHE_LINE) char values[STAGED_BYTES];
    // The indices were checked, but another thread may have changed them since.
    if (!flat_positions(positions,
                        flat_of(loop, AUX, plan->indices + at.of[AUX], plan->index_format), first,
                        count, plan->rule, &job->bad))
        return;
    Updates updates = {plan->out + at.of[OUT], plan->in + at.of[IN], positions, from, count,
                       job->columns,           job->prefetch};
    if (job->staged && job->columns > 1) {
        stage_rows(job, values, flat_of(loop, IN, updates.in, plan->in_format), first, count);
        updates.in = values;
        loops->series(from, count, 0, job->columns * job->format.size);
    } else if (job->staged) {
        updates.in = flat_read(values, job->format.dtype,
                               flat_of(loop, IN, updates.in, plan->in_format), first, count);
        loops->series(from, count, 0, job->format.size);
    } else {
        flat_offsets(from, loop, IN, first, count);
    }
    bool moves = loop_stride_bits(loop, OUT) != 0;
    if (moves)
        flat_offsets(to, loop, OUT, first, count);
    if (!owns_all(job, owned) || plan->rule.mode == MODE_SKIP)
        updates.count =
            loops->keep_between(positions, from, moves ? to : NULL, count, owned.low, owned.high);
    locate_all(positions, updates.count, &plan->rows);
    if (moves)
        loops->scale(positions, updates.count, 1, to);
    if (job->prefetch) {
        loops->series(positions + updates.count, SPARE_POSITIONS, 0, 0);
        loops->series(from + updates.count, SPARE_POSITIONS, 0, 0);
    }
    LOOPS(update_loops)->apply(plan->op, job->format, &updates);
}

static Run stage_values(const Scatter *job, void *buffer, Run values, int64_t count) {
    Run packed = run_at(buffer, job->format.size, value_format(job));
    copy_run(packed, values, count);
    return packed;
}

// Leaves out what other blocks own first, since a branch for that would mispredict.
static int64_t scatter_share(const Scatter *job, UpdateRun run, Owned owned) {
    int64_t positions[STAGE];
    uint64_t values[STAGE];
    Share share = {run.indices, run.in,     run.count, job->format.size,
                   owned.low,   owned.high, run.size};
    run.count = LOOPS(position_loops)->take_share(positions, (char *)values, &share);
    if (run.count == NOWHERE)
        return 0;
    run.indices = (const char *)positions;
    run.in = (const char *)values;
    return LOOPS(update_loops)->run(job->plan->op, job->format, &run) == run.count ? share.count
                                                                                   : 0;
}

// Single elements along a line, straight from the arrays, for as long as the indices need no rule.
// Returns how many it has done.
static int64_t scatter_run(Scatter *job, Offsets at, Offsets stride, int64_t count, Owned owned) {
    const ScatterPlan *plan = job->plan;
    int64_t wide[STAGE];
    uint64_t values[STAGE];
    Run indices = run_at(plan->indices + at.of[AUX], stride.of[AUX], plan->index_format);
    Run in = run_at(plan->in + at.of[IN], stride.of[IN], plan->in_format);
    DType dtype = plan->rule.dtype == UINT64 ? UINT64 : INT64;
    if (!indices.stride && (!read_positions(wide, indices, 1, plan->rule, &job->bad) ||
                            wide[0] < owned.low || wide[0] >= owned.high))
        return count;
    // Part of one row of the target is combined in vectors.
    bool shared = indices.stride && !owns_all(job, owned);
    bool vectors = plan->op != OP_SET && !indices.stride && stride.of[OUT] == job->format.size;
    bool stages = job->staged || ((vectors || shared) && in.stride != in.format.size);
    if (stages || shared || (indices.stride && !is_packed(indices, dtype)))
        count = least(count, STAGE);
    if (stages)
        in = stage_values(job, values, in, count);
    UpdateRun run = {
        plan->out + at.of[OUT],           in.data, (const char *)wide, stride.of[OUT], in.stride, 0,
        plan->rows.axes[0].stride.of[IN], count,   plan->rule.size,    job->crowded,   *ONE_STEP};
    if (indices.stride) {
        run.indices = stage_run(wide, dtype, indices, count);
        run.index_step = sizeof(int64_t);
        if (shared)
            return scatter_share(job, run, owned);
    } else if (run.out_step == job->format.size && run.in_step == job->format.size) {
        Updates row = {
            run.out + wide[0] * run.pitch, run.in, &(int64_t){0}, &(int64_t){0}, 1, count};
        LOOPS(update_loops)->apply(plan->op, job->format, &row);
        return count;
    } else if (job->format.dtype == OPAQUE) {
        LOOPS(move_loops)
            ->copy(run.out + wide[0] * run.pitch, run.out_step, run.in, run.in_step, count,
                   job->format.size);
        return count;
    }
    return LOOPS(update_loops)->run(plan->op, job->format, &run);
}

static void scatter_line(Scatter *job, Offsets at, Axis axis, Owned owned) {
    const ScatterPlan *plan = job->plan;
    bool runs = job->columns == 1 && plan->rows.rank == 1 &&
                (!axis.stride.of[AUX] ||
                 ((owns_all(job, owned) || shares_runs(job, &axis)) && !job->prefetch));
    Loop line;
    line.rank = 1;
    line.count = axis.size;
    line.axes[0] = axis;
    for (int64_t first = 0, done = 0; first < axis.size; first += done) {
        int64_t left = axis.size - first;
        done =
            runs ? scatter_run(job, advance(at, axis.stride, first), axis.stride, left, owned) : 0;
        if (!done) {
            done = least(steps_at_once(job), left);
            scatter_listed(job, &line, at, first, done, owned);
        }
    }
}

// Short lines of single elements, many in one call. Returns how many steps it has done.
static int64_t scatter_sheet(Scatter *job, Offsets at, Axis lines, Axis items) {
    const ScatterPlan *plan = job->plan;
    int64_t wide[STAGE];
    UpdateRun run = {plan->out + at.of[OUT],
                     plan->in + at.of[IN],
                     plan->indices + at.of[AUX],
                     items.stride.of[OUT],
                     items.stride.of[IN],
                     items.stride.of[AUX],
                     plan->rows.axes[0].stride.of[IN],
                     items.size,
                     plan->rule.size,
                     job->crowded,
                     lines};
    if (plan->index_format.size < 8 || plan->index_format.swapped) {
        bool shared = !lines.stride.of[AUX];
        copy_tile(packed_run(wide, plan->rule.dtype == UINT64 ? UINT64 : INT64), 8 * items.size,
                  run_at(run.indices, run.index_step, plan->index_format), lines.stride.of[AUX],
                  shared ? 1 : lines.size, items.size);
        run.indices = (const char *)wide;
        run.index_step = 8;
        run.lines.stride.of[AUX] = shared ? 0 : 8 * items.size;
    }
    return LOOPS(update_loops)->run(plan->op, job->format, &run);
}

static void scatter_short_lines(Scatter *job, const Loop *loop, Offsets start, Owned owned) {
    const Axis *items = innermost(loop);
    const Axis *lines = items - 1;
    int64_t at_once = STAGE / items->size;
    for (int64_t first = 0, outer = 0; first < loop->count; outer++) {
        Offsets at = advance(start, locate_in(loop->axes, loop->rank - 2, outer), 1);
        for (int64_t line = 0; line < lines->size; line += at_once) {
            Axis some = {least(at_once, lines->size - line), lines->stride};
            int64_t count = some.size * items->size;
            int64_t done = scatter_sheet(job, advance(at, lines->stride, line), some, *items);
            if (done < count)
                scatter_listed(job, loop, start, first + done, count - done, owned);
            first += count;
        }
    }
}

static bool has_short_lines(const Scatter *job, const Loop *loop, Owned owned) {
    const Axis *items = innermost(loop);
    return loop->rank > 1 && job->columns == 1 && !job->staged && !job->prefetch &&
           job->plan->rows.rank == 1 && owns_all(job, owned) && items->size >= 3 &&
           items->size <= STAGE / 4 && items[-1].size * items->size >= 48 &&
           loop_finest(loop, IN) == loop->rank - 1;
}

// True if float updates along a line would often wait for one just before.
static bool repeats_closely(const Scatter *job, const Axis *items) {
    const ScatterPlan *plan = job->plan;
    if (!is_float(job->format.dtype) || (job->crowded && is_extreme(plan->op)))
        return false;
    const char *indices = plan->indices;
    int64_t size = plan->index_format.size;
    int64_t sample = least(items->size, 64);
    int64_t repeats = 0;
    for (int64_t i = 1; i < sample; i++, indices += items->stride.of[AUX])
        repeats +=
            load_bits(size, indices, 0) == load_bits(size, indices + items->stride.of[AUX], 0);
    return 2 * repeats >= sample;
}

static bool has_shared_indices(const Scatter *job, const Loop *loop, Owned owned) {
    const Axis *items = innermost(loop);
    return loop->rank > 1 && job->columns == 1 && !job->staged && !job->prefetch &&
           job->plan->rows.rank == 1 && owns_all(job, owned) && job->plan->rule.mode != MODE_SKIP &&
           is_entry_axis(items) && !items[-1].stride.of[AUX] && !is_entry_axis(&items[-1]) &&
           items[-1].size >= 8 && loop_finest(loop, IN) == loop->rank - 1 &&
           (items->size <= 8 || repeats_closely(job, items));
}

// Lines that share their indices take each in turn, a few lines together. False, with nothing
// done, if there is no loop for the format.
static bool scatter_across(Scatter *job, const Loop *loop, Offsets start) {
    const ScatterPlan *plan = job->plan;
    const Axis *items = innermost(loop);
    const Axis *lines = items - 1;
    const int64_t *step = lines->stride.of;
    int64_t together = clamp(4 * KIB / (magnitude(step[OUT]) + magnitude(step[IN])), 8, 128) & -4;
    bool prefetches = step[IN] > 0 && step[IN] <= KIB && loop->count * job->format.size >= MIB;
    int64_t positions[STAGE];
    for (int64_t outer = 0; outer < loop->count / (lines->size * items->size); outer++) {
        Offsets corner = advance(start, locate_in(loop->axes, loop->rank - 2, outer), 1);
        for (int64_t line = 0; line < lines->size; line += together)
            for (int64_t first = 0; first < items->size; first += STAGE) {
                Offsets at = advance(advance(corner, lines->stride, line), items->stride, first);
                Axis some = {least(STAGE, items->size - first), {{0, items->stride.of[IN], 8}}};
                Run indices =
                    run_at(plan->indices + at.of[AUX], items->stride.of[AUX], plan->index_format);
                if ((line == 0 || items->size > STAGE) &&
                    !read_positions(positions, indices, some.size, plan->rule, &job->bad))
                    return true;
                if (prefetches)
                    prefetch_bytes(plan->in + at.of[IN], 2 * together * step[IN],
                                   together * step[IN]);
                UpdateRun run = {plan->out + at.of[OUT],
                                 plan->in + at.of[IN],
                                 (const char *)positions,
                                 step[OUT],
                                 step[IN],
                                 0,
                                 plan->rows.axes[0].stride.of[IN],
                                 least(together, lines->size - line),
                                 plan->rule.size,
                                 false,
                                 some};
                if (!LOOPS(update_loops)->run(plan->op, job->format, &run))
                    return false;
            }
    }
    return true;
}

// A tile of the line at a time, so that the axes inside it find their cache lines still there.
static void scatter_lines(Scatter *job, const Loop *loop, Offsets start, Owned owned) {
    Axis line = loop->axes[job->line_axis];
    // A tile of a few long rows takes all its entries before the next.
    int64_t row_tile = greatest(256 * KIB / (job->plan->rule.size * job->format.size), 1);
    bool few_rows = job->line_axis == loop->rank - 1 && !is_entry_axis(&line) &&
                    !line.stride.of[AUX] && job->plan->rule.size <= FEW_TARGET_ROWS &&
                    line.size > 2 * row_tile && job->columns == 1;
    Loop outer;
    Loop inside;
    loop_start(&outer);
    loop_start(&inside);
    for (int d = 0; d < loop->rank; d++) {
        const int64_t *stride = loop->axes[d].stride.of;
        bool within = d > job->line_axis || d == job->value_axis || (few_rows && !stride[OUT]);
        if (d != job->line_axis)
            loop_add(within ? &inside : &outer, loop->axes[d].size, stride[OUT], stride[IN],
                     stride[AUX]);
    }
    int64_t tile = inside.count == 1                               ? line.size
                   : few_rows && job->value_axis == job->line_axis ? row_tile
                                                                   : TILE_STEPS;
    for (int64_t step = 0; step < outer.count; step++) {
        Offsets at = advance(start, locate(&outer, step), 1);
        for (int64_t first = 0; first < line.size; first += tile)
            for (int64_t k = 0; k < inside.count; k++)
                scatter_line(job, advance(advance(at, line.stride, first), locate(&inside, k), 1),
                             (Axis){least(tile, line.size - first), line.stride}, owned);
    }
}

static void scatter_block(void *context, Block block) {
    Scatter *job = context;
    Owned owned = {block.begin, block.end};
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
    if (has_shared_indices(job, &loop, owned) && scatter_across(job, &loop, start))
        return;
    if (has_short_lines(job, &loop, owned))
        scatter_short_lines(job, &loop, start, owned);
    else if (job->line_axis != NO_AXIS)
        scatter_lines(job, &loop, start, owned);
    else
        for (int64_t first = 0; first < loop.count; first += steps_at_once(job))
            scatter_listed(job, &loop, start, first, least(steps_at_once(job), loop.count - first),
                           owned);
}

static void choose_axes(Scatter *job) {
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
        // Blocks that wrote side by side would fight over cache lines.
        if (axis->size * magnitude(axis->stride.of[OUT]) >= SPLIT_FROM_BYTES &&
            (job->split_axis == NO_AXIS || axis->size >= 16))
            job->split_axis = d;
    }
    int finest = loop_finest(loop, IN);
    bool may_move = !is_entry_axis(&loop->axes[finest]) || entry_axes == 1;
    job->line_axis = reorders ? NO_AXIS : line;
    job->value_axis = may_move ? finest : NO_AXIS;
}

// Makes a step of each contiguous row of the target, and returns its bytes.
static int64_t take_rows(Scatter *job) {
    Axis row = *innermost(&job->plan->loop);
    int64_t size = job->format.size;
    bool packs = job->staged || row.stride.of[IN] != size;
    // Packing pays for itself only through vectors.
    int64_t fewest = !packs ? 2 : job->plan->op == OP_SET ? 8 : 4;
    job->columns = 1;
    if (row.stride.of[AUX] || row.stride.of[OUT] != size || row.size < fewest ||
        row.size * size > (packs                      ? KIB
                           : job->plan->rule.size < 8 ? 16 * KIB
                                                      : 32 * KIB))
        return size;
    job->columns = loop_take(&job->loop, job->loop.rank - 1).size;
    job->column_stride = row.stride.of[IN];
    job->staged = packs;
    return row.size * size;
}

// Blocks that share out positions all read every index. For single elements that pays only while
// it brings each block's part of the target into a nearer cache.
static int64_t useful_owners(const Scatter *job, int64_t width, int64_t span, int cores) {
    if ((width >= CACHE_LINE / 2 && !job->staged) || span >= 16 * MIB)
        return cores;
    if (job->loop.rank > 1 || !shares_runs(job, job->loop.axes) || job->format.size < 4)
        return 1;
    return clamp(span / (job->plan->op == OP_SET ? 3 * MIB / 2 : MIB / 2), 1, cores);
}

Status cpu_scatter(Call *call, const ScatterPlan *plan) {
    Scatter job;
    job.plan = plan;
    job.bad = (BadIndex){0};
    loop_copy(&job.loop, &plan->loop);
    job.format = plan->out_format;
    if (plan->op == OP_SET && same_format(plan->in_format, job.format))
        job.format = raw_bytes(job.format.size);
    job.staged =
        job.format.dtype != OPAQUE && !same_format(plan->in_format, native(job.format.dtype));
    int64_t width = take_rows(&job);
    int64_t span = reach_of(&plan->rows, IN, plan->rule);
    job.prefetch = job.columns > 1 ? span >= ROWS_PREFETCH_FROM_BYTES
                                   : span >= ELEMENTS_PREFETCH_FROM_BYTES && job.loop.count > STAGE;
    int64_t entries = 1;
    for (int d = 0; d < plan->loop.rank; d++)
        entries *= is_entry_axis(&plan->loop.axes[d]) ? plan->loop.axes[d].size : 1;
    job.crowded = entries / 64 >= reachable(plan->rule);
    choose_axes(&job);
    Work work = scatter_work(plan);
    work.units = job.split_axis == NO_AXIS ? plan->rule.size : job.loop.axes[job.split_axis].size;
    work.indivisible = job.split_axis == NO_AXIS;
    Work shared = work;
    if (job.split_axis == NO_AXIS)
        shared.units = least(work.units, useful_owners(&job, width, span, call->cores));
    Launch launch;
    TRY(call_launch(call, shared, &launch));
    cpu_run_blocks(call, work, launch.blocks, scatter_block, &job);
    return report_bad_index(&job.bad, plan->rule);
}
