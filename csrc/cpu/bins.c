// Folds by unsorted ids with no grouping: each piece of the entries has private partials for all
// the segments, and the pieces join afterwards.
#include "cpu/bin_cuts.h"

#include "cpu/loops/positions.h"

static Results band_results(const Bins *job, int64_t band) {
    if (job->band == 1)
        return (Results){.column = band, .columns = 1};
    int64_t bands = ceil_div(job->stretch, job->band);
    int64_t within = band % bands * job->band;
    return (Results){.column = band / bands * job->stretch + within,
                     .columns = least(job->band, job->stretch - within)};
}

static bool has_uncached_bins(const Bins *job) {
    return job->size * field_size(job->folder.plan->fold, FIELD_TOTAL) >= 16 * MIB;
}

static bool is_crowded(const Bins *job) { return job->span >= 128 * job->size; }

static bool is_uncached(const FoldPlan *plan) {
    return plan->kept.count * plan->entries.count * plan->in_format.size >= 8 * MIB;
}

// From memory, a band's lines arrive soonest a few cache lines at a time.
static int64_t entries_at_once(const Bins *job) {
    if (job->band == 1 || job->by_rows)
        return STAGE;
    return (is_uncached(job->folder.plan) ? 4 : 16) * KIB / BAND / job->folder.size;
}

// Dropped entries go to spare partials.
static bool read_slots(Bins *job, int64_t *slots, const Loop *loop, Offsets at, int64_t first,
                       int64_t count) {
    const FoldPlan *plan = job->folder.plan;
    Flat ids = flat_of(loop, AUX, plan->indices.data + at.of[AUX], plan->indices.format);
    if (!flat_positions(slots, ids, first, count, plan->rule, &job->bad))
        return false;
    if (plan->rule.mode == MODE_SKIP)
        LOOPS(position_loops)->deal(slots, count, NOWHERE, job->size, DROPPED_SLOTS);
    return true;
}

// `sheet` has a line for each entry.
static void fold_band(const Folder *folder, Partials all, Entries band, int64_t *slots, Sheet sheet,
                      char *buffer) {
    int64_t offsets[STAGE];
    folder_stage(folder, buffer, sheet);
    for (int64_t i = 0; i < band.count; i++) {
        offsets[i] = i * band.columns * folder->size;
        slots[i] *= band.columns;
    }
    // The hardware does not follow so many streams.
    int64_t bytes = band.count * sheet.pitch;
    if (bytes > 0 && bytes <= KIB &&
        (is_uncached(folder->plan) || folder->plan->entries.count > 16 * band.count))
        for (int64_t c = 0; c < band.columns; c++)
            prefetch_bytes(sheet.run.data, c * sheet.run.stride + bytes, bytes);
    band.in = buffer;
    band.offsets = offsets;
    folder_shared_rows(folder, all, &band);
}

static void fold_rows(const Bins *job, Partials all, Entries rows, Sheet sheet, char *buffer) {
    const Folder *folder = &job->folder;
    bool packed = folder->in_fold_dtype && sheet.run.stride == folder->size &&
                  sheet.pitch == rows.columns * folder->size;
    if (!packed)
        folder_stage(folder, buffer, sheet);
    rows.in = packed ? sheet.run.data : buffer;
    rows.uncached = job->pitch * folder->size > 512 * KIB;
    folder_items(folder, all, &rows);
}

// A band in which each line has ids of its own, read in the order of memory: a group of lines that
// lie abreast, and then the next. Only scatters have these, so there are no weights.
static void fold_own_ids(Bins *job, Partials all, Offsets at, int64_t lines, int64_t begin,
                         int64_t end, char *buffer) {
    const FoldPlan *plan = job->folder.plan;
    const Axis *across = innermost(&plan->kept);
    const int64_t *down = plan->entries.axes[0].stride.of;
    int64_t abreast = least(job->abreast, lines);
    int64_t groups = lines / abreast;
    const int64_t *apart = (groups > 1 && abreast > 1 ? across - 1 : across)->stride.of;
    Loop nest;
    loop_start(&nest);
    loop_extend(&nest, groups, 0, apart[IN], apart[AUX]);
    loop_extend(&nest, plan->entries.count, 0, down[IN], down[AUX]);
    loop_extend(&nest, abreast, 0, across->stride.of[IN], across->stride.of[AUX]);
    loop_close(&nest);

    int64_t group_steps = (end - begin) * abreast;
    int64_t unit = groups > 1 ? group_steps : abreast;
    int64_t steps = groups * group_steps;
    int64_t at_once = least(STAGE / unit * unit, steps);
    int64_t slots[STAGE];
    int64_t narrower[STAGE];
    if (abreast < job->abreast)
        list_columns(narrower, at_once, abreast, plan->entries.count);
    const int64_t *columns = abreast < job->abreast ? narrower : job->columns;
    for (int64_t done = 0; done < steps; done += at_once) {
        int64_t first = begin * abreast + done;
        int64_t count = least(at_once, steps - done);
        if (!read_slots(job, slots, &nest, at, first, count))
            return;
        LOOPS(position_loops)->scale(slots, count, lines, columns);
        const char *in = folder_read(&job->folder, buffer, &nest, at.of[IN], first, count);
        folder_items(&job->folder, partials_from(all, done / group_steps * abreast),
                     &(Entries){in, count, 1, NULL, slots, .crowded = is_crowded(job)});
    }
}

// A scatter's own indices serve as slots if they are plain and need no rule. If one does, the
// piece starts again, so that its sums are grouped as for indices of any other dtype.
static bool fold_straight(const Bins *job, Partials all, Offsets at, int64_t first, int64_t end) {
    const Folder *folder = &job->folder;
    const FoldPlan *plan = folder->plan;
    Offsets stride = plan->entries.axes[0].stride;
    Run ids =
        run_at(plan->indices.data + at.of[AUX] + first * 8, stride.of[AUX], plan->indices.format);
    if (plan->finish.mode != FINISH_UPDATE || job->band > 1 || plan->entries.rank > 1 ||
        !is_packed(ids, INT64) || (uintptr_t)ids.data % 8 || !folder->in_fold_dtype ||
        stride.of[IN] != folder->size)
        return false;
    Entries entries = {plan->in + at.of[IN] + first * folder->size,
                       end - first,
                       1,
                       NULL,
                       (const int64_t *)ids.data,
                       .crowded = is_crowded(job),
                       .uncached = has_uncached_bins(job)};
    if (folder->loops->items(all, &entries, plan->fold.flip, (uint64_t)job->size))
        return true;
    folder_start(folder, all, job->size + SPARE_SLOTS);
    return false;
}

// Each update of an id that comes often, mixed with others, would wait for the last. So such ids
// are dealt over several partials: the `hot` one, or if there are few then all.
enum { EVERY_ID = -2 };

static int64_t find_hot_id(Bins *job, Offsets at, int64_t first, int64_t end) {
    enum { SAMPLE = 128, CANDIDATES = 6 };
    int64_t slots[SAMPLE];
    Fold f = job->folder.plan->fold;
    bool seldom_stores = f.kind == FOLD_EXTREME && !f.counts && is_crowded(job);
    if (job->band > 1 || end - first < LONG_PIECE || seldom_stores ||
        !read_slots(job, slots, &job->folder.plan->entries, at, first, SAMPLE))
        return NOWHERE;
    for (int k = 0; k < CANDIDATES; k++) {
        int hits = 0;
        int returns = 0;
        for (int i = 1; i < SAMPLE; i++) {
            hits += slots[i] == slots[k];
            returns += slots[i] == slots[k] && slots[i - 1] != slots[k];
        }
        if (job->size <= FEW_IDS && returns >= 4)
            return EVERY_ID;
        if (hits >= SAMPLE / 4 && returns >= 2)
            return slots[k];
    }
    return NOWHERE;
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
    int64_t at_once = entries_at_once(job);
    bool spares = job->band == 1 || plan->rule.mode == MODE_SKIP;
    folder_start(folder, all, (job->size + (spares ? SPARE_SLOTS : 0)) * lines.columns);
    if (job->abreast) {
        fold_own_ids(job, all, at, lines.columns, piece * job->span, end, buffer);
        return;
    }
    int64_t hot = find_hot_id(job, at, piece * job->span, end);
    const int64_t hot_slots = job->size + DROPPED_SLOTS;
    if (hot == NOWHERE && fold_straight(job, all, at, piece * job->span, end))
        return;
    if (hot == EVERY_ID)
        folder_start(folder, all, FEW_IDS_SLOTS);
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
        Entries entries = {NULL,  count,  lines.columns, NULL,
                           slots, places, weights,       .crowded = is_crowded(job)};
        if (job->band > 1) {
            const char *in = plan->in + at.of[IN] + locate(&plan->entries, first).of[IN];
            Sheet sheet = {run_at(in, innermost(&plan->kept)->stride.of[IN], plan->in_format),
                           plan->entries.axes[0].stride.of[IN], count, lines.columns};
            job->by_rows ? fold_rows(job, all, entries, sheet, buffer)
                         : fold_band(folder, all, entries, slots, sheet, buffer);
            continue;
        }
        if (hot == EVERY_ID)
            LOOPS(position_loops)->spread(slots, count, COPY_SLOTS, HOT_SLOTS);
        else if (hot != NOWHERE)
            LOOPS(position_loops)->deal(slots, count, hot, hot_slots, HOT_SLOTS);
        entries.uncached = has_uncached_bins(job);
        entries.in = folder_read(folder, buffer, &plan->entries, at.of[IN], first, count);
        folder_items(folder, all, &entries);
    }
    if (job->band > 1)
        folder_spread_counts(folder, all, job->size, lines.columns);
    if (hot == EVERY_ID)
        folder_join_copies(folder, all, HOT_SLOTS, COPY_SLOTS);
    for (int k = 0; hot >= 0 && k < HOT_SLOTS; k++)
        folder_join(folder, partials_from(all, hot), partials_from(all, hot_slots + k), 1);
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

Status cpu_bins(Call *call, const FoldPlan *plan) {
    Bins job;
    job.size = plan->grouping.size;
    job.bad = (BadIndex){0};
    folder_open(&job.folder, plan);
    cut_bins(&job, call->cores);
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
