// Scatters in place. No two blocks touch the same element, and each keeps the order of the
// entries, so the result is that of a plain loop.
#include <stdalign.h>

#include "cpu/drivers.h"
#include "cpu/flat.h"
#include "cpu/loops/positions.h"
#include "cpu/loops/update.h"

#include "cpu/pool.h"
#include "plan/scatter.h"

// Updates of single elements overlap by themselves until they miss every cache.
#define ROWS_PREFETCH_FROM_BYTES (512 * KIB)
#define ELEMENTS_PREFETCH_FROM_BYTES (32 * MIB)
// Every block reads every index. For single elements that pays only if updates wait for memory.
#define SHARED_FROM_BYTES (16 * MIB)

typedef struct {
    const ScatterPlan *plan;
    Loop loop;
    int64_t columns;
    Format format;     // of the target; raw bytes if values are only copied
    bool staged;       // the values need a cast
    bool by_positions; // blocks share out the positions, and not the outermost axis
    bool prefetch;
    BadIndex bad;
} Scatter;

static void scatter_steps(Scatter *job, int64_t first, int64_t count, int64_t low, int64_t high) {
    const ScatterPlan *plan = job->plan;
    const Loop *loop = &job->loop;
    int64_t positions[STAGE + SPARE_POSITIONS];
    int64_t to[STAGE];
    int64_t from[STAGE + SPARE_POSITIONS];
    alignas(CACHE_LINE) uint64_t values[STAGE];
    // The indices were checked, but another thread may have changed them since.
    if (!flat_positions(positions, flat_of(loop, AUX, plan->indices, plan->index_format), first,
                        count, plan->rule, &job->bad))
        return;
    Updates updates = {plan->out, plan->in, positions, from, count, job->columns, job->prefetch};
    if (job->staged) {
        updates.in = flat_read(values, job->format.dtype,
                               flat_of(loop, IN, plan->in, plan->in_format), first, count);
        LOOPS(position_loops)->series(from, count, 0, job->format.size);
    } else {
        flat_offsets(from, loop, IN, first, count);
    }
    bool moves = loop_stride_bits(loop, OUT) != 0;
    if (moves)
        flat_offsets(to, loop, OUT, first, count);
    if (high - low < plan->rule.size || plan->rule.mode == MODE_SKIP)
        updates.count = LOOPS(position_loops)
                            ->keep_between(positions, from, moves ? to : NULL, count, low, high);
    locate_all(positions, updates.count, &plan->rows);
    for (int64_t i = 0; moves && i < updates.count; i++)
        positions[i] += to[i];
    memset(positions + updates.count, 0, SPARE_POSITIONS * sizeof(int64_t));
    memset(from + updates.count, 0, SPARE_POSITIONS * sizeof(int64_t));
    LOOPS(update_loops)->apply(plan->op, job->format, &updates);
}

// Takes steps along one line, straight from the arrays, for as long as the indices need no rule.
static int64_t scatter_run(Scatter *job, int64_t first, int64_t count) {
    const ScatterPlan *plan = job->plan;
    const Axis *line = innermost(&job->loop);
    Offsets at = locate(&job->loop, first);
    int64_t wide[STAGE];
    uint64_t values[STAGE];
    Run indices = run_at(plan->indices + at.of[AUX], line->stride.of[AUX], plan->index_format);
    Run in = run_at(plan->in + at.of[IN], line->stride.of[IN], plan->in_format);
    DType dtype = plan->rule.dtype == UINT64 ? UINT64 : INT64;
    count = job->staged || !is_packed(indices, dtype) ? least(count, STAGE) : count;
    if (job->staged)
        in = packed_run(stage_run(values, job->format.dtype, in, count), job->format.dtype);
    UpdateRun run = {plan->out + at.of[OUT],
                     in.data,
                     stage_run(wide, dtype, indices, count),
                     line->stride.of[OUT],
                     in.stride,
                     plan->rows.axes[0].stride.of[IN],
                     count,
                     plan->rule.size};
    return LOOPS(update_loops)->run(plan->op, job->format, &run);
}

static void scatter_block(void *context, Block block) {
    enum { SHORTEST_RUN = 24 };
    Scatter *job = context;
    int64_t size = job->plan->rule.size;
    int64_t line = innermost(&job->loop)->size;
    int64_t inside = job->loop.count / job->loop.axes[0].size;
    Block steps = {block.begin * inside, block.end * inside};
    Block owned = {0, size};
    if (job->by_positions) {
        steps = (Block){0, job->loop.count};
        owned = block;
    }
    bool runs = owned.end - owned.begin == size && job->columns == 1 && job->plan->rows.rank == 1 &&
                (line >= SHORTEST_RUN || job->loop.rank == 1) && !job->prefetch;
    for (int64_t first = steps.begin; first < steps.end;) {
        int64_t count = least(line - first % line, steps.end - first);
        int64_t done = runs ? scatter_run(job, first, count) : 0;
        if (!done) {
            done = least(STAGE, steps.end - first);
            scatter_steps(job, first, done, owned.begin, owned.end);
        }
        first += done;
    }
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
    job.columns =
        job.staged ? 1 : loop_widen_item(&job.loop, job.format.size, INT64_MAX) / job.format.size;
    int64_t span = loop_span(&plan->rows, IN);
    job.prefetch =
        (job.columns > 1 || job.loop.count > STAGE) &&
        span >= (job.columns > 1 ? ROWS_PREFETCH_FROM_BYTES : ELEMENTS_PREFETCH_FROM_BYTES);
    job.by_positions = job.loop.axes[0].stride.of[OUT] == 0;
    Work work = scatter_work(plan);
    work.units = job.by_positions ? plan->rule.size : job.loop.axes[0].size;
    Work shared = work;
    if (job.by_positions) {
        bool pays = job.columns * job.format.size >= CACHE_LINE / 2 || span >= SHARED_FROM_BYTES;
        shared.units = pays ? least(work.units, call->cores) : 1;
    }
    Launch launch;
    TRY(call_launch(call, shared, &launch));
    cpu_run_blocks(call, work, launch.blocks, scatter_block, &job);
    return report_bad_index(&job.bad, plan->rule);
}
