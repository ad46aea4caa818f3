// Any fold of any dtypes and layout, an element at a time.
#include "fold.cuh"
#include "index.cuh"

DEVICE uint64_t weight_at(const FoldPlan &plan, int64_t place) {
    if (!plan.fold.weighted)
        return 0;
    DType dtype = plan.weights.format.dtype;
    uint64_t bits =
        load_bits(plan.weights.format.size, plan.weights.data + place * plan.weights.stride, 0);
    return weight_dtype(plan.fold) == INT64 ? (uint64_t)to_integer(dtype, bits)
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

DEVICE Partial fold_range(const FoldArgs &args, const char *in, Range range, int layer) {
    const FoldPlan &plan = args.plan;
    const PerEntry &indices = plan.indices;
    Partial p = fold_start(plan.fold);
    for (int64_t e = range.begin + layer; e < range.end; e += args.teams.depth) {
        int64_t place = plan.grouping.order ? plan.grouping.order[e] : e;
        int64_t position =
            indices.data ? position_at(args.check, indices.data + place * indices.stride) : place;
        if (position == NOWHERE)
            continue;
        uint64_t bits = load_any_element(plan, in + locate(&plan.entries, position).of[IN]);
        p = add_step(plan.fold, p, {{bits}, {weight_at(plan, place)}, {place}}, 1);
    }
    return p;
}

DEVICE void fold_any(const FoldArgs &args) {
    for (int64_t t = thread_number(); t - lane_number() < args.teams.seats; t += thread_count()) {
        Seat seat = seat_of(args.teams, t);
        Range range =
            is_segmented(args) ? range_of_segments(args, seat) : range_of_reduction(args, seat);
        Column column = column_at(args, seat.lane);
        Partial p[] = {fold_range(args, args.plan.in + column.at.of[IN], range, seat.layer)};
        join_layers(args.teams, args.plan.fold, p);
        if (range.wanted && seat.layer == 0) {
            column.at.of[OUT] += row_of(args, range);
            emit<OPAQUE>(args, args.plan.fold, range, column, p[0]);
        }
    }
}

FOLD_KERNEL(fold_any_0, 2, fold_any)
