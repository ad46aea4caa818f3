// Converts between float16 and a vector of float32, where the hardware can.
#pragma once

#include "cpu/loops/chunk.h"

#ifdef __F16C__
enum { FLOAT_LANES = VECTOR_BYTES / 4 };

INLINE FloatChunk load_halves(const void *halves, int64_t i) {
    const void *first = (const char *)halves + 2 * i;
#ifdef __AVX512F__
    FloatChunk floats = _mm512_cvtph_ps(_mm256_loadu_si256(first));
#else
    FloatChunk floats = _mm256_cvtph_ps(_mm_loadu_si128(first));
#endif
    __asm__("" : "+v"(floats)); // or clang compares the halves themselves, one at a time
    return floats;
}

#ifdef __AVX512F__
INLINE __m256i to_halves(FloatChunk x) { return _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }
#else
INLINE __m128i to_halves(FloatChunk x) { return _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }
#endif

INLINE void store_halves(void *halves, int64_t i, FloatChunk floats) {
    __auto_type narrow = to_halves(floats);
    memcpy((char *)halves + 2 * i, &narrow, sizeof narrow);
}
#endif
