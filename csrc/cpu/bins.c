// Folds by unsorted ids with no grouping: each piece of the entries has private partials for all
// the segments, and the pieces join afterwards. With one kept step, a bad id leaves the output
// as it was.
#include "cpu/folder.h"

typedef struct {
    Folder folder;
    int64_t size, pitch; // segments, and the partials that a piece takes up
    int64_t pieces, span;
    bool by_worker; // a line is finished at once, in partials that its worker reuses
    Partials partials;
    BadIndex bad;
} Bins;

// Dropped entries go to a spare partial.
static bool read_slots(Bins *job, int64_t *slots, Offsets at, int64_t first, int64_t count) {
    const FoldPlan *plan = job->folder.plan;
    Flat ids = flat_of(&plan->entries, AUX, plan->indices.data + at.of[AUX], plan->indices.format);
    if (!flat_positions(slots, ids, first, count, plan->rule, &job->bad))
        return false;
    for (int64_t i = 0; plan->rule.mode == MODE_SKIP && i < count; i++)
        slots[i] = slots[i] == NOWHERE ? job->size + i % 8 : slots[i];
    return true;
}

static void fold_piece(Bins *job, Partials all, int64_t line, int64_t piece, char *buffer) {
    const Folder *folder = &job->folder;
    const FoldPlan *plan = folder->plan;
    Offsets at = locate(&plan->kept, line);
    int64_t slots[STAGE];
    int64_t places[STAGE];
    uint64_t weights[STAGE];
    int64_t end = least((piece + 1) * job->span, plan->entries.count);
    folder_start(folder, all, job->pitch);
    for (int64_t first = piece * job->span; first < end; first += STAGE) {
        int64_t count = least(STAGE, end - first);
        if (!read_slots(job, slots, at, first, count))
            return;
        for (int64_t i = 0; plan->fold.kind == FOLD_POSITION && i < count; i++)
            places[i] = first + i;
        PerEntry w = plan->weights;
        if (plan->fold.weighted)
            copy_run(packed_run(weights, weight_dtype(plan->fold)),
                     run_at(w.data + first * w.stride, w.stride, w.format), count);
        const char *in = folder_read(folder, buffer, &plan->entries, at.of[IN], first, count);
        folder_items(folder, all, &(Entries){in, count, 1, NULL, slots, places, weights});
    }
}

static Partials piece_partials(const Bins *job, int64_t line, int64_t piece) {
    return partials_from(job->partials, (line * job->pieces + piece) * job->pitch);
}

static void deliver(const Bins *job, Partials all, int64_t line, int64_t first, char *buffer) {
    folder_deliver(&job->folder, partials_from(all, first),
                   (Results){first, least(SLOTS, job->size - first), line, 1}, buffer);
}

static void fold_block(void *context, Block block) {
    Bins *job = context;
    alignas(CACHE_LINE) char buffer[STAGE_BYTES];
    int64_t lines = job->folder.plan->kept.count;
    for (int64_t unit = block.begin; unit < block.end; unit++) {
        int64_t line = unit % lines;
        Partials all = piece_partials(job, job->by_worker ? block.worker : line, unit / lines);
        fold_piece(job, all, line, unit / lines, buffer);
        for (int64_t first = 0; job->by_worker && first < job->size; first += SLOTS)
            deliver(job, all, line, first, buffer);
    }
}

static void join_block(void *context, Block block) {
    const Bins *job = context;
    alignas(CACHE_LINE) char buffer[STAGE_BYTES];
    int64_t batches = ceil_div(job->size, SLOTS);
    for (int64_t unit = block.begin; unit < block.end; unit++) {
        int64_t line = unit / batches;
        int64_t first = unit % batches * SLOTS;
        Partials total = piece_partials(job, line, 0);
        for (int64_t piece = 1; piece < job->pieces; piece++)
            folder_join(&job->folder, partials_from(total, first),
                        partials_from(piece_partials(job, line, piece), first),
                        least(SLOTS, job->size - first));
        deliver(job, total, line, first, buffer);
    }
}

static int64_t count_pieces(int64_t lines, int64_t count, int64_t size) {
    const int64_t shortest = 8192;
    int64_t affordable = greatest(count / (32 * size), count >= 2 * size ? 2 : 1);
    return clamp(least(affordable, count / shortest), 1, ceil_div(128, lines));
}

Status cpu_bins(Call *call, const FoldPlan *plan) {
    Bins job = {.size = plan->grouping.size, .pitch = round_up(plan->grouping.size + 8, 8)};
    folder_open(&job.folder, plan);
    int64_t lines = plan->kept.count;
    job.pieces = count_pieces(lines, plan->entries.count, job.size);
    job.span = round_up(ceil_div(plan->entries.count, job.pieces), STAGE);
    job.by_worker = job.pieces == 1 && lines > call->cores;
    Work work = fold_work(plan, PATTERN_BINS);
    work.units = lines * job.pieces;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    TRY(folder_allocate(call, &job.folder, (job.by_worker ? call->cores : work.units) * job.pitch,
                        &job.partials));
    cpu_run_blocks(call, work, launch.blocks, fold_block, &job);
    TRY(report_bad_index(&job.bad, plan->rule));
    if (job.by_worker)
        return OK;
    work.units = lines * ceil_div(job.size, SLOTS);
    cpu_run_blocks(call, work, lines * job.pieces * job.size < 32 * KIB ? 1 : launch.blocks,
                   join_block, &job);
    return OK;
}
