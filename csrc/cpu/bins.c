// Folds by unsorted ids with no grouping: each piece of the entries has private partials for all
// the segments, and the pieces join afterwards.
#include "cpu/folder.h"

// Lines are folded this many at a time if they share their ids, which then move whole vectors, or
// if they lie side by side in memory.
enum { BAND = 32, BAND_PARTIALS = 32768, DROPPED_SLOTS = 8 };

typedef struct {
    Folder folder;
    int64_t size;        // segments
    int64_t band, bands; // kept steps that are folded together
    int64_t pitch;       // the partials that a piece of a band takes up
    int64_t pieces, span;
    bool by_worker; // a band is finished at once, in partials that its worker reuses
    Partials partials;
    BadIndex bad;
} Bins;

// The kept steps of a band, which stays inside one line of them.
static Results band_results(const Bins *job, int64_t band) {
    if (job->band == 1)
        return (Results){.column = band, .columns = 1};
    int64_t line = innermost(&job->folder.plan->kept)->size;
    int64_t bands = ceil_div(line, BAND);
    int64_t within = band % bands * BAND;
    return (Results){.column = band / bands * line + within, .columns = least(BAND, line - within)};
}

// Dropped entries go to spare partials.
static bool read_slots(Bins *job, int64_t *slots, const Loop *loop, Offsets at, int64_t first,
                       int64_t count) {
    const FoldPlan *plan = job->folder.plan;
    Flat ids = flat_of(loop, AUX, plan->indices.data + at.of[AUX], plan->indices.format);
    if (!flat_positions(slots, ids, first, count, plan->rule, &job->bad))
        return false;
    for (int64_t i = 0; plan->rule.mode == MODE_SKIP && i < count; i++)
        slots[i] = slots[i] == NOWHERE ? job->size + i % DROPPED_SLOTS : slots[i];
    return true;
}

static void fold_band(const Folder *folder, Partials all, Entries band, int64_t *slots,
                      const char *in, char *buffer) {
    const FoldPlan *plan = folder->plan;
    int64_t offsets[STAGE];
    folder_stage(folder, buffer,
                 (Tile){run_at(in, innermost(&plan->kept)->stride.of[IN], plan->in_format),
                        plan->entries.axes[0].stride.of[IN], band.count, band.columns});
    for (int64_t i = 0; i < band.count; i++) {
        offsets[i] = i * band.columns * folder->size;
        slots[i] *= band.columns;
    }
    band.in = buffer;
    band.offsets = offsets;
    folder_rows(folder, all, &band, 0, buffer);
}

// A band in which each line has ids of its own. Only scatters have these, so there are no weights.
static void fold_side_by_side(Bins *job, Partials all, Offsets at, int64_t lines, int64_t begin,
                              int64_t end, char *buffer) {
    const FoldPlan *plan = job->folder.plan;
    Loop both = {2,
                 plan->entries.count * lines,
                 {plan->entries.axes[0], {lines, innermost(&plan->kept)->stride}}};
    int64_t slots[STAGE];
    for (int64_t first = begin, at_once = STAGE / lines; first < end; first += at_once) {
        int64_t count = least(at_once, end - first) * lines;
        if (!read_slots(job, slots, &both, at, first * lines, count))
            return;
        for (int64_t *row = slots; row < slots + count; row += lines)
            for (int64_t c = 0; c < lines; c++)
                row[c] = row[c] * lines + c;
        const char *in = folder_read(&job->folder, buffer, &both, at.of[IN], first * lines, count);
        folder_items(&job->folder, all, &(Entries){in, count, 1, NULL, slots});
    }
}

static void fold_piece(Bins *job, Partials all, int64_t band, int64_t piece, char *buffer) {
    const Folder *folder = &job->folder;
    const FoldPlan *plan = folder->plan;
    Results lines = band_results(job, band);
    Offsets at = locate(&plan->kept, lines.column);
    int64_t slots[STAGE];
    int64_t places[STAGE];
    uint64_t weights[STAGE];
    int64_t end = least((piece + 1) * job->span, plan->entries.count);
    int64_t at_once = job->band == 1 ? STAGE : 16 * KIB / BAND / folder->size;
    folder_start(folder, all, (job->size + DROPPED_SLOTS) * lines.columns);
    if (job->band > 1 && innermost(&plan->kept)->stride.of[AUX]) {
        fold_side_by_side(job, all, at, lines.columns, piece * job->span, end, buffer);
        return;
    }
    for (int64_t first = piece * job->span; first < end; first += at_once) {
        int64_t count = least(at_once, end - first);
        if (!read_slots(job, slots, &plan->entries, at, first, count))
            return;
        for (int64_t i = 0; plan->fold.kind == FOLD_POSITION && i < count; i++)
            places[i] = first + i;
        PerEntry w = plan->weights;
        if (plan->fold.weighted)
            copy_run(packed_run(weights, weight_dtype(plan->fold)),
                     run_at(w.data + first * w.stride, w.stride, w.format), count);
        Entries entries = {NULL, count, lines.columns, NULL, slots, places, weights};
        if (job->band > 1) {
            fold_band(folder, all, entries, slots,
                      plan->in + at.of[IN] + locate(&plan->entries, first).of[IN], buffer);
            continue;
        }
        entries.in = folder_read(folder, buffer, &plan->entries, at.of[IN], first, count);
        folder_items(folder, all, &entries);
    }
}

static Partials piece_partials(const Bins *job, int64_t band, int64_t piece) {
    return partials_from(job->partials, (band * job->pieces + piece) * job->pitch);
}

static int64_t batch_size(const Bins *job) { return SLOTS / job->band; }

// Joins the pieces for one batch of segments. `owner` is the band or the worker that has them.
static void deliver(const Bins *job, int64_t owner, int64_t band, int64_t first, char *buffer) {
    Results r = band_results(job, band);
    r.segment = first;
    r.segments = least(batch_size(job), job->size - first);
    Partials total = partials_from(piece_partials(job, owner, 0), first * r.columns);
    for (int64_t piece = 1; piece < job->pieces; piece++)
        folder_join(&job->folder, total,
                    partials_from(piece_partials(job, owner, piece), first * r.columns),
                    r.segments * r.columns);
    folder_deliver(&job->folder, total, r, buffer);
}

static void fold_block(void *context, Block block) {
    Bins *job = context;
    alignas(CACHE_LINE) char buffer[STAGE_BYTES];
    for (int64_t unit = block.begin; unit < block.end; unit++) {
        int64_t band = unit % job->bands;
        int64_t piece = unit / job->bands;
        int64_t owner = job->by_worker ? block.worker : band;
        fold_piece(job, piece_partials(job, owner, piece), band, piece, buffer);
        for (int64_t first = 0; job->by_worker && first < job->size; first += batch_size(job))
            deliver(job, owner, band, first, buffer);
    }
}

static void join_block(void *context, Block block) {
    const Bins *job = context;
    alignas(CACHE_LINE) char buffer[STAGE_BYTES];
    int64_t batches = ceil_div(job->size, batch_size(job));
    for (int64_t unit = block.begin; unit < block.end; unit++)
        deliver(job, unit / batches, unit / batches, unit % batches * batch_size(job), buffer);
}

static int64_t count_pieces(const Bins *job) {
    int64_t count = job->folder.plan->entries.count;
    int64_t shortest = 8192 / job->band;
    int64_t affordable = greatest(count / (64 * job->size), count >= 2 * job->size ? 2 : 1);
    return floor_power_of_two(
        clamp(least(affordable, count / shortest), 1, ceil_div(128, job->bands)));
}

static bool suits_bands(const FoldPlan *plan) {
    const Axis *across = innermost(&plan->kept);
    return plan->entries.rank == 1 && across->size >= BAND / 4 &&
           plan->grouping.size * BAND <= BAND_PARTIALS &&
           (!across->stride.of[AUX] || !entries_are_finest(plan));
}

Status cpu_bins(Call *call, const FoldPlan *plan) {
    Bins job = {.size = plan->grouping.size, .band = suits_bands(plan) ? BAND : 1};
    folder_open(&job.folder, plan);
    int64_t line = innermost(&plan->kept)->size;
    job.bands = plan->kept.count / line * ceil_div(line, job.band);
    job.pitch = round_up(job.size + DROPPED_SLOTS, 8) * job.band;
    job.pieces = count_pieces(&job);
    job.span = round_up(ceil_div(plan->entries.count, job.pieces), STAGE);
    job.by_worker = job.pieces == 1 && job.bands > call->cores && bins_write_early(plan);
    Work work = fold_work(plan, PATTERN_BINS);
    work.units = job.bands * job.pieces;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    TRY(folder_allocate(call, &job.folder, (job.by_worker ? call->cores : work.units) * job.pitch,
                        &job.partials));
    cpu_run_blocks(call, work, launch.blocks, fold_block, &job);
    TRY(report_bad_index(&job.bad, plan->rule));
    if (job.by_worker)
        return OK;
    bool brief = work.units * job.pitch < 32 * KIB;
    work.units = job.bands * ceil_div(job.size, batch_size(&job));
    cpu_run_blocks(call, work, brief ? 1 : launch.blocks, join_block, &job);
    return OK;
}
