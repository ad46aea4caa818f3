// Groups of eight running sums. The lanes are doubles or 64-bit integers, as `dtype` says. Every
// instruction set adds them in the same order.
#pragma once

#include "core/scan.h"
#include "cpu/loops/vector.h"

typedef double Quad __attribute__((vector_size(32)));
typedef int64_t QuadBits __attribute__((vector_size(32)));
typedef float FloatQuad __attribute__((vector_size(16)));
typedef int32_t FloatQuadBits __attribute__((vector_size(16)));

INLINE Quad spread(double x) { return (Quad){x, x, x, x}; }

INLINE Quad widen_quad(DType dtype, FloatQuad narrow) {
#ifdef __AVX2__ // gcc 12 would convert each half on its own
    return dtype == FLOAT32 ? (Quad)_mm256_cvtps_pd(narrow)
                            : (Quad)_mm256_cvtepi32_epi64((__m128i)narrow);
#else
    return dtype == FLOAT32 ? __builtin_convertvector(narrow, Quad)
                            : (Quad) __builtin_convertvector((FloatQuadBits)narrow, QuadBits);
#endif
}

INLINE Quad load_quad(DType dtype, const char *in) {
    Quad quad;
    FloatQuad narrow;
    memcpy(dtype_size(dtype) == 4 ? (void *)&narrow : &quad, in, 4 * (size_t)dtype_size(dtype));
    return dtype_size(dtype) == 4 ? widen_quad(dtype, narrow) : quad;
}

INLINE int result_size(DType dtype) { return dtype == FLOAT32 ? 4 : 8; }

#ifdef __AVX512F__
typedef __m512d Group;

INLINE Group spread_group(uint64_t bits) { return (Group)_mm512_set1_epi64((int64_t)bits); }
INLINE uint64_t first_lane(Group group) { return double_bits(group[0]); }
INLINE Group last_lane(Group group) { return _mm512_permutexvar_pd(_mm512_set1_epi64(7), group); }

INLINE Group add_where(DType dtype, __mmask8 lanes, Group a, Group b) {
    return is_float(dtype)
               ? _mm512_mask_add_pd(a, lanes, a, b)
               : (Group)_mm512_mask_add_epi64((__m512i)a, lanes, (__m512i)a, (__m512i)b);
}

INLINE Group add_groups(DType dtype, Group a, Group b) { return add_where(dtype, 0xff, a, b); }

INLINE Group load_lanes(DType dtype, const char *in, __mmask8 lanes) {
    return dtype == FLOAT32 ? _mm512_cvtps_pd(_mm256_maskz_loadu_ps(lanes, in))
           : dtype == INT32 ? (Group)_mm512_cvtepi32_epi64(_mm256_maskz_loadu_epi32(lanes, in))
                            : _mm512_maskz_loadu_pd(lanes, in);
}

INLINE void store_lanes(DType dtype, char *out, __mmask8 lanes, Group group) {
    if (dtype == FLOAT32)
        _mm256_mask_storeu_ps(out, lanes, _mm512_cvtpd_ps(group));
    else
        _mm512_mask_storeu_pd(out, lanes, group);
}

INLINE Group load_group(DType dtype, const char *in) { return load_lanes(dtype, in, 0xff); }
INLINE void store_group(DType dtype, char *out, Group sums) { store_lanes(dtype, out, 0xff, sums); }

INLINE Group scan_group(DType dtype, Group group) {
    group = add_where(dtype, 0xaa, group, _mm512_movedup_pd(group));
    group = add_where(dtype, 0xcc, group, _mm512_permutex_pd(group, 0x55));
    return add_where(dtype, 0xf0, group, _mm512_permutexvar_pd(_mm512_set1_epi64(3), group));
}
#else
typedef struct {
    Quad low, high;
} Group;

INLINE Group twice(Quad quad) { return (Group){quad, quad}; }
INLINE Quad last_of_quad(Quad quad) { return SHUFFLE(QuadBits, quad, quad, 3, 3, 3, 3); }

INLINE Group spread_group(uint64_t bits) { return twice(spread(as_double(bits))); }
INLINE uint64_t first_lane(Group group) { return double_bits(group.low[0]); }
INLINE Group last_lane(Group group) { return twice(last_of_quad(group.high)); }

INLINE Quad add_quads(DType dtype, Quad a, Quad b) {
    return is_float(dtype) ? a + b : (Quad)((QuadBits)a + (QuadBits)b);
}

INLINE Group add_groups(DType dtype, Group a, Group b) {
    return (Group){add_quads(dtype, a.low, b.low), add_quads(dtype, a.high, b.high)};
}

INLINE Group load_group(DType dtype, const char *in) {
    return (Group){load_quad(dtype, in), load_quad(dtype, in + 4 * (int64_t)dtype_size(dtype))};
}

INLINE void store_quad(DType dtype, char *out, Quad quad) {
    FloatQuad floats = __builtin_convertvector(quad, FloatQuad);
    memcpy(out, dtype == FLOAT32 ? (void *)&floats : &quad, 4 * (size_t)result_size(dtype));
}

INLINE void store_group(DType dtype, char *out, Group sums) {
    store_quad(dtype, out, sums.low);
    store_quad(dtype, out + 4 * (int64_t)result_size(dtype), sums.high);
}

// a, a + b, (a + b) + c, (a + b) + (c + d)
INLINE Quad scan_quad(DType dtype, Quad quad) {
    const Quad empty = spread(as_double(empty_sum(dtype)));
    quad = add_quads(dtype, quad, SHUFFLE(QuadBits, empty, quad, 0, 4, 2, 6));
    return add_quads(dtype, quad, SHUFFLE(QuadBits, empty, quad, 0, 1, 5, 5));
}

INLINE Group scan_group(DType dtype, Group group) {
    Quad low = scan_quad(dtype, group.low);
    return (Group){low, add_quads(dtype, scan_quad(dtype, group.high), last_of_quad(low))};
}
#endif
