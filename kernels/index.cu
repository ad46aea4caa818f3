// Checks indices, and turns them into flat positions.
#include "index.cuh"

DEVICE void resolve_all(const IndexArgs &args) {
    for (int64_t i = thread_number(); i < args.loop.count; i += thread_count()) {
        Offsets at = locate(&args.loop, i);
        int64_t position = position_at(args.check, args.indices + at.of[AUX]);
        int64_t outer =
            args.outer ? load_index(args.position_dtype, args.outer + at.of[IN], 0) : at.of[IN];
        position = ravel_position(outer, args.check.rule.size, position);
        if (args.out)
            store_bits(dtype_size(args.position_dtype), args.out + at.of[OUT], 0,
                       (uint64_t)position);
    }
}

KERNEL(index_0, IndexArgs, 1024, resolve_all)
