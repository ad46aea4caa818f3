// Folds along contiguous lines. A team of up to a warp reads a line, or a cell of one, in 16-byte
// packets, so short lines share a warp and long ones spread over many.
#include "fold.cuh"

// Narrow items stay packed in words until they are used, which spares registers.
template <DType SOURCE>
using Words =
    Packet<typename Bits<SIZE_OF<SOURCE> == 8 ? 8 : 4>::Type, SIZE_OF<SOURCE> == 8 ? 2 : 4>;

template <DType SOURCE> DEVICE ItemOf<SOURCE> item_of(const Words<SOURCE> &words, int k) {
    constexpr int SIZE = SIZE_OF<SOURCE>;
    return (ItemOf<SOURCE>)(words.items[k * SIZE / sizeof words.items[0]] >> 8 * (k * SIZE % 4));
}

template <DType SOURCE, typename Loaded>
DEVICE Partial add_packet(Fold f, Partial p, const Loaded &packet, int64_t place) {
    constexpr int COUNT = 16 / SIZE_OF<SOURCE>;
    constexpr int N = COUNT < FOLD_STEP ? COUNT : FOLD_STEP;
#pragma unroll
    for (int first = 0; first < COUNT; first += N) {
        Step step = {};
#pragma unroll
        for (int k = 0; k < N; k++) {
            step.bits[k] = as_element<SOURCE>(item_of<SOURCE>(packet, first + k));
            step.places[k] = place + first + k;
        }
        p = add_step(f, p, step, N);
    }
    return p;
}

template <typename Item, typename Loaded> DEVICE Loaded load_unaligned(const char *address) {
    Loaded packet = {};
#pragma unroll
    for (int k = 0; k < (int)(sizeof(Loaded) / sizeof(Item)); k++)
        packet.items[k * sizeof(Item) / sizeof packet.items[0]] |=
            (decltype(+packet.items[0]))((const Item *)address)[k] << 8 * (k * sizeof(Item) % 4);
    return packet;
}

// Alignment decides how items are loaded, never which.
template <typename Item, typename Loaded>
DEVICE void load_packets(const char *const *addresses, Loaded *packets) {
    int64_t low_bits = 0;
#pragma unroll
    for (int k = 0; k < PACKETS_IN_FLIGHT; k++)
        low_bits |= (intptr_t)addresses[k];
    if (low_bits % sizeof(Loaded) == 0) {
#pragma unroll
        for (int k = 0; k < PACKETS_IN_FLIGHT; k++)
            packets[k] = load<Loaded>(addresses[k]);
        return;
    }
#pragma unroll
    for (int k = 0; k < PACKETS_IN_FLIGHT; k++)
        packets[k] = load_unaligned<Item, Loaded>(addresses[k]);
}

template <DType SOURCE, typename Loaded>
DEVICE Partial add_packets(Fold f, Partial p, const Loaded *packets, int64_t place, int step,
                           int left) {
#pragma unroll
    for (int k = 0; k < PACKETS_IN_FLIGHT; k++)
        if (k * step < left)
            p = add_packet<SOURCE>(f, p, packets[k], place + k * step);
    return p;
}

template <FoldKind KIND, DType SOURCE>
DEVICE Partial fold_range(const FoldArgs &args, Fold f, const char *line, Range range, int layer) {
    constexpr int COUNT = 16 / SIZE_OF<SOURCE>;
    using Loaded = Words<SOURCE>;
    const int step = args.teams.depth * COUNT;
    int length = (int)(range.end - range.begin);
    int tail = length - length % COUNT;
    Partial p = fold_start(f);
    for (int e = layer * COUNT; e < tail; e += PACKETS_IN_FLIGHT * step) {
        int64_t place = range.begin + e;
        const char *addresses[PACKETS_IN_FLIGHT];
        Loaded packets[PACKETS_IN_FLIGHT];
        find_entries(args, line, place, step, tail - e, addresses);
        load_packets<ItemOf<SOURCE>>(addresses, packets);
        p = is_plain(f)
                ? add_packets<SOURCE>(plain_fold<KIND>(f), p, packets, place, step, tail - e)
                : add_packets<SOURCE>(f, p, packets, place, step, tail - e);
    }
#pragma unroll 1
    for (int64_t e = range.begin + tail + layer; e < range.end; e += args.teams.depth)
        p = add_step(f, p, {{as_element<SOURCE>(((const ItemOf<SOURCE> *)line)[e])}, {}, {e}}, 1);
    return p;
}

template <FoldKind KIND, DType SOURCE> DEVICE void fold_lines(const FoldArgs &args) {
    Fold f = typed_fold<KIND, SOURCE>(args.plan);
    f.weighted = false;
    for (int64_t t = thread_number(); t - lane_number() < args.teams.seats; t += thread_count()) {
        Seat seat = seat_of(args.teams, t);
        Range range = range_of_reduction(args, seat);
        Column column = column_at(args, seat.lane);
        const char *line = args.plan.in + column.at.of[IN];
        Partial p[] = {fold_range<KIND, SOURCE>(args, f, line, range, seat.layer)};
        join_layers(args.teams, f, p);
        if (range.wanted && seat.layer == 0)
            emit<SOURCE>(args, f, range, column, p[0]);
    }
}

// These need more registers than four resident blocks leave.
template <FoldKind KIND, DType SOURCE>
constexpr bool NEEDS_ROOM = KIND == FOLD_MOMENTS || SIZE_OF<SOURCE> == 1 ||
                            (KIND == FOLD_POSITION && SIZE_OF<SOURCE> == 2);

#define DEFINE(KIND, SOURCE)                                                                       \
    FOLD_KERNEL(lines_##KIND##_##SOURCE##_0, (NEEDS_ROOM<KIND, SOURCE> ? 3 : 4),                   \
                fold_lines<KIND, SOURCE>)
FOR_EACH_GPU_FOLD(DEFINE)
