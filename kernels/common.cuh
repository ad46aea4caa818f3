// What every kernel file uses.
#pragma once

#include "core/loop.h"
#include "core/number.h"

#define DEVICE static __device__ __forceinline__

// The entry point that the host finds by name. Its body calls one template instance, in few enough
// registers for `resident` blocks to share a core.
#define RESIDENT_KERNEL(name, Args, max_threads, resident, ...)                                    \
    extern "C" __global__ void __launch_bounds__(max_threads, resident)                            \
        name(const __grid_constant__ Args args) {                                                  \
        __VA_ARGS__(args);                                                                         \
    }

// Asking for only one block stops ptxas from spilling to fit a second; 0 leaves the choice to it.
#define KERNEL(name, Args, max_threads, ...)                                                       \
    RESIDENT_KERNEL(name, Args, max_threads, (max_threads) < 1024 ? 1 : 0, __VA_ARGS__)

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

// Drops the first item and appends `last`. A loop that is not unrolled reaches every item this way,
// and they stay in registers.
template <typename Item, int COUNT> DEVICE void move_up(Item (&items)[COUNT], Item last = {}) {
#pragma unroll
    for (int k = 1; k < COUNT; k++)
        items[k - 1] = items[k];
    items[COUNT - 1] = last;
}
