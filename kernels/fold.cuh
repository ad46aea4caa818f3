// What the fold kernels share: how elements enter partials, and how a warp's layers join them.
#pragma once

#include "fold_results.cuh"

// Loads wait in registers, so more resident threads mean more of them on their way.
#define FOLD_KERNEL(name, resident, ...)                                                           \
    RESIDENT_KERNEL(name, FoldArgs, FOLD_THREADS, resident, __VA_ARGS__)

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

DEVICE Partial join_lane_below(Fold f, Partial p, int offset) {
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
    return fold_join(f, p, q);
}

// Leaves the totals of a team's layers within a warp in the first. The whole warp must call it.
template <int COUNT> DEVICE void join_layers(const Teams &teams, Fold f, Partial (&p)[COUNT]) {
#pragma unroll 1
    for (int offset = min(1 << teams.team_bits, WARP) / 2; offset >= teams.width; offset /= 2)
#pragma unroll
        for (int v = 0; v < COUNT; v++)
            p[v] = join_lane_below(f, p[v], offset);
}

// The addresses of entries `first`, `first + step` and so on. Those `left` or more past the first
// repeat an earlier one. Typed kernels get only entries that have one axis or a quick form.
template <int COUNT>
DEVICE void find_entries(const FoldArgs &args, const char *in, int64_t first, int step, int left,
                         const char *(&addresses)[COUNT]) {
    if (args.plan.entries.rank == 1) {
        int64_t stride = args.plan.entries.axes[0].stride.of[IN];
        addresses[0] = in + first * stride;
#pragma unroll
        for (int k = 1; k < COUNT; k++)
            addresses[k] = addresses[k - 1] + (k * step < left ? step * stride : 0);
        return;
    }
    int entries[COUNT];
    Offsets at[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        entries[k] = (int)first + (k * step < left ? k * step : 0);
    locate_all(args.entries, entries, at);
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        addresses[k] = in + at[k].of[IN];
}
