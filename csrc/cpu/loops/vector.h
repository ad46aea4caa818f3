// What the typed loops share.
#pragma once

#include "core/number.h"

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__x86_64__) // a small header: the other takes a second to read
#include <emmintrin.h>
#endif

#ifdef __AVX512F__
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#ifdef __clang__
#define SHUFFLE(Lanes, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(Lanes, a, b, ...) __builtin_shuffle(a, b, (Lanes){__VA_ARGS__})
#endif

// For a loop in which no step reads what another writes.
#ifdef __clang__
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

typedef float ANY_ADDRESS StoredFloat;
typedef double ANY_ADDRESS StoredDouble;

// In the body of a short loop that vectors would only slow down.
#define STAY_SCALAR __asm__("")

// Keeps gcc from taking a pointer apart into a base and an offset, which it adds at every use.
#define OPAQUE_POINTER(pointer) __asm__("" : "+r"(pointer))

// Calls function(size, ...) with a size of 1, 2, 4 or 8 as a constant.
#define WITH_SIZE(size, function, ...)                                                             \
    ((size) == 4   ? function(4, __VA_ARGS__)                                                      \
     : (size) == 8 ? function(8, __VA_ARGS__)                                                      \
     : (size) == 2 ? function(2, __VA_ARGS__)                                                      \
                   : function(1, __VA_ARGS__))

// Calls function(word, width, ...), where `word` is a constant that copy_item accepts. The common
// widths are constants too.
#define WITH_WORD(width, function, ...)                                                            \
    ((width) > 64    ? function(64, width, __VA_ARGS__)                                            \
     : (width) == 64 ? function(64, 64, __VA_ARGS__)                                               \
     : (width) >= 32 ? function(32, width, __VA_ARGS__)                                            \
     : (width) > 16  ? function(16, width, __VA_ARGS__)                                            \
     : (width) == 16 ? function(16, 16, __VA_ARGS__)                                               \
     : (width) > 8   ? function(8, width, __VA_ARGS__)                                             \
     : (width) == 8  ? function(8, 8, __VA_ARGS__)                                                 \
     : (width) > 4   ? function(4, width, __VA_ARGS__)                                             \
     : (width) == 4  ? function(4, 4, __VA_ARGS__)                                                 \
     : (width) >= 2  ? function(2, width, __VA_ARGS__)                                             \
                     : function(1, 1, __VA_ARGS__))

// Copies `width` bytes in words, the last overlapping the one before. `word` is at most `width`,
// and more than half of it unless it is a cache line.
INLINE void copy_item(int64_t word, int64_t width, char *to, const char *from) {
    // The C library aligns its stores, which is worth a call.
    enum { LONG_ITEM = VECTOR_BYTES == 64 ? 2048 : 512 };
    if (word == CACHE_LINE && width >= LONG_ITEM) {
        memcpy(to, from, (size_t)width);
        return;
    }
    if (word == CACHE_LINE) {
        int64_t at = 0;
        for (; at + word <= width; at += word)
            memcpy(to + at, from + at, CACHE_LINE);
        // A narrower store is less likely to straddle two cache lines.
        if (width - at > 32)
            memcpy(to + width - 64, from + width - 64, 64);
        else if (width - at > 16)
            memcpy(to + width - 32, from + width - 32, 32);
        else if (width - at > 0)
            memcpy(to + width - 16, from + width - 16, 16);
        return;
    }
    if (width != word)
        memcpy(to, from, (size_t)word);
    memcpy(to + width - word, from + width - word, (size_t)word);
}

// One instruction on scalar floats. Its intrinsic would first clear the rest of their registers.
#ifdef __AVX__
#define SCALAR_STEP(instruction, a, b) __asm__("v" instruction " %1, %0, %0" : "+x"(a) : "x"(b))
#elif defined(__x86_64__)
#define SCALAR_STEP(instruction, a, b) __asm__(instruction " %1, %0" : "+x"(a) : "x"(b))
#endif

// a > b ? a : b, or a < b ? a : b. Left to themselves, compilers pass the two through integer
// registers, or branch.
INLINE double extreme_double(bool greater, double a, double b) {
#ifdef SCALAR_STEP
    if (greater)
        SCALAR_STEP("maxsd", a, b);
    else
        SCALAR_STEP("minsd", a, b);
    return a;
#else
    return (greater ? a > b : a < b) ? a : b;
#endif
}

INLINE float extreme_float(bool greater, float a, float b) {
#ifdef SCALAR_STEP
    if (greater)
        SCALAR_STEP("maxss", a, b);
    else
        SCALAR_STEP("minss", a, b);
    return a;
#else
    return (greater ? a > b : a < b) ? a : b;
#endif
}

// The bits of an element, xor `flip`. A float stays in a vector register meanwhile.
INLINE uint64_t load_flipped(DType dtype, const char *items, int64_t i, uint64_t flip) {
#ifdef SCALAR_STEP
    if (dtype == FLOAT32) {
        float x = ((const StoredFloat *)items)[i];
        SCALAR_STEP("xorps", x, as_float((uint32_t)flip));
        return float_bits(x);
    }
    if (dtype == FLOAT64) {
        double x = ((const StoredDouble *)items)[i];
        SCALAR_STEP("xorpd", x, as_double(flip));
        return double_bits(x);
    }
#endif
    return load_bits(dtype_size(dtype), items, i) ^ flip;
}

INLINE void store_extreme(bool greater, DType dtype, char *out, uint64_t a, uint64_t b) {
    if (dtype == FLOAT32)
        *(StoredFloat *)out = extreme_float(greater, to_float(dtype, a), to_float(dtype, b));
    else
        *(StoredDouble *)out = extreme_double(greater, as_double(a), as_double(b));
}

// Volatile, so that the index that is checked is the one that is used.
INLINE uint64_t load_once(int64_t index_size, const char *indices, int64_t i) {
    return index_size == 8   ? ((const volatile Stored64 *)indices)[i]
           : index_size == 4 ? ((const volatile Stored32 *)indices)[i]
           : index_size == 2 ? ((const volatile Stored16 *)indices)[i]
                             : ((const volatile Stored8 *)indices)[i];
}

// For a constant count.
INLINE bool are_all_equal(const int64_t *numbers, int count) {
    enum { FEW = 4 };
    // Enough of a sample that even two numbers in random order seldom pass.
    int64_t sample = 0;
    UNROLLED
    for (int k = count - 1; k > 0; k -= count > FEW ? 3 : 1)
        sample |= numbers[k] ^ numbers[0];
    if (sample || count <= FEW)
        return !sample;
    int64_t differences = 0;
    for (int k = 0; k < count; k++)
        differences |= numbers[k] ^ numbers[0];
    return !differences;
}

// Prefetching cannot fault, so the address need not be inside any array.
INLINE void prefetch(const void *base, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset), 0, 3);
}

// Into the second-level cache, which can wait for more lines at once than the first.
INLINE void prefetch_far(const void *base, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset), 0, 2);
}

// How far ahead a loop that runs through memory prefetches. The hardware alone leaves a tenth or
// more of the bandwidth unused.
enum { STREAM_AHEAD = 8192 };

INLINE void prefetch_stream(const void *base, int64_t offset, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        prefetch(base, offset + at);
}

INLINE void prefetch_bytes(const void *base, int64_t offset, int64_t bytes) {
    for (int64_t at = 0; at < bytes - 1; at += CACHE_LINE)
        prefetch_far(base, offset + at);
    prefetch_far(base, offset + bytes - 1);
}

// The hardware follows a long row by itself.
INLINE void prefetch_row(const void *base, int64_t offset, int64_t bytes) {
    prefetch_bytes(base, offset, least(bytes, 1024));
}

// Makes what this thread has written around the cache visible to the others. It waits for memory.
INLINE void finish_streaming(void) {
#ifdef __x86_64__
    _mm_sfence();
#endif
}
