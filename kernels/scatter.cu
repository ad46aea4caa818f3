// Scatters in place: atomics where the order cannot matter, and plain stores once every position
// has one writer.
#include "index.cuh"
#include "scatter_args.h"

using Word64 = unsigned long long;

// NULL if the step is dropped.
DEVICE char *target_of(const ScatterArgs &args, Offsets at) {
    int64_t position = position_at(args.check, args.indices + at.of[AUX]);
    return position == NOWHERE ? nullptr
                               : args.out + at.of[OUT] + locate(&args.rows, position).of[IN];
}

template <typename Word> DEVICE void scatter_words(const ScatterArgs &args) {
    for (int64_t i = thread_number(); i < args.loop.count; i += thread_count()) {
        Offsets at = locate(&args.loop, i);
        Word word = load<Word>(args.in + at.of[IN]);
        if (char *target = target_of(args, at))
            store<Word>(target, word);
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

// Lanes that aim at the same element combine first, so that a hot key costs one atomic a warp.
DEVICE void scatter_atomic(const ScatterArgs &args) {
    for (int64_t i = thread_number(); i - lane_number() < args.loop.count; i += thread_count()) {
        char *target = nullptr;
        uint64_t bits = 0;
        if (i < args.loop.count) {
            Offsets at = locate(&args.loop, i);
            bits = load_bits(dtype_size(args.in_dtype), args.in + at.of[IN], 0);
            bits = convert_bits(args.dtype, args.in_dtype, bits);
            target = target_of(args, at);
        }
        unsigned peers = __match_any_sync(WHOLE_WARP, (Word64)target);
        int rank = __popc(peers & ((1U << lane_number()) - 1));
        unsigned later = target ? peers & ~((2U << lane_number()) - 1) : 0;
        // Each round, every second lane that is left takes in the next one.
#pragma unroll 1
        for (int turn = rank; __any_sync(WHOLE_WARP, later); turn /= 2) {
            uint64_t theirs = __shfl_sync(WHOLE_WARP, bits, later ? __ffs((int)later) - 1 : 0);
            bits = later ? combine(args.op, args.dtype, bits, theirs) : bits;
            later &= __ballot_sync(WHOLE_WARP, turn % 2 == 0);
        }
        if (target && rank == 0)
            update(args.op, args.dtype, target, bits);
    }
}

DEVICE int64_t position_of(const KeepLastArgs &args, int64_t entry) {
    return load_index(args.dtype, args.positions, entry);
}

DEVICE int64_t first_slot(const KeepLastArgs &args, int64_t position) {
    return (int64_t)((uint64_t)position * 0x9e3779b97f4a7c15 >> args.shift);
}

DEVICE void clear_table(const KeepLastArgs &args) {
    for (int64_t slot = thread_number(); slot < args.slots; slot += thread_count())
        args.table[slot] = 0;
}

// Later entries go first, so that under a hot key most threads see that they have lost.
DEVICE void enter_entries(const KeepLastArgs &args) {
    for (int64_t e = args.count - 1 - thread_number(); e >= 0; e -= thread_count()) {
        int64_t position = position_of(args, e);
        for (int64_t slot = first_slot(args, position); position != NOWHERE;
             slot = (slot + 1) & (args.slots - 1)) {
            Word64 held = *(volatile Word64 *)&args.table[slot];
            held = held ? held : atomicCAS(&args.table[slot], Word64{0}, (Word64)e + 1);
            if (held && position_of(args, (int64_t)held - 1) != position)
                continue;
            if (held && held <= (Word64)e)
                atomicMax(&args.table[slot], (Word64)e + 1);
            break;
        }
    }
}

// The table holds only winners, whose positions stay as they are.
DEVICE void drop_losers(const KeepLastArgs &args) {
    for (int64_t e = thread_number(); e < args.count; e += thread_count()) {
        int64_t position = position_of(args, e);
        if (position == NOWHERE)
            continue;
        int64_t slot = first_slot(args, position);
        while (position_of(args, (int64_t)args.table[slot] - 1) != position)
            slot = (slot + 1) & (args.slots - 1);
        if (args.table[slot] != (Word64)e + 1)
            store_bits(dtype_size(args.dtype), args.positions, e, (uint64_t)NOWHERE);
    }
}

KERNEL_FOR_EACH_WORD(scatter_words, ScatterArgs, scatter_words)
KERNEL(scatter_atomic_0, ScatterArgs, 512, scatter_atomic)
KERNEL(keep_last_0, KeepLastArgs, 1024, clear_table)
KERNEL(keep_last_1, KeepLastArgs, 1024, enter_entries)
KERNEL(keep_last_2, KeepLastArgs, 1024, drop_losers)
