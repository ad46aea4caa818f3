// The operators on whole chunks.
#pragma once

#include "core/operator.h"
#include "cpu/loops/halves.h"

#ifdef __AVX512F__
// One instruction puts -0 below +0, as `combine` does, but lets a number win against NaN.
INLINE Chunk extreme_floats(Operator op, DType dtype, Chunk a, Chunk b) {
    enum { LESSER = 4, GREATER = 5 };
    const Chunk nan = chunk_of(dtype_size(dtype), from_double(dtype, NAN));
    if (dtype == FLOAT32) {
        __mmask16 numbers = _mm512_cmpord_ps_mask((__m512)a, (__m512)b);
        return (
            Chunk)(op == OP_MIN
                       ? _mm512_mask_range_ps((__m512)nan, numbers, (__m512)a, (__m512)b, LESSER)
                       : _mm512_mask_range_ps((__m512)nan, numbers, (__m512)a, (__m512)b, GREATER));
    }
    __mmask8 numbers = _mm512_cmpord_pd_mask((__m512d)a, (__m512d)b);
    return (
        Chunk)(op == OP_MIN
                   ? _mm512_mask_range_pd((__m512d)nan, numbers, (__m512d)a, (__m512d)b, LESSER)
                   : _mm512_mask_range_pd((__m512d)nan, numbers, (__m512d)a, (__m512d)b, GREATER));
}
#elif defined(__AVX2__)
// Of two zeros the instruction gives the second, so both orders together settle the sign.
INLINE Chunk extreme_floats(Operator op, DType dtype, Chunk a, Chunk b) {
    const Chunk nan = chunk_of(dtype_size(dtype), from_double(dtype, NAN));
    Chunk extreme = op == OP_MAX       ? greater_lanes(dtype, a, b) & greater_lanes(dtype, b, a)
                    : dtype == FLOAT32 ? INTRINSIC(min_ps, , a, b) | INTRINSIC(min_ps, , b, a)
                                       : INTRINSIC(min_pd, d, a, b) | INTRINSIC(min_pd, d, b, a);
    return select_wide_lanes(dtype, unordered_lanes(dtype, a, b), nan, extreme);
}
#endif

#ifdef __F16C__
// A sum or a product.
INLINE Chunk combine_halves(Operator op, Chunk a, Chunk b) {
    Chunk halves[2];
    for (int64_t k = 0; k < 2; k++) {
        FloatChunk x = load_halves(&a, k * FLOAT_LANES);
        FloatChunk y = load_halves(&b, k * FLOAT_LANES);
        halves[k] = halves_of(FLOAT16, (Chunk)(op == OP_SUM ? plus_floats(x, y) : x * y));
    }
    // Joined in registers: a wide load cannot be served from two narrow stores.
#ifdef __AVX512F__
    Chunk16 both = (Chunk16)_mm512_inserti64x4((__m512i)halves[0],
                                               _mm512_castsi512_si256((__m512i)halves[1]), 1);
#else
    Chunk16 both = (Chunk16)_mm256_inserti128_si256((__m256i)halves[0],
                                                    _mm256_castsi256_si128((__m256i)halves[1]), 1);
#endif
    return select_lanes((Chunk)((both & INT16_MAX) > (int16_t)from_float(FLOAT16, INFINITY)),
                        chunk_of(2, from_float(FLOAT16, NAN)), (Chunk)both);
}
#endif

INLINE Chunk combine_chunks(Operator op, DType dtype, Chunk a, Chunk b) {
#ifdef __AVX2__
    if (is_extreme(op) && (dtype == FLOAT32 || dtype == FLOAT64))
        return extreme_floats(op, dtype, a, b);
    if (rounds(op, dtype) && dtype == FLOAT16)
        return combine_halves(op, a, b);
#endif
    int size = dtype_size(dtype);
    Chunk result = {0};
#pragma omp simd
    for (int i = 0; i < VECTOR_BYTES / size; i++)
        store_bits(size, &result, i,
                   combine(op, dtype, load_bits(size, &a, i), load_bits(size, &b, i)));
    return result;
}
