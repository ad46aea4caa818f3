// Joins one level's partials in a fixed order: into results, or into the partials of wider cells.
// A team spans up to a whole block, and its warps meet in shared memory.
#include "fold.cuh"

// Runs before the lowest level of a fold over segments, with a thread for each partial.
DEVICE void find_owners(const FoldArgs &args) {
    const Grouping &g = args.plan.grouping;
    for (int64_t part = thread_number(); part < args.level.count; part += thread_count()) {
        int64_t entry = edge_entry(args, part, args.level);
        int64_t low = 0;
        for (int64_t high = g.size; low < high;) {
            int64_t middle = low + (high - low) / 2;
            if (g.offsets[middle + 1] <= entry)
                low = middle + 1;
            else
                high = middle;
        }
        bool is_long = low < g.size && g.offsets[low + 1] - g.offsets[low] > args.level.cell;
        args.owners[part] = is_long ? low : -1;
    }
}

// First this level's partials. Then the segments that end here, each found through the partial
// below in which it starts.
DEVICE Range range_to_join(const FoldArgs &args, Seat seat) {
    if (!is_segmented(args))
        return range_of_reduction(args, seat);
    if (!seat.taken)
        return {};
    if (seat.range < args.level.count)
        return part_of_segment(args, seat.range);
    int64_t part = seat.range - args.level.count;
    int64_t segment = owner_of(args, part, args.below);
    if (segment < 0)
        return {};
    Range whole = whole_segment(args, segment);
    int64_t length = whole.end - whole.begin;
    bool starts_here =
        part_in_cell(whole.begin, whole.begin >> args.below.cell_bits, args.below) == part;
    return starts_here && length > args.below.cell && length <= args.level.cell ? whole : Range{};
}

// The partials below that a range covers: `count` of them, `step` apart. The first may lie one
// later.
struct Parts {
    int64_t first;
    int count, step, late;
};

DEVICE Parts parts_of(const FoldArgs &args, Range range, Seat seat) {
    const Level &below = args.below;
    if (!range.wanted)
        return {};
    if (!is_segmented(args)) {
        int64_t most = (int64_t)args.teams.depth * CELLS_A_THREAD;
        return {seat.range * most, (int)least(below.cells - seat.range * most, most), 1, 0};
    }
    int64_t first = range.begin >> below.cell_bits;
    return {2 * first, (int)(((range.end - 1) >> below.cell_bits) - first + 1), 2,
            range.begin > first << below.cell_bits};
}

template <int COUNT>
DEVICE Partial join_parts(const FoldArgs &args, Fold f, Parts parts, int64_t column, int layer) {
    int depth = args.teams.depth;
    int64_t stride = args.plan.kept.count;
    Partials all = partials_from(args.below.parts, parts.first * stride + column);
    Partial p = fold_start(f);
    for (int first = layer; first < parts.count; first += COUNT * depth) {
        Partial loaded[COUNT];
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            int number = min(first + k * depth, parts.count - 1);
            loaded[k] = load_partial(f, all, (number ? number * parts.step : parts.late) * stride);
        }
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            if (first + k * depth < parts.count)
                p = fold_join(f, p, loaded[k]);
    }
    return p;
}

// Leaves the total of a team in its first layer. The whole block must call it.
template <int FIELDS> DEVICE Partial join_team(const Teams &teams, Fold f, Partial own) {
    __shared__ uint64_t fields[FIELDS][JOIN_THREADS];
    Partials shared = {(char *)fields, sizeof fields[0], threadIdx.x};
    int size = 1 << teams.team_bits;
    Partial p[] = {own};
    if (size > WARP) {
        store_partial(f, shared, 0, own);
        __syncthreads();
        // Four warps at first take in the rest, and then the first takes in those.
#pragma unroll 1
        for (int takers = min(size / 2, 4 * WARP), givers = size; givers > WARP;
             givers = takers, takers = WARP) {
            int member = (int)threadIdx.x & (size - 1);
#pragma unroll 1
            for (int offset = takers; member < takers && offset < givers; offset += takers)
                p[0] = fold_join(f, p[0], load_partial(f, shared, offset));
            if (member < takers)
                store_partial(f, shared, 0, p[0]);
            __syncthreads();
        }
    }
    join_layers(teams, f, p);
    return p[0];
}

template <FoldKind KIND, DType SOURCE> DEVICE void join_level(const FoldArgs &args) {
    constexpr int IN_FLIGHT = SOURCE == OPAQUE ? 1 : KIND == FOLD_MOMENTS ? 2 : 8;
    constexpr int FIELDS = SOURCE == OPAQUE || KIND == FOLD_MOMENTS ? FIELD_LIMIT : FIELD_WEIGHT;
    const Teams &teams = args.teams;
    Fold f = typed_fold<KIND, SOURCE>(args.plan);
    for (int64_t t = thread_number(); t - threadIdx.x < teams.seats; t += thread_count()) {
        Seat seat = seat_of(teams, t);
        Range range = range_to_join(args, seat);
        Parts parts = parts_of(args, range, seat);
        // Only where teams have one layer, and so no barrier, may a lane have several columns.
        for (int64_t number = seat.lane; teams.depth > 1 || range.wanted; number += teams.lanes) {
            Partial p = join_team<FIELDS>(
                teams, f, join_parts<IN_FLIGHT>(args, f, parts, number, seat.layer));
            if (range.wanted && seat.layer == 0) {
                Column column = column_at(args, number);
                column.at.of[OUT] += row_of(args, range);
                emit<SOURCE>(args, f, range, column, p);
            }
            if (number + teams.lanes >= args.plan.kept.count)
                break;
        }
    }
}

#define DEFINE(KIND, SOURCE)                                                                       \
    KERNEL(join_##KIND##_##SOURCE##_0, FoldArgs, JOIN_THREADS, join_level<KIND, SOURCE>)
FOR_EACH_GPU_FOLD(DEFINE)
KERNEL(join_any_0, FoldArgs, JOIN_THREADS, join_level<FOLD_SUM, OPAQUE>)
KERNEL(find_owners_0, FoldArgs, JOIN_THREADS, find_owners)
