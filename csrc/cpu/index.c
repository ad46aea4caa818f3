#include "cpu/drivers.h"
#include "cpu/loops/positions.h"
#include "cpu/runs.h"
#include "cpu/stage.h"

typedef struct {
    const IndexPlan *plan;
    Runs runs;
    BadIndex bad;
} Index;

// Takes packed indices for as long as they need no rule, and returns how many it has done.
static int64_t plain_positions(const IndexPlan *plan, Run indices, Offsets at,
                               const Offsets *stride, int64_t count) {
    enum { AT_ONCE = 4096 };
    const PositionLoops *loops = LOOPS(position_loops);
    uint64_t last = last_index(plan->rule.dtype, plan->rule.size);
    int64_t size = dtype_size(plan->position_dtype);
    if (!is_packed(indices, plan->rule.dtype) || plan->rule.size == 0)
        return 0;
    if (!plan->out)
        return loops->within(indices.data, indices.stride, count, last) ? count : 0;
    if (plan->outer || at.of[IN] || stride->of[IN] || stride->of[OUT] != size)
        return 0;
    for (int64_t first = 0; first < count; first += AT_ONCE) {
        char *out = plan->out + at.of[OUT] + first * size;
        int64_t n = least(AT_ONCE, count - first);
        // The copy is checked too, since another thread may be writing the original.
        if (!loops->resize(out, size, indices.data + first * indices.stride, indices.stride, n,
                           last) ||
            !loops->within(out, size, n, last))
            return first;
    }
    return count;
}

static bool index_run(void *context, Offsets at, const Offsets *stride, int64_t count) {
    Index *job = context;
    const IndexPlan *plan = job->plan;
    Format format = native(plan->position_dtype);
    int64_t positions[STAGE];
    int64_t outer[STAGE];
    Run all = run_at(plan->indices + at.of[AUX], stride->of[AUX], plan->index_format);
    int64_t done = plain_positions(plan, all, at, stride, count);
    at = advance(at, *stride, done);
    count -= done;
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
