// Checked use of an index on the device.
#pragma once

#include "common.cuh"
#include "index_args.h"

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
