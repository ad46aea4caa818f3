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

DEVICE Partial join_cells(const FoldArgs &args, Range range, Seat seat) {
    Fold f = args.plan.fold;
    int64_t size = args.below.cell;
    Partial p = fold_start(f);
    for (int64_t cell = range.begin / size + seat.layer; cell * size < range.end;
         cell += args.depth) {
        int64_t part = part_in_cell(args, range.begin, cell, size);
        p = fold_join(f, p,
                      load_partial(f, args.below.parts, part * args.plan.kept.count + seat.column));
    }
    return p;
}

DEVICE void join_level(const FoldArgs &args) {
    __shared__ uint64_t fields[FIELD_LIMIT][JOIN_THREADS];
    Partials shared = {(char *)fields, sizeof fields[0], threadIdx.x};
    Fold f = args.plan.fold;
    int64_t ending = is_segmented(args) ? count_parts(args, args.below) : !args.level.cells;
    int64_t seats = count_seats(args, count_parts(args, args.level) + ending);
    for (int64_t t = thread_number(); t - threadIdx.x < seats; t += thread_count()) {
        Seat seat = seat_of(args, t);
        Range range = t < seats && seat.column < args.plan.kept.count
                          ? range_to_join(args, seat.range)
                          : Range{};
        Partial p = join_cells(args, range, seat);
#pragma unroll 1
        for (int layers = args.depth / 2; layers >= 1; layers /= 2) {
            store_partial(f, shared, 0, p);
            __syncthreads();
            if (seat.layer < layers)
                p = fold_join(f, p, load_partial(f, shared, (int64_t)layers * args.width));
            __syncthreads();
        }
        if (range.wanted && seat.layer == 0)
            emit(args, f, range, seat.column, p);
    }
}

KERNEL(join_0, FoldArgs, JOIN_THREADS, join_level)
