#include "cpu/drivers.h"
#include "cpu/runs.h"
#include "cpu/stage.h"

enum { SMALLEST_TILE = 48 };

typedef struct {
    const CopyPlan *plan;
    Runs runs;
} Copy;

static bool copy_one_run(void *context, Offsets at, const Offsets *stride, int64_t count) {
    const CopyPlan *plan = ((const Copy *)context)->plan;
    copy_run(run_at(plan->out + at.of[OUT], stride->of[OUT], plan->out_format),
             run_at(plan->in + at.of[IN], stride->of[IN], plan->in_format), count);
    return true;
}

static void copy_block(void *context, Block block) {
    runs_walk(&((const Copy *)context)->runs, block.begin, block.end, 1, copy_one_run, context);
}

typedef struct {
    const CopyPlan *plan;
    Loop batch;
    Axis read, write; // contiguous in the input and in the output
    int64_t read_span, write_span, read_tiles, write_tiles;
} Transpose;

static void transpose_block(void *context, Block block) {
    const Transpose *job = context;
    const CopyPlan *plan = job->plan;
    for (int64_t tile = block.begin; tile < block.end; tile++) {
        int64_t column = tile % job->write_tiles * job->write_span;
        int64_t band = tile / job->write_tiles;
        int64_t line = band % job->read_tiles * job->read_span;
        Offsets at = locate(&job->batch, band / job->read_tiles);
        at = advance(advance(at, job->read.stride, line), job->write.stride, column);
        copy_tile(run_at(plan->out + at.of[OUT], job->write.stride.of[OUT], plan->out_format),
                  job->read.stride.of[OUT],
                  run_at(plan->in + at.of[IN], job->write.stride.of[IN], plan->in_format),
                  job->read.stride.of[IN], least(job->read_span, job->read.size - line),
                  least(job->write_span, job->write.size - column));
    }
}

static Status transpose(Call *call, const CopyPlan *plan, Work work) {
    const int64_t tile_bytes = 16 * KIB;
    Transpose job = {.plan = plan};
    plan_split_transpose(plan, &job.read, &job.write, &job.batch);
    int64_t items = greatest(tile_bytes / work.width, 1);
    int64_t side = work.width <= 2 ? 128 : work.width <= 8 ? 64 : 16;
    // A short axis leaves the rest of the tile to the other.
    job.read_span = least(job.read.size, greatest(side, items / job.write.size / 16 * 16));
    job.write_span = least(job.write.size, greatest(side, items / job.read.size / 16 * 16));
    job.read_tiles = ceil_div(job.read.size, job.read_span);
    job.write_tiles = ceil_div(job.write.size, job.write_span);
    work.pattern = PATTERN_TRANSPOSE;
    work.units = job.batch.count * job.read_tiles * job.write_tiles;
    return cpu_run(call, work, transpose_block, &job);
}

Status cpu_copy(Call *call, const CopyPlan *plan) {
    const Loop *loop = &plan->loop;
    Copy job = {plan, runs_of(loop)};
    Work work = {PATTERN_COPY, plan->in_format.size,
                 loop->count * (plan->in_format.size + plan->out_format.size), job.runs.units};
    if (plan_is_transpose(plan, SMALLEST_TILE))
        return transpose(call, plan, work);
    return cpu_run(call, work, copy_block, &job);
}

void cpu_copy_inline(const CopyPlan *plan) {
    if (!plan_is_transpose(plan, SMALLEST_TILE)) {
        Copy job = {plan, runs_of(&plan->loop)};
        copy_block(&job, (Block){0, job.runs.units});
        return;
    }
    Transpose job;
    job.plan = plan;
    plan_split_transpose(plan, &job.read, &job.write, &job.batch);
    job.read_span = job.read.size;
    job.write_span = job.write.size;
    job.read_tiles = job.write_tiles = 1;
    transpose_block(&job, (Block){0, job.batch.count});
}
