// Scatters in place along one line, or through lists of offsets.
#include <stdalign.h>

#include "cpu/drivers.h"
#include "cpu/loops/positions.h"
#include "cpu/loops/update.h"
#include "cpu/scatter_job.h"

enum { STAGED_BYTES = 16 * WIDEST_STAGED_ROW };

static Format value_format(const Scatter *job) {
    return job->format.dtype == OPAQUE ? job->plan->in_format : native(job->format.dtype);
}

static void stage_slices(const Scatter *job, Run to, Sheet line) {
    CopyPlan copy;
    loop_start(&copy.loop);
    loop_add(&copy.loop, line.count, job->columns * to.stride, line.run.stride, 0);
    for (const Axis *axis = job->row.axes; axis <= innermost(&job->row); axis++)
        loop_add(&copy.loop, axis->size, axis->stride.of[OUT], axis->stride.of[IN], 0);
    plan_copy_between(&copy, to.data, to.format, line.run.data, line.run.format);
    cpu_copy_inline(&copy);
}

static void stage_rows(const Scatter *job, char *buffer, Flat starts, int64_t first,
                       int64_t count) {
    int64_t size = job->format.size;
    Format format = value_format(job);
    for (int64_t done = 0; done < count;) {
        Sheet line = flat_sheet(starts, first + done, count - done);
        Run to = run_at(buffer + done * job->columns * size, size, format);
        if (job->row.rank > 1)
            stage_slices(job, to, line);
        else
            copy_tile(to, job->columns * size,
                      run_at(line.run.data, job->row.axes[0].stride.of[IN], starts.format),
                      line.run.stride, line.count, job->columns);
        done += line.count;
    }
}

static int64_t steps_at_once(const Scatter *job) {
    return job->staged ? clamp(STAGED_BYTES / 4 / (job->columns * job->format.size), 16, STAGE)
                       : STAGE;
}

static void scatter_batch(Scatter *job, const Loop *loop, Offsets at, int64_t first, int64_t count,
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

void scatter_listed(Scatter *job, const Loop *loop, Offsets at, int64_t first, int64_t end,
                    Owned owned) {
    for (int64_t at_once = steps_at_once(job); first < end; first += at_once)
        scatter_batch(job, loop, at, first, least(at_once, end - first), owned);
}

static Run stage_values(const Scatter *job, void *buffer, Run values, int64_t count) {
    Run packed = run_at(buffer, job->format.size, value_format(job));
    copy_run(packed, values, count);
    return packed;
}

// Leaves out what other blocks own first, since a branch for that would mispredict. Indices that
// stay close are mostly all on the same side as their first.
static int64_t scatter_share(const Scatter *job, UpdateRun run, Owned owned) {
    int64_t first = (int64_t)load_bits(8, run.indices, 0);
    Owned side = first < owned.low    ? (Owned){0, owned.low}
                 : first < owned.high ? owned
                                      : (Owned){owned.high, run.size};
    if (job->close &&
        LOOPS(position_loops)->lie_between(run.indices, run.count, side.low, side.high))
        return first >= owned.low && first < owned.high
                   ? LOOPS(update_loops)->run(job->plan->op, job->format, &run)
                   : run.count;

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
    if (!indices.stride && plan->op == OP_SET && stride.of[OUT]) {
        char *out = plan->out + at.of[OUT] + wide[0] * plan->rows.axes[0].stride.of[IN];
        copy_run(run_at(out, stride.of[OUT], plan->out_format), in, count);
        return count;
    }
    bool shared = indices.stride && !owns_all(job, owned);
    // Part of one row of the target is combined in vectors.
    bool vectors = !indices.stride && stride.of[OUT] == job->format.size;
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
    }
    return LOOPS(update_loops)->run(plan->op, job->format, &run);
}

void scatter_line(Scatter *job, Offsets at, Axis axis, Owned owned) {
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
            scatter_batch(job, &line, at, first, done, owned);
        }
    }
}
