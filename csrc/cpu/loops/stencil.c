#include "cpu/loops/stencil.h"

#include "cpu/loops/chunk.h"

// Enough separate sums to hide the latency of an addition, and to share the cost of a tap.
enum { SUMS = 8, FEWER_SUMS = 4 };

// Values of either size travel as Doubles.
typedef DoubleChunk ANY_ADDRESS Doubles;
typedef float ANY_ADDRESS Narrowed __attribute__((vector_size(VECTOR_BYTES / 2)));

INLINE void load_line(DType to, DType from, char *restrict out, const char *restrict in,
                      int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = load_bits(dtype_size(from), in, i);
        if (to == FLOAT32)
            ((float *)out)[i] = (float)(int32_t)bits;
        else
            ((double *)out)[i] = to_double(from, bits);
    }
}

INLINE void load_lines(DType to, DType from, Layers out, Layers in, int64_t lines, int64_t count) {
    for (int64_t line = 0; line < lines; line++)
        load_line(to, from, out.data + line * out.pitch, in.data + line * in.pitch, count);
}

static bool load(Layers out, DType to, Layers in, DType from, int64_t lines, int64_t count) {
    if (to == FLOAT32 && from == UINT8)
        load_lines(FLOAT32, UINT8, out, in, lines, count);
    else if (to == FLOAT64 && from == UINT8)
        load_lines(FLOAT64, UINT8, out, in, lines, count);
    else if (to == FLOAT64 && from == FLOAT32)
        load_lines(FLOAT64, FLOAT32, out, in, lines, count);
    else
        return false;
    return true;
}

INLINE Doubles plus(int size, Doubles a, Doubles b) {
    if (size == 4)
        return (Doubles)((FloatChunk)a + (FloatChunk)b);
    return a + b;
}

// What a loop is compiled for.
typedef struct {
    int size;   // of a value; float32 ones are estimates, and always fused
    bool fused; // a product is added without rounding
} Arithmetic;

INLINE Doubles add_product(Arithmetic how, Doubles sum, Doubles a, double weight) {
    if (how.size == 4)
        return (Doubles)multiply_add_floats((FloatChunk)a, (float)weight - (FloatChunk){0},
                                            (FloatChunk)sum);
    if (how.fused)
        return multiply_add(a, weight - (DoubleChunk){0}, sum);
    return sum + a * weight;
}

// True if a result is NaN.
INLINE bool store_sums(int vectors, DType dtype, char *out, const Doubles *sums) {
    if (dtype == FLOAT32) {
#pragma GCC unroll 8
        for (int k = 0; k < vectors; k++)
            ((Narrowed *)out)[k] = __builtin_convertvector(sums[k], Narrowed);
    } else {
#pragma GCC unroll 8
        for (int k = 0; k < vectors; k++)
            ((Doubles *)out)[k] = sums[k];
    }
    if (dtype == OPAQUE)
        return false;
    Chunk nans = {0};
#pragma GCC unroll 4
    for (int k = 0; k < vectors; k += 2)
        nans |= unordered_lanes(FLOAT64, (Chunk)sums[k], (Chunk)sums[k + (vectors > 1)]);
    return set_bytes(nans);
}

// Where the windows of a few vectors of outputs lie.
typedef struct {
    const char *in;
    int64_t start, ring;
} Windows;

INLINE const Doubles *tapped(Windows windows, int64_t offset) {
    offset += windows.start;
    return (const Doubles *)(windows.in +
                             (offset >= windows.ring ? offset - windows.ring : offset));
}

INLINE bool weigh_vectors(Arithmetic how, int vectors, const Taps *taps, Windows windows,
                          DType dtype, char *out) {
    Doubles sums[SUMS] = {0};
    const Tap *tap = taps->list;
    for (; tap < taps->list + taps->pairs; tap++) {
        const Doubles *first = tapped(windows, tap->offset);
        const Doubles *second = tapped(windows, tap->partner);
#pragma GCC unroll 8
        for (int k = 0; k < vectors; k++)
            sums[k] = add_product(how, sums[k], plus(how.size, first[k], second[k]), tap->weight);
    }
    for (; tap < taps->list + taps->count; tap++) {
        const Doubles *values = tapped(windows, tap->offset);
#pragma GCC unroll 8
        for (int k = 0; k < vectors; k++)
            sums[k] = add_product(how, sums[k], values[k], tap->weight);
    }
    return store_sums(vectors, how.size == 4 ? OPAQUE : dtype, out, sums);
}

// For each of two layers. With the weights they fill AVX2's registers, which the compiler manages
// only if it is stopped from loading twice or early.
enum { SHARED_SUMS = 6 };
#ifdef __AVX2__
#define IN_REGISTER(vector) __asm__ volatile("" : "+x"(vector))
#else
#define IN_REGISTER(vector) (void)0
#endif

INLINE bool weigh_two_layers(Arithmetic how, const Sums *job, const Taps *taps, Windows windows,
                             char *out) {
    Doubles sums[SHARED_SUMS] = {0};
    Doubles next[SHARED_SUMS] = {0};
    const Tap *tap = taps->list;
    const Tap *behind = tap;
    const Tap *end = tap + taps->count;
    for (; tap < behind + taps->period; tap++) {
        const Doubles *values = tapped(windows, tap->offset);
#pragma GCC unroll 8
        for (int k = 0; k < SHARED_SUMS; k++)
            sums[k] = add_product(how, sums[k], values[k], tap->weight);
    }
    for (; tap < end; tap++, behind++) {
        const Doubles *values = tapped(windows, tap->offset);
#pragma GCC unroll 8
        for (int k = 0; k < SHARED_SUMS; k++) {
            Doubles value = values[k];
            IN_REGISTER(value);
            sums[k] = add_product(how, sums[k], value, tap->weight);
            next[k] = add_product(how, next[k], value, behind->weight);
        }
    }
    bool nans = store_sums(SHARED_SUMS, job->out_dtype, out, sums);
    for (; behind < end; behind++) {
        const Doubles *values = tapped(windows, behind->offset + job->in.step);
#pragma GCC unroll 8
        for (int k = 0; k < SHARED_SUMS; k++)
            next[k] = add_product(how, next[k], values[k], behind->weight);
    }
    return store_sums(SHARED_SUMS, job->out_dtype, out + job->out.step, next) | nans;
}

// The same few columns of each layer in turn, so that their windows stay in the nearest cache.
INLINE bool weigh_layers(Arithmetic how, int vectors, const Sums *job, const Taps *taps,
                         int64_t line, int64_t i) {
    const int size = how.size;
    const int together = vectors == SHARED_SUMS ? 2 : 1;
    char *out = job->out.data + line * job->out.pitch + i * (job->out_dtype == FLOAT32 ? 4 : size);
    Windows windows = {job->in.data + line * job->in.pitch + i * size, job->start, job->ring};
    int64_t ahead = line * job->ahead.pitch + i * job->ahead_size;
    bool nans = false;
    for (int64_t layer = 0; layer < job->layers; layer += together) {
        for (int64_t at = 0; at < vectors * VECTOR_BYTES / size * job->ahead_size; at += CACHE_LINE)
            for (int k = 0; k < together; k++)
                prefetch_far(job->ahead.data, ahead + k * job->ahead.step + at);
        nans |= together == 2 ? weigh_two_layers(how, job, taps, windows, out)
                              : weigh_vectors(how, vectors, taps, windows, job->out_dtype, out);
        out += together * job->out.step;
        ahead += together * job->ahead.step;
        windows.start += together * job->in.step;
        windows.start -= windows.start >= windows.ring ? windows.ring : 0;
    }
    return nans;
}

static void make_nans_canonical(const Sums *job, int64_t line) {
    int64_t count = job->count;
    for (int64_t layer = 0; layer < job->layers; layer++) {
        char *out = job->out.data + line * job->out.pitch + layer * job->out.step;
        if (job->out_dtype == FLOAT32)
            for (int64_t i = 0; i < count; i++)
                store_bits(4, out, i, canonical_float(as_float((uint32_t)load_bits(4, out, i))));
        else
            for (int64_t i = 0; i < count; i++)
                store_bits(8, out, i, canonical_double(as_double(load_bits(8, out, i))));
    }
}

// What is left at the end of a line overlaps what is done.
INLINE void weigh_lines(Arithmetic how, int vectors, const Sums *given, const Taps *given_taps) {
    const Sums job = *given;
    const Taps taps = *given_taps;
    const int64_t lanes = VECTOR_BYTES / how.size;
    const int64_t chunk = vectors * lanes;
    for (int64_t line = 0; line < job.lines; line++) {
        bool nans = false;
        int64_t i = 0;
        for (; job.count >= chunk && job.count - i > FEWER_SUMS * lanes; i += chunk)
            nans |= weigh_layers(how, vectors, &job, &taps, line, least(i, job.count - chunk));
        for (; job.count >= FEWER_SUMS * lanes && job.count - i > lanes; i += FEWER_SUMS * lanes)
            nans |= weigh_layers(how, FEWER_SUMS, &job, &taps, line,
                                 least(i, job.count - FEWER_SUMS * lanes));
        for (; i < job.count; i += lanes)
            nans |= weigh_layers(how, 1, &job, &taps, line, least(i, job.count - lanes));
        if (nans)
            make_nans_canonical(given, line);
    }
}

INLINE void weigh_doubles(bool fused, const Sums *job, const Taps *taps) {
    if (taps->period && job->layers % 2 == 0)
        weigh_lines((Arithmetic){8, fused}, SHARED_SUMS, job, taps);
    else
        weigh_lines((Arithmetic){8, fused}, SUMS, job, taps);
}

// Fusing changes no exact product, and only brings an estimate nearer.
static void weigh(const Sums *job, const Taps *taps) {
    if (job->value_dtype == FLOAT32)
        weigh_lines((Arithmetic){4}, SUMS, job, taps);
    else if (VECTOR_BYTES > 16 && taps->exact_products)
        weigh_doubles(true, job, taps);
    else
        weigh_doubles(false, job, taps);
}

// The packing instructions saturate, and take the integer that stands for NaN to 0. Returns how
// many values it has done.
INLINE int64_t round_pixels(DType dtype, char *out, const double *in, int64_t count) {
    int64_t i = 0;
#ifdef __AVX2__
    for (; (dtype == UINT8 || dtype == UINT16) && i + 8 <= count; i += 8) {
        __m256d top = _mm256_set1_pd(dtype == UINT8 ? UINT8_MAX : UINT16_MAX);
        __m128i words =
            _mm_packus_epi32(_mm256_cvtpd_epi32(_mm256_min_pd(top, _mm256_loadu_pd(in + i))),
                             _mm256_cvtpd_epi32(_mm256_min_pd(top, _mm256_loadu_pd(in + i + 4))));
        if (dtype == UINT8)
            _mm_storel_epi64((__m128i *)(out + i), _mm_packus_epi16(words, words));
        else
            _mm_storeu_si128((__m128i *)(out + 2 * i), words);
    }
#endif
    return i;
}

INLINE void round_all(DType dtype, char *restrict out, const double *restrict in, int64_t count) {
    for (int64_t i = round_pixels(dtype, out, in, count); i < count; i++)
        store_bits(dtype_size(dtype), out, i, saturate(dtype, in[i]));
}

static void round_line(void *out, DType dtype, const double *in, int64_t count) {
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

// Adding 2^23 leaves the nearest integer in the low bits. The result is negative for a doubt.
INLINE int32_t round_estimate(uint8_t *out, float value, float error) {
    float shifted = value + 0x1p23F;
    *out = (uint8_t)float_bits(shifted);
    return (int32_t)float_bits(0.5F - fabsf(value - (shifted - 0x1p23F)) - value * error);
}

static int64_t round_estimates(uint8_t *restrict out, const float *restrict in, int64_t count,
                               float error) {
    enum { CHUNK = 128 };
    for (int64_t first = 0; first < count; first += CHUNK) {
        int64_t end = least(first + CHUNK, count);
        int32_t signs = 0;
        for (int64_t i = first; i < end; i++)
            signs |= round_estimate(&out[i], in[i], error);
        for (int64_t i = first; signs < 0; i++)
            if (round_estimate(&out[i], in[i], error) < 0)
                return i;
    }
    return count;
}

const StencilLoops THIS_ISA(stencil_loops) = {load, weigh, round_line, round_estimates};
