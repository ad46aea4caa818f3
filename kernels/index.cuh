// Checked use of an index on the device.
#pragma once

#include "index_args.h"
#include "nest.cuh"

// For positions that are known to be int32 or int64.
DEVICE int64_t load_position(DType dtype, const void *positions, int64_t i) {
    return dtype == INT32 ? ((const int32_t *)positions)[i] : ((const int64_t *)positions)[i];
}

DEVICE void store_position(DType dtype, void *positions, int64_t i, int64_t position) {
    if (dtype == INT32)
        ((int32_t *)positions)[i] = (int32_t)position;
    else
        ((int64_t *)positions)[i] = position;
}

// Out of line: the division in "wrap" would otherwise be copied into every unrolled loop.
static __device__ __noinline__ int64_t resolve_outlier(IndexRule rule, BadIndexReport *report,
                                                       int64_t index) {
    int64_t position = resolve_index(rule, index);
    // Racing threads each store a whole bad index, and any of them will do.
    if (position == NOWHERE && report) {
        *(volatile int64_t *)&report->index = index;
        *(volatile int64_t *)&report->found = 1;
    }
    return position;
}

DEVICE int64_t checked_position(const IndexCheck &check, int64_t index) {
    return (uint64_t)index < (uint64_t)check.rule.size
               ? index
               : resolve_outlier(check.rule, check.report, index);
}

DEVICE int64_t position_at(const IndexCheck &check, const char *address) {
    return checked_position(check, load_index(check.rule.dtype, address, 0));
}

// All the indices are on their way at once. `Position` must hold any position.
template <typename Position, int COUNT>
DEVICE void positions_at(const IndexCheck &check, const char *const (&addresses)[COUNT],
                         Position (&positions)[COUNT]) {
    uint64_t bits[COUNT];
    load_all(check.size, addresses, bits);
    bool plain = true;
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
        positions[k] = (Position)bits[k];
        plain &= bits[k] < check.plain_below;
    }
    if (plain)
        return;
#pragma unroll 1
    for (int k = 0; k < COUNT; k++) {
        int64_t position = checked_position(check, to_integer(check.rule.dtype, bits[0]));
        move_up(bits, (uint64_t)position);
    }
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        positions[k] = (Position)bits[k];
}
