// Scatters single elements in place, many lines in one call of the loop.
#include "cpu/loops/update.h"
#include "cpu/loops/vector.h"
#include "cpu/scatter_job.h"

// Returns how many steps it has done.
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
                scatter_listed(job, loop, start, first + done, first + count, owned);
            first += count;
        }
    }
}

// True if more than one in `among` float updates along a line would wait for the one before.
static bool repeats_closely(const Scatter *job, const Axis *items, int among) {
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
    return among * repeats >= sample;
}

static bool suits_crossing(const Scatter *job, const Axis *lines, const Axis *items) {
    return job->plan->rule.mode != MODE_SKIP && is_entry_axis(items) && !is_entry_axis(lines) &&
           !lines->stride.of[AUX] && lines->size >= 8 &&
           (items->size <= 8 || repeats_closely(job, items, 2));
}

// Lines that share their indices take each in turn, a few lines together. False, with nothing
// done, if there is no loop for the format.
static bool scatter_across(Scatter *job, const Loop *loop, Offsets start) {
    const ScatterPlan *plan = job->plan;
    const Axis *items = innermost(loop);
    const Axis *lines = items - 1;
    const int64_t *step = lines->stride.of;
    int64_t together = clamp(4 * KIB / (magnitude(step[OUT]) + magnitude(step[IN])), 8, 128) & -4;
    bool prefetches = step[IN] > 0 && step[IN] <= 2 * KIB && loop->count * job->format.size >= MIB;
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

bool scatter_sheets(Scatter *job, const Loop *loop, Offsets start, Owned owned) {
    if (loop->rank == 1 || job->columns > 1 || job->staged || job->prefetch ||
        job->plan->rows.rank > 1 || !owns_all(job, owned) ||
        (loop_finest(loop, IN) != loop->rank - 1 && loop->count * job->format.size > 64 * KIB))
        return false;
    const Axis *items = innermost(loop);
    if (suits_crossing(job, items - 1, items))
        return scatter_across(job, loop, start);
    if (items->size > STAGE / 4 || items[-1].size * items->size < 48 ||
        (items->size < 3 && job->plan->loop.count < 128 * KIB &&
         (items->stride.of[AUX] || !is_entry_axis(items - 1) ||
          !repeats_closely(job, items - 1, 6))))
        return false;
    scatter_short_lines(job, loop, start, owned);
    return true;
}
