// Folds down columns and over segments. Neighbouring threads take neighbouring kept steps, a few
// each or single ones. Where rows are narrow, the rest of the warp forms layers that share the
// entries.
#pragma once

#include "fold.cuh"
#include "index.cuh"

// What a kernel is compiled for.
template <FoldKind KIND, DType SOURCE, bool SEGMENTS, bool SINGLE> struct Shape {
    static constexpr FoldKind kind = KIND;
    static constexpr DType source = SOURCE;
    static constexpr bool segments = SEGMENTS;
    static constexpr int columns = SINGLE ? 1 : COLUMNS_A_THREAD(KIND, SIZE_OF<SOURCE>);
    static constexpr int rows = ROWS_IN_FLIGHT(columns);
    using Row = Packet<ItemOf<SOURCE>, columns>;
};

// A lane's kept steps: `count` of them, `step_between` apart.
struct Columns {
    Column first;
    int count;
};

DEVICE int64_t step_between(const FoldArgs &args) { return args.packets ? 1 : args.across.value; }

template <int COUNT> DEVICE Columns columns_of(const FoldArgs &args, int64_t lane) {
    const Loop &kept = args.plan.kept;
    const Axis &inner = *innermost(&kept);
    int64_t line = kept.rank == 1 ? 0 : divide(lane, args.across);
    int64_t first = lane - line * args.across.value;
    if (args.packets)
        first *= COUNT;
    int count = 1;
#pragma unroll
    for (int v = 1; v < COUNT; v++)
        count += first + v * step_between(args) < inner.size;
    Offsets at = advance(locate_in(kept.axes, kept.rank - 1, line), inner.stride, first);
    return {{line * inner.size + first, at}, count};
}

// As find_entries, through the order and the indices. Returns a bit for each entry that is dropped.
template <typename S>
DEVICE unsigned look_up_entries(const FoldArgs &args, const char *in, int64_t first, int left,
                                const char *(&addresses)[S::rows]) {
    const FoldPlan &plan = args.plan;
    int depth = args.teams.depth;
    unsigned dropped = 0;
    int32_t places[S::rows];
#pragma unroll
    for (int k = 0; k < S::rows; k++)
        places[k] = (int)first + (k * depth < left ? k * depth : 0);
    if (plan.grouping.order) {
#pragma unroll
        for (int32_t &place : places)
            place = (int32_t)plan.grouping.order[place];
    }
    if (plan.indices.data) {
#pragma unroll
        for (int k = 0; k < S::rows; k++)
            addresses[k] = plan.indices.data + places[k] * plan.indices.stride;
        positions_at(args.check, addresses, places);
    }
#pragma unroll
    for (int k = 0; k < S::rows; k++) {
        dropped |= (unsigned)(places[k] < 0) << k;
        addresses[k] = in + (int64_t)places[k] * args.entries.axes[0].strides[IN];
    }
    return dropped;
}

// Columns past the lane's last repeat it.
template <typename S>
DEVICE void load_rows(const FoldArgs &args, int columns, const char *const *addresses,
                      unsigned present, typename S::Row *rows) {
    if (S::columns == 1 || args.packets) {
#pragma unroll
        for (int k = 0; k < S::rows; k++)
            if (present >> k & 1)
                rows[k] = load<typename S::Row>(addresses[k]);
        return;
    }
    int64_t stride = args.across.value * innermost(&args.plan.kept)->stride.of[IN];
    int64_t offset = 0;
#pragma unroll
    for (int v = 0; v < S::columns; v++, offset += v < columns ? stride : 0)
#pragma unroll
        for (int k = 0; k < S::rows; k++)
            if (present >> k & 1)
                rows[k].items[v] = load<ItemOf<S::source>>(addresses[k] + offset);
}

// Typed kernels get weights of float64, float32 or their own dtype.
template <DType SOURCE> DEVICE double weight_at(const PerEntry &weights, int64_t place) {
    const char *address = weights.data + place * weights.stride;
    return weights.format.size == 8   ? load<double>(address)
           : weights.format.size == 4 ? load<float>(address)
                                      : to_double(SOURCE, load<ItemOf<SOURCE>>(address));
}

template <typename S>
DEVICE void add_row(const FoldPlan &plan, Fold f, int64_t entry, const typename S::Row &row,
                    Partial *p) {
    bool ordered = S::segments && (f.weighted || S::kind == FOLD_POSITION) && plan.grouping.order;
    int64_t place = ordered ? plan.grouping.order[entry] : entry;
    uint64_t weight = f.weighted ? double_bits(weight_at<S::source>(plan.weights, place)) : 0;
#pragma unroll
    for (int v = 0; v < S::columns; v++)
        p[v] = add_step(f, p[v], {{as_element<S::source>(row.items[v])}, {weight}, {place}}, 1);
}

// All of a thread's look-ups are on their way before its first row is, and all its rows before
// the first addition.
template <typename S>
DEVICE void fold_range(const FoldArgs &args, Fold f, const Columns &columns, Range range, int layer,
                       Partial *p) {
    const char *in = args.plan.in + columns.first.at.of[IN];
    int depth = args.teams.depth;
    int depth_bits = args.teams.team_bits - args.teams.width_bits;
    int64_t e = range.begin + layer;
    for (int left = (int)(range.end - e); left > 0; left -= S::rows * depth, e += S::rows * depth) {
        const char *addresses[S::rows];
        typename S::Row rows[S::rows] = {};
        unsigned present = (2U << min((left - 1) >> depth_bits, S::rows - 1)) - 1;
        if (S::segments && (args.plan.grouping.order || args.plan.indices.data))
            present &= ~look_up_entries<S>(args, in, e, left, addresses);
        else
            find_entries(args, in, e, depth, left, addresses);
        load_rows<S>(args, columns.count, addresses, present, rows);
        if (is_plain(f)) {
#pragma unroll
            for (int k = 0; k < S::rows; k++)
                if (present >> k & 1)
                    add_row<S>(args.plan, plain_fold<S::kind>(f), e + k * depth, rows[k], p);
            continue;
        }
#pragma unroll 1
        for (int64_t entry = e; present; present >>= 1, entry += depth, move_up(rows))
            if (present & 1)
                add_row<S>(args.plan, f, entry, rows[0], p);
    }
}

template <typename S>
DEVICE void emit_columns(const FoldArgs &args, Fold f, Range range, Columns columns,
                         Partial (&p)[S::columns]) {
    Offsets stride = advance({}, innermost(&args.plan.kept)->stride, step_between(args));
    Column column = columns.first;
    if (S::segments)
        column.at.of[OUT] += row_of(args, range);
    if (S::kind != FOLD_MOMENTS && args.bare && range.part < 0) {
        char *out = args.plan.out + column.at.of[OUT];
#pragma unroll
        for (int v = 0; v < S::columns; v++, out += stride.of[OUT])
            if (v < columns.count)
                put_bare<S::kind, S::source>(out, plain_fold<S::kind>(f), p[v]);
        return;
    }
#pragma unroll 1
    for (int v = 0; v < columns.count; v++, move_up(p)) {
        emit<S::source>(args, f, range, column, p[0]);
        column = {column.number + step_between(args), advance(column.at, stride, 1)};
    }
}

template <typename S> DEVICE void fold_columns(const FoldArgs &args) {
    Fold f = typed_fold<S::kind, S::source>(args.plan);
    f.weighted = S::segments && f.weighted;
    // Partials that count, or keep a second key, have room only one to a thread.
    if (S::columns > 1) {
        f.kind = S::kind;
        f.counts = false;
    }
    for (int64_t t = thread_number(); t - lane_number() < args.teams.seats; t += thread_count()) {
        Seat seat = seat_of(args.teams, t);
        Range range = S::segments ? range_of_segments(args, seat) : range_of_reduction(args, seat);
        Columns columns = S::columns == 1 ? Columns{column_at(args, seat.lane), 1}
                                          : columns_of<S::columns>(args, seat.lane);
        Partial p[S::columns];
#pragma unroll
        for (Partial &partial : p)
            partial = fold_start(f);
        fold_range<S>(args, f, columns, range, seat.layer, p);
        join_layers(args.teams, f, p);
        if (range.wanted && seat.layer == 0)
            emit_columns<S>(args, f, range, columns, p);
    }
}
