// What the fold kernels share: which entries a team takes, and where its partial goes.
#pragma once

#include "fold_args.h"
#include "index.cuh"

// Entries [begin, end) of a segment. They go to partial `part`, or to the output if that is -1.
struct Range {
    int64_t segment, begin, end, part;
    bool wanted;
};

DEVICE bool is_segmented(const FoldArgs &args) { return args.plan.grouping.offsets != nullptr; }

DEVICE Range whole_segment(const FoldArgs &args, int64_t segment) {
    const Grouping &g = args.plan.grouping;
    if (!g.offsets)
        return {0, 0, g.count, -1, true};
    return {segment, g.offsets[segment], g.offsets[segment + 1], -1, true};
}

// A cell meets at most two long segments: on side 0 the one that holds its first entry, and on
// side 1 one that starts later.
DEVICE int64_t part_in_cell(const FoldArgs &args, int64_t begin, int64_t cell, int64_t size) {
    return is_segmented(args) ? 2 * cell + (begin > cell * size) : cell;
}

// The entries that partial `part` of this level stands for, given the segment on that side.
DEVICE Range part_of_segment(const FoldArgs &args, int64_t segment, int64_t part) {
    if (segment < 0)
        return {};
    int64_t size = args.level.cell;
    int64_t cell = is_segmented(args) ? part / 2 : part;
    Range whole = whole_segment(args, segment);
    if (whole.end - whole.begin <= size || part_in_cell(args, whole.begin, cell, size) != part)
        return {};
    return {segment, greatest(whole.begin, cell * size), least(whole.end, (cell + 1) * size), part,
            true};
}

DEVICE int64_t count_parts(const FoldArgs &args, const Level &level) {
    return is_segmented(args) ? 2 * level.cells : level.cells;
}

// The first or the last entry of the cell that a segmented partial is in.
DEVICE int64_t edge_entry(const FoldArgs &args, int64_t part, int64_t size) {
    return least(part / 2 * size + part % 2 * (size - 1), args.plan.grouping.count - 1);
}

DEVICE int64_t segment_of_entry(const Grouping &g, int64_t entry) {
    int64_t low = 0;
    for (int64_t high = g.size; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (g.offsets[middle + 1] <= entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low < g.size ? low : -1;
}

// At the lowest level the parts of long segments come first, and then all the short segments.
DEVICE Range lowest_range(const FoldArgs &args, int64_t number) {
    int64_t parts = count_parts(args, args.level);
    if (number >= parts) {
        Range whole = whole_segment(args, number - parts);
        return whole.end - whole.begin <= args.level.cell ? whole : Range{};
    }
    int64_t segment = 0;
    if (is_segmented(args)) // every thread of the team stores the same number
        args.owners[number] = segment =
            segment_of_entry(args.plan.grouping, edge_entry(args, number, args.level.cell));
    return part_of_segment(args, segment, number);
}

DEVICE int64_t count_lowest_ranges(const FoldArgs &args) {
    return count_parts(args, args.level) +
           (is_segmented(args) || !args.level.cells ? args.plan.grouping.size : 0);
}

DEVICE void put_result(const FoldPlan &plan, char *address, DType dtype, uint64_t result) {
    int size = dtype_size(dtype);
    if (plan.finish.mode == FINISH_UPDATE)
        result =
            updated(plan.finish.op, dtype, load_bits(size, address, 0), plan.finish.dtype, result);
    else
        result = convert_bits(dtype, plan.finish.dtype, result);
    store_bits(size, address, 0, result);
}

// Out of line, since casts between any two dtypes are a lot of code.
static __device__ __noinline__ void put_results(const FoldPlan &plan, int64_t row, int64_t column,
                                                uint64_t result, uint64_t second) {
    Offsets at = locate(&plan.kept, column);
    put_result(plan, plan.out + row + at.of[OUT], plan.out_format.dtype, result);
    if (plan.second)
        store_bits(plan.second_format.size, plan.second + at.of[AUX], 0,
                   convert_bits(plan.second_format.dtype, plan.finish.dtype, second));
}

DEVICE void emit(const FoldArgs &args, Fold f, const Range &range, int64_t column, Partial p) {
    const FoldPlan &plan = args.plan;
    if (range.part >= 0) {
        store_partial(f, args.level.parts, range.part * plan.kept.count + column, p);
        return;
    }
    if (plan.finish.mode == FINISH_UPDATE && range.begin == range.end)
        return;
    const int64_t *labels = plan.grouping.labels;
    int64_t row = locate(&plan.rows, labels ? labels[range.segment] : range.segment).of[IN];
    p.count = f.counts ? p.count : (double)(range.end - range.begin);
    if (plan.finish.mode == FINISH_LATER)
        store<Partial>(plan.out + row + locate(&plan.kept, column).of[OUT], p);
    else
        put_results(plan, row, column, fold_finish(f, plan.finish, p), element_of_key(f, p.value));
}

// The fold with all that the kernel knows as constants.
template <FoldKind KIND, DType SOURCE> DEVICE Fold typed_fold(const FoldPlan &plan) {
    Fold f = plan.fold;
    if (SOURCE == OPAQUE)
        return f;
    f.kind = KIND == FOLD_EXTREME && f.kind == FOLD_RANGE ? FOLD_RANGE : KIND;
    f.dtype = working_dtype(SOURCE);
    f.skipna = f.skipna && is_float(SOURCE);
    f.weighted = f.weighted && KIND == FOLD_SUM;
    return f;
}

template <DType SOURCE> DEVICE uint64_t as_element(uint64_t bits) {
    return SOURCE == FLOAT16 || SOURCE == BFLOAT16 ? float_bits(to_float(SOURCE, bits)) : bits;
}

DEVICE Partial add_step(Fold f, Partial p, const Step &step, int n) {
    p.count += f.skipna ? 0 : n;
    return fold_add(f, p, &step, n);
}

DEVICE double shuffle_field(Fold f, int field, double value, int offset) {
    return has_field(f, field) ? __shfl_down_sync(WHOLE_WARP, value, offset) : 0;
}

// Leaves each team's total in its first layer. The whole warp must call it.
DEVICE Partial join_layers(const FoldArgs &args, Fold f, Partial p) {
#pragma unroll 1
    for (int offset = args.width * args.depth / 2; offset >= args.width; offset /= 2) {
        Partial q = {};
        if (f.kind < FOLD_SUM) {
            q.value = __shfl_down_sync(WHOLE_WARP, p.value, offset);
            q.other = has_field(f, FIELD_ERROR) ? __shfl_down_sync(WHOLE_WARP, p.other, offset) : 0;
        } else {
            q.total = shuffle_field(f, FIELD_TOTAL, p.total, offset);
            q.error = shuffle_field(f, FIELD_ERROR, p.error, offset);
        }
        q.count = shuffle_field(f, FIELD_COUNT, p.count, offset);
        q.weight = shuffle_field(f, FIELD_WEIGHT, p.weight, offset);
        q.centre = shuffle_field(f, FIELD_CENTRE, p.centre, offset);
        q.drift = shuffle_field(f, FIELD_DRIFT, p.drift, offset);
        p = fold_join(f, p, q);
    }
    return p;
}

// A thread's place in the work. Threads are numbered across all the teams there are.
struct Seat {
    int64_t range, column;
    int layer;
};

DEVICE int64_t count_tiles(const FoldArgs &args) {
    return ceil_div(args.plan.kept.count, (int64_t)args.width * args.vector);
}

DEVICE int64_t count_seats(const FoldArgs &args, int64_t ranges) {
    return ranges * count_tiles(args) * args.width * args.depth;
}

DEVICE Seat seat_of(const FoldArgs &args, int64_t thread) {
    int team_size = args.width * args.depth;
    int64_t team = thread >> (__ffs(team_size) - 1);
    int member = (int)(thread & (team_size - 1));
    int64_t tiles = count_tiles(args);
    int64_t range = tiles == 1 ? team : team / tiles;
    int64_t lane = (team - range * tiles) * args.width + (member & (args.width - 1));
    return {range, lane * args.vector, member >> (__ffs(args.width) - 1)};
}

// The first `count` items. Alignment decides how they are loaded, never which.
template <typename Item, int COUNT>
DEVICE Packet<Item, COUNT> load_packet(const char *address, int count) {
    if (count == COUNT && is_aligned(address, sizeof(Item) * COUNT))
        return load<Packet<Item, COUNT>>(address);
    Packet<Item, COUNT> packet;
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        packet.items[k] = k < count ? ((const Item *)address)[k] : 0;
    return packet;
}
