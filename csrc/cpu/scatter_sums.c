// Scatter sums of narrow floats into lines that are much longer than their entries are many.
#include "cpu/drivers.h"
#include "cpu/flat.h"
#include "cpu/loops/totals.h"
#include "plan/normalise.h"
#include "plan/scatter.h"

typedef struct {
    const ScatterPlan *plan;
    Loop lines, entries;
    Totals model;
    char *tables; // `bytes` for each worker
    int64_t bytes;
    BadIndex bad;
} Sums;

static void add_line(Sums *job, Totals totals, Offsets at) {
    const ScatterPlan *plan = job->plan;
    const TotalLoops *loops = LOOPS(total_loops);
    Flat indices = flat_of(&job->entries, AUX, plan->indices + at.of[AUX], plan->index_format);
    Flat values = flat_of(&job->entries, IN, plan->in + at.of[IN], plan->in_format);
    memset(totals.cells, 0, (size_t)cell_count(&totals) * sizeof *totals.cells);
    for (int64_t first = 0; first < job->entries.count; first += STAGE) {
        int64_t positions[STAGE];
        float terms[STAGE];
        int64_t count = least(STAGE, job->entries.count - first);
        if (!flat_positions(positions, indices, first, count, plan->rule, &job->bad))
            return;
        loops->add(&totals, positions, flat_read(terms, totals.dtype, values, first, count), count);
    }
    loops->merge(&totals, plan->out + at.of[OUT], plan->rows.axes[0].stride.of[IN]);
}

static void add_lines(void *context, Block block) {
    Sums *job = context;
    Totals totals = job->model;
    totals.totals = (Total *)(job->tables + block.worker * job->bytes);
    totals.cells = (uint32_t *)(totals.totals + job->entries.count);
    for (int64_t line = block.begin; line < block.end; line++)
        add_line(job, totals, locate(&job->lines, line));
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
    const int64_t count = job.entries.count;
    // Each collision is a mispredicted branch, so a table that stays in the cache is kept emptier.
    const uint64_t cells = (uint64_t)clamp(64 * KIB, 2 * count, 8 * count);
    job.model = (Totals){plan->out_format.dtype, __builtin_clzll(cells - 1)};
    job.bytes = round_up(count * (int64_t)sizeof(Total) + cell_count(&job.model) * 4, CACHE_LINE);
    Work work = scatter_work(plan);
    work.units = job.lines.count;
    work.slow_bytes = 48 * plan->loop.count;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    TRY(call_scratch(call, launch.blocks > 1 ? call->cores : 1, job.bytes, &job.tables));
    cpu_run_blocks(call, work, launch.blocks, add_lines, &job);
    return report_bad_index(&job.bad, plan->rule);
}
