// The offsets of the runs in sorted ids, and a check of offsets.
#include "group_args.h"
#include "index.cuh"

// The first entry from `low` on whose id is at least `id`.
DEVICE int64_t first_with(const BoundsArgs &args, int64_t id, int64_t low) {
    for (int64_t high = args.count; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (load_position(args.dtype, args.ids, middle) < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

DEVICE int64_t offset_of_entry(const BoundsArgs &args, int64_t e) {
    int64_t id = e < args.count ? load_position(args.dtype, args.ids, e) : args.size;
    if (id == args.size)
        return first_with(args, id, 0);
    return e == 0 || load_position(args.dtype, args.ids, e - 1) != id ? e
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

KERNEL(bounds_0, BoundsArgs, 1024, find_bounds)
KERNEL(offsets_0, OffsetsArgs, 1024, report_ends)
KERNEL(offsets_1, OffsetsArgs, 1024, report_fall)
