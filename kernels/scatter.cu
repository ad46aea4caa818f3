// Scatters in place: atomics where the order cannot matter, and plain stores once every position
// has one writer.
#include "index.cuh"
#include "scatter_args.h"

constexpr int AT_ONCE = STEPS_A_THREAD;

// A thread's steps from `first` on, with a bit in `kept` for each that has a target.
struct Steps {
    const char *values[AT_ONCE];
    const char *indices[AT_ONCE];
    int64_t targets[AT_ONCE];
    unsigned kept;
};

DEVICE Steps find_steps(const ScatterArgs &args, int64_t first) {
    Steps steps = {};
    Offsets at[AT_ONCE];
    locate_steps(args.nest, first, at);
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++) {
        steps.values[k] = args.in + at[k].of[IN];
        steps.indices[k] = args.indices + at[k].of[AUX];
        steps.targets[k] = at[k].of[OUT];
        steps.kept |= (unsigned)(first + k * blockDim.x < args.nest.loop.count) << k;
    }
    return steps;
}

// Apart from find_steps, so that the values are on their way while the indices are awaited.
DEVICE void follow_indices(const ScatterArgs &args, Steps &steps) {
    int64_t positions[AT_ONCE];
    positions_at(args.check, steps.indices, positions);
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++) {
        steps.kept &= ~((unsigned)(positions[k] < 0) << k);
        steps.targets[k] += args.rows.rank == 1
                                ? positions[k] * args.rows.axes[0].stride.of[IN]
                                : locate(&args.rows, greatest(positions[k], 0)).of[IN];
    }
}

template <typename Word> DEVICE void scatter_words(const ScatterArgs &args) {
    for (int64_t first = first_of_steps(AT_ONCE); first < args.nest.loop.count;
         first += AT_ONCE * thread_count()) {
        Steps steps = find_steps(args, first);
        Word words[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
            words[k] = load<Word>(steps.values[k]);
        follow_indices(args, steps);
#pragma unroll
        for (int k = 0; k < AT_ONCE; k++)
            if (steps.kept >> k & 1)
                store(args.out + steps.targets[k], words[k]);
    }
}

// A narrow element is swapped together with the rest of its aligned word.
template <typename Word>
DEVICE void compare_and_swap(Operator op, DType dtype, char *target, uint64_t bits) {
    int shift = (int)((uintptr_t)target % sizeof(Word)) * 8;
    auto *word = (Word *)(target - shift / 8);
    for (Word seen = *(volatile Word *)word;;) {
        uint64_t old = low_bits(dtype, seen >> shift);
        Word wanted = seen ^ (Word)((old ^ combine(op, dtype, old, bits)) << shift);
        Word found = wanted == seen ? seen : atomicCAS(word, seen, wanted);
        if (found == seen)
            return;
        seen = found;
    }
}

template <typename Unsigned, typename Signed>
DEVICE void integer_atomic(Operator op, bool has_sign, char *target, uint64_t bits) {
    if (op == OP_SUM)
        atomicAdd((Unsigned *)target, (Unsigned)bits);
    else if (op == OP_AND)
        atomicAnd((Unsigned *)target, (Unsigned)bits);
    else if (op == OP_OR)
        atomicOr((Unsigned *)target, (Unsigned)bits);
    else if (op == OP_XOR)
        atomicXor((Unsigned *)target, (Unsigned)bits);
    else if (has_sign)
        op == OP_MIN ? atomicMin((Signed *)target, (Signed)bits)
                     : atomicMax((Signed *)target, (Signed)bits);
    else
        op == OP_MIN ? atomicMin((Unsigned *)target, (Unsigned)bits)
                     : atomicMax((Unsigned *)target, (Unsigned)bits);
}

DEVICE void update(Operator op, DType dtype, char *target, uint64_t bits) {
    int size = dtype_size(dtype);
    bool native = is_integer(dtype) && op != OP_PROD;
    if (op == OP_SET)
        store_bits(size, target, 0, bits);
    else if (op == OP_SUM && dtype == FLOAT32)
        atomicAdd((float *)target, as_float((uint32_t)bits));
    else if (op == OP_SUM && dtype == FLOAT64)
        atomicAdd((double *)target, as_double(bits));
    else if (native && size == 4)
        integer_atomic<unsigned, int>(op, is_signed(dtype), target, bits);
    else if (native && size == 8)
        integer_atomic<Word64, long long>(op, is_signed(dtype), target, bits);
    else if (size == 8)
        compare_and_swap<Word64>(op, dtype, target, bits);
    else
        compare_and_swap<unsigned>(op, dtype, target, bits);
}

// Matching all lanes is slow, so this looks for signs that it will pay.
DEVICE bool seems_crowded(unsigned target, bool kept) {
    unsigned next = __shfl_xor_sync(WHOLE_WARP, target, 1);
    unsigned first = __shfl_sync(WHOLE_WARP, target, 0);
    return __popc(__ballot_sync(WHOLE_WARP, kept && (target == next || target == first))) > 3;
}

// Lanes that aim at the same element combine first, so that a hot key costs one atomic a warp.
DEVICE void update_together(Operator op, DType dtype, char *target, bool kept, uint64_t bits) {
    if (seems_crowded((unsigned)(uintptr_t)target, kept)) {
        unsigned peers = __match_any_sync(WHOLE_WARP, kept ? (Word64)target : 0);
        int rank = __popc(peers & ((1U << lane_number()) - 1));
        unsigned later = kept ? peers & ~((2U << lane_number()) - 1) : 0;
        // Each round, every second lane that is left takes in the next one.
#pragma unroll 1
        for (int turn = rank; __any_sync(WHOLE_WARP, later); turn /= 2) {
            uint64_t theirs = __shfl_sync(WHOLE_WARP, bits, later ? __ffs((int)later) - 1 : 0);
            bits = later ? combine(op, dtype, bits, theirs) : bits;
            later &= __ballot_sync(WHOLE_WARP, turn % 2 == 0);
        }
        kept &= rank == 0;
    }
    if (kept)
        update(op, dtype, target, bits);
}

// Byte `begin` of the target stands at `memory`.
template <DType DTYPE>
DEVICE void update_all(const ScatterArgs &args, char *memory, int64_t begin) {
    DType dtype = DTYPE == OPAQUE ? args.dtype : DTYPE;
    DType in_dtype = DTYPE == OPAQUE ? args.in_dtype : DTYPE;
    for (int64_t first = first_of_steps(AT_ONCE); first - lane_number() < args.nest.loop.count;
         first += AT_ONCE * thread_count()) {
        Steps steps = find_steps(args, first);
        uint64_t values[AT_ONCE];
        load_all(dtype_size(in_dtype), steps.values, values);
        follow_indices(args, steps);
#pragma unroll 1
        for (int turn = 0; turn < AT_ONCE; turn++) {
            update_together(args.op, dtype, memory + (steps.targets[0] - begin),
                            steps.kept >> turn & 1, convert_bits(dtype, in_dtype, values[0]));
            move_up(steps.targets);
            move_up(values);
        }
    }
}

template <DType DTYPE> DEVICE void scatter_atomic(const ScatterArgs &args) {
    update_all<DTYPE>(args, args.out, 0);
}

// A small target would have all blocks queue for the same few cache lines, so each updates its own
// copy first. Gaps between the elements keep the identity, and are never written.
template <DType DTYPE> DEVICE void scatter_private(const ScatterArgs &args) {
    using Item = ItemOf<DTYPE>;
    __shared__ Item copy[MOST_PRIVATE_BYTES / sizeof(Item)];
    int count = args.private_bytes / (int)sizeof(Item);
    for (int i = (int)threadIdx.x; i < count; i += (int)blockDim.x)
        copy[i] = (Item)args.identity;
    __syncthreads();
    update_all<DTYPE>(args, (char *)copy, args.private_begin);
    __syncthreads();
    for (int i = (int)threadIdx.x; i < count; i += (int)blockDim.x)
        if (copy[i] != (Item)args.identity)
            update(args.op, DTYPE, args.out + args.private_begin + i * sizeof(Item), copy[i]);
}

KERNEL_FOR_EACH_WORD(scatter_words, ScatterArgs, scatter_words)
#define DEFINE(DTYPE)                                                                              \
    KERNEL(scatter_atomic_##DTYPE##_0, ScatterArgs, 512, scatter_atomic<DTYPE>)                    \
    KERNEL(scatter_private_##DTYPE##_0, ScatterArgs, 512, scatter_private<DTYPE>)
FOR_EACH_GPU_ATOMIC(DEFINE)
KERNEL(scatter_atomic_any_0, ScatterArgs, 512, scatter_atomic<OPAQUE>)
