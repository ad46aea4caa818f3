// Folds along contiguous lines. A team of up to a warp reads a line, or a cell of one, in 16-byte
// packets, so short lines share a warp and long ones spread over many.
#include "fold.cuh"

template <DType SOURCE, typename Loaded>
DEVICE Partial add_packet(Fold f, Partial p, const Loaded &packet, int64_t place) {
    constexpr int COUNT = 16 / SIZE_OF<SOURCE>;
    constexpr int N = COUNT < FOLD_STEP ? COUNT : FOLD_STEP;
#pragma unroll
    for (int first = 0; first < COUNT; first += N) {
        Step step = {};
#pragma unroll
        for (int k = 0; k < N; k++) {
            step.bits[k] = as_element<SOURCE>(packet.items[first + k]);
            step.places[k] = place + first + k;
        }
        p = add_step(f, p, step, N);
    }
    return p;
}

template <DType SOURCE>
DEVICE Partial fold_range(const FoldArgs &args, Fold f, const char *line, Range range, int layer) {
    using Item = typename Bits<SIZE_OF<SOURCE>>::Type;
    constexpr int COUNT = 16 / SIZE_OF<SOURCE>;
    const Loop *entries = &args.plan.entries;
    const int step = args.depth * COUNT;
    int64_t tail = range.end - (range.end - range.begin) % COUNT;
    Partial p = fold_start(f);
    for (int64_t e = range.begin + layer * COUNT; e < tail; e += LOADS_IN_FLIGHT * step) {
        Packet<Item, COUNT> packets[LOADS_IN_FLIGHT] = {};
#pragma unroll
        for (int k = 0; k < LOADS_IN_FLIGHT; k++)
            if (e + k * step < tail)
                packets[k] =
                    load_packet<Item, COUNT>(line + locate(entries, e + k * step).of[IN], COUNT);
#pragma unroll
        for (int k = 0; k < LOADS_IN_FLIGHT; k++)
            if (e + k * step < tail)
                p = add_packet<SOURCE>(f, p, packets[k], e + k * step);
    }
#pragma unroll 1
    for (int64_t e = tail + layer; e < range.end; e += args.depth)
        p = add_step(f, p, {{as_element<SOURCE>(((const Item *)line)[e])}, {}, {e}}, 1);
    return p;
}

template <FoldKind KIND, DType SOURCE> DEVICE void fold_lines(const FoldArgs &args) {
    Fold f = typed_fold<KIND, SOURCE>(args.plan);
    f.weighted = false;
    int64_t seats = count_seats(args, greatest(args.level.cells, 1));
    for (int64_t t = thread_number(); t - lane_number() < seats; t += thread_count()) {
        Seat seat = seat_of(args, t);
        Range range = {};
        if (t < seats)
            range =
                args.level.cells ? part_of_segment(args, 0, seat.range) : whole_segment(args, 0);
        const char *line = args.plan.in + locate(&args.plan.kept, seat.column).of[IN];
        Partial p = join_layers(args, f, fold_range<SOURCE>(args, f, line, range, seat.layer));
        if (range.wanted && seat.layer == 0)
            emit(args, f, range, seat.column, p);
    }
}

#define DEFINE(KIND, SOURCE)                                                                       \
    KERNEL(lines_##KIND##_##SOURCE##_0, FoldArgs, 512, fold_lines<KIND, SOURCE>)
FOR_EACH_GPU_FOLD(DEFINE)
