// Plain reductions. Blocks take whole pieces of the entries, and the pieces join as a tree.
#include "cpu/reduce_tile.h"
#include "cpu/short_fold.h"

// Range `index` of a series in which each `stretch` is cut into `span`s.
static Range cut(int64_t stretch, int64_t span, int64_t index) {
    if (index == 0)
        return (Range){0, least(span, stretch)};
    int64_t cuts = ceil_div(stretch, span);
    int64_t within = index % cuts * span;
    return (Range){index / cuts * stretch + within, least(span, stretch - within)};
}

// One result whose pieces are plain lines: as many as lie evenly are folded in one call.
static void fold_pieces(void *context, Block block) {
    const Reduce *job = context;
    const FoldPlan *plan = job->folder.plan;
    Flat all = flat_of(job->entries, IN, plan->in, plan->in_format);
    for (int64_t piece = block.begin; piece < block.end;) {
        Sheet sheet = flat_sheet(all, piece * job->stretch, (block.end - piece) * job->stretch);
        folder_lines(&job->folder, partials_from(job->stored, piece),
                     &(Lines){sheet.run.data, sheet.lines, sheet.pitch, sheet.count});
        piece += sheet.lines;
    }
}

static bool has_lines_for_pieces(const Reduce *job) {
    const Axis *line = innermost(job->entries);
    return job->kept->count == 1 && job->stretch == line->size && job->span >= line->size &&
           job->folder.in_fold_dtype && line->stride.of[IN] == job->folder.size &&
           job->folder.plan->fold.kind != FOLD_POSITION;
}

// Units follow memory: along each line, or else across the tiles, which share cache lines.
static bool goes_along_lines(const Reduce *job) {
    const Axis *line = innermost(job->entries);
    bool interleaved = job->entries->rank > 1 && job->span > line->size &&
                       line[-1].stride.of[IN] >= magnitude(innermost(job->kept)->stride.of[IN]);
    return job->copies == 0 && entries_are_finest(job->folder.plan) && !interleaved;
}

// Where results interleave, the same part of each line comes in turn. Else two cores would write
// the same cache lines.
static Range tile_of(const Reduce *job, int64_t number) {
    const Loop *kept = &job->folder.plan->kept;
    const int64_t stretch = tile_stretch(job);
    if (results_interleave(kept) && job->pieces == 1 && stretch == kept->axes[1].size)
        number = number % kept->axes[0].size * ceil_div(stretch, job->tile_span) +
                 number / kept->axes[0].size;
    return cut(stretch, job->tile_span, number);
}

static void reduce_block(void *context, Block block) {
    const Reduce *job = context;
    Workspace space;
    bool along = goes_along_lines(job);
    int64_t span = along ? job->pieces : job->tiles;
    int64_t first = job->first_unit + block.begin;
    int64_t outer = first ? first / span : 0;
    int64_t inner = first - outer * span;
    for (int64_t unit = block.begin; unit < block.end; unit++) {
        int64_t piece = along ? inner : outer;
        Range steps = tile_of(job, along ? outer : inner);
        Range entries = cut(job->stretch, job->span, piece);
        reduce_tile(job, &space, steps, entries, piece);
        if (++inner == span) {
            inner = 0;
            outer++;
        }
    }
}

static void join_pieces(void *context, Block block) {
    const Reduce *job = context;
    alignas(CACHE_LINE) char buffer[STAGE_BYTES];
    int64_t count = job->kept->count;
    folder_join_copies(&job->folder, job->stored, job->pieces, count);
    for (int64_t first = 0; first < count; first += SLOTS)
        folder_deliver(&job->folder, partials_from(job->stored, first),
                       (Results){0, 1, first, least(SLOTS, count - first)}, buffer);
}

// The extreme of bools is known at the first True, or the first False.
static bool seeks_a_truth(const FoldPlan *plan) {
    return keeps_keys(plan->fold.kind) &&
           (plan->fold.dtype == BOOL || plan->out_format.dtype == BOOL);
}

static bool has_found_it(const Reduce *job, int64_t pieces) {
    Fold f = job->folder.plan->fold;
    Partial p = fold_start(f);
    for (int64_t piece = 0; piece < pieces; piece++)
        p = fold_join(f, p, load_partial(f, job->stored, piece));
    uint64_t fields[FIELD_LIMIT];
    Partials joined = {(char *)fields, 8, 0};
    store_partial(f, joined, 0, p);
    return settles_truth(f, joined, 1);
}

// Runs ever more pieces at a time, and leaves out those after the answer.
static Status search(Call *call, Reduce *job, Work work) {
    Launch launch;
    TRY(call_launch(call, work, &launch));
    int64_t bytes = work.bytes / job->pieces;
    do {
        work.units = least(3 * job->first_unit + 1, job->pieces - job->first_unit);
        work.bytes = work.units * bytes;
        cpu_run_blocks(call, work, launch.blocks, reduce_block, job);
        job->first_unit += work.units;
    } while (job->first_unit < job->pieces && !has_found_it(job, job->first_unit));
    job->pieces = job->first_unit;
    return OK;
}

// False if staging, or the arithmetic, takes longer than reading.
static bool reads_plainly(const Reduce *job) {
    const Loop *along = job->copies ? job->kept : job->entries;
    Fold f = job->folder.plan->fold;
    return (job->exact && !job->copies && innermost(along)->size >= SHORTEST_VECTOR_LINE) ||
           (job->folder.in_fold_dtype && innermost(along)->stride.of[IN] == job->folder.size &&
            !(job->copies && job->crosses) && f.kind != FOLD_MOMENTS);
}

typedef struct {
    ShortFold *fold;
    const FoldPlan *plan;
} ShortJob;

static void fold_short(void *context, Block block) {
    const ShortJob *job = context;
    job->fold(job->plan);
}

Status cpu_reduce(Call *call, const FoldPlan *plan) {
    Work work =
        fold_work(plan, entries_are_finest(plan) ? PATTERN_REDUCE_ROWS : PATTERN_REDUCE_COLUMNS);
    work.units = 1;
    if (!call->probe && seeks_a_truth(plan) && may_settle_early(plan) &&
        fold_if_settled_early(plan))
        return OK;
    ShortJob brief = {short_fold_for(plan), plan};
    if (brief.fold)
        return cpu_run(call, work, fold_short, &brief);
    Reduce job;
    cut_reduction(&job, plan, call->cores);
    work.units = job.tiles * job.pieces;
    if (!reads_plainly(&job))
        work.slow_bytes = 2 * work.bytes + 4 * plan->kept.count * plan->entries.count;

    if (!job.stores)
        return cpu_run(call, work, reduce_block, &job);
    TRY(folder_allocate(call, &job.folder, job.pieces * plan->kept.count, &job.stored));
    TRY(seeks_a_truth(plan) && plan->kept.count == 1
            ? search(call, &job, work)
            : cpu_run(call, work, has_lines_for_pieces(&job) ? fold_pieces : reduce_block, &job));
    cpu_run_blocks(call, (Work){.units = 1}, 1, join_pieces, &job);
    return OK;
}
