// What every kernel file uses.
#pragma once

#include "core/number.h"
#include "nest.h"

#define DEVICE static __device__ __forceinline__

// The entry point that the host finds by name. Its body calls one template instance. Asking for
// only one resident block stops ptxas from spilling to fit a second; 0 leaves the choice to it.
#define KERNEL(name, Args, max_threads, ...)                                                       \
    extern "C" __global__ void __launch_bounds__(max_threads, (max_threads) < 1024 ? 1 : 0)        \
        name(const __grid_constant__ Args args) {                                                  \
        __VA_ARGS__(args);                                                                         \
    }

// One entry point for each size of word: name_1 to name_16.
#define KERNEL_FOR_EACH_WORD(name, Args, function)                                                 \
    KERNEL(name##_1, Args, 1024, function<uint8_t>)                                                \
    KERNEL(name##_2, Args, 1024, function<uint16_t>)                                               \
    KERNEL(name##_4, Args, 1024, function<uint32_t>)                                               \
    KERNEL(name##_8, Args, 1024, function<uint64_t>)                                               \
    KERNEL(name##_16, Args, 1024, function<uint4>)

// What the 64-bit atomics and shuffles take.
using Word64 = unsigned long long;

constexpr unsigned WHOLE_WARP = 0xffffffff;

DEVICE int64_t thread_number() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE int64_t thread_count() { return (int64_t)gridDim.x * blockDim.x; }
DEVICE int lane_number() { return (int)(threadIdx.x % WARP); }

// A block takes `count` steps for each thread, side by side. A thread's lie a block's size apart.
DEVICE int64_t first_of_steps(int count) {
    return (int64_t)blockIdx.x * (int)(blockDim.x * count) + threadIdx.x;
}

DEVICE uint32_t divide_small(uint32_t number, const Divisor &by) {
    return (__umulhi(number, by.multiplier) + number) >> by.shift;
}

DEVICE int64_t divide(int64_t number, const Divisor &by) {
    return (number | by.value) <= INT32_MAX ? divide_small((uint32_t)number, by)
                                            : (int64_t)((uint64_t)number / (uint64_t)by.value);
}

DEVICE void advance_quickly(Offsets &at, const QuickAxis &axis, uint32_t steps) {
#pragma unroll
    for (int k = 0; k < LOOP_ARRAYS; k++)
        at.of[k] += (int64_t)axis.strides[k] * (int32_t)steps;
}

// The offsets of several steps, each below the loop's count. The rank is looked at only once.
template <int COUNT>
DEVICE void locate_all(const Nest &nest, const int64_t (&steps)[COUNT], Offsets (&at)[COUNT]) {
    uint32_t left[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
        at[k] = {};
        left[k] = (uint32_t)steps[k];
    }
    if (!nest.quick_rank) {
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            at[k] = locate(&nest.loop, steps[k]);
        return;
    }
    int d = 0;
#pragma unroll 1
    for (; d + 1 < nest.quick_rank; d++) {
        const QuickAxis &axis = nest.quick[d];
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            uint32_t outer = divide_small(left[k], axis.size);
            advance_quickly(at[k], axis, left[k] - outer * (uint32_t)axis.size.value);
            left[k] = outer;
        }
    }
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        advance_quickly(at[k], nest.quick[d], left[k]);
}

DEVICE Offsets locate_one(const Nest &nest, int64_t step) {
    Offsets at[1];
    locate_all(nest, {step}, at);
    return at[0];
}

// A thread's steps from `first` on. Those past the end repeat the last.
template <int COUNT>
DEVICE void locate_steps(const Nest &nest, int64_t first, Offsets (&at)[COUNT]) {
    int64_t steps[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        steps[k] = least(first + k * blockDim.x, nest.loop.count - 1);
    locate_all(nest, steps, at);
}

// Turns steps into the offsets of array IN.
template <int COUNT> DEVICE void steps_to_offsets(const Loop &loop, int64_t (&steps)[COUNT]) {
    if (loop.rank == 1) {
#pragma unroll
        for (int k = 0; k < COUNT; k++)
            steps[k] *= loop.axes[0].stride.of[IN];
        return;
    }
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        steps[k] = locate(&loop, greatest(steps[k], 0)).of[IN];
}

// The unsigned integer of a dtype's size.
template <int SIZE> struct Bits;
template <> struct Bits<1> { using Type = uint8_t; };
template <> struct Bits<2> { using Type = uint16_t; };
template <> struct Bits<4> { using Type = uint32_t; };
template <> struct Bits<8> { using Type = uint64_t; };

template <DType T>
constexpr int SIZE_OF = T <= UINT8                                     ? 1
                        : T <= UINT16 || T == FLOAT16 || T == BFLOAT16 ? 2
                        : T <= UINT32 || T == FLOAT32                  ? 4
                                                                       : 8;
template <DType T> using ItemOf = typename Bits<SIZE_OF<T>>::Type;

// Items that are loaded or stored together, 16 bytes an instruction.
template <typename Item, int COUNT>
struct alignas(sizeof(Item) * COUNT < 16 ? sizeof(Item) * COUNT : 16) Packet {
    Item items[COUNT];
};

template <typename T> DEVICE T load(const char *address) { return *(const T *)address; }
template <typename T> DEVICE void store(char *address, T value) { *(T *)address = value; }

DEVICE bool is_aligned(const void *address, int64_t bytes) {
    return ((uintptr_t)address & (uintptr_t)(bytes - 1)) == 0;
}

template <typename Word, int COUNT>
DEVICE void load_each(const char *const (&addresses)[COUNT], uint64_t (&bits)[COUNT]) {
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        bits[k] = load<Word>(addresses[k]);
}

// Numbers whose size is known only at run time, all on their way at once.
template <int COUNT>
DEVICE void load_all(int size, const char *const (&addresses)[COUNT], uint64_t (&bits)[COUNT]) {
    if (size == 8)
        load_each<uint64_t>(addresses, bits);
    else if (size == 4)
        load_each<uint32_t>(addresses, bits);
    else if (size == 2)
        load_each<uint16_t>(addresses, bits);
    else
        load_each<uint8_t>(addresses, bits);
}
