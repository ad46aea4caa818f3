// The operators on whole chunks.
#pragma once

#include "core/operator.h"
#include "cpu/loops/chunk.h"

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
#endif

INLINE Chunk combine_chunks(Operator op, DType dtype, Chunk a, Chunk b) {
#ifdef __AVX512F__
    if (is_extreme(op) && (dtype == FLOAT32 || dtype == FLOAT64))
        return extreme_floats(op, dtype, a, b);
#endif
    int size = dtype_size(dtype);
    Chunk result = {0};
#pragma omp simd
    for (int i = 0; i < VECTOR_BYTES / size; i++)
        store_bits(size, &result, i,
                   combine(op, dtype, load_bits(size, &a, i), load_bits(size, &b, i)));
    return result;
}
