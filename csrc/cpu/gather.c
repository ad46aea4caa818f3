#include "cpu/loops/gather.h"
#include "cpu/drivers.h"
#include "cpu/loops/move.h"
#include "cpu/runs.h"
#include "cpu/stage.h"

// Sources larger than this miss the second-level cache often enough for prefetching to pay.
#define PREFETCH_FROM_BYTES MIB

typedef struct {
    const GatherPlan *plan;
    Runs runs;
    Launch launch;
    GatherTuning tuning;
    bool plain_source; // contiguous elements, and indices that the fast loop can read
    BadIndex bad;
} Gather;

static void fill_row(const GatherPlan *plan, char *row) {
    if (plan->fill)
        LOOPS(move_loops)
            ->copy(row, plan->item_size, plan->fill, 0, plan->width / plan->item_size,
                   plan->item_size);
    else
        memset(row, 0, (size_t)plan->width);
}

// Any layout and mode: resolves up to STAGE indices to addresses, then copies from them.
static bool gather_staged(Gather *job, Offsets at, const Offsets *stride, int64_t count) {
    const GatherPlan *plan = job->plan;
    int64_t offsets[STAGE];
    Run indices = run_at(plan->indices + at.of[AUX], stride->of[AUX], plan->index_format);
    if (!read_positions(offsets, indices, count, plan->rule, &job->bad))
        return false;
    const GatherLoops *loops = LOOPS(gather_loops);
    int16_t missing[STAGE];
    int64_t missed = 0;
    if (plan->rule.mode == MODE_SKIP)
        for (int64_t i = 0; i < count; i++) {
            missing[missed] = (int16_t)i;
            missed += offsets[i] == NOWHERE;
            offsets[i] = greatest(offsets[i], 0);
        }
    int64_t scale = plan->source.axes[0].stride.of[IN];
    if (plan->source.rank > 1) {
        for (int64_t i = 0; i < count; i++)
            offsets[i] = locate(&plan->source, offsets[i]).of[IN];
        scale = 1;
    }
    char *out = plan->out + at.of[OUT];
    // Missing items are first read from position 0, which keeps the copy free of branches.
    if (missed < count) {
        loops->scale(offsets, count, scale, stride->of[IN]);
        loops->items(out, stride->of[OUT], plan->in + at.of[IN], offsets, count, plan->width,
                     job->tuning);
    }
    for (int64_t k = 0; k < missed; k++)
        fill_row(plan, out + missing[k] * stride->of[OUT]);
    return true;
}

// The whole run shares one index.
static bool gather_line(Gather *job, Offsets at, const Offsets *stride, int64_t count) {
    const GatherPlan *plan = job->plan;
    int64_t position = 0;
    if (!read_positions(&position, run_at(plan->indices + at.of[AUX], 0, plan->index_format), 1,
                        plan->rule, &job->bad))
        return false;
    char *out = plan->out + at.of[OUT];
    if (position == NOWHERE)
        for (int64_t i = 0; i < count; i++)
            fill_row(plan, out + i * stride->of[OUT]);
    else
        LOOPS(move_loops)
            ->copy(out, stride->of[OUT],
                   plan->in + at.of[IN] + locate(&plan->source, position).of[IN], stride->of[IN],
                   count, plan->width);
    return true;
}

static bool gather_run(void *context, Offsets at, const Offsets *stride, int64_t count) {
    Gather *job = context;
    const GatherPlan *plan = job->plan;
    if (stride->of[AUX] == 0)
        return gather_line(job, at, stride, count);
    bool plain = job->plain_source && stride->of[IN] == 0 && stride->of[OUT] == plan->width &&
                 stride->of[AUX] == plan->index_format.size;
    while (count > 0) {
        if (plain) {
            int64_t done = LOOPS(gather_loops)
                               ->elements(plan->out + at.of[OUT], plan->in + at.of[IN],
                                          plan->indices + at.of[AUX], count, plan->width,
                                          plan->rule, job->tuning);
            at = advance(at, *stride, done);
            count -= done;
        }
        int64_t n = least(count, STAGE);
        if (n && !gather_staged(job, at, stride, n))
            return false;
        at = advance(at, *stride, n);
        count -= n;
    }
    return true;
}

static void gather_contiguous_share(void *context, Block block) {
    runs_walk(&((Gather *)context)->runs, block.begin, block.end, 1, gather_run, context);
}

static void gather_cyclic_share(void *context, Block block) {
    Gather *job = context;
    runs_walk(&job->runs, block.begin, job->runs.units, job->launch.blocks, gather_run, job);
}

Status cpu_gather(Call *call, const GatherPlan *plan) {
    Gather job = {.plan = plan, .runs = runs_of(&plan->loop)};
    Work work = gather_work(plan);
    work.units = job.runs.units;
    TRY(call_launch(call, work, &job.launch));
    Kernel kernel = job.launch.kernel;
    if (kernel == KERNEL_SCALAR || kernel == KERNEL_VECTOR)
        job.tuning = (GatherTuning){
            .prefetch = loop_span(&plan->source, IN) >= PREFETCH_FROM_BYTES,
            .stream = plan->loop.count * plan->width >= STREAM_FROM_BYTES,
            .hardware = kernel == KERNEL_VECTOR,
        };
    job.plain_source = is_element_width(plan->width) && plan->source.rank == 1 &&
                       plan->source.axes[0].stride.of[IN] == plan->width &&
                       plan->index_format.size >= 4 && !plan->index_format.swapped;
    if (kernel == KERNEL_STRIDED)
        work.units = job.launch.blocks;
    cpu_run_blocks(call, work, job.launch.blocks,
                   kernel == KERNEL_STRIDED ? gather_cyclic_share : gather_contiguous_share, &job);
    return report_bad_index(&job.bad, plan->rule);
}
