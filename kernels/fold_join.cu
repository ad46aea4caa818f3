// Joins one level's partials in a fixed order: into results, or into the partials of wider cells.
// A team spans up to a whole block, and its layers meet in shared memory.
#include "fold.cuh"

DEVICE int64_t owner_of(const FoldArgs &args, int64_t part, int64_t size) {
    if (!is_segmented(args))
        return 0;
    return args.owners[edge_entry(args, part, size) / args.low_cell * 2 + part % 2];
}

// First this level's partials. Then the segments that end here, each found through the partial
// below in which it starts.
DEVICE Range range_to_join(const FoldArgs &args, int64_t number) {
    int64_t parts = count_parts(args, args.level);
    if (number < parts)
        return part_of_segment(args, owner_of(args, number, args.level.cell), number);
    int64_t size = args.below.cell;
    int64_t segment = owner_of(args, number - parts, size);
    if (segment < 0)
        return {};
    Range whole = whole_segment(args, segment);
    int64_t length = whole.end - whole.begin;
    bool starts_here = part_in_cell(args, whole.begin, whole.begin / size, size) == number - parts;
    return starts_here && length > size && length <= args.level.cell ? whole : Range{};
}

template <int COUNT>
DEVICE Partial join_cells(const FoldArgs &args, Fold f, Range range, Seat seat) {
    int64_t size = args.below.cell;
    int64_t end = ceil_div(range.end, size);
    Partial p = fold_start(f);
    for (int64_t first = range.begin / size + seat.layer; first < end;
         first += COUNT * args.depth) {
        Partial parts[COUNT];
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            int64_t part =
                part_in_cell(args, range.begin, least(first + k * args.depth, end - 1), size);
            parts[k] = load_partial(f, args.below.parts, part * args.plan.kept.count + seat.lane);
        }
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            if (first + k * args.depth < end)
                p = fold_join(f, p, parts[k]);
    }
    return p;
}

template <FoldKind KIND, DType SOURCE> DEVICE void join_level(const FoldArgs &args) {
    constexpr int IN_FLIGHT = SOURCE == OPAQUE ? 1 : KIND == FOLD_MOMENTS ? 2 : 8;
    constexpr int FIELDS = SOURCE == OPAQUE || KIND == FOLD_MOMENTS ? FIELD_LIMIT : FIELD_WEIGHT;
    __shared__ uint64_t fields[FIELDS][JOIN_THREADS];
    Partials shared = {(char *)fields, sizeof fields[0], threadIdx.x};
    Fold f = typed_fold<KIND, SOURCE>(args.plan);
    for (int64_t t = thread_number(); t - threadIdx.x < args.seats; t += thread_count()) {
        Seat seat = seat_of(args, t);
        Range range = seat.taken ? range_to_join(args, seat.range) : Range{};
        Partial p = range.wanted ? join_cells<IN_FLIGHT>(args, f, range, seat) : fold_start(f);
#pragma unroll 1
        for (int layers = args.depth / 2; layers >= 1; layers /= 2) {
            store_partial(f, shared, 0, p);
            __syncthreads();
            if (seat.layer < layers)
                p = fold_join(f, p, load_partial(f, shared, (int64_t)layers * args.width));
            __syncthreads();
        }
        if (range.wanted && seat.layer == 0)
            emit<SOURCE>(args, f, range, row_of(args, range), column_at(args, seat.lane), p);
    }
}

#define DEFINE(KIND, SOURCE)                                                                       \
    KERNEL(join_##KIND##_##SOURCE##_0, FoldArgs, JOIN_THREADS, join_level<KIND, SOURCE>)
FOR_EACH_GPU_FOLD(DEFINE)
KERNEL(join_any_0, FoldArgs, JOIN_THREADS, join_level<FOLD_SUM, OPAQUE>)
