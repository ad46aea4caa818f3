// Copies between any two layouts: as runs, as transposed tiles, or, where the inner axes are too
// short for either, as a gather by a pattern of offsets that repeats.
#include <stdalign.h>

#include "cpu/drivers.h"
#include "cpu/pattern.h"
#include "cpu/stage.h"
#include "cpu/tiling.h"
#include "plan/normalise.h"

enum { SMALLEST_TILE = 48 };

typedef struct {
    const CopyPlan *plan;
    BlockTask *task;
    int64_t units;
    Loop batch; // what the tiles leave
    Runs runs;
    Axis read, write; // the finest in the input and in the output
    int64_t read_span, write_span, read_tiles, write_tiles;
    CopyPattern pattern;
} Copy;

static bool copy_one_run(void *context, Offsets at, const Offsets *stride, int64_t count) {
    const CopyPlan *plan = ((const Copy *)context)->plan;
    copy_run(run_at(plan->out + at.of[OUT], stride->of[OUT], plan->out_format),
             run_at(plan->in + at.of[IN], stride->of[IN], plan->in_format), count);
    return true;
}

static void run_block(void *context, Block block) {
    runs_walk(&((const Copy *)context)->runs, block.begin, block.end, 1, copy_one_run, context);
}

static void repeat_block(void *context, Block block) {
    pattern_block(&((Copy *)context)->pattern, block);
}

// Lines a multiple of this apart compete for a few sets of the cache.
static bool crowds_cache(int64_t pitch) { return pitch % KIB == 0; }

// A buffer takes the scattered stores, and each line of the output is then written in one go.
static void transpose_by_buffer(Run to, int64_t to_pitch, Run from, int64_t lines, int64_t count) {
    enum { BAND_BYTES = 256 };
    alignas(CACHE_LINE) char buffer[72 * KIB];
    int64_t size = to.format.size;
    int64_t band = BAND_BYTES / size;
    int64_t span = least(count, 256);
    int64_t pitch = round_up(span * size, 2 * (int64_t)CACHE_LINE) + 32;
    for (int64_t first = 0; first < count; first += span)
        for (int64_t line = 0; line < lines; line += band) {
            int64_t height = least(band, lines - line);
            int64_t length = least(span, count - first);
            const MoveLoops *loops = LOOPS(move_loops);
            loops->transpose(buffer, pitch, from.data + first * from.stride + line * size,
                             from.stride, height, length, size);
            loops->copy(to.data + line * to_pitch + first * size, to_pitch, buffer, pitch, height,
                        length * size);
        }
}

// Whether the loops can transpose whole vectors at a time.
static bool has_vectors(const CopyPlan *plan) {
    int64_t width = plan->in_format.size;
    const Axis *read = &plan->loop.axes[plan->read_axis];
    bool readable =
        read->stride.of[IN] == width || (read->size >= 64 && plan->loop.count >= 4 * KIB);
    return readable && innermost(&plan->loop)->stride.of[OUT] == width && width <= 8 &&
           is_power_of_two(width) && same_format(plan->in_format, plan->out_format);
}

// True if the tiles of a batch share many of the output's cache lines. They then follow one
// another, and so mostly stay on one core.
static bool tiles_interleave(const Copy *job) {
    return job->write.size * job->plan->out_format.size < INT64_C(4) * CACHE_LINE &&
           job->batch.count > 1 &&
           loop_span(&job->batch, OUT) < magnitude(job->read.stride.of[OUT]);
}

static void transpose_block(void *context, Block block) {
    const Copy *job = context;
    const CopyPlan *plan = job->plan;
    int64_t pitch = job->read.stride.of[OUT];
    int64_t size = plan->in_format.size;

    bool crowded = has_vectors(plan) && job->read.stride.of[IN] == size && crowds_cache(pitch) &&
                   least(job->read_span, job->write_span) >= 64 && plan->loop.count * size > MIB;
    const bool interleaved = tiles_interleave(job);
    for (int64_t tile = block.begin; tile < block.end; tile++) {
        int64_t column = tile % job->write_tiles * job->write_span;
        int64_t band = tile / job->write_tiles;
        int64_t line =
            (interleaved ? band / job->batch.count : band % job->read_tiles) * job->read_span;
        Offsets at =
            locate(&job->batch, interleaved ? band % job->batch.count : band / job->read_tiles);
        at = advance(advance(at, job->read.stride, line), job->write.stride, column);
        Run to = run_at(plan->out + at.of[OUT], job->write.stride.of[OUT], plan->out_format);
        Run from = run_at(plan->in + at.of[IN], job->write.stride.of[IN], plan->in_format);
        int64_t lines = least(job->read_span, job->read.size - line);
        int64_t count = least(job->write_span, job->write.size - column);
        if (crowded)
            transpose_by_buffer(to, pitch, from, lines, count);
        else
            copy_tile(to, pitch, from, job->read.stride.of[IN], lines, count);
    }
}

// Memory wants long stretches on both sides. Loops that move single items come back to each cache
// line many times, so their tiles must fit the nearest cache.
static void cut_into_tiles(Copy *job, int64_t blocks) {
    int64_t width = job->plan->in_format.size;
    int64_t shortest = width <= 2 ? 128 : width <= 8 ? 64 : 16;
    int64_t side = shortest;
    if (width >= CACHE_LINE ||
        (has_vectors(job->plan) && least(job->read.size, job->write.size) * width >= 16))
        side = greatest(2 * KIB / width, shortest);
    int64_t share = blocks > 1 ? job->plan->loop.count / blocks : INT64_MAX;
    while (side > shortest && side * side > share)
        side /= 2;
    int64_t items = greatest(side * side, 16 * KIB / width);
    if (width >= CACHE_LINE)
        items = least(items, greatest(share, 1));
    // A short axis leaves the rest of the tile to the other.
    job->read_span =
        even_span(job->read.size, greatest(least(side, items), items / job->write.size));
    if (tiles_interleave(job))
        job->read_span =
            least(job->read_span, greatest(round_up(ceil_div(job->read.size, blocks), 16), 32));
    job->write_span = even_span(job->write.size, greatest(items / job->read_span, 1));
    job->read_tiles = ceil_div(job->read.size, job->read_span);
    job->write_tiles = ceil_div(job->write.size, job->write_span);
    job->units = job->batch.count * job->read_tiles * job->write_tiles;
}

// Runs and tiles cost tens of nanoseconds each, and a pattern about one cycle an item.
static bool wants_pattern(const CopyPlan *plan) {
    const Loop *loop = &plan->loop;
    const Axis *write = innermost(loop);
    const Axis *read = &loop->axes[plan->read_axis];
    int64_t width = plan->in_format.size;
    if (loop->rank == 1 || !same_format(plan->in_format, plan->out_format))
        return false;
    if (width >= CACHE_LINE || !plan_is_transpose(plan, 1))
        return write->size < 32 && width < 4 * (int64_t)CACHE_LINE;
    if (!has_vectors(plan))
        return write->size < 64 || (loop->rank > 2 && read->size < 16);
    // A tile would use little of each cache line on one side.
    int64_t written = write->size * width;
    int64_t far_apart = written < 16 && loop->count * width >= MIB ? written + 1 : CACHE_LINE;
    bool sparse = (written < 32 && magnitude(read->stride.of[OUT]) >= far_apart) ||
                  (read->size * width < 16 && magnitude(write->stride.of[IN]) >= CACHE_LINE);
    return loop->rank > 2 ? sparse || write->size * read->size < 192 : loop->count < SMALLEST_TILE;
}

// With no `blocks`, the copy fits the cache and needs no tiles.
static void arrange(Copy *job, const CopyPlan *plan, int64_t blocks) {
    job->plan = plan;
    job->units = wants_pattern(plan) ? pattern_make(&job->pattern, plan) : 0;
    if (job->units) {
        job->task = repeat_block;
    } else if (plan_is_transpose(plan, SMALLEST_TILE)) {
        job->task = transpose_block;
        plan_split_transpose(plan, &job->read, &job->write, &job->batch);
        job->read_span = job->read.size;
        job->write_span = job->write.size;
        job->read_tiles = job->write_tiles = 1;
        job->units = job->batch.count;
        if (blocks)
            cut_into_tiles(job, blocks);
    } else {
        job->task = run_block;
        job->runs = runs_of(&plan->loop);
        job->units = job->runs.units;
    }
}

// Makes an item of each contiguous row that is too short to be worth a run. Returns `plan` if
// there are none, and else `wider`.
static const CopyPlan *widen_rows(CopyPlan *wider, const CopyPlan *plan) {
    const Axis *row = innermost(&plan->loop);
    int64_t size = plan->in_format.size;
    if (plan->loop.rank == 1 || !same_format(plan->in_format, plan->out_format) ||
        row->stride.of[IN] != size || row->stride.of[OUT] != size || row->size * size > 4 * KIB)
        return plan;
    loop_copy(&wider->loop, &plan->loop);
    Format row_bytes = raw_bytes(loop_widen_item(&wider->loop, size, 4 * KIB));
    plan_copy_between(wider, plan->out, row_bytes, plan->in, row_bytes);
    return wider;
}

// Plain loops are over before anything better could be arranged.
static bool copy_if_tiny(const CopyPlan *plan) {
    const Loop *loop = &plan->loop;
    int64_t width = plan->in_format.size;
    if (loop->rank == 1 && loop->count * width <= 4 * KIB) {
        copy_run(run_at(plan->out, loop->axes[0].stride.of[OUT], plan->out_format),
                 run_at(plan->in, loop->axes[0].stride.of[IN], plan->in_format), loop->count);
        return true;
    }
    if (loop->count > (loop->rank == 2 ? 128 : 384) || loop->rank > NEST_RANK ||
        width > CACHE_LINE || !same_format(plan->in_format, plan->out_format))
        return false;

    const Axis *axes[NEST_RANK];
    const Axis **longest = &axes[NEST_RANK - 1];
    for (int d = NEST_RANK - 1; d >= 0; d--) {
        int axis = loop->rank - NEST_RANK + d;
        axes[d] = axis < 0 ? ONE_STEP : &loop->axes[axis];
        longest = axes[d]->size > (*longest)->size ? &axes[d] : longest;
    }
    const Axis *along = *longest;
    *longest = axes[NEST_RANK - 1];
    axes[NEST_RANK - 1] = along;
    LOOPS(move_loops)->nest(plan->out, plan->in, axes, width);
    return true;
}

Status cpu_copy(Call *call, const CopyPlan *plan) {
    int64_t count = plan->loop.count;
    Work work = {plan_is_transpose(plan, SMALLEST_TILE) ? PATTERN_TRANSPOSE : PATTERN_COPY,
                 plan->in_format.size, count * (plan->in_format.size + plan->out_format.size),
                 count};
    if (work.pattern == PATTERN_TRANSPOSE)
        work.slow_bytes =
            plan->loop.rank > 2 || plan->loop.axes[plan->read_axis].stride.of[IN] != work.width
                ? 2 * work.bytes + 8 * count
                : 0;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    if (!call->probe && copy_if_tiny(plan))
        return OK;
    CopyPlan wider;
    Copy job;
    arrange(&job, widen_rows(&wider, plan),
            launch.blocks == 1 && work.bytes <= 32 * KIB ? 0 : launch.blocks);
    work.units = job.units;
    cpu_run_blocks(call, work, launch.blocks, job.task, &job);
    return OK;
}

void cpu_copy_inline(const CopyPlan *plan) {
    if (copy_if_tiny(plan))
        return;
    const Axis *axes = plan->loop.axes;
    if (plan->loop.rank == 2 && has_vectors(plan) &&
        axes[0].stride.of[IN] == plan->in_format.size) {
        LOOPS(move_loops)
            ->transpose(plan->out, axes[0].stride.of[OUT], plan->in, axes[1].stride.of[IN],
                        axes[0].size, axes[1].size, plan->in_format.size);
        return;
    }
    CopyPlan wider;
    Copy job;
    arrange(&job, widen_rows(&wider, plan), 0);
    job.task(&job, (Block){0, job.units});
}
