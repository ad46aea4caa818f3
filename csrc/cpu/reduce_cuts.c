#include "cpu/reduce_cuts.h"

#include <assert.h>

enum {
    LINE_PIECE_BYTES = 32 * 1024,
    NARROWEST_ROW = 8, // narrower ones do not pay for a vector loop
};

// Evenly, into pieces of about `most` entries or fewer.
static void cut_entries(Reduce *job, int64_t stretch, int64_t most, int64_t unit) {
    job->stretch = job->span = stretch;
    job->pieces = 1;
    if (stretch == job->entries->count && stretch <= most)
        return;
    job->span = round_up(ceil_div(stretch, ceil_div(stretch, most)), unit);
    job->pieces = job->entries->count / stretch * ceil_div(stretch, job->span);
}

// Exact folds give the same result however they are cut, so theirs need not fit the staging buffer.
static int64_t piece_bytes(const Reduce *job) {
    const Folder *folder = &job->folder;
    const FoldPlan *plan = folder->plan;
    bool direct = folder->in_fold_dtype && plan->entries.rank == 1 &&
                  plan->entries.axes[0].stride.of[IN] == folder->size;
    static_assert(LINE_PIECE_BYTES / sizeof(float) <= LONGEST_HALF_LINE, "sums stay exact");
    if (!is_float(plan->via) && job->exact && plan->entries.rank == 1)
        return least(LONGEST_INTEGER_LINE, STAGE_BYTES / plan->in_format.size) * folder->size;
    return direct && plan->fold.kind < FOLD_SUM ? 8 * LINE_PIECE_BYTES : LINE_PIECE_BYTES;
}

// In bytes. Shorter lines are staged many at a time, since each piece has a partial to finish and
// to store. Those that need converting would also be staged one by one.
static int64_t shortest_piece(const FoldPlan *plan) {
    bool converts = plan->in_format.dtype != plan->fold.dtype;
    return plan->fold.kind == FOLD_POSITION || converts ? 2 * KIB
                                                        : INT64_C(192) * field_span(plan->fold);
}

static void plan_lines(Reduce *job) {
    int64_t size = job->folder.size;
    int64_t line = innermost(job->entries)->size;
    cut_entries(job, line * size >= shortest_piece(job->folder.plan) ? line : job->entries->count,
                piece_bytes(job) / size, 128);
    job->crosses = true;
    job->tile_span =
        job->kept->count == 1 ? 1 : clamp(LINE_PIECE_BYTES / (job->span * size), 1, 256);
}

// Pieces are long enough that their partials are a small part of the traffic, and short enough
// that float32 moments keep their accuracy.
static void cut_columns(Reduce *job, int64_t stretch, int64_t tile_span) {
    const FoldPlan *plan = job->folder.plan;
    int64_t partial_bytes = INT64_C(8) * (field_span(plan->fold) - plan->fold.counts);
    int64_t shortest = greatest(64 * partial_bytes, 64 * KIB / tile_span) / plan->in_format.size;
    int64_t wanted = ceil_div(256 * tile_span, job->kept->count);
    int64_t most = greatest(shortest, ceil_div(job->entries->count, wanted));
    if (plan->fold.kind == FOLD_MOMENTS)
        most = least(most, 16384 * job->copies);
    cut_entries(job, stretch, most, FOLD_STEP * job->copies);
}

// Narrow keys take up less of the workspace.
static int64_t most_columns(const Reduce *job) {
    const FoldPlan *plan = job->folder.plan;
    bool keys_alone = is_extreme(plan->finish.op) && plan->finish.mode == FINISH_WRITE;
    return keys_alone && job->folder.size < 4 ? 4 / job->folder.size * SLOTS : SLOTS;
}

// Sums that need no staging keep a narrow row in one masked register.
static int64_t narrowest_row(const Reduce *job) {
    const Folder *folder = &job->folder;
    FoldKind kind = folder->plan->fold.kind;
    bool packed = folder->in_fold_dtype && innermost(job->kept)->stride.of[IN] == folder->size;
    return packed && kind >= FOLD_SUM && kind <= FOLD_COMPENSATED ? 5 : NARROWEST_ROW;
}

static void plan_columns(Reduce *job, int cores) {
    int64_t line = innermost(job->kept)->size;
    int64_t count = job->entries->count;
    job->copies = 1;
    job->crosses = line < narrowest_row(job) || line * count < (count < 8 ? 128 : 64) ||
                   entries_are_finest(job->folder.plan);
    int64_t widest =
        job->crosses ? clamp(16 * KIB / job->folder.size / greatest(count, 1) / 32 * 32, 64, SLOTS)
                     : most_columns(job);
    cut_columns(job, count, least(job->kept->count, widest));
    // How the kept steps are tiled changes no bit, so it may follow the cores.
    int64_t wanted = ceil_div(INT64_C(2) * cores, job->pieces);
    int64_t span = clamp(round_up(job->kept->count / wanted, 32), 256, widest);
    if (!job->crosses)
        span =
            span >= line ? span / line * line : round_up(ceil_div(line, ceil_div(line, span)), 32);
    job->tile_span = span;
}

static bool plan_narrow_columns(Reduce *job) {
    const Axis *across = innermost(job->kept);
    const Axis *along = innermost(job->entries);
    int64_t copies = across->size <= 8 ? 64 : across->size <= 32 ? 32 : 16;
    if (across->size == 1 || across->size * copies > SLOTS / 2 || along->size < 8 * copies ||
        along->stride.of[IN] != across->size * across->stride.of[IN])
        return false;
    job->copies = copies;
    job->tile_span = across->size;
    cut_columns(job, along->size < 64 * copies ? job->entries->count : along->size, across->size);
    // A wide row must not run past the end of a line of entries.
    if (job->entries->rank > 1 && along->size % copies)
        cut_entries(job, along->size, job->span, FOLD_STEP * copies);
    return true;
}

static bool suits_lines(const Reduce *job) {
    const FoldPlan *plan = job->folder.plan;
    int64_t count = job->entries->count;
    if (job->kept->count == 1)
        return count > 0;
    int64_t line = innermost(job->entries)->size;
    if (entries_are_finest(plan))
        return line >= SHORTEST_VECTOR_LINE || count >= (job->kept->count < 32 ? 64 : 256) ||
               (plan->fold.kind < FOLD_SUM && line * job->folder.size >= 96) ||
               ((plan->fold.kind == FOLD_COMPENSATED || plan->fold.kind == FOLD_PRODUCT) &&
                plan->fold.dtype == FLOAT64 && line >= 14);
    return innermost(job->kept)->size < NARROWEST_ROW && count >= (job->kept->rank > 1 ? 64 : 256);
}

// The steps keep their numbers, by which results are delivered.
static const Loop *merge_for_reading(Loop *merged, const Loop *kept) {
    loop_start(merged);
    for (int d = 0; d < kept->rank; d++)
        loop_extend(merged, kept->axes[d].size, 0, kept->axes[d].stride.of[IN], 0);
    return merged;
}

// True if any two tiles would write to most of the same cache lines, and these are few.
static bool results_share_lines(const Loop *kept) {
    return results_interleave(kept) && kept->axes[1].stride.of[OUT] <= INT64_C(4) * CACHE_LINE &&
           kept->count <= 16 * KIB;
}

void cut_reduction(Reduce *job, const FoldPlan *plan, int cores) {
    folder_open(&job->folder, plan);
    job->exact = exact_lines_for(plan);
    bool apart = results_interleave(&plan->kept) && innermost(&plan->kept)->size >= 1024;
    job->kept =
        plan->kept.rank > 1 && !apart ? merge_for_reading(&job->merged, &plan->kept) : &plan->kept;
    job->entries = &plan->entries;
    job->copies = job->first_unit = 0;
    job->crosses = false;
    if (!plan_narrow_columns(job))
        suits_lines(job) ? plan_lines(job) : plan_columns(job, cores);
    job->stores = job->pieces > 1 || (!apart && results_share_lines(&plan->kept));
    int64_t stretch = tile_stretch(job);
    job->tiles =
        plan->kept.count == 1 ? 1 : plan->kept.count / stretch * ceil_div(stretch, job->tile_span);
}
