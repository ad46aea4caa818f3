// What every file needs. All of core/ is written in the subset of C that nvcc also compiles.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Forced, so that a constant dtype or operator selects its case at compile time.
#ifdef __CUDACC__
#define INLINE static __host__ __device__ __forceinline__
#elif defined(__SANITIZE_ADDRESS__) // a checked copy for every case takes minutes to compile
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

// For a short loop of constant length, whose arrays must end up in registers.
#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

// On the path of most small calls. The linker keeps these together, so that a call after a pause
// finds few pages cold.
#define HOT __attribute__((hot))
// Likewise for the variables that they read.
#ifdef __ELF__
#define HOT_DATA __attribute__((section(".hot_data")))
#else
#define HOT_DATA
#endif

#define PASTE_TOKENS(a, b) a##b
#define PASTE(a, b) PASTE_TOKENS(a, b)
#define LENGTH_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)

enum { CACHE_LINE = 64, WARP = 32 };

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t clamp(int64_t x, int64_t low, int64_t high) { return greatest(low, least(x, high)); }
INLINE int64_t magnitude(int64_t x) { return x < 0 ? -x : x; }
INLINE int64_t ceil_div(int64_t a, int64_t b) {
#ifndef __CUDACC__
    // Small calls plan with little else, and a division takes as long as twenty instructions.
    if (!__builtin_constant_p(b) && (b == 1 || (a > 0 && a <= b)))
        return b == 1 ? a : 1;
#endif
    return (a + b - 1) / b;
}
INLINE int64_t round_up(int64_t a, int64_t unit) { return ceil_div(a, unit) * unit; }
INLINE bool is_power_of_two(int64_t x) { return (x & (x - 1)) == 0; }

INLINE int64_t floor_power_of_two(int64_t x) {
    int64_t power = 1;
    while (power <= x / 2)
        power *= 2;
    return power;
}

// Where share `part` begins when `total` items are dealt evenly into `parts` runs.
INLINE int64_t share_start(int64_t total, int64_t parts, int64_t part) {
    return total / parts * part + least(part, total % parts);
}
