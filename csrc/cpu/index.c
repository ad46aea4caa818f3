#include "cpu/drivers.h"
#include "cpu/loops/positions.h"
#include "cpu/runs.h"
#include "cpu/stage.h"

typedef struct {
    const IndexPlan *plan;
    Runs runs;
    BadIndex bad;
} Index;

static bool index_run(void *context, Offsets at, const Offsets *stride, int64_t count) {
    Index *job = context;
    const IndexPlan *plan = job->plan;
    Format format = native(plan->position_dtype);
    int64_t positions[STAGE];
    int64_t outer[STAGE];
    Run all = run_at(plan->indices + at.of[AUX], stride->of[AUX], plan->index_format);
    if (!plan->out && all.format.size >= 4 && is_packed(all, plan->rule.dtype) &&
        LOOPS(position_loops)->within(all.data, count, plan->rule))
        return true;
    for (; count > 0; count -= STAGE, at = advance(at, *stride, STAGE)) {
        int64_t n = least(count, STAGE);
        Run indices = run_at(plan->indices + at.of[AUX], stride->of[AUX], plan->index_format);
        if (!read_positions(positions, indices, n, plan->rule, &job->bad))
            return false;
        if (plan->outer)
            copy_run(packed_run(outer, INT64),
                     run_at(plan->outer + at.of[IN], stride->of[IN], format), n);
        for (int64_t i = 0; (plan->outer || at.of[IN] || stride->of[IN]) && i < n; i++)
            positions[i] = ravel_position(plan->outer ? outer[i] : at.of[IN] + i * stride->of[IN],
                                          plan->rule.size, positions[i]);
        if (plan->out)
            copy_run(run_at(plan->out + at.of[OUT], stride->of[OUT], format),
                     packed_run(positions, INT64), n);
    }
    return true;
}

static void index_block(void *context, Block block) {
    runs_walk(&((const Index *)context)->runs, block.begin, block.end, 1, index_run, context);
}

Status cpu_index(Call *call, const IndexPlan *plan) {
    Index job = {.plan = plan, .runs = runs_of(&plan->loop)};
    int64_t width = plan->index_format.size;
    TRY(cpu_run(call, (Work){PATTERN_INDEX, width, plan->loop.count * width, job.runs.units},
                index_block, &job));
    return report_bad_index(&job.bad, plan->rule);
}
