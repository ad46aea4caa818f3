// Launches reductions and segment folds: one typed kernel, then as many joins as the length needs.
#include "cuda/fold_kernels.h"
#include "fold_args.h"

// Enough to fill any GPU. A constant, since it decides where sums are cut.
#define THREADS_WANTED (INT64_C(1) << 18)

static int threads_for(int64_t items, int64_t most) {
    return (int)least(floor_power_of_two(2 * greatest(items, 1) - 1), most);
}

static int bits_of(int64_t power_of_two) { return __builtin_ctzll((uint64_t)power_of_two); }

static int64_t threads_a_range(const Teams *teams) {
    return round_up(teams->lanes, teams->width) * teams->depth;
}

static void seat_teams(Teams *teams, int64_t ranges) {
    teams->width_bits = bits_of(teams->width);
    teams->team_bits = teams->width_bits + bits_of(teams->depth);
    teams->run = divisor_of(teams->ranges_first ? ranges : ceil_div(teams->lanes, teams->width));
    teams->seats = ranges * threads_a_range(teams);
}

// Returns the entries that a team has on their way at once.
static int64_t shape_lines(FoldArgs *args) {
    const FoldPlan *plan = &args->plan;
    int64_t round = PACKETS_IN_FLIGHT * (16 / plan->in_format.size);
    args->teams = (Teams){1, threads_for(plan->entries.count / round, WARP),
                          .lanes = plan->kept.count, .ranges_first = true};
    return round * args->teams.depth;
}

static bool suits_packets(const FoldPlan *plan, int64_t vector) {
    const Axis *inner = innermost(&plan->kept);
    int64_t bits = (intptr_t)plan->in | loop_stride_bits(&plan->entries, IN);
    for (const Axis *axis = plan->kept.axes; axis < inner; axis++)
        bits |= axis->stride.of[IN];
    return inner->stride.of[IN] == plan->in_format.size && inner->size % vector == 0 &&
           bits % (vector * plan->in_format.size) == 0;
}

// While threads are few, layers are worth more than long runs of neighbours.
static int widest_team(const FoldPlan *plan, int64_t lanes, int64_t length) {
    bool cached = plan->kept.count * plan->grouping.count * plan->in_format.size <= MIB;
    if (lanes * plan->grouping.size >= THREADS_WANTED / 2 || length < (cached ? 8 : 64))
        return WARP;
    return cached ? 2 : 8;
}

// Returns the columns that a thread takes.
static int shape_columns(FoldArgs *args, bool typed) {
    const FoldPlan *plan = &args->plan;
    Teams *teams = &args->teams;
    int64_t inner = innermost(&plan->kept)->size;
    int64_t length = plan->grouping.count / greatest(plan->grouping.size, 1);
    bool along = entries_are_finest(plan) && !plan->indices.data && plan->grouping.count >= WARP;
    bool lean = !plan->fold.counts && plan->fold.kind != FOLD_RANGE;
    int columns = typed && lean && !along && inner > 1
                      ? COLUMNS_A_THREAD(plan->fold.kind, plan->in_format.size)
                      : 1;
    args->across = divisor_of(ceil_div(inner, columns));
    // Packets are quicker to load, but their results are slower to store.
    args->packets =
        columns > 1 && (length >= 4 || plan->in_format.size < 4) && suits_packets(plan, columns);
    teams->ranges_first = along;
    teams->lanes = plan->kept.count / inner * args->across.value;
    teams->width = along ? 1 : threads_for(teams->lanes, widest_team(plan, teams->lanes, length));
    // Where there are threads enough, each takes several rounds of loads to repay its setting up.
    bool plenty = teams->lanes * plan->grouping.count >= 16 * THREADS_WANTED;
    teams->depth =
        threads_for(length / (plenty ? 2 * ROWS_IN_FLIGHT(columns) : 4), WARP / teams->width);
    if (!along)
        teams->width = threads_for(teams->lanes, WARP / teams->depth);
    return columns;
}

// A second kernel takes as long as several rounds of loads, so short ranges are left whole.
static int64_t cell_of_reduction(const FoldArgs *args, int64_t round, int64_t fewest_rounds) {
    enum { ROUNDS_IN_A_LAUNCH = 8, LONGEST_CELL = 1 << 30 };
    int64_t rounds = ceil_div(args->plan.grouping.count, round);
    int64_t cells = rounds <= ROUNDS_IN_A_LAUNCH
                        ? 1
                        : greatest(THREADS_WANTED / threads_a_range(&args->teams), 1);
    return least(round * greatest(ceil_div(rounds, cells), fewest_rounds), LONGEST_CELL);
}

static Status open_level(Call *call, FoldArgs *args, int64_t cell) {
    const FoldPlan *plan = &args->plan;
    int64_t cells = plan->grouping.count > cell ? ceil_div(plan->grouping.count, cell) : 0;
    Level *level = &args->level;
    *level = (Level){cell, bits_of(cell), cells, plan->grouping.offsets ? 2 * cells : cells};
    level->parts.pitch = level->count * plan->kept.count * 8;
    return cells
               ? call_scratch(call, field_span(plan->fold), level->parts.pitch, &level->parts.data)
               : OK;
}

static Status launch_small(Call *call, KernelFamily *kernel, int64_t threads, int block,
                           FoldArgs *args) {
    return cuda_launch(call, kernel, 0, (Launch){least(ceil_div(threads, block), INT32_MAX), block},
                       args);
}

static Status join_levels(Call *call, FoldArgs *args, KernelFamily *join) {
    enum { FEW_CELLS_A_THREAD = 8 };
    const FoldPlan *plan = &args->plan;
    while (args->level.cells) {
        args->below = args->level;
        // Any partial may be the first of a segment that ends here, and most are not.
        int64_t ending = plan->grouping.offsets ? args->below.count : 1;
        int64_t spare = THREADS_WANTED / 4 / ending;
        Teams *teams = &args->teams;
        *teams = (Teams){.lanes = plan->kept.count};
        teams->depth = threads_for(
            least(args->below.cells / FEW_CELLS_A_THREAD, spare / teams->lanes), JOIN_THREADS);
        if (teams->depth == 1 && plan->grouping.offsets)
            teams->lanes = least(teams->lanes, greatest(spare, greatest(teams->lanes / 4, 16)));
        teams->width = threads_for(teams->lanes, least(JOIN_THREADS / teams->depth, WARP));
        TRY(open_level(call, args, args->below.cell * teams->depth * CELLS_A_THREAD));
        seat_teams(teams,
                   args->level.count + (plan->grouping.offsets || !args->level.cells ? ending : 0));
        TRY(launch_small(call, join, teams->seats, (int)greatest(1 << teams->team_bits, 128),
                         args));
    }
    return OK;
}

static Status launch_levels(Call *call, FoldArgs *args, FoldKernels kernels, int variant,
                            int64_t cell) {
    const FoldPlan *plan = &args->plan;
    bool segmented = plan->grouping.offsets;
    TRY(open_level(call, args, cell));
    const Level *level = &args->level;
    seat_teams(&args->teams, level->count + (segmented || !level->cells ? plan->grouping.size : 0));
    Work work = fold_work(plan, segmented                  ? PATTERN_SEGMENTS
                                : entries_are_finest(plan) ? PATTERN_REDUCE_ROWS
                                                           : PATTERN_REDUCE_COLUMNS);
    work.units = args->teams.seats;
    Launch launch;
    TRY(call_launch(call, work, &launch));
    if (segmented && level->cells) {
        args->lowest_bits = level->cell_bits;
        TRY(call_scratch(call, level->count, sizeof(int64_t), &args->owners));
        TRY(launch_small(call, kernels.find_owners, level->count, 128, args));
    }
    TRY(cuda_launch(call, kernels.lines ? kernels.lines : kernels.columns, variant, launch, args));
    return join_levels(call, args, kernels.join);
}

Status cuda_fold(Call *call, const FoldPlan *plan) {
    FoldArgs args = {.bare = has_bare_results(plan), .plan = *plan};
    // Unless elements can be skipped, a range's length is its count.
    args.plan.fold.counts &=
        plan->fold.skipna || (plan->indices.data && plan->rule.mode == MODE_SKIP);
    make_quick(&args.entries, &plan->entries);
    FoldKernels kernels = choose_fold_kernels(plan);
    int64_t cell = 0;
    int columns = 0;
    if (kernels.lines) {
        cell = cell_of_reduction(&args, shape_lines(&args), 2);
    } else {
        columns = shape_columns(&args, kernels.typed);
        int64_t round = (int64_t)ROWS_IN_FLIGHT(columns) * args.teams.depth;
        // Partials with many fields need longer cells to be worth their memory.
        int64_t fields = field_span(plan->fold) > FIELD_WEIGHT ? 2 : 1;
        cell = plan->grouping.offsets ? 16 * fields * round
                                      : cell_of_reduction(&args, round, 4 * fields);
    }
    IndexRule rule = plan->indices.data ? plan->rule : (IndexRule){MODE_SKIP};
    TRY(cuda_check_begin(call, &args.check, rule));
    return cuda_check_end(call, &args.check,
                          launch_levels(call, &args, kernels, kernels.typed && columns == 1, cell));
}
