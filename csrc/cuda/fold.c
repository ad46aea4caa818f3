// Launches reductions and segment folds: one typed kernel, then as many joins as the length needs.
#include "plan/fold.h"
#include "cuda/launch.h"
#include "fold_args.h"

EMBED_MODULE(fold_lines);
EMBED_MODULE(fold_columns);
EMBED_MODULE(fold_join);

// Enough to fill any GPU. A constant, since it decides where sums are cut.
#define THREADS_WANTED (INT64_C(1) << 18)

typedef struct {
    FoldKind kind;
    DType source;
    KernelFamily lines, columns, singles, join;
} Kernels;

// True for the dtypes that put_result writes without a general cast.
static bool has_usual_output(const FoldPlan *plan) {
    FoldKind kind = plan->fold.kind;
    DType out = plan->out_format.dtype;
    DType in = plan->in_format.dtype;
    if (plan->finish.mode != FINISH_WRITE)
        return plan->finish.mode == FINISH_LATER ||
               ((kind == FOLD_SUM || kind == FOLD_PRODUCT) && out == in);
    if (kind == FOLD_POSITION)
        return out == INT64;
    if (keeps_keys(kind))
        return (out == in || (out == BOOL && in == UINT8)) &&
               (!plan->second || plan->second_format.dtype == out);
    if (kind < FOLD_SUM)
        return plan->finish.dtype == FLOAT64 ? out == FLOAT64 : is_integer(out);
    return out == in || out == FLOAT64 || (out == INT64 && plan->finish.op == OP_COUNT);
}

static Kernels *choose_kernels(const FoldPlan *plan) {
#define ENTRY(KIND, SOURCE)                                                                        \
    {KIND,                                                                                         \
     SOURCE,                                                                                       \
     KERNEL_FAMILY(fold_lines, "lines_" #KIND "_" #SOURCE),                                        \
     KERNEL_FAMILY(fold_columns, "columns_" #KIND "_" #SOURCE),                                    \
     KERNEL_FAMILY(fold_columns, "singles_" #KIND "_" #SOURCE),                                    \
     KERNEL_FAMILY(fold_join, "join_" #KIND "_" #SOURCE)},
    static Kernels typed[] = {FOR_EACH_GPU_FOLD(ENTRY)};
#undef ENTRY
    static Kernels general = {.source = OPAQUE,
                              .singles = KERNEL_FAMILY(fold_columns, "singles_any"),
                              .join = KERNEL_FAMILY(fold_join, "join_any")};
    Fold f = plan->fold;
    DType source = plan->in_format.dtype;
    if (plan->partner || plan->via != source || f.dtype != working_dtype(source) ||
        (f.weighted && f.kind != FOLD_SUM) || !has_usual_output(plan))
        return &general;
    if (source == UINT64 || (keeps_keys(f.kind) && !is_float(source)))
        source = signed_of_size(dtype_size(source));
    for (int k = 0; k < LENGTH_OF(typed); k++)
        if (typed[k].source == source &&
            typed[k].kind == (f.kind == FOLD_RANGE ? FOLD_EXTREME : f.kind))
            return &typed[k];
    return &general;
}

static int threads_for(int64_t items, int64_t most) {
    return (int)least(floor_power_of_two(2 * greatest(items, 1) - 1), most);
}

static int64_t team_threads(const FoldArgs *args) {
    return round_up(args->lanes, args->width) * args->depth;
}

static void seat_teams(FoldArgs *args, int64_t ranges) {
    args->run = divisor_of(args->ranges_first ? ranges : ceil_div(args->lanes, args->width));
    args->seats = ranges * team_threads(args);
}

static bool suits_lines(const FoldPlan *plan) {
    const Axis *line = innermost(&plan->entries);
    int64_t bytes = line->size * plan->in_format.size;
    return !plan->grouping.offsets && line->stride.of[IN] == plan->in_format.size && bytes >= 32 &&
           (plan->entries.rank == 1 || bytes % 16 == 0);
}

// Returns the entries that a team has on their way at once.
static int64_t shape_lines(FoldArgs *args) {
    int64_t packet = 16 / args->plan.in_format.size;
    args->width = 1;
    args->ranges_first = true;
    args->depth = threads_for(args->plan.entries.count / packet / LOADS_IN_FLIGHT, WARP);
    return LOADS_IN_FLIGHT * packet * args->depth;
}

static bool suits_packets(const FoldPlan *plan, int64_t vector) {
    const Axis *inner = innermost(&plan->kept);
    int64_t bits = (intptr_t)plan->in | loop_stride_bits(&plan->entries, IN);
    for (const Axis *axis = plan->kept.axes; axis < inner; axis++)
        bits |= axis->stride.of[IN];
    return inner->stride.of[IN] == plan->in_format.size && inner->size % vector == 0 &&
           bits % (vector * plan->in_format.size) == 0;
}

// Returns the columns that a thread takes.
static int shape_columns(FoldArgs *args, bool typed) {
    const FoldPlan *plan = &args->plan;
    bool segmented = plan->grouping.offsets;
    int64_t inner = innermost(&plan->kept)->size;
    int64_t length = plan->grouping.count / greatest(plan->grouping.size, 1);
    args->ranges_first = entries_are_finest(plan) && !plan->indices.data &&
                         (segmented ? plan->grouping.count : length) >= WARP;
    int vector =
        typed && !args->ranges_first && inner > 1 ? COLUMNS_A_THREAD(plan->in_format.size) : 1;
    args->across = divisor_of(ceil_div(inner, vector));
    args->lanes = plan->kept.count / inner * args->across.value;
    // Packets are quicker to load, but their results are slower to store.
    args->packets =
        vector > 1 && (length >= 8 || plan->in_format.size < 4) && suits_packets(plan, vector);
    // While threads are few, layers are worth more than long runs of neighbours.
    bool few = args->lanes * plan->grouping.size < THREADS_WANTED / 2;
    bool cached = plan->kept.count * plan->grouping.count * plan->in_format.size <= MIB;
    int widest = !few || length < 2 * LOADS_IN_FLIGHT ? WARP : cached ? 2 : length < 64 ? WARP : 8;
    args->width = args->ranges_first ? 1 : threads_for(args->lanes, widest);
    args->depth = threads_for(length / LOADS_IN_FLIGHT, WARP / args->width);
    if (args->width * args->depth < WARP && !args->ranges_first)
        args->width = threads_for(args->lanes, WARP / args->depth);
    return vector;
}

// A second kernel takes as long as several rounds of loads, so short ranges are left whole.
static int64_t cell_of_reduction(const FoldArgs *args, int64_t round, int64_t fewest_rounds) {
    enum { ROUNDS_IN_A_LAUNCH = 6 };
    int64_t rounds = ceil_div(args->plan.grouping.count, round);
    int64_t cells =
        rounds <= ROUNDS_IN_A_LAUNCH ? 1 : greatest(THREADS_WANTED / team_threads(args), 1);
    return round * greatest(ceil_div(rounds, cells), fewest_rounds);
}

static int64_t count_parts(const FoldArgs *args, const Level *level) {
    return level->cells * (args->plan.grouping.offsets ? 2 : 1);
}

static Status open_level(Call *call, FoldArgs *args, int64_t cell) {
    const FoldPlan *plan = &args->plan;
    int64_t count = plan->grouping.count;
    args->level = (Level){cell, count > cell ? ceil_div(count, cell) : 0};
    if (!args->level.cells)
        return OK;
    args->level.parts.pitch = count_parts(args, &args->level) * plan->kept.count * 8;
    return call_scratch(call, field_span(plan->fold), args->level.parts.pitch,
                        &args->level.parts.data);
}

static Status join_levels(Call *call, FoldArgs *args, KernelFamily *join) {
    enum { FEW_CELLS_A_THREAD = 8, MOST_CELLS_A_THREAD = 64 };
    args->lanes = args->plan.kept.count;
    args->ranges_first = false;
    while (args->level.cells) {
        args->below = args->level;
        // Any partial may be the first of a segment that ends here, and most are not.
        int64_t ending = args->plan.grouping.offsets ? count_parts(args, &args->below) : 1;
        args->depth = threads_for(least(args->below.cells / FEW_CELLS_A_THREAD,
                                        THREADS_WANTED / 2 / ending / args->lanes),
                                  JOIN_THREADS);
        args->width = threads_for(args->lanes, least(JOIN_THREADS / args->depth, WARP));
        TRY(open_level(call, args, args->below.cell * args->depth * MOST_CELLS_A_THREAD));
        bool ends = args->plan.grouping.offsets || !args->level.cells;
        seat_teams(args, count_parts(args, &args->level) + ends * ending);
        int threads = (int)greatest((int64_t)args->width * args->depth, 128);
        int64_t blocks = least(ceil_div(args->seats, threads), INT32_MAX);
        TRY(cuda_launch(call, join, 0, (Launch){blocks, threads}, args));
    }
    return OK;
}

static Status launch_levels(Call *call, FoldArgs *args, KernelFamily *kernel, KernelFamily *join) {
    const FoldPlan *plan = &args->plan;
    bool segmented = plan->grouping.offsets;
    TRY(open_level(call, args, args->low_cell));
    if (args->level.cells && segmented)
        TRY(call_scratch(call, 2 * args->level.cells, sizeof(int64_t), &args->owners));
    seat_teams(args, count_parts(args, &args->level) +
                         (segmented || !args->level.cells ? plan->grouping.size : 0));
    Work work = fold_work(plan, segmented                  ? PATTERN_SEGMENTS
                                : entries_are_finest(plan) ? PATTERN_REDUCE_ROWS
                                                           : PATTERN_REDUCE_COLUMNS);
    work.units = args->seats;
    TRY(cuda_run(call, kernel, 0, work, args));
    return join_levels(call, args, join);
}

Status cuda_fold(Call *call, const FoldPlan *plan) {
    FoldArgs args = {.lanes = plan->kept.count, .plan = *plan};
    Kernels *kernels = choose_kernels(plan);
    bool typed = kernels->source != OPAQUE;
    KernelFamily *kernel = &kernels->lines;
    if (typed && suits_lines(plan)) {
        args.low_cell = cell_of_reduction(&args, shape_lines(&args), 2);
    } else {
        bool singles = shape_columns(&args, typed) == 1;
        kernel = singles ? &kernels->singles : &kernels->columns;
        int64_t round = (int64_t)LOADS_IN_FLIGHT * (singles ? 2 : 1) * args.depth;
        int64_t fields = greatest(field_span(plan->fold) / 2, 1);
        args.low_cell = plan->grouping.offsets ? 16 * fields * round
                                               : cell_of_reduction(&args, round, 4 * fields);
    }
    IndexRule rule = plan->indices.data ? plan->rule : (IndexRule){MODE_SKIP};
    TRY(cuda_check_begin(call, &args.check, rule));
    return cuda_check_end(call, &args.check, launch_levels(call, &args, kernel, &kernels->join));
}
