// Setting positions that are named many times: only the last entry for each is read.
#include "cpu/loops/positions.h"
#include "cpu/loops/update.h"
#include "cpu/survey.h"
#include "plan/scatter.h"

typedef struct {
    Survey survey;
    const ScatterPlan *plan;
    Loop entries;
    Loop slice;           // the items that an entry sets
    int64_t width, parts; // blocks share out the positions, and parts of the slice's first axis
} Winners;

// A table holds 1 + the last entry that names each position, and before those a cell for NOWHERE.
static int32_t *winners_of(const Survey *job, int64_t piece) {
    return (int32_t *)job->tables + piece * job->cells + 1;
}

static void note_winners(void *context, Block block) {
    Survey *job = context;
    int32_t *winners = winners_of(job, block.begin);
    memset(winners, 0, (size_t)job->rule.size * sizeof *winners);
    int64_t end = piece_start(job, block.end);
    for (int64_t first = piece_start(job, block.begin); first < end; first += STAGE) {
        int64_t positions[STAGE];
        int64_t count = least(STAGE, end - first);
        if (!flat_positions(positions, job->indices, first, count, job->rule, &job->bad))
            return;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++)
            winners[positions[i]] = (int32_t)(first + i + 1);
    }
}

// Along whichever is longer: the winners, or the slice's last axis.
static void set_slices(const Winners *job, Updates updates, int64_t part) {
    Loop slice = job->slice;
    int64_t size = slice.axes[0].size;
    int64_t first = share_start(size, job->parts, part);
    slice.axes[0].size = share_start(size, job->parts, part + 1) - first;
    slice.count = slice.count / size * slice.axes[0].size;
    char *out = updates.out + first * slice.axes[0].stride.of[OUT];
    const char *in = updates.in + first * slice.axes[0].stride.of[IN];
    const Axis *line = innermost(&slice);
    bool by_lines = line->size > updates.count || line->stride.of[OUT] == job->width;
    int64_t span = by_lines && line->size >= 16 ? least(line->size, 256) : 1;
    for (int64_t step = 0, count = 0; step < slice.count; step += count) {
        Offsets at = locate(&slice, step);
        updates.out = out + at.of[OUT];
        updates.in = in + at.of[IN];
        count = span == 1 ? 1 : least(span, line->size - step % line->size);
        if (span == 1)
            LOOPS(update_loops)->apply(OP_SET, raw_bytes(job->width), &updates);
        for (int64_t i = 0; span > 1 && i < updates.count; i++)
            LOOPS(move_loops)
                ->copy(updates.out + updates.to[i], line->stride.of[OUT],
                       updates.in + updates.from[i], line->stride.of[IN], count, job->width);
    }
}

static void copy_winners(const Winners *job, int64_t begin, int64_t end, int64_t part) {
    const Survey *survey = &job->survey;
    const PositionLoops *loops = LOOPS(position_loops);
    for (int64_t first = begin; first < end; first += STAGE) {
        int64_t to[STAGE + SPARE_POSITIONS];
        int64_t from[STAGE + SPARE_POSITIONS];
        int64_t count = least(STAGE, end - first);
        loops->series(from, count, NOWHERE, 0);
        for (int64_t piece = 0; piece < survey->pieces; piece++)
            for (int64_t i = 0; i < count; i++) {
                int32_t later = winners_of(survey, piece)[first + i];
                from[i] = later ? later - 1 : from[i];
            }
        loops->series(to, count, first, 1);
        count = loops->keep_between(from, to, NULL, count, 0, INT64_MAX);
        locate_all(from, count, &job->entries);
        locate_all(to, count, &job->plan->rows);
        loops->series(from + count, SPARE_POSITIONS, 0, 0);
        loops->series(to + count, SPARE_POSITIONS, 0, 0);
        set_slices(
            job,
            (Updates){job->plan->out, job->plan->in, to, from, count, 1, job->slice.count == 1},
            part);
    }
}

static void copy_positions(void *job, Block block) { copy_winners(job, block.begin, block.end, 0); }

static void copy_parts(void *context, Block block) {
    const Winners *job = context;
    for (int64_t part = block.begin; part < block.end; part++)
        copy_winners(job, 0, job->survey.rule.size, part);
}

static void split_axes(Winners *job) {
    const Loop *loop = &job->plan->loop;
    loop_start(&job->entries);
    loop_start(&job->slice);
    for (int d = 0; d < loop->rank; d++) {
        const int64_t *stride = loop->axes[d].stride.of;
        loop_extend(stride[OUT] ? &job->slice : &job->entries, loop->axes[d].size, stride[OUT],
                    stride[IN], stride[AUX]);
    }
    loop_close(&job->entries);
    loop_close(&job->slice);
    job->width = loop_widen_item(&job->slice, job->plan->out_format.size, 64 * KIB);
}

Status cpu_scatter_winners(Call *call, const ScatterPlan *plan) {
    Winners job;
    job.plan = plan;
    split_axes(&job);
    job.survey = (Survey){flat_of(&job.entries, AUX, plan->indices, plan->index_format), plan->rule,
                          .cells = round_up(plan->rule.size + 1, CACHE_LINE)};
    int64_t count = job.entries.count;
    int64_t slice_bytes = job.slice.count * job.width;
    Work work = {PATTERN_BINS, plan->out_format.size, count * 8,
                 clamp(count / (2 * job.survey.cells), 1, call->cores)};
    Launch launch;
    TRY(call_launch(call, work, &launch));
    job.survey.pieces = work.units = launch.blocks;
    TRY(call_scratch(call, launch.blocks * job.survey.cells, sizeof(int32_t), &job.survey.tables));
    cpu_run_blocks(call, work, launch.blocks, note_winners, &job.survey);
    TRY(report_bad_index(&job.survey.bad, plan->rule));

    work.bytes = plan->rule.size * (2 * slice_bytes + CACHE_LINE);
    int64_t blocks = clamp(work.bytes / (128 * KIB), 1, INT64_C(4) * call->cores);
    job.parts = job.slice.axes[0].size >= 16 * blocks ? blocks : 1;
    work.units = job.parts > 1 ? job.parts : plan->rule.size;
    cpu_run_blocks(call, work, blocks, job.parts > 1 ? copy_parts : copy_positions, &job);
    return OK;
}
