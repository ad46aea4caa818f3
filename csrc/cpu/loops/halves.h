// Converts floats between their widths, with the hardware's help where there is any.
#pragma once

#include "cpu/loops/chunk.h"

enum { FLOAT_LANES = VECTOR_BYTES / 4 };

// The low half of a chunk of 16-bit floats, as float32.
INLINE Chunk floats_of(DType source, Chunk halves) {
#ifdef __AVX512F__
    __m256i low = _mm512_castsi512_si256((__m512i)halves);
    return source == FLOAT16 ? (Chunk)_mm512_cvtph_ps(low)
                             : (Chunk)((Chunk32)_mm512_cvtepu16_epi32(low) << 16);
#elif defined(__AVX2__)
    __m128i low = _mm256_castsi256_si128((__m256i)halves);
    return source == FLOAT16 ? (Chunk)_mm256_cvtph_ps(low)
                             : (Chunk)((Chunk32)_mm256_cvtepu16_epi32(low) << 16);
#else
    FloatChunk floats;
    for (int k = 0; k < VECTOR_BYTES / 4; k++)
        floats[k] = to_float(source, (uint16_t)((Chunk16)halves)[k]);
    return (Chunk)floats;
#endif
}

// The low or high half of a chunk of float32.
INLINE DoubleChunk doubles_of(Chunk floats, bool high) {
#ifdef __AVX512F__
    return _mm512_cvtps_pd(high ? _mm512_extractf32x8_ps((__m512)floats, 1)
                                : _mm512_castps512_ps256((__m512)floats));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(high ? _mm256_extractf128_ps((__m256)floats, 1)
                                : _mm256_castps256_ps128((__m256)floats));
#elif defined(__x86_64__)
    return _mm_cvtps_pd(high ? _mm_movehl_ps((__m128)floats, (__m128)floats) : (__m128)floats);
#else
    return (DoubleChunk){((FloatChunk)floats)[high ? 2 : 0], ((FloatChunk)floats)[high ? 3 : 1]};
#endif
}

// The other way, from both halves.
INLINE Chunk floats_of_doubles(DoubleChunk low, DoubleChunk high) {
#ifdef __AVX512F__
    return (Chunk)_mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)),
                                     _mm512_cvtpd_ps(high), 1);
#elif defined(__AVX2__)
    return (Chunk)_mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#else
    return (Chunk)(FloatChunk){(float)low[0], (float)low[1], (float)high[0], (float)high[1]};
#endif
}

// As `plus`.
INLINE FloatChunk plus_floats(FloatChunk a, FloatChunk b) {
    return multiply_add_floats(b, (FloatChunk){0} + 1, a);
}

#ifdef __F16C__
INLINE FloatChunk load_halves(const void *halves, int64_t i) {
    const void *first = (const char *)halves + 2 * i;
#ifdef __AVX512F__
    Chunk floats = floats_of(FLOAT16, (Chunk)_mm512_castsi256_si512(_mm256_loadu_si256(first)));
#else
    Chunk floats = floats_of(FLOAT16, (Chunk)_mm256_castsi128_si256(_mm_loadu_si128(first)));
#endif
    __asm__("" : "+v"(floats)); // or clang compares the halves themselves, one at a time
    return (FloatChunk)floats;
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

// The other way, into the low half of a chunk. Any NaNs are canonical already.
INLINE Chunk halves_of(DType dtype, Chunk floats) {
#ifdef __AVX512F__
    return (Chunk)_mm512_castsi256_si512(
        dtype == FLOAT16
            ? to_halves((FloatChunk)floats)
            : _mm512_cvtepi32_epi16(
                  (__m512i)(((Chunk32)floats + 0x7fff + ((Chunk32)floats >> 16 & 1)) >> 16)));
#else
#ifdef __F16C__
    if (dtype == FLOAT16)
        return (Chunk)_mm256_castsi128_si256(to_halves((FloatChunk)floats));
#endif
    Chunk16 halves = {0};
    for (int k = 0; k < FLOAT_LANES; k++)
        halves[k] = (int16_t)from_float(dtype, ((FloatChunk)floats)[k]);
    return (Chunk)halves;
#endif
}

// These two move one float of at most 32 bits.
INLINE float load_float(DType dtype, const char *at) {
#ifdef __F16C__
    if (dtype == FLOAT16)
        return _cvtsh_ss((uint16_t)load_bits(2, at, 0));
#endif
    return dtype == FLOAT32 ? *(const StoredFloat *)at : to_float(dtype, load_bits(2, at, 0));
}

INLINE void store_float(DType dtype, char *at, float x) {
#ifdef __F16C__
    if (dtype == FLOAT16 && __builtin_expect(x == x, 1)) {
        store_bits(2, at, 0, _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT));
        return;
    }
#endif
    store_bits(dtype_size(dtype), at, 0, from_float(dtype, x));
}
