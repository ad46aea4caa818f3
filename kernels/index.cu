// Checks indices, and turns them into flat positions.
#include "index.cuh"

DEVICE void resolve_all(const IndexArgs &args) {
    constexpr int COUNT = STEPS_A_THREAD;
    int64_t count = args.nest.loop.count;
    for (int64_t first = first_of_steps(COUNT); first < count; first += COUNT * thread_count()) {
        Offsets at[COUNT];
        const char *indices[COUNT];
        int64_t positions[COUNT];
        locate_steps(args.nest, first, at);
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            indices[k] = args.indices + at[k].of[AUX];
        positions_at(args.check, indices, positions);
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            if (!args.out || first + k * blockDim.x >= count)
                break;
            int64_t outer = args.outer
                                ? load_index(args.position_dtype, args.outer + at[k].of[IN], 0)
                                : at[k].of[IN];
            store_bits(dtype_size(args.position_dtype), args.out + at[k].of[OUT], 0,
                       (uint64_t)ravel_position(outer, args.check.rule.size, positions[k]));
        }
    }
}

KERNEL(index_0, IndexArgs, 1024, resolve_all)
