// Launches reductions and segment folds: one typed kernel, then as many joins as the length needs.
#include "plan/fold.h"
#include "cuda/launch.h"
#include "fold_args.h"

EMBED_MODULE(fold_lines);
EMBED_MODULE(fold_columns);
EMBED_MODULE(fold_join);

// Enough to fill any GPU a few times over. A constant, since it decides where sums are cut.
#define THREADS_WANTED (INT64_C(1) << 19)

typedef struct {
    FoldKind kind;
    DType source;
    KernelFamily lines, columns;
} Typed;

static Typed *typed_kernels(const FoldPlan *plan) {
#define ENTRY(KIND, SOURCE)                                                                        \
    {KIND, SOURCE, KERNEL_FAMILY(fold_lines, "lines_" #KIND "_" #SOURCE),                          \
     KERNEL_FAMILY(fold_columns, "columns_" #KIND "_" #SOURCE)},
    static Typed all[] = {FOR_EACH_GPU_FOLD(ENTRY)};
#undef ENTRY
    Fold f = plan->fold;
    DType source = plan->in_format.dtype;
    if (plan->partner || plan->via != source || f.dtype != working_dtype(source) ||
        (f.weighted && f.kind != FOLD_SUM))
        return NULL;
    if (source == UINT64 || (keeps_keys(f.kind) && !is_float(source)))
        source = signed_of_size(dtype_size(source));
    for (int k = 0; k < LENGTH_OF(all); k++)
        if (all[k].source == source &&
            all[k].kind == (f.kind == FOLD_RANGE ? FOLD_EXTREME : f.kind))
            return &all[k];
    return NULL;
}

static int threads_for(int64_t items, int64_t most) {
    return (int)least(floor_power_of_two(2 * greatest(items, 1) - 1), most);
}

static int64_t team_threads(const FoldArgs *args) {
    return ceil_div(args->plan.kept.count, (int64_t)args->width * args->vector) * args->width *
           args->depth;
}

static bool suits_lines(const FoldPlan *plan) {
    const Axis *line = innermost(&plan->entries);
    int64_t bytes = line->size * plan->in_format.size;
    return !plan->grouping.offsets && line->stride.of[IN] == plan->in_format.size && bytes >= 32 &&
           (plan->entries.rank == 1 || bytes % 16 == 0);
}

// Returns the fewest entries that make a cell worth its partials.
static int64_t shape_lines(FoldArgs *args) {
    int64_t packet = 16 / args->plan.in_format.size;
    args->width = args->vector = 1;
    args->depth = threads_for(args->plan.entries.count / packet / LOADS_IN_FLIGHT, WARP);
    return INT64_C(4) * LOADS_IN_FLIGHT * packet * args->depth;
}

static int64_t shape_columns(FoldArgs *args, bool typed) {
    const FoldPlan *plan = &args->plan;
    const Axis *across = innermost(&plan->kept);
    int64_t size = plan->in_format.size;
    int64_t length = plan->grouping.count / greatest(plan->grouping.size, 1);
    int vector = size == 8 ? 2 : 4;
    bool along = entries_are_finest(plan) && !plan->indices.data && length >= WARP;
    args->vector =
        typed && across->stride.of[IN] == size && across->size % vector == 0 ? vector : 1;
    args->width = along ? 1 : threads_for(plan->kept.count / args->vector, WARP);
    args->depth = threads_for(length / LOADS_IN_FLIGHT, WARP / args->width);
    return (plan->grouping.offsets ? INT64_C(128) : INT64_C(64)) *
           greatest(field_span(plan->fold) / 2, 1) * args->depth;
}

static Status open_level(Call *call, FoldArgs *args, int64_t cell) {
    const FoldPlan *plan = &args->plan;
    int64_t count = plan->grouping.count;
    args->level = (Level){cell, count > cell ? ceil_div(count, cell) : 0};
    if (!args->level.cells)
        return OK;
    int64_t parts = args->level.cells * (plan->grouping.offsets ? 2 : 1);
    args->level.parts.pitch = parts * plan->kept.count * 8;
    return call_scratch(call, field_span(plan->fold), args->level.parts.pitch,
                        &args->level.parts.data);
}

static Status join_levels(Call *call, FoldArgs *args) {
    static KernelFamily join = KERNEL_FAMILY(fold_join, "join");
    enum { CELLS_A_THREAD = 32 };
    bool segmented = args->plan.grouping.offsets;
    args->vector = 1;
    args->width = threads_for(args->plan.kept.count, segmented ? WARP : 8);
    while (args->level.cells) {
        args->below = args->level;
        // Most segments have few partials, so theirs are small teams.
        args->depth =
            threads_for(args->below.cells, (segmented ? WARP : JOIN_THREADS) / args->width);
        TRY(open_level(call, args, args->below.cell * args->depth * CELLS_A_THREAD));
        int64_t ranges = segmented ? 2 * (args->level.cells + args->below.cells)
                                   : greatest(args->level.cells, 1);
        int64_t blocks =
            least(ceil_div(ranges * team_threads(args), JOIN_THREADS), INT64_C(8) * call->cores);
        TRY(cuda_launch(call, &join, 0, (Launch){blocks, JOIN_THREADS}, args));
    }
    return OK;
}

static Status launch_levels(Call *call, FoldArgs *args, KernelFamily *kernel, Launch launch,
                            int64_t cell) {
    TRY(open_level(call, args, cell));
    args->low_cell = cell;
    if (args->level.cells && args->plan.grouping.offsets)
        TRY(call_scratch(call, 2 * args->level.cells, sizeof(int64_t), &args->owners));
    TRY(cuda_launch(call, kernel, 0, launch, args));
    return join_levels(call, args);
}

Status cuda_fold(Call *call, const FoldPlan *plan) {
    static KernelFamily general = KERNEL_FAMILY(fold_columns, "columns_any");
    FoldArgs args = {.plan = *plan};
    Typed *typed = typed_kernels(plan);
    bool lines = typed && suits_lines(plan);
    int64_t cell = lines ? shape_lines(&args) : shape_columns(&args, typed);
    int64_t count = plan->grouping.count;
    Work work = fold_work(plan, PATTERN_SEGMENTS);
    if (plan->grouping.offsets) {
        work.units = (plan->grouping.size + count / cell * 2) * team_threads(&args);
    } else {
        cell *= greatest(count / cell / ceil_div(THREADS_WANTED, team_threads(&args)), 1);
        work.pattern = entries_are_finest(plan) ? PATTERN_REDUCE_ROWS : PATTERN_REDUCE_COLUMNS;
        work.units = greatest(ceil_div(count, cell), 1) * team_threads(&args);
    }
    Launch launch;
    TRY(call_launch(call, work, &launch));
    IndexRule rule = plan->indices.data ? plan->rule : (IndexRule){MODE_SKIP};
    TRY(cuda_check_begin(call, &args.check, rule));
    KernelFamily *kernel = !typed ? &general : lines ? &typed->lines : &typed->columns;
    return cuda_check_end(call, &args.check, launch_levels(call, &args, kernel, launch, cell));
}
