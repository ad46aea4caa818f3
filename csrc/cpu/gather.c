// Cuts a gather into tiles of lines and items, and chooses what they prefetch.
#include "cpu/drivers.h"
#include "cpu/gather_tile.h"
#include "cpu/runs.h"
#include "plan/normalise.h"

typedef struct {
    const GatherPlan *plan;
    Runs runs; // of lines if there are `items`, and else of items
    Loop lines;
    Axis items;
    int64_t strip; // items that are done for every line before the next ones
    int64_t blocks;
    GatherTuning tuning;
    BadIndex bad;
} Gather;

typedef struct {
    Gather *job;
    int64_t first, count; // of the items
} Strip;

static int64_t source_scale(const GatherPlan *plan) {
    return index_scale(plan->rule.size, innermost(&plan->source)->stride.of[IN], plan->width);
}

static int64_t source_step(const GatherPlan *plan) { return magnitude(source_scale(plan)); }

// True if the loops can read the indices as they lie.
static bool has_plain_indices(const GatherPlan *plan) {
    return plan->source.rank == 1 && plan->rule.size && !plan->index_format.swapped;
}

INLINE GatherTile tile_of(const GatherPlan *plan, Offsets at, Axis lines, Axis items) {
    return (GatherTile){plan->out + at.of[OUT],
                        plan->in + at.of[IN],
                        plan->indices + at.of[AUX],
                        lines,
                        items,
                        plan->width,
                        plan->source.rank == 1 ? source_scale(plan) : 1,
                        plan->index_format.size,
                        last_index(plan->rule.dtype, plan->rule.size)};
}

INLINE bool gather_tile(Gather *job, Offsets at, Axis lines, Axis items) {
    GatherTile tile = tile_of(job->plan, at, lines, items);
    int64_t done = 0;
    if (has_plain_indices(job->plan))
        done = gather_or_transpose(&tile, &job->tuning);
    return done == lines.size * items.size ||
           gather_staged(&(Resolver){job->plan, &job->tuning, &job->bad}, &tile, done);
}

static bool gather_line(void *context, Offsets at, const Offsets *stride, int64_t count) {
    return gather_tile(context, at, (Axis){.size = 1}, (Axis){count, *stride});
}

static bool gather_lines(void *context, Offsets at, const Offsets *stride, int64_t count) {
    const Strip *strip = context;
    Offsets step = strip->job->items.stride;
    return gather_tile(strip->job, advance(at, step, strip->first), (Axis){count, *stride},
                       (Axis){strip->count, step});
}

static void share_of_items(void *context, Block block) {
    runs_walk(&((Gather *)context)->runs, block.begin, block.end, 1, gather_line, context);
}

static void cyclic_share_of_items(void *context, Block block) {
    Gather *job = context;
    runs_walk(&job->runs, block.begin, job->runs.units, job->blocks, gather_line, job);
}

static void share_of_lines(void *context, Block block) {
    Gather *job = context;
    int64_t units = job->runs.units;
    for (int64_t number = block.begin ? block.begin / units : 0; number * units < block.end;
         number++) {
        int64_t first = number * job->strip;
        Strip strip = {job, first, least(job->strip, job->items.size - first)};
        runs_walk(&job->runs, greatest(block.begin - number * units, 0),
                  least(block.end - number * units, units), 1, gather_lines, &strip);
    }
}

static void share_of_slices(void *context, Block block) {
    Gather *job = context;
    const Axis *axes = job->plan->loop.axes;
    Offsets at = advance((Offsets){{0}}, axes[0].stride, block.begin);
    GatherTile tile =
        tile_of(job->plan, at, (Axis){block.end - block.begin, axes[0].stride}, axes[2]);
    for (int64_t k = LOOPS(gather_loops)->repeat(&tile, &axes[1]); k < tile.lines.size; k++)
        if (!gather_tile(job, advance(at, axes[0].stride, k), axes[1], axes[2]))
            return;
}

static bool has_few_rows(const GatherPlan *plan) {
    const Axis *axes = plan->loop.axes;
    const uint64_t last = last_index(plan->rule.dtype, plan->rule.size);
    return plan->loop.rank == 2 &&
           (repeats_rows(&axes[0], &axes[1], plan->width, last) ||
            suits_bands(&axes[0], &axes[1], plan->width, source_scale(plan), last));
}

// As many items as keep in a cache what later lines will read again.
static int64_t widest_strip(const Gather *job) {
    const int64_t *stride = job->items.stride.of;
    int64_t scale = source_step(job->plan);
    int64_t step = magnitude(stride[IN]);
    int64_t most = job->items.size;
    // Rows that share cache lines are all packed from one stretch of the source.
    if (has_few_rows(job->plan))
        return scale < CACHE_LINE ? greatest(256 * KIB / greatest(step, 1), 512) : most;
    // Each item reads a column of its own.
    if (step && (stride[AUX] || step > scale)) {
        int64_t column = reachable(job->plan->rule) * clamp(least(step, scale), 1, CACHE_LINE);
        most = greatest(512 * KIB / (column + 1), stride[AUX] ? 128 : 16);
    }
    // Neighbouring lines read the same cache lines.
    const Axis *finest = &job->lines.axes[loop_finest(&job->lines, IN)];
    int64_t pitch = magnitude(finest->stride.of[IN]);
    if (pitch && pitch < CACHE_LINE && !finest->stride.of[AUX] &&
        (stride[AUX] ? scale : step) >= CACHE_LINE)
        most = least(most, 256);
    return most;
}

static bool has_few_slices(const GatherPlan *plan) {
    return plan->loop.rank == 3 && has_plain_indices(plan) &&
           repeats_slices(plan->loop.axes, plan->width,
                          last_index(plan->rule.dtype, plan->rule.size));
}

// Very short lines are mostly better crossed by runs.
static bool has_lines(const GatherPlan *plan) {
    const Axis *items = innermost(&plan->loop);
    return plan->loop.rank > 1 &&
           (items->size > 4 || (items[-1].stride.of[AUX] && items->stride.of[AUX]) ||
            suits_short_lines(&items[-1], items, plan->width,
                              last_index(plan->rule.dtype, plan->rule.size)));
}

// Returns the units of work.
static int64_t cut_into_strips(Gather *job, bool cached, int64_t cores) {
    loop_copy(&job->lines, &job->plan->loop);
    job->items = loop_remove(&job->lines, job->lines.rank - 1);
    job->runs = runs_of(&job->lines);
    job->strip = job->items.size;
    if (cached && job->blocks == 1)
        return job->runs.units;
    int64_t strips = ceil_div(job->items.size, widest_strip(job));
    int64_t units = strips * job->runs.units;
    // Cutting a line costs nothing if it has one index. Otherwise each part reads its table anew.
    bool uneven = !job->items.stride.of[AUX] && units < 4 * cores && units % cores;
    strips = round_up(strips, units < job->blocks ? job->blocks : uneven ? cores : 1);
    job->strip = ceil_div(job->items.size, strips);
    return job->runs.units * ceil_div(job->items.size, job->strip);
}

static void choose_prefetches(Gather *job) {
    const GatherPlan *plan = job->plan;
    GatherTuning *tuning = &job->tuning;
    const Axis *items = innermost(&plan->loop);
    int64_t table = reach_of(&plan->source, plan->rule) + plan->width;
    int64_t touched = least(table + loop_span(&plan->loop, IN),
                            plan->loop.count * greatest(plan->width, 4 * (int64_t)CACHE_LINE));
    // The shorter a loop, the more of the last-level cache's delay the core hides by itself.
    bool packed = is_element_width(plan->width) && source_step(plan) == plan->width &&
                  items->stride.of[IN] == 0;
    // Short columns side by side are read about in order.
    bool streams = items->stride.of[IN] == plan->width && table <= 2 * KIB;
    tuning->prefetch =
        !streams &&
        touched >= (packed             ? 12 * MIB
                    : plan->width < 32 ? 4 * MIB
                                       : MIB) &&
        !(packed && stays_close(run_at(plan->indices, items->stride.of[AUX], plan->index_format),
                                items->size, plan->width));
    tuning->strip = job->strip < job->items.size && job->strip * plan->width <= 2 * KIB;
    // A line that reads most of its own small table is best served by fetching all of it.
    if (packed && touched >= MIB && table <= least(16 * job->strip, 512 * KIB)) {
        tuning->prefetch = false;
        tuning->table_bytes = table;
    }
}

// Where rows repeat, only the first copy of each is slow.
static int64_t slow_bytes_of(const GatherPlan *plan, bool repeats) {
    enum { IN_VECTORS = 3, PACKED = 10, STRIDED = 20 }; // for each step
    const Loop *loop = &plan->loop;
    const Axis *items = innermost(loop);
    if (repeats)
        return STRIDED * (loop->count / loop->axes[0].size) * reachable(plan->rule) +
               STRIDED * loop->axes[0].size;
    if ((!items->stride.of[AUX] && items->stride.of[IN] == plan->width) ||
        (loop->rank > 1 && picks_fields(items - 1, items, plan->width)))
        return IN_VECTORS * loop->count;
    bool packed = source_step(plan) == plan->width && !items->stride.of[IN] && items->size > 8;
    return (packed && is_element_width(plan->width) ? PACKED : STRIDED) * loop->count;
}

static Status run_gather(Call *call, const GatherPlan *plan, bool prefetches) {
    Work work = gather_work(plan);
    work.units = plan->loop.count;
    // Each block packs such rows anew.
    bool slices = has_few_slices(plan);
    work.indivisible = slices || has_few_rows(plan);
    work.slow_bytes = slow_bytes_of(plan, work.indivisible);
    work.units = work.indivisible ? call->cores : work.units;
    const Axis *items = innermost(&plan->loop);
    if (plan->loop.rank > 1 &&
        (picks_fields(items - 1, items, plan->width)
             ? items[-1].stride.of[IN] < items[-1].stride.of[OUT]
             : stretches(items - 1, items, plan->width, (uint64_t)plan->rule.size - 1)))
        work.slow_bytes = work.bytes = plan->loop.count * plan->width / 2; // as quick as a fill
    Launch launch;
    TRY(call_launch(call, work, &launch));
    Gather job;
    job.plan = plan;
    job.items.size = job.strip = 0;
    job.blocks = launch.blocks;
    job.tuning = (GatherTuning){.hardware = launch.kernel == KERNEL_VECTOR};
    job.bad = (BadIndex){0};
    bool cached = work.bytes <= 32 * KIB;
    bool cyclic = launch.kernel == KERNEL_STRIDED;
    slices &= !cyclic;
    if (slices) {
        work.units = plan->loop.axes[0].size;
    } else if (has_lines(plan) && !cyclic) {
        work.units = cut_into_strips(&job, cached, least(call->cores, job.blocks));
    } else {
        job.runs = runs_of(&plan->loop);
        work.units = cyclic ? job.blocks : job.runs.units;
    }
    if (launch.kernel < KERNEL_NAIVE && !cached) {
        choose_prefetches(&job);
        job.tuning.prefetch &= prefetches;
        int64_t indices = job.strip ? 0 : plan->index_format.size;
        job.tuning.stream = plan->loop.count * (plan->width + indices) >= STREAM_FROM_BYTES;
    }
    cpu_run_blocks(call, work, job.blocks,
                   slices      ? share_of_slices
                   : cyclic    ? cyclic_share_of_items
                   : job.strip ? share_of_lines
                               : share_of_items,
                   &job);
    return report_bad_index(&job.bad, plan->rule);
}

// True if the indices' slices share the source's cache lines, and are too large for one to find
// what the last has read.
static bool has_interleaved_slices(const GatherPlan *plan) {
    const Loop *loop = &plan->loop;
    return loop->rank == 3 && loop->axes[0].stride.of[AUX] && !loop->axes[0].stride.of[IN] &&
           !loop->axes[1].stride.of[AUX] && !loop->axes[2].stride.of[AUX] &&
           source_step(plan) < CACHE_LINE && loop->axes[2].size * plan->width >= CACHE_LINE &&
           loop->axes[0].size * CACHE_LINE >= 2 * reach_of(&plan->source, plan->rule) &&
           loop_span(loop, IN) >= 512 * KIB && !has_few_slices(plan);
}

Status cpu_gather(Call *call, const GatherPlan *plan) {
    if (!has_interleaved_slices(plan))
        return run_gather(call, plan, true);
    GatherPlan by_lines = *plan;
    by_lines.loop.axes[0] = plan->loop.axes[1];
    by_lines.loop.axes[1] = plan->loop.axes[0];
    return run_gather(call, &by_lines, false);
}
