// The part of CUDA C that kernels may use, as host C++. Included ahead of every kernel source.
#pragma once

#include <math.h>
#include <string.h>

#include "abi.h"

// NOLINTBEGIN: these names and signatures are CUDA's.

// The build looks for these two in the preprocessed source.
#ifndef EMULATOR_FIND_KERNELS
#define __global__
#define __launch_bounds__(...)
#endif

#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one at a time, so one copy serves all. `used` stops the optimiser from assuming zeros.
#define __shared__ static __attribute__((used))

// Constant for as long as a thread lives. Saying so spares their reads the access checks.
extern "C" const uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = emulator::WARP_SIZE;

struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

#define EMULATOR_UNCHECKED __attribute__((no_sanitize("thread"), noinline))

namespace emulator {

template <class Arguments>
EMULATOR_UNCHECKED void call_kernel(Kernel::Function function, const void *arguments) {
    reinterpret_cast<void (*)(Arguments)>(function)(*static_cast<const Arguments *>(arguments));
}

template <class Arguments>
Kernel describe(const char *name, void (*function)(Arguments), unsigned max_threads = 1024,
                unsigned /* min_blocks */ = 1) {
    static_assert(sizeof(Arguments) <= 4096, "kernel arguments are limited to 4 KB");
    return {name, reinterpret_cast<Kernel::Function>(function), call_kernel<Arguments>,
            sizeof(Arguments), max_threads};
}

template <class To, class From> __forceinline__ To reinterpret_bits(From from) {
    return __builtin_bit_cast(To, from);
}

template <class T> __forceinline__ uint64_t to_word(T value) {
    if constexpr (sizeof(T) == 4)
        return reinterpret_bits<uint32_t>(value);
    else
        return reinterpret_bits<uint64_t>(value);
}

// The unary plus promotes narrow integers, as CUDA's overloads do.
template <class T>
__forceinline__ auto shuffle(const char *site, WarpOperation operation, unsigned mask, T value,
                             int operand, int width = WARP_SIZE) {
    using Promoted = decltype(+value);
    uint64_t word = warp_collective(operation, mask, to_word(+value), operand, width, site);
    if constexpr (sizeof(Promoted) == 4)
        return reinterpret_bits<Promoted>(static_cast<uint32_t>(word));
    else
        return reinterpret_bits<Promoted>(word);
}

__forceinline__ void sync_warp(const char *site, unsigned mask = ~0u) {
    warp_collective(WarpOperation::sync, mask, 0, 0, WARP_SIZE, site);
}

__forceinline__ unsigned ballot(const char *site, unsigned mask, int predicate) {
    return warp_collective(WarpOperation::ballot, mask, predicate != 0, 0, WARP_SIZE, site);
}

__forceinline__ int all(const char *site, unsigned mask, int predicate) {
    return ballot(site, mask, !predicate) == 0;
}

template <class T> __forceinline__ unsigned match_any(const char *site, unsigned mask, T value) {
    return warp_collective(WarpOperation::match, mask, to_word(+value), 0, WARP_SIZE, site);
}

// A checked store may hand over to another thread, so the update itself goes unchecked.
template <class T, class Update> EMULATOR_UNCHECKED T atomically(T *address, Update update) {
    check_write(address, sizeof(T));
    T old = *address;
    *address = update(old);
    return old;
}

// The compiler instruments a copy of one word as a load and a store, and other copies not at all.
__forceinline__ void *checked_memcpy(void *to, const void *from, size_t bytes) {
    if (!__builtin_constant_p(bytes) || (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8)) {
        check_read(from, bytes);
        check_write(to, bytes);
    }
    return __builtin_memcpy(to, from, bytes);
}

__forceinline__ void *checked_memset(void *to, int byte, size_t bytes) {
    check_write(to, bytes);
    return __builtin_memset(to, byte, bytes);
}

} // namespace emulator

#define memcpy emulator::checked_memcpy
#define memset emulator::checked_memset

#define EMULATOR_QUOTE(text) #text
#define EMULATOR_SITE_AT(line) __FILE__ ":" EMULATOR_QUOTE(line)
#define EMULATOR_SITE EMULATOR_SITE_AT(__LINE__)
#define EMULATOR_SHUFFLE(operation, ...)                                                           \
    emulator::shuffle(EMULATOR_SITE, emulator::WarpOperation::operation, __VA_ARGS__)

#define __syncthreads() emulator::block_barrier(EMULATOR_SITE)
#define __syncwarp(...) emulator::sync_warp(EMULATOR_SITE __VA_OPT__(, ) __VA_ARGS__)
#define __shfl_sync(...) EMULATOR_SHUFFLE(index, __VA_ARGS__)
#define __shfl_up_sync(...) EMULATOR_SHUFFLE(up, __VA_ARGS__)
#define __shfl_down_sync(...) EMULATOR_SHUFFLE(down, __VA_ARGS__)
#define __shfl_xor_sync(...) EMULATOR_SHUFFLE(butterfly, __VA_ARGS__)
#define __ballot_sync(...) emulator::ballot(EMULATOR_SITE, __VA_ARGS__)
#define __any_sync(...) int(emulator::ballot(EMULATOR_SITE, __VA_ARGS__) != 0)
#define __all_sync(...) emulator::all(EMULATOR_SITE, __VA_ARGS__)
#define __match_any_sync(...) emulator::match_any(EMULATOR_SITE, __VA_ARGS__)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return static_cast<__uint128_t>(a) * b >> 64;
}

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

template <class T> __forceinline__ T __ldg(const T *address) { return *address; }
inline void __threadfence() { asm volatile("" ::: "memory"); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline long long clock64() { return emulator::advance_clock(); }
inline void __nanosleep(unsigned) { emulator::advance_clock(); }

template <class A, class B> __forceinline__ auto min(A a, B b) {
    decltype(a + b) x = a, y = b;
    return y < x || x != x ? y : x;
}
template <class A, class B> __forceinline__ auto max(A a, B b) {
    decltype(a + b) x = a, y = b;
    return y > x || x != x ? y : x;
}

#define EMULATOR_ATOMIC(name, T, result)                                                           \
    inline T name(T *address, T value) {                                                           \
        return emulator::atomically(address, [=]([[maybe_unused]] T old) { return result; });      \
    }
#define EMULATOR_INTEGER_ATOMIC(name, result)                                                      \
    EMULATOR_ATOMIC(name, int, result)                                                             \
    EMULATOR_ATOMIC(name, unsigned, result)                                                        \
    EMULATOR_ATOMIC(name, unsigned long long, result)
#define EMULATOR_ATOMIC_CAS(T)                                                                     \
    inline T atomicCAS(T *address, T expected, T value) {                                          \
        return emulator::atomically(address,                                                       \
                                    [=](T old) { return old == expected ? value : old; });         \
    }

EMULATOR_INTEGER_ATOMIC(atomicAdd, (old + value))
EMULATOR_INTEGER_ATOMIC(atomicMin, min(old, value))
EMULATOR_INTEGER_ATOMIC(atomicMax, max(old, value))
EMULATOR_INTEGER_ATOMIC(atomicAnd, (old & value))
EMULATOR_INTEGER_ATOMIC(atomicOr, (old | value))
EMULATOR_INTEGER_ATOMIC(atomicXor, (old ^ value))
EMULATOR_INTEGER_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicAdd, float, (old + value))
EMULATOR_ATOMIC(atomicAdd, double, (old + value))
EMULATOR_ATOMIC(atomicMin, long long, min(old, value))
EMULATOR_ATOMIC(atomicMax, long long, max(old, value))
EMULATOR_ATOMIC_CAS(int)
EMULATOR_ATOMIC_CAS(unsigned)
EMULATOR_ATOMIC_CAS(unsigned long long)

// NOLINTEND
