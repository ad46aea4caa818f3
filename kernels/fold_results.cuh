// Where the complete partial of a range goes: to the next level, or into the output.
#pragma once

#include "fold_ranges.cuh"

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

// What put_result would store where `args.bare` holds, without asking anything of the plan.
template <FoldKind KIND, DType SOURCE> DEVICE void put_bare(char *out, Fold f, Partial p) {
    Finish finish = {};
    finish.op = OP_SUM;
    finish.mode = FINISH_WRITE;
    uint64_t result = result_of(f, finish, p);
    if (KIND == FOLD_POSITION || KIND == FOLD_INTEGER_SUM)
        store(out, result);
    else
        store(out, (ItemOf<SOURCE>)convert_bits(SOURCE, KIND == FOLD_EXTREME ? f.dtype : FLOAT64,
                                                result));
}

// Where the results of a range begin in the output.
DEVICE int64_t row_of(const FoldArgs &args, const Range &range) {
    const int64_t *labels = args.plan.grouping.labels;
    const Loop &rows = args.plan.rows;
    int64_t row = labels ? labels[range.segment] : range.segment;
    return rows.rank == 1 ? row * rows.axes[0].stride.of[IN] : locate(&rows, row).of[IN];
}

template <DType SOURCE>
DEVICE void emit(const FoldArgs &args, Fold f, const Range &range, Column column, Partial p) {
    const FoldPlan &plan = args.plan;
    if (range.part >= 0) {
        store_partial(f, args.level.parts, range.part * plan.kept.count + column.number, p);
        return;
    }
    if (plan.finish.mode == FINISH_UPDATE && range.begin == range.end)
        return;
    p.count = f.counts ? p.count : (double)(range.end - range.begin);
    if (plan.finish.mode == FINISH_LATER)
        store<Partial>(plan.out + column.at.of[OUT], p);
    else
        put_result<SOURCE>(plan, f, column.at, p);
}
