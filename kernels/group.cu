// Grouping entries by id: a stable radix sort, the offsets of its runs, and a check of offsets.
#include "common.cuh"
#include "group_args.h"

constexpr int SORT_WARPS = SORT_THREADS / WARP;

DEVICE int64_t warp_number() { return thread_number() / WARP; }
DEVICE int64_t warp_count() { return thread_count() / WARP; }

// Dropped entries sort last.
DEVICE int64_t id_at(const SortArgs &args, int64_t entry) {
    int64_t id = load_index(args.dtype, args.ids, entry);
    return id == NOWHERE ? args.size : id;
}

DEVICE int digit_of(const SortArgs &args, int64_t id) {
    return (int)(id >> args.shift) & (DIGITS - 1);
}

// Returns the sum over earlier lanes, plus `carry`, which then moves past all of them.
DEVICE int64_t scan_lanes(int64_t value, int64_t &carry) {
    int64_t sum = value;
#pragma unroll
    for (int offset = 1; offset < WARP; offset *= 2) {
        int64_t earlier = __shfl_up_sync(WHOLE_WARP, sum, offset);
        sum += lane_number() >= offset ? earlier : 0;
    }
    int64_t before = carry + sum - value;
    carry += __shfl_sync(WHOLE_WARP, sum, WARP - 1);
    return before;
}

DEVICE void count_digits(const SortArgs &args) {
    __shared__ unsigned all_counts[SORT_WARPS][DIGITS];
    unsigned *counts = all_counts[threadIdx.x / WARP];
    for (int64_t tile = warp_number(); tile < args.tiles; tile += warp_count()) {
        for (int digit = lane_number(); digit < DIGITS; digit += WARP)
            counts[digit] = 0;
        __syncwarp();
        int64_t end = least((tile + 1) * args.span, args.count);
        for (int64_t e = tile * args.span + lane_number(); e < end; e += WARP)
            atomicAdd(&counts[digit_of(args, id_at(args, e))], 1U);
        __syncwarp();
        for (int digit = lane_number(); digit < DIGITS; digit += WARP)
            args.counts[digit * args.tiles + tile] = counts[digit];
    }
}

DEVICE void scan_counts(const SortArgs &args) {
    for (int64_t digit = warp_number(); digit < DIGITS; digit += warp_count()) {
        int64_t *counts = args.counts + digit * args.tiles;
        int64_t total = 0;
        for (int64_t tile = lane_number(); tile - lane_number() < args.tiles; tile += WARP) {
            int64_t before = scan_lanes(tile < args.tiles ? counts[tile] : 0, total);
            if (tile < args.tiles)
                counts[tile] = before;
        }
        if (lane_number() == 0)
            args.counts[DIGITS * args.tiles + digit] = total;
    }
}

// Lanes with the same digit take consecutive places in lane order, which keeps the sort stable.
DEVICE void place_entries(const SortArgs &args) {
    __shared__ int64_t all_cursors[SORT_WARPS][DIGITS];
    int64_t *cursors = all_cursors[threadIdx.x / WARP];
    for (int64_t tile = warp_number(); tile < args.tiles; tile += warp_count()) {
        int64_t total = 0;
        for (int digit = lane_number(); digit < DIGITS; digit += WARP)
            cursors[digit] = scan_lanes(args.counts[DIGITS * args.tiles + digit], total) +
                             args.counts[digit * args.tiles + tile];
        __syncwarp();
        int64_t end = least((tile + 1) * args.span, args.count);
        for (int64_t e = tile * args.span + lane_number(); e - lane_number() < end; e += WARP) {
            int64_t id = e < end ? id_at(args, e) : 0;
            int digit = e < end ? digit_of(args, id) : DIGITS;
            unsigned peers = __match_any_sync(WHOLE_WARP, digit);
            int64_t to = e < end ? cursors[digit] + __popc(peers & ((1U << lane_number()) - 1)) : 0;
            __syncwarp();
            if (e < end) {
                store_bits(dtype_size(args.sorted_dtype), args.sorted_ids, to, (uint64_t)id);
                args.sorted_order[to] = args.order ? args.order[e] : e;
                if (peers >> lane_number() == 1)
                    cursors[digit] = to + 1;
            }
            __syncwarp();
        }
    }
}

// The first entry from `low` on whose id is at least `id`.
DEVICE int64_t first_with(const BoundsArgs &args, int64_t id, int64_t low) {
    for (int64_t high = args.count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (load_index(args.dtype, args.ids, middle) < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

DEVICE int64_t offset_of_entry(const BoundsArgs &args, int64_t e) {
    int64_t id = e < args.count ? load_index(args.dtype, args.ids, e) : args.size;
    if (id == args.size)
        return first_with(args, id, 0);
    return e == 0 || load_index(args.dtype, args.ids, e - 1) != id ? e
                                                                   : first_with(args, id + 1, e);
}

DEVICE void find_bounds(const BoundsArgs &args) {
    int64_t segments = args.by_entry ? args.count : args.size;
    for (int64_t s = thread_number(); s <= segments; s += thread_count())
        args.offsets[s] = args.by_entry ? offset_of_entry(args, s) : first_with(args, s, 0);
}

DEVICE void report_ends(const OffsetsArgs &args) {
    *args.first = args.offsets[0];
    *args.last = args.offsets[args.count - 1];
    *args.fall = 0;
}

DEVICE void report_fall(const OffsetsArgs &args) {
    for (int64_t i = thread_number() + 1; i < args.count; i += thread_count())
        if (args.offsets[i] < args.offsets[i - 1])
            atomicMax((long long *)args.fall, (long long)i);
}

KERNEL(sort_0, SortArgs, SORT_THREADS, count_digits)
KERNEL(sort_1, SortArgs, SORT_THREADS, scan_counts)
KERNEL(sort_2, SortArgs, SORT_THREADS, place_entries)
KERNEL(bounds_0, BoundsArgs, 1024, find_bounds)
KERNEL(offsets_0, OffsetsArgs, 1024, report_ends)
KERNEL(offsets_1, OffsetsArgs, 1024, report_fall)
