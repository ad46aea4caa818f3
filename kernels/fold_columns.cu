// Folds down columns and over segments. Neighbouring threads take neighbouring kept steps, a few
// each or single ones. Where rows are narrow, the rest of the warp forms layers that share the
// entries.
#include "fold.cuh"

DEVICE int64_t place_of(const FoldPlan &plan, int64_t entry) {
    return plan.grouping.order ? plan.grouping.order[entry] : entry;
}

DEVICE const char *index_at(const FoldPlan &plan, int64_t place) {
    return plan.indices.data + place * plan.indices.stride;
}

static __device__ __noinline__ uint64_t cast_weight(DType dtype, uint64_t bits, DType wanted) {
    return wanted == INT64 ? (uint64_t)to_integer(dtype, bits)
                           : double_bits(to_double(dtype, bits));
}

DEVICE uint64_t weight_at(const FoldPlan &plan, Fold f, int64_t place) {
    if (!f.weighted)
        return 0;
    DType dtype = plan.weights.format.dtype;
    const char *address = plan.weights.data + place * plan.weights.stride;
    if (f.kind == FOLD_SUM && dtype == FLOAT32)
        return double_bits(load<float>(address));
    return cast_weight(dtype, load_bits(plan.weights.format.size, address, 0), weight_dtype(f));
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

// A lane's kept steps: `count` of them, `step` apart.
struct Columns {
    Column first;
    int64_t step;
    int count;
};

template <int VECTOR> DEVICE Columns columns_of(const FoldArgs &args, int64_t lane) {
    if (VECTOR == 1)
        return {column_at(args, lane), 0, 1};
    const Loop &kept = args.plan.kept;
    const Axis &inner = *innermost(&kept);
    int64_t line = divide(lane, args.across);
    int64_t first = (lane - line * args.across.value) * (args.packets ? VECTOR : 1);
    int64_t step = args.packets ? 1 : args.across.value;
    int count = 1;
#pragma unroll
    for (int v = 1; v < VECTOR; v++)
        count += first + v * step < inner.size;
    Offsets at = advance(locate_in(kept.axes, kept.rank - 1, line), inner.stride, first);
    return {{line * inner.size + first, at}, step, count};
}

// Any fold and any dtypes, an element at a time.
DEVICE void fold_any(const FoldArgs &args, Fold f, const char *in, Range range, int layer,
                     Partial *p) {
    const FoldPlan &plan = args.plan;
    for (int64_t e = range.begin + layer; e < range.end; e += args.depth) {
        int64_t place = place_of(plan, e);
        int64_t position =
            plan.indices.data ? position_at(args.check, index_at(plan, place)) : place;
        if (position == NOWHERE)
            continue;
        uint64_t bits = load_any_element(plan, in + locate(&plan.entries, position).of[IN]);
        *p = add_step(f, *p, {{bits}, {weight_at(plan, f, place)}, {place}}, 1);
    }
}

// Finds the rows of entries e, e + depth and so on, of which `left` remain from e. Returns a bit
// for each that is to be read.
template <int COUNT>
DEVICE unsigned find_rows(const FoldArgs &args, int64_t e, int left, int64_t (&offsets)[COUNT]) {
    const FoldPlan &plan = args.plan;
    unsigned present = 0;
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
        present |= (unsigned)(k * args.depth < left) << k;
        offsets[k] = e + (k * args.depth < left ? k * args.depth : 0);
    }
    if (plan.grouping.order) {
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            offsets[k] = plan.grouping.order[offsets[k]];
    }
    if (plan.indices.data) {
        const char *indices[COUNT];
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            indices[k] = index_at(plan, offsets[k]);
        return present & offsets_at(args.check, indices, plan.entries, offsets);
    }
    steps_to_offsets(plan.entries, offsets);
    return present;
}

template <typename Item, int VECTOR, int COUNT>
DEVICE void load_rows(const FoldArgs &args, const Columns &columns, const int64_t *offsets,
                      unsigned present, Packet<Item, VECTOR> (&rows)[COUNT]) {
    const char *in = args.plan.in + columns.first.at.of[IN];
    if (VECTOR == 1 || args.packets) {
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            if (present >> k & 1)
                rows[k] = load<Packet<Item, VECTOR>>(in + offsets[k]);
        return;
    }
    int64_t stride = columns.step * innermost(&args.plan.kept)->stride.of[IN];
#pragma unroll
    for (int v = 0; v < VECTOR; v++, in += v < columns.count ? stride : 0)
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            if (present >> k & 1)
                rows[k].items[v] = load<Item>(in + offsets[k]);
}

template <DType SOURCE, int VECTOR>
DEVICE void add_row(const FoldPlan &plan, Fold f, int64_t entry,
                    const Packet<ItemOf<SOURCE>, VECTOR> &row, Partial *p) {
    int64_t place = f.weighted || f.kind == FOLD_POSITION ? place_of(plan, entry) : 0;
    uint64_t weight = weight_at(plan, f, place);
#pragma unroll
    for (int v = 0; v < VECTOR; v++)
        p[v] = add_step(f, p[v], {{as_element<SOURCE>(row.items[v])}, {weight}, {place}}, 1);
}

// All of a thread's look-ups are on their way before its first row is, and all its rows before
// the first addition.
template <FoldKind KIND, DType SOURCE, int VECTOR>
DEVICE void fold_typed(const FoldArgs &args, Fold f, const Columns &columns, Range range, int layer,
                       Partial *p) {
    constexpr int COUNT = VECTOR == 1 ? 2 * LOADS_IN_FLIGHT : LOADS_IN_FLIGHT;
    for (int64_t e = range.begin + layer; e < range.end; e += COUNT * args.depth) {
        int64_t offsets[COUNT];
        Packet<ItemOf<SOURCE>, VECTOR> rows[COUNT] = {};
        unsigned present = find_rows(args, e, (int)least(range.end - e, INT32_MAX), offsets);
        load_rows(args, columns, offsets, present, rows);
        if (is_plain(f)) {
#pragma unroll
            for (int k = 0; k < COUNT; k++)
                if (present >> k & 1)
                    add_row<SOURCE>(args.plan, plain_fold<KIND>(f), e + k * args.depth, rows[k], p);
            continue;
        }
        // The rows move up in turn, which keeps them in registers with one copy of this code.
#pragma unroll 1
        for (int64_t entry = e; present; present >>= 1, entry += args.depth) {
            if (present & 1)
                add_row<SOURCE>(args.plan, f, entry, rows[0], p);
#pragma unroll
            for (int k = 1; k < COUNT; k++)
                rows[k - 1] = rows[k];
        }
    }
}

template <FoldKind KIND, DType SOURCE, int VECTOR> DEVICE void fold_columns(const FoldArgs &args) {
    Fold f = typed_fold<KIND, SOURCE>(args.plan);
    for (int64_t t = thread_number(); t - lane_number() < args.seats; t += thread_count()) {
        Seat seat = seat_of(args, t);
        Range range = seat.taken ? lowest_range(args, seat.range) : Range{};
        Columns columns = columns_of<VECTOR>(args, seat.lane);
        Partial p[VECTOR];
#pragma unroll
        for (int v = 0; v < VECTOR; v++)
            p[v] = fold_start(f);
        if constexpr (SOURCE == OPAQUE)
            fold_any(args, f, args.plan.in + columns.first.at.of[IN], range, seat.layer, p);
        else
            fold_typed<KIND, SOURCE, VECTOR>(args, f, columns, range, seat.layer, p);
        int64_t row = row_of(args, range);
        Column column = columns.first;
#pragma unroll 1
        for (int v = 0; v < VECTOR; v++) {
            Partial total = join_layers(args, f, p[0]);
            if (range.wanted && seat.layer == 0 && v < columns.count)
                emit<SOURCE>(args, f, range, row, column, total);
            column = {column.number + columns.step,
                      advance(column.at, innermost(&args.plan.kept)->stride, columns.step)};
#pragma unroll
            for (int next = 1; next < VECTOR; next++)
                p[next - 1] = p[next];
        }
    }
}

#define DEFINE(KIND, SOURCE)                                                                       \
    KERNEL(columns_##KIND##_##SOURCE##_0, FoldArgs, 512,                                           \
           fold_columns<KIND, SOURCE, COLUMNS_A_THREAD(SIZE_OF<SOURCE>)>)                          \
    KERNEL(singles_##KIND##_##SOURCE##_0, FoldArgs, 512, fold_columns<KIND, SOURCE, 1>)
FOR_EACH_GPU_FOLD(DEFINE)
KERNEL(singles_any_0, FoldArgs, 512, fold_columns<FOLD_SUM, OPAQUE, 1>)
