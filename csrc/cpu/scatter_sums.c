// Scatter sums of narrow floats, a line at a time, by way of float64 totals.
#include <assert.h>
#include <stdalign.h>

#include "cpu/drivers.h"
#include "cpu/flat.h"
#include "cpu/loops/positions.h"
#include "cpu/loops/totals.h"
#include "plan/normalise.h"
#include "plan/scatter.h"

typedef struct {
    const ScatterPlan *plan;
    Loop lines, entries;
    Totals totals;
    Census census; // of a long float32 line, in which only elements with many terms get totals
    char *tables;  // `bytes` for each worker
    int64_t bytes;
    BadIndex bad;
} Sums;

static bool needs_census(const Sums *job) { return job->entries.count > MOST_HASHED_TERMS; }

static int shift_for(int64_t cells) { return __builtin_clzll((uint64_t)(cells - 1) | 1); }

static bool take_census(Sums *job, Census census, Flat indices) {
    memset(census.hits, 0, (size_t)cells_for(census.shift));
    for (int64_t first = 0; first < job->entries.count; first += STAGE) {
        int64_t positions[STAGE];
        int64_t count = least(STAGE, job->entries.count - first);
        if (!flat_positions(positions, indices, first, count, job->plan->rule, &job->bad))
            return false;
        LOOPS(total_loops)->count(census, positions, count);
    }
    return true;
}

static void add_line(Sums *job, Totals totals, Census census, Offsets at) {
    const ScatterPlan *plan = job->plan;
    const TotalLoops *loops = LOOPS(total_loops);
    Flat indices = flat_of(&job->entries, AUX, plan->indices + at.of[AUX], plan->index_format);
    Flat values = flat_of(&job->entries, IN, plan->in + at.of[IN], plan->in_format);
    char *out = plan->out + at.of[OUT];
    const int64_t pitch = plan->rows.axes[0].stride.of[IN];
    if (needs_census(job) && !take_census(job, census, indices))
        return;
    memset(totals.cells, 0, (size_t)cells_for(totals.shift) * sizeof *totals.cells);
    for (int64_t first = 0; first < job->entries.count; first += STAGE) {
        int64_t positions[STAGE];
        float buffer[STAGE];
        int64_t count = least(STAGE, job->entries.count - first);
        if (!flat_positions(positions, indices, first, count, plan->rule, &job->bad))
            return;
        const char *terms = flat_read(buffer, totals.dtype, values, first, count);
        if (needs_census(job)) {
            terms = memmove(buffer, terms, (size_t)count * sizeof(float));
            count = loops->add_rare(census, out, pitch, positions, buffer, count);
        }
        loops->add(&totals, positions, terms, count);
    }
    loops->merge(&totals, out, pitch);
}

static void add_lines(void *context, Block block) {
    Sums *job = context;
    Totals totals = job->totals;
    Census census = job->census;
    totals.totals = (Total *)(job->tables + block.worker * job->bytes);
    totals.cells = (uint32_t *)(totals.totals + job->entries.count);
    census.hits = (uint8_t *)(totals.cells + cells_for(totals.shift));
    for (int64_t line = block.begin; line < block.end; line++)
        add_line(job, totals, census, locate(&job->lines, line));
}

static void add_short_lines(void *context, Block block) {
    Sums *job = context;
    const ScatterPlan *plan = job->plan;
    const Axis *entries = job->entries.axes;
    Loop all;
    loop_start(&all);
    for (const Axis *axis = job->lines.axes; axis <= innermost(&job->lines); axis++)
        loop_extend(&all, axis->size, 0, axis->stride.of[IN], axis->stride.of[AUX]);
    loop_extend(&all, entries->size, 0, entries->stride.of[IN], entries->stride.of[AUX]);
    loop_close(&all);
    static_assert((int)MOST_SHORT_ENTRIES <= STAGE, "a line is staged whole");
    enum { SPARE = CACHE_LINE / sizeof(float) };
    alignas(CACHE_LINE) int64_t totals[SPARE + LONGEST_SHORT_LINE + SPARE];
    LOOPS(position_loops)
        ->series(totals, SPARE + plan->rule.size + SPARE, (int64_t)double_bits(-0.0), 0);
    int64_t starts[STAGE];
    int64_t positions[STAGE];
    float buffer[STAGE];
    ShortLines lines = {plan->out_format.dtype,
                        plan->out,
                        starts,
                        positions,
                        .count = entries->size,
                        .size = plan->rule.size,
                        .pitch = plan->rows.axes[0].stride.of[IN],
                        .totals = (double *)totals + SPARE};
    for (int64_t line = block.begin; line < block.end; line += lines.lines) {
        lines.lines = least(STAGE / lines.count, block.end - line);
        int64_t first = line * lines.count;
        int64_t count = lines.lines * lines.count;
        if (!flat_positions(positions, flat_of(&all, AUX, plan->indices, plan->index_format), first,
                            count, plan->rule, &job->bad))
            return;
        lines.terms = flat_read(buffer, lines.dtype, flat_of(&all, IN, plan->in, plan->in_format),
                                first, count);
        flat_offsets(starts, &job->lines, OUT, line, lines.lines);
        LOOPS(total_loops)->add_short_lines(&lines);
    }
}

static void size_tables(Sums *job) {
    const int64_t count = job->entries.count;

    job->census = (Census){NULL, shift_for(needs_census(job) ? count / 8 : 1)};
    // Each collision is a mispredicted branch, so a table that stays in the cache is kept emptier.
    // After a census, few of the terms start a total.
    int64_t cells = needs_census(job) ? count + count / 4 : clamp(64 * KIB, 2 * count, 8 * count);
    job->totals = (Totals){job->plan->out_format.dtype, shift_for(cells)};
    job->bytes = round_up(count * (int64_t)sizeof(Total) + cells_for(job->totals.shift) * 4 +
                              cells_for(job->census.shift),
                          CACHE_LINE);
}

Status cpu_scatter_sums(Call *call, const ScatterPlan *plan) {
    Sums job;
    job.plan = plan;
    job.bad = (BadIndex){0};
    loop_start(&job.lines);
    loop_start(&job.entries);
    for (int d = 0; d < plan->loop.rank; d++) {
        const int64_t *stride = plan->loop.axes[d].stride.of;
        loop_extend(stride[OUT] ? &job.lines : &job.entries, plan->loop.axes[d].size, stride[OUT],
                    stride[IN], stride[AUX]);
    }
    loop_close(&job.lines);
    loop_close(&job.entries);
    size_tables(&job);
    Work work = scatter_work(plan);
    work.units = job.lines.count;
    work.slow_bytes = 48 * plan->loop.count;
    if (job.entries.rank == 1 && job.lines.count > 1 &&
        are_short_lines(job.entries.count, plan->rule.size)) {
        work.slow_bytes /= 2;
        TRY(cpu_run(call, work, add_short_lines, &job));
        return report_bad_index(&job.bad, plan->rule);
    }
    Launch launch;
    TRY(call_launch(call, work, &launch));
    TRY(call_scratch(call, launch.blocks > 1 ? call->cores : 1, job.bytes, &job.tables));
    cpu_run_blocks(call, work, launch.blocks, add_lines, &job);
    return report_bad_index(&job.bad, plan->rule);
}
