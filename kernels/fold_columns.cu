// Folds down columns and over segments. Neighbouring threads take neighbouring kept steps, up to
// 16 bytes each. Where rows are narrow, the rest of the warp forms layers that share the entries.
#include "fold.cuh"

// Where entry e of the grouping leads. `position` is NOWHERE if it is dropped or bad.
struct Entry {
    int64_t place, position;
};

DEVICE Entry entry_at(const FoldArgs &args, int64_t e) {
    const FoldPlan &plan = args.plan;
    int64_t place = plan.grouping.order ? plan.grouping.order[e] : e;
    if (!plan.indices.data)
        return {place, place};
    return {place, position_at(args.check, plan.indices.data + place * plan.indices.stride)};
}

DEVICE uint64_t weight_at(const FoldPlan &plan, Fold f, int64_t place) {
    if (!f.weighted)
        return 0;
    DType dtype = plan.weights.format.dtype;
    uint64_t bits =
        load_bits(plan.weights.format.size, plan.weights.data + place * plan.weights.stride, 0);
    return weight_dtype(f) == INT64 ? (uint64_t)to_integer(dtype, bits)
                                    : double_bits(to_double(dtype, bits));
}

DEVICE uint64_t load_any_element(const FoldPlan &plan, const char *address) {
    DType dtype = plan.in_format.dtype;
    if (plan.partner) {
        double partner =
            to_double(dtype, load_bits(plan.in_format.size, address + plan.partner, 0));
        if (partner != partner)
            return from_double(plan.fold.dtype, partner);
    }
    uint64_t bits = load_bits(plan.in_format.size, address, 0);
#pragma unroll 1
    for (int cast = 0; cast < 2; cast++) {
        DType next = cast ? plan.fold.dtype : plan.via;
        bits = convert_bits(next, dtype, bits);
        dtype = next;
    }
    return bits;
}

// Any fold and any dtypes, an element at a time.
DEVICE void fold_any(const FoldArgs &args, Fold f, const char *in, Range range, int layer,
                     Partial *p) {
    for (int64_t e = range.begin + layer; e < range.end; e += args.depth) {
        Entry entry = entry_at(args, e);
        if (entry.position == NOWHERE)
            continue;
        uint64_t bits =
            load_any_element(args.plan, in + locate(&args.plan.entries, entry.position).of[IN]);
        *p = add_step(f, *p, {{bits}, {weight_at(args.plan, f, entry.place)}, {entry.place}}, 1);
    }
}

// All of a thread's look-ups are on their way before its first row is, and all its rows before
// the first addition.
template <DType SOURCE, int VECTOR>
DEVICE void fold_typed(const FoldArgs &args, Fold f, const char *in, Range range, int layer,
                       Partial *p) {
    using Item = typename Bits<SIZE_OF<SOURCE>>::Type;
    for (int64_t e = range.begin + layer; e < range.end; e += LOADS_IN_FLIGHT * args.depth) {
        Entry entries[LOADS_IN_FLIGHT];
        Packet<Item, VECTOR> rows[LOADS_IN_FLIGHT] = {};
#pragma unroll
        for (int k = 0; k < LOADS_IN_FLIGHT; k++)
            entries[k] = e + k * args.depth < range.end ? entry_at(args, e + k * args.depth)
                                                        : Entry{0, NOWHERE};
#pragma unroll
        for (int k = 0; k < LOADS_IN_FLIGHT; k++)
            if (entries[k].position != NOWHERE)
                rows[k] = load_packet<Item, VECTOR>(
                    in + locate(&args.plan.entries, entries[k].position).of[IN], args.vector);
#pragma unroll
        for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
            if (entries[k].position == NOWHERE)
                continue;
            uint64_t weight = weight_at(args.plan, f, entries[k].place);
#pragma unroll
            for (int v = 0; v < VECTOR; v++)
                if (v < args.vector)
                    p[v] = add_step(
                        f, p[v],
                        {{as_element<SOURCE>(rows[k].items[v])}, {weight}, {entries[k].place}}, 1);
        }
    }
}

template <FoldKind KIND, DType SOURCE> DEVICE void fold_columns(const FoldArgs &args) {
    constexpr int VECTOR = SOURCE == OPAQUE ? 1 : SIZE_OF<SOURCE> == 8 ? 2 : 4;
    const FoldPlan &plan = args.plan;
    Fold f = typed_fold<KIND, SOURCE>(plan);
    int64_t seats = count_seats(args, count_lowest_ranges(args));
    for (int64_t t = thread_number(); t - lane_number() < seats; t += thread_count()) {
        Seat seat = seat_of(args, t);
        Range range =
            t < seats && seat.column < plan.kept.count ? lowest_range(args, seat.range) : Range{};
        const char *in = plan.in + locate(&plan.kept, seat.column).of[IN];
        Partial p[VECTOR];
#pragma unroll
        for (int v = 0; v < VECTOR; v++)
            p[v] = fold_start(f);
        if constexpr (SOURCE == OPAQUE)
            fold_any(args, f, in, range, seat.layer, p);
        else
            fold_typed<SOURCE, VECTOR>(args, f, in, range, seat.layer, p);
            // The partials move up in turn, which keeps them in registers with one copy of this
            // code.
#pragma unroll 1
        for (int v = 0; v < args.vector; v++) {
            Partial total = join_layers(args, f, p[0]);
            if (range.wanted && seat.layer == 0)
                emit(args, f, range, seat.column + v, total);
#pragma unroll
            for (int next = 1; next < VECTOR; next++)
                p[next - 1] = p[next];
        }
    }
}

#define DEFINE(KIND, SOURCE)                                                                       \
    KERNEL(columns_##KIND##_##SOURCE##_0, FoldArgs, 512, fold_columns<KIND, SOURCE>)
FOR_EACH_GPU_FOLD(DEFINE)
KERNEL(columns_any_0, FoldArgs, 512, fold_columns<FOLD_SUM, OPAQUE>)
