// One vector register of the instruction set, holding lanes of any dtype. For loops that compilers
// do not vectorise well by themselves. A comparison gives all ones in the lanes where it holds.
#pragma once

#include "cpu/loops/vector.h"

typedef int8_t Chunk __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t Chunk16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t Chunk32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t Chunk64 __attribute__((vector_size(VECTOR_BYTES)));
typedef float FloatChunk __attribute__((vector_size(VECTOR_BYTES)));
typedef double DoubleChunk __attribute__((vector_size(VECTOR_BYTES)));

// How many 64-bit numbers a chunk holds.
enum { WIDE_LANES = VECTOR_BYTES / 8 };

// The intrinsic of that name for a whole chunk, on chunks taken as `kind`: i, d or nothing.
#ifdef __AVX512F__
#define INTRINSIC(name, kind, a, b) ((Chunk)_mm512_##name((__m512##kind)(a), (__m512##kind)(b)))
#elif defined(__AVX2__)
#define INTRINSIC(name, kind, a, b) ((Chunk)_mm256_##name((__m256##kind)(a), (__m256##kind)(b)))
#endif

// Before an AVX-512 mask is widened. Else gcc 12 may spill it narrow and reload it wide.
#define SETTLE_MASK(mask) __asm__("" : "+r"(mask))

INLINE Chunk chunk_of(int64_t size, uint64_t bits) {
    return size == 1   ? (Chunk){0} + (int8_t)bits
           : size == 2 ? (Chunk)((Chunk16){0} + (int16_t)bits)
           : size == 4 ? (Chunk)((Chunk32){0} + (int32_t)bits)
                       : (Chunk)((Chunk64){0} + (int64_t)bits);
}

INLINE Chunk select_lanes(Chunk mask, Chunk chosen, Chunk other) {
#if VECTOR_BYTES == 32
    return (Chunk)_mm256_blendv_epi8((__m256i)other, (__m256i)chosen, (__m256i)mask);
#else
    return (mask & chosen) | (~mask & other);
#endif
}

// The same for lanes of 4 or 8 bytes. A byte's blend would cost gcc one more comparison.
INLINE Chunk select_wide_lanes(DType dtype, Chunk mask, Chunk chosen, Chunk other) {
#if VECTOR_BYTES == 32
    return dtype_size(dtype) == 8
               ? (Chunk)_mm256_blendv_pd((__m256d)other, (__m256d)chosen, (__m256d)mask)
               : (Chunk)_mm256_blendv_ps((__m256)other, (__m256)chosen, (__m256)mask);
#else
    return select_lanes(mask, chosen, other);
#endif
}

// a * b + c, rounded once where the instruction set can and else twice. For exact products, and
// for estimates.
INLINE DoubleChunk multiply_add(DoubleChunk a, DoubleChunk b, DoubleChunk c) {
#ifdef __AVX512F__
    return _mm512_fmadd_pd(a, b, c);
#elif defined(__FMA__)
    return _mm256_fmadd_pd(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE FloatChunk multiply_add_floats(FloatChunk a, FloatChunk b, FloatChunk c) {
#ifdef __AVX512F__
    return _mm512_fmadd_ps(a, b, c);
#elif defined(__FMA__)
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}

// Integers are compared as signed.
INLINE Chunk lanes_above(DType dtype, Chunk a, Chunk b) {
    int size = dtype_size(dtype);
    return dtype == FLOAT32   ? (Chunk)((FloatChunk)a > (FloatChunk)b)
           : dtype == FLOAT64 ? (Chunk)((DoubleChunk)a > (DoubleChunk)b)
           : size == 1        ? a > b
           : size == 2        ? (Chunk)((Chunk16)a > (Chunk16)b)
           : size == 4        ? (Chunk)((Chunk32)a > (Chunk32)b)
                              : (Chunk)((Chunk64)a > (Chunk64)b);
}

INLINE Chunk nan_lanes(DType dtype, Chunk a) {
    Chunk same = a;
    return dtype == FLOAT32   ? (Chunk)((FloatChunk)a != (FloatChunk)same)
           : dtype == FLOAT64 ? (Chunk)((DoubleChunk)a != (DoubleChunk)same)
                              : (Chunk){0};
}

// Where either float is NaN.
INLINE Chunk unordered_lanes(DType dtype, Chunk a, Chunk b) {
#ifdef __AVX512F__
    if (dtype == FLOAT32)
        return (Chunk)_mm512_movm_epi32(_mm512_cmpunord_ps_mask((__m512)a, (__m512)b));
    return (Chunk)_mm512_movm_epi64(_mm512_cmpunord_pd_mask((__m512d)a, (__m512d)b));
#elif defined(__AVX2__)
    return dtype == FLOAT32 ? (Chunk)_mm256_cmp_ps((__m256)a, (__m256)b, _CMP_UNORD_Q)
                            : (Chunk)_mm256_cmp_pd((__m256d)a, (__m256d)b, _CMP_UNORD_Q);
#else
    return nan_lanes(dtype, a) | nan_lanes(dtype, b);
#endif
}

INLINE Chunk canonical_lanes(DType dtype, Chunk a) {
    Chunk nan = chunk_of(dtype_size(dtype), from_double(dtype, NAN));
#ifdef __AVX512F__
    if (dtype == FLOAT32)
        return (Chunk)_mm512_mask_mov_ps((__m512)a, _mm512_cmpunord_ps_mask((__m512)a, (__m512)a),
                                         (__m512)nan);
    return (Chunk)_mm512_mask_mov_pd((__m512d)a, _mm512_cmpunord_pd_mask((__m512d)a, (__m512d)a),
                                     (__m512d)nan);
#else
    return select_wide_lanes(dtype, nan_lanes(dtype, a), nan, a);
#endif
}

// a > b ? a : b, which is b wherever either is NaN.
INLINE Chunk greater_lanes(DType dtype, Chunk a, Chunk b) {
#ifdef __AVX2__
    if (is_float(dtype))
        return dtype == FLOAT32 ? INTRINSIC(max_ps, , a, b) : INTRINSIC(max_pd, d, a, b);
    if (dtype_size(dtype) <= 4)
        return dtype_size(dtype) == 1   ? INTRINSIC(max_epi8, i, a, b)
               : dtype_size(dtype) == 2 ? INTRINSIC(max_epi16, i, a, b)
                                        : INTRINSIC(max_epi32, i, a, b);
#endif
#ifdef __AVX512F__
    return INTRINSIC(max_epi64, i, a, b);
#else
    return select_wide_lanes(dtype, lanes_above(dtype, a, b), a, b);
#endif
}

// Brings lane k + bytes / size to lane k, for the lanes that a tree of joins goes on to use.
INLINE Chunk lanes_down(Chunk chunk, int bytes) {
    typedef uint64_t Unsigned __attribute__((vector_size(VECTOR_BYTES)));
    if (bytes < 8)
        return (Chunk)((Unsigned)chunk >> 8 * bytes);
    Chunk64 words = (Chunk64)chunk;
    Chunk64 moved;
    UNROLLED
    for (int k = 0; k < VECTOR_BYTES / 8; k++)
        moved[k] = words[k ^ bytes / 8];
    return (Chunk)moved;
}

// The first `bytes` bytes all ones, and the rest zero.
INLINE Chunk leading_bytes(int64_t bytes) {
    Chunk numbers;
    for (int k = 0; k < VECTOR_BYTES; k++)
        numbers[k] = (int8_t)k;
    return numbers < (int8_t)bytes;
}

// Bit k is set if byte k of a comparison's result is.
INLINE uint64_t set_bytes(Chunk mask) {
#ifdef __AVX512F__
    return _mm512_movepi8_mask((__m512i)mask);
#elif defined(__AVX2__)
    return (uint32_t)_mm256_movemask_epi8((__m256i)mask);
#elif defined(__x86_64__)
    return (uint32_t)_mm_movemask_epi8((__m128i)mask);
#else
    // The product collects one bit of each byte in its top byte.
    const uint64_t ones = UINT64_C(0x0101010101010101);
    const uint64_t spread = UINT64_C(0x0102040810204080);
    Chunk64 words = (Chunk64)mask;
    return (words[0] & ones) * spread >> 56 | (words[1] & ones) * spread >> 56 << 8;
#endif
}

// Bit k is set if lane k of the two is equal.
INLINE uint64_t equal_bits(DType dtype, Chunk a, Chunk b) {
    const int size = dtype_size(dtype);
#ifdef __AVX512F__
    if (size == 8) {
        uint8_t bits = dtype == FLOAT64 ? _mm512_cmpeq_pd_mask((__m512d)a, (__m512d)b)
                                        : _mm512_cmpeq_epi64_mask((__m512i)a, (__m512i)b);
        SETTLE_MASK(bits);
        return bits;
    }
    if (size == 4) {
        uint16_t bits = dtype == FLOAT32 ? _mm512_cmpeq_ps_mask((__m512)a, (__m512)b)
                                         : _mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b);
        SETTLE_MASK(bits);
        return bits;
    }
    if (size == 2) {
        uint32_t bits = _mm512_cmpeq_epi16_mask((__m512i)a, (__m512i)b);
        SETTLE_MASK(bits);
        return bits;
    }
    return _mm512_cmpeq_epi8_mask((__m512i)a, (__m512i)b);
#else
    Chunk equal = dtype == FLOAT32   ? (Chunk)((FloatChunk)a == (FloatChunk)b)
                  : dtype == FLOAT64 ? (Chunk)((DoubleChunk)a == (DoubleChunk)b)
                  : size == 1        ? a == b
                  : size == 2        ? (Chunk)((Chunk16)a == (Chunk16)b)
                  : size == 4        ? (Chunk)((Chunk32)a == (Chunk32)b)
                                     : (Chunk)((Chunk64)a == (Chunk64)b);
#ifdef __AVX2__
    return size == 8   ? (uint32_t)_mm256_movemask_pd((__m256d)equal)
           : size == 4 ? (uint32_t)_mm256_movemask_ps((__m256)equal)
           : size == 2 ? (uint32_t)_mm_movemask_epi8(
                             _mm_packs_epi16(_mm256_castsi256_si128((__m256i)equal),
                                             _mm256_extracti128_si256((__m256i)equal, 1)))
                       : set_bytes(equal);
#else
    uint64_t bytes = set_bytes(equal);
    uint64_t bits = 0;
    for (int k = 0; size > 1 && k < VECTOR_BYTES / size; k++)
        bits |= (bytes >> k * size & 1) << k;
    return size > 1 ? bits : bytes;
#endif
#endif
}

// The bytes after the last whole word, as a number.
INLINE uint64_t load_odd_bytes(const char *in, int64_t bytes) {
    uint64_t tail = bytes & 1 ? load_bits(1, in, bytes - 1) : 0;
    return bytes & 2 ? tail << 16 | load_bits(2, in + (bytes & -4), 0) : tail;
}

// These two move the first `bytes` of a chunk, a multiple of `size`. The rest loads as zeros.
INLINE Chunk load_chunk(int64_t size, const char *in, int64_t bytes) {
    Chunk chunk = {0};
    if (bytes >= VECTOR_BYTES) {
        memcpy(&chunk, in, VECTOR_BYTES);
        return chunk;
    }
#ifdef __AVX512F__
    if (__builtin_constant_p(bytes) && bytes == VECTOR_BYTES / 2)
        return (Chunk)_mm512_zextsi256_si512(_mm256_loadu_si256((const __m256i *)in));
    return (Chunk)_mm512_maskz_loadu_epi8((UINT64_C(1) << bytes) - 1, in);
#elif defined(__AVX2__)
    if (__builtin_constant_p(bytes) && bytes == VECTOR_BYTES / 2)
        return (Chunk)_mm256_zextsi128_si256(_mm_loadu_si128((const __m128i *)in));
    // Masks reach whole words only.
    Chunk words = leading_bytes(bytes & -4);
    chunk = (Chunk)_mm256_maskload_epi32((const int *)in, (__m256i)words);
    if (size >= 4 || bytes % 4 == 0)
        return chunk;
    uint64_t tail = load_odd_bytes(in, bytes);
    return chunk | (chunk_of(4, tail) & leading_bytes(bytes) & ~words);
#else
    // In registers, since a wide load cannot be served from narrower stores.
    uint64_t tail = load_odd_bytes(in, bytes);
    tail = bytes & 4 ? tail << 32 | load_bits(4, in + (bytes & -8), 0) : tail;
    return (Chunk)(bytes & 8 ? (Chunk64){(int64_t)load_bits(8, in, 0), (int64_t)tail}
                             : (Chunk64){(int64_t)tail, 0});
#endif
}

INLINE void store_chunk(int64_t size, char *out, int64_t bytes, Chunk chunk) {
    if (bytes >= VECTOR_BYTES) {
        memcpy(out, &chunk, VECTOR_BYTES);
        return;
    }
#ifdef __AVX512F__
    if (__builtin_constant_p(bytes) && bytes == VECTOR_BYTES / 2)
        _mm256_storeu_si256((__m256i *)out, _mm512_castsi512_si256((__m512i)chunk));
    else
        _mm512_mask_storeu_epi8(out, (UINT64_C(1) << bytes) - 1, (__m512i)chunk);
#else
#ifdef __AVX2__
    if (__builtin_constant_p(bytes) && bytes == VECTOR_BYTES / 2) {
        _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128((__m256i)chunk));
        return;
    }
    if (size >= 4) {
        _mm256_maskstore_epi32((int *)out, (__m256i)leading_bytes(bytes), (__m256i)chunk);
        return;
    }
#endif
    Chunk part = chunk;
    memcpy(out, &part, (size_t)bytes);
#endif
}

// Writes an aligned chunk around the cache. Follow a series with finish_streaming.
INLINE void stream_chunk(char *out, Chunk chunk) {
#ifdef __AVX512F__
    _mm512_stream_si512((__m512i *)out, (__m512i)chunk);
#elif defined(__AVX2__)
    _mm256_stream_si256((__m256i *)out, (__m256i)chunk);
#else
    store_chunk(1, out, VECTOR_BYTES, chunk);
#endif
}
