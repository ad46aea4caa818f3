// Exact sums along contiguous lines of integers, without widening each of them to 64 bits.
#pragma once

#include "cpu/loops/chunk.h"

#ifdef __AVX2__
typedef uint16_t Unsigned16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Unsigned32 __attribute__((vector_size(VECTOR_BYTES)));

// No 32-bit lane overflows within so many bytes.
enum { INTEGER_RUN_BYTES = 256 * 1024 };

INLINE int64_t sum_of_wide_lanes(Chunk64 lanes) {
    UNROLLED
    for (int half = VECTOR_BYTES / 2; half >= 8; half /= 2)
        lanes += (Chunk64)lanes_down((Chunk)lanes, half);
    return lanes[0];
}

// Neighbouring lanes, added as 64-bit numbers.
INLINE Chunk64 pair_sums(Chunk32 lanes) {
    return ((Chunk64)lanes << 32 >> 32) + ((Chunk64)lanes >> 32);
}

INLINE Chunk32 pair_products(Chunk a, Chunk b) { return (Chunk32)INTRINSIC(madd_epi16, i, a, b); }

// Adds to every number, the zeros past a line's end too, what gives it the sign that the
// instructions want: bytes unsigned, and 16-bit numbers signed.
INLINE int64_t bias_of(DType dtype) { return dtype == INT8 ? 128 : dtype == UINT16 ? -32768 : 0; }

INLINE Chunk load_biased(DType dtype, const char *in, int64_t bytes) {
    Chunk numbers = load_chunk(dtype_size(dtype), in, bytes);
    if (dtype == BOOL)
        return INTRINSIC(min_epu8, i, numbers, chunk_of(1, 1));
    return numbers ^ chunk_of(dtype_size(dtype), (uint64_t)bias_of(dtype));
}

// 32-bit numbers keep a sum that wraps and one of their high halves, which together are exact.
typedef struct {
    Chunk64 wide;
    Chunk32 words, highs;
} IntegerSums;

INLINE IntegerSums add_integers(DType dtype, IntegerSums s, Chunk numbers) {
    if (dtype_size(dtype) == 8) {
        s.wide += (Chunk64)numbers;
    } else if (dtype_size(dtype) == 1) {
        s.wide += (Chunk64)INTRINSIC(sad_epu8, i, numbers, chunk_of(1, 0));
    } else if (dtype_size(dtype) == 2) {
        s.words += pair_products(numbers, chunk_of(2, 1));
    } else {
        s.words += (Chunk32)numbers;
        s.highs += dtype == INT32 ? (Chunk32)numbers >> 16 : (Chunk32)((Unsigned32)numbers >> 16);
    }
    return s;
}

INLINE int64_t sum_integer_run(DType dtype, const char *line, int64_t bytes) {
    const int64_t size = dtype_size(dtype);
    IntegerSums s[2] = {0};
    int64_t at = 0;
    for (; at + INT64_C(2) * VECTOR_BYTES <= bytes; at += INT64_C(2) * VECTOR_BYTES) {
        prefetch_stream(line, at + STREAM_AHEAD, INT64_C(2) * VECTOR_BYTES);
        s[0] = add_integers(dtype, s[0], load_biased(dtype, line + at, VECTOR_BYTES));
        s[1] =
            add_integers(dtype, s[1], load_biased(dtype, line + at + VECTOR_BYTES, VECTOR_BYTES));
    }
    for (; at < bytes; at += VECTOR_BYTES)
        s[0] = add_integers(dtype, s[0], load_biased(dtype, line + at, bytes - at));
    Chunk32 highs = s[0].highs + s[1].highs;
    Chunk32 lows = s[0].words + s[1].words - (highs << 16);
    return sum_of_wide_lanes(s[0].wide + s[1].wide + pair_sums(lows) + (pair_sums(highs) << 16)) -
           bias_of(dtype) * (at / size);
}

INLINE int64_t sum_integers(DType dtype, const char *line, int64_t length) {
    const int64_t bytes = length * dtype_size(dtype);
    int64_t total = 0;
    for (int64_t at = 0; at < bytes; at += INTEGER_RUN_BYTES)
        total += sum_integer_run(dtype, line + at, least(bytes - at, INTEGER_RUN_BYTES));
    return total;
}

// Of up to half as many bytes as a run has.
INLINE int64_t sum_byte_squares(DType dtype, const char *line, int64_t bytes) {
    Chunk32 squares = {0};
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        Chunk numbers = load_chunk(1, line + at, bytes - at);
        Chunk even =
            dtype == INT8 ? (Chunk)((Chunk16)numbers << 8 >> 8) : numbers & chunk_of(2, 0xff);
        Chunk odd =
            dtype == INT8 ? (Chunk)((Chunk16)numbers >> 8) : (Chunk)((Unsigned16)numbers >> 8);
        squares += pair_products(even, even) + pair_products(odd, odd);
    }
    return sum_of_wide_lanes(pair_sums(squares));
}
#endif
