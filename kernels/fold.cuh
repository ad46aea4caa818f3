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

// Out of line, since casts between any two dtypes are a lot of code.
static __device__ __noinline__ void put_any(const FoldPlan &plan, Offsets at, uint64_t result,
                                            uint64_t second) {
    DType dtype = plan.out_format.dtype;
    int size = dtype_size(dtype);
    char *out = plan.out + at.of[OUT];
    store_bits(
        size, out, 0,
        plan.finish.mode == FINISH_UPDATE
            ? updated(plan.finish.op, dtype, load_bits(size, out, 0), plan.finish.dtype, result)
            : convert_bits(dtype, plan.finish.dtype, result));
    if (plan.second)
        store_bits(plan.second_format.size, plan.second + at.of[AUX], 0,
                   convert_bits(plan.second_format.dtype, plan.finish.dtype, second));
}

template <DType SOURCE> DEVICE void put_key(char *out, DType dtype, uint64_t element) {
    bool truth = SOURCE == INT8 && dtype == BOOL;
    store(out, (ItemOf<SOURCE>)(truth ? element != 0
                                      : convert_bits(SOURCE, working_dtype(SOURCE), element)));
}

// Typed kernels write only the dtypes that has_usual_output admits.
template <DType SOURCE>
DEVICE void put_result(const FoldPlan &plan, Fold f, Offsets at, Partial p) {
    using Item = ItemOf<SOURCE>;
    DType dtype = plan.out_format.dtype;
    char *out = plan.out + at.of[OUT];
    uint64_t result = fold_finish(f, plan.finish, p);
    if (SOURCE == OPAQUE) {
        put_any(plan, at, result, element_of_key(f, p.value));
    } else if (f.kind == FOLD_POSITION) {
        store(out, result);
    } else if (keeps_keys(f.kind)) {
        put_key<SOURCE>(out, dtype, result);
        if (plan.second)
            put_key<SOURCE>(plan.second + at.of[AUX], dtype, element_of_key(f, p.value));
    } else if (f.kind < FOLD_SUM) {
        store_bits(plan.out_format.size, out, 0, result);
    } else if (dtype != SOURCE) {
        store(out, dtype == FLOAT64 ? result : (uint64_t)(int64_t)as_double(result));
    } else if (f.kind <= FOLD_PRODUCT && plan.finish.mode == FINISH_UPDATE) {
        Operator op = f.kind == FOLD_SUM ? OP_SUM : OP_PROD;
        store(out, (Item)updated(op, SOURCE, load<Item>(out), FLOAT64, result));
    } else {
        store(out, (Item)convert_bits(SOURCE, FLOAT64, result));
    }
}

// A kept step: its number, and its offsets.
struct Column {
    int64_t number;
    Offsets at;
};

DEVICE Column column_at(const FoldArgs &args, int64_t number) {
    return {number, locate(&args.plan.kept, number)};
}

// Where the results of a range begin in the output.
DEVICE int64_t row_of(const FoldArgs &args, const Range &range) {
    if (!is_segmented(args) || !range.wanted)
        return 0;
    const int64_t *labels = args.plan.grouping.labels;
    return locate(&args.plan.rows, labels ? labels[range.segment] : range.segment).of[IN];
}

template <DType SOURCE>
DEVICE void emit(const FoldArgs &args, Fold f, const Range &range, int64_t row, Column column,
                 Partial p) {
    const FoldPlan &plan = args.plan;
    if (range.part >= 0) {
        store_partial(f, args.level.parts, range.part * plan.kept.count + column.number, p);
        return;
    }
    if (plan.finish.mode == FINISH_UPDATE && range.begin == range.end)
        return;
    column.at.of[OUT] += row;
    p.count = f.counts ? p.count : (double)(range.end - range.begin);
    if (plan.finish.mode == FINISH_LATER)
        store<Partial>(plan.out + column.at.of[OUT], p);
    else
        put_result<SOURCE>(plan, f, column.at, p);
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

// Most folds have no options, and get a copy of the inner loop in which that is a constant.
DEVICE bool is_plain(Fold f) {
    return !f.skipna && !f.weighted && !f.counts && f.kind != FOLD_RANGE;
}

template <FoldKind KIND> DEVICE Fold plain_fold(Fold f) {
    return {KIND, f.dtype, false, false, false, f.flip};
}

template <DType SOURCE> DEVICE uint64_t as_element(uint64_t bits) {
    return SOURCE == FLOAT16 || SOURCE == BFLOAT16 ? float_bits(to_float(SOURCE, bits)) : bits;
}

DEVICE Partial add_step(Fold f, Partial p, const Step &step, int n) {
    if (f.counts && !f.skipna)
        p.count += n;
    Partial added = fold_add(f, p, &step, n);
    added.other = f.kind == FOLD_EXTREME ? p.other : added.other;
    return added;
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
    int64_t range, lane;
    int layer;
    bool taken;
};

DEVICE Seat seat_of(const FoldArgs &args, int64_t thread) {
    int team_size = args.width * args.depth;
    int64_t team = thread >> (__ffs(team_size) - 1);
    int member = (int)(thread & (team_size - 1));
    int64_t slow = divide(team, args.run);
    int64_t fast = team - slow * args.run.value;
    int64_t lane = (args.ranges_first ? slow : fast) * args.width + (member & (args.width - 1));
    return {args.ranges_first ? fast : slow, lane, member >> (__ffs(args.width) - 1),
            thread < args.seats && lane < args.lanes};
}
