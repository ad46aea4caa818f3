#include "cpu/loops/stencil.h"

#include "cpu/loops/vector.h"

#ifdef __AVX512F__
enum { LANES = 8 };
#elif defined(__AVX2__)
enum { LANES = 4 };
#else
enum { LANES = 2 };
#endif

// Enough separate sums to hide the latency of an addition, and to share the cost of a tap.
enum { SUMS = 8 };

typedef double ANY_ADDRESS Doubles __attribute__((vector_size(8 * LANES)));
typedef float ANY_ADDRESS Floats __attribute__((vector_size(4 * LANES)));

INLINE const Doubles *tapped(const Lines *lines, const double *in, int64_t offset) {
    offset += lines->start;
    return (const Doubles *)(in + (offset >= lines->ring ? offset - lines->ring : offset));
}

INLINE void round_all(DType dtype, void *out, const double *in, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        store_bits(dtype_size(dtype), out, i, saturate(dtype, in[i]));
}

static void round_line(void *restrict out, DType dtype, const double *restrict in, int64_t count) {
    switch (dtype) {
#define CASE(DTYPE)                                                                                \
    case DTYPE:                                                                                    \
        round_all(DTYPE, out, in, count);                                                          \
        return;
        FOR_EACH_REAL(CASE)
#undef CASE
    default:
        return;
    }
}

INLINE bool has_nan(Doubles values) {
#ifdef __AVX512F__
    return _mm512_cmp_pd_mask(values, values, _CMP_UNORD_Q);
#elif defined(__AVX2__)
    return _mm256_movemask_pd(_mm256_cmp_pd(values, values, _CMP_UNORD_Q));
#else
    return values[0] != values[0] || values[1] != values[1];
#endif
}

static __attribute__((cold, noinline)) void make_nans_canonical(char *out, DType dtype,
                                                                int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (dtype == FLOAT32)
            store_bits(4, out, i, canonical_float(as_float((uint32_t)load_bits(4, out, i))));
        else
            store_bits(8, out, i, canonical_double(as_double(load_bits(8, out, i))));
}

INLINE void weigh_vectors(int vectors, const Lines *lines, const Taps *taps, char *out,
                          const double *in) {
    Doubles sums[SUMS] = {0};
    const Tap *tap = taps->list;
    for (; tap < taps->list + taps->pairs; tap++) {
        const Doubles *first = tapped(lines, in, tap->offset);
        const Doubles *second = tapped(lines, in, tap->partner);
#pragma GCC unroll 8
        for (int k = 0; k < vectors; k++)
            sums[k] += (first[k] + second[k]) * tap->weight;
    }
    for (; tap < taps->list + taps->count; tap++) {
        const Doubles *values = tapped(lines, in, tap->offset);
#pragma GCC unroll 8
        for (int k = 0; k < vectors; k++)
            sums[k] += values[k] * tap->weight;
    }
    if (lines->dtype == FLOAT32) {
#pragma GCC unroll 8
        for (int k = 0; k < vectors; k++)
            ((Floats *)out)[k] = __builtin_convertvector(sums[k], Floats);
    } else {
#pragma GCC unroll 8
        for (int k = 0; k < vectors; k++)
            ((Doubles *)out)[k] = sums[k];
    }
    if (lines->dtype == OPAQUE)
        return;
#pragma GCC unroll 8
    for (int k = 1; k < vectors; k++)
        sums[0] += sums[k];
    if (has_nan(sums[0]))
        make_nans_canonical(out, lines->dtype, (int64_t)vectors * LANES);
}

static void weigh(const Lines *given, const Taps *given_taps) {
    const Lines lines = *given;
    const Taps taps = *given_taps;
    const int64_t size = lines.dtype == FLOAT32 ? 4 : 8;
    const int64_t chunk = (int64_t)SUMS * LANES;
    for (int64_t line = 0; line < lines.lines; line++) {
        char *out = lines.out + line * lines.out_pitch;
        const double *in = lines.in + line * lines.in_pitch;
        int64_t i = 0;
        for (; i + chunk <= lines.count; i += chunk) {
            for (int64_t at = 0; at < chunk * lines.ahead_size; at += CACHE_LINE)
                prefetch_far(lines.ahead, line * lines.ahead_pitch + i * lines.ahead_size + at);
            weigh_vectors(SUMS, &lines, &taps, out + i * size, in + i);
        }
        // What is left overlaps what is done.
        if (i && lines.count - i > INT64_C(2) * LANES) {
            i = lines.count - chunk;
            weigh_vectors(SUMS, &lines, &taps, out + i * size, in + i);
            continue;
        }
        for (; i < lines.count; i += LANES) {
            int64_t first = least(i, lines.count - LANES);
            weigh_vectors(1, &lines, &taps, out + first * size, in + first);
        }
    }
}

const StencilLoops THIS_ISA(stencil_loops) = {weigh, round_line};
