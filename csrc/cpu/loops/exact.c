#include "cpu/loops/exact.h"

#include "cpu/loops/halves.h"

INLINE Partial line_moments(DType dtype, const char *line, int64_t length) {
    // These shifts change no distance, and make the numbers fit the CPU's paired products.
    const int32_t shift = dtype == UINT16 ? 32768 : 0;
    int32_t sum = 0;
    uint32_t byte_squares = 0;
    int64_t squares = 0;
    for (int64_t i = 0; i < length; i++) {
        int16_t x = (int16_t)(to_integer(dtype, load_bits(dtype_size(dtype), line, i)) - shift);
        int32_t square = x * x;
        sum += x;
        if (dtype_size(dtype) == 1)
            byte_squares += (uint32_t)square;
        else
            squares += (uint32_t)square;
    }
    int64_t centre = (int64_t)rint(sum / (double)length);
    int64_t drift = sum - centre * length;
    return (Partial){.total = (double)(squares + byte_squares - centre * (sum + drift)),
                     .weight = (double)length,
                     .centre = (double)(centre + shift),
                     .drift = (double)drift};
}

INLINE void lines_moments(DType dtype, Partials all, const Lines *lines) {
    for (int64_t j = 0; j < lines->count; j++)
        store_partial((Fold){FOLD_MOMENTS, FLOAT64}, all, j,
                      line_moments(dtype, lines->in + j * lines->pitch, lines->length));
}

static void moments(Partials all, const Lines *lines, DType dtype, const Fold *f) {
    dtype == BOOL    ? lines_moments(BOOL, all, lines)
    : dtype == INT8  ? lines_moments(INT8, all, lines)
    : dtype == UINT8 ? lines_moments(UINT8, all, lines)
    : dtype == INT16 ? lines_moments(INT16, all, lines)
                     : lines_moments(UINT16, all, lines);
}

// The halves of the numbers are added apart. Signed ones are moved up by 2^63 first.
static void wide_sums(Partials all, const Lines *lines, DType dtype, const Fold *f) {
    const uint64_t bias = dtype == INT64 ? UINT64_C(1) << 63 : 0;
    const Lines l = *lines;
    for (int64_t j = 0; j < l.count; j++) {
        const Stored64 *line = (const Stored64 *)(l.in + j * l.pitch);
        uint64_t wrapped = 0;
        uint64_t high = 0;
        for (int64_t i = 0; i < l.length; i++) {
            wrapped += line[i];
            high += (line[i] ^ bias) >> 32;
        }
        high -= (bias >> 32) * (uint64_t)l.length;
        Partial p = {.total = 0x1p32 * (double)(int64_t)high};
        store_partial((Fold){FOLD_COMPENSATED, FLOAT64}, all, j,
                      add_compensated(p, (double)(int64_t)(wrapped - (high << 32))));
    }
}

// The bits of positive numbers rise with them, and those of negative ones fall.
INLINE Partial extremes_of_halves(Fold f, DType dtype, const char *line, int64_t length) {
    int16_t top_signed = INT16_MIN;
    uint16_t top = 0;
    uint16_t bottom = UINT16_MAX;
    for (int64_t i = 0; i < length; i++) {
        uint16_t bits = (uint16_t)load_bits(2, line, i);
        top_signed = greater_short(top_signed, (int16_t)bits);
        top = bits > top ? bits : top;
        bottom = bits < bottom ? bits : bottom;
    }
    float high = to_float(dtype, top_signed < 0 ? bottom : (uint16_t)top_signed);
    float low = to_float(dtype, top > INT16_MAX ? top : bottom);
    if (high != high || low != low)
        return (Partial){float_bits(NAN), float_bits(NAN)};
    return (Partial){float_bits(f.flip ? -low : high), float_bits(-low)};
}

static void half_extremes(Partials all, const Lines *lines, DType dtype, const Fold *f) {
    for (int64_t j = 0; j < lines->count; j++)
        store_partial(*f, all, j,
                      extremes_of_halves(*f, dtype, lines->in + j * lines->pitch, lines->length));
}

#ifdef __F16C__
INLINE DoubleChunk load_doubles(const char *halves) {
#ifdef __AVX512F__
    return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)halves)));
#else
    return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const __m128i *)halves)));
#endif
}

// As `plus`.
INLINE DoubleChunk plus_lanes(DoubleChunk a, DoubleChunk b) {
#ifdef __AVX512F__
    return _mm512_fmadd_pd(b, _mm512_set1_pd(1), a);
#else
    return _mm256_fmadd_pd(b, _mm256_set1_pd(1), a);
#endif
}

INLINE DoubleChunk take_halves(bool skipna, const char *halves, Chunk64 *missing) {
    DoubleChunk terms = load_doubles(halves);
    Chunk nans = skipna ? nan_lanes(FLOAT64, (Chunk)terms) : (Chunk){0};
    *missing -= (Chunk64)nans;
    return (DoubleChunk)((Chunk)terms & ~nans);
}

INLINE Partial sum_halves(bool skipna, const char *line, int64_t length) {
    enum { CHAINS = 8, STEP = CHAINS * WIDE_LANES };
    DoubleChunk sums[CHAINS] = {0};
    Chunk64 missing = {0};
    int64_t i = 0;
    for (; i + STEP <= length; i += STEP) {
        UNROLLED
        for (int64_t k = 0; k < CHAINS; k++) {
            const char *at = line + 2 * (i + k * WIDE_LANES);
            if (2 * k * WIDE_LANES % CACHE_LINE == 0)
                prefetch(at, STREAM_AHEAD);
            sums[k] = plus_lanes(sums[k], take_halves(skipna, at, &missing));
        }
    }
    DoubleChunk rest = {0};
    for (; i + WIDE_LANES <= length; i += WIDE_LANES)
        rest += take_halves(skipna, line + 2 * i, &missing);
    Chunk last = load_chunk(2, line + 2 * i, 2 * (length - i) % VECTOR_BYTES);
    rest += take_halves(skipna, (const char *)&last, &missing);
    rest +=
        ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
    Partial p = {0};
    for (int k = 0; k < WIDE_LANES; k++)
        length -= missing[k];
    UNROLLED
    for (int half = WIDE_LANES / 2; half > 0; half /= 2)
        rest += (DoubleChunk)lanes_down((Chunk)rest, 8 * half);
    p.total = rest[0];
    p.count = (double)length;
    return p;
}

static void half_sums(Partials all, const Lines *lines, DType dtype, const Fold *f) {
    const bool skipna = f->skipna;
    const Lines l = *lines;
    for (int64_t j = 0; j < l.count; j++)
        store_partial((Fold){FOLD_SUM, FLOAT32, skipna, .counts = skipna}, all, j,
                      skipna ? sum_halves(true, l.in + j * l.pitch, l.length)
                             : sum_halves(false, l.in + j * l.pitch, l.length));
}

// A step of rows is summed exactly, and so only its addition to the total rounds.
INLINE void add_half_rows(double *totals, const Entries *e, int64_t i, int n) {
    const char *rows[FOLD_STEP];
    for (int k = 0; k < n; k++)
        rows[k] = e->in + e->offsets[i + k];
    const int64_t columns = e->columns;
    int64_t c = 0;
    for (; c + WIDE_LANES <= columns; c += WIDE_LANES) {
        DoubleChunk sum = load_doubles(rows[0] + 2 * c);
        UNROLLED
        for (int k = 1; k < n; k++)
            sum = plus_lanes(sum, load_doubles(rows[k] + 2 * c));
        char *at = (char *)(totals + c);
        store_chunk(8, at, VECTOR_BYTES,
                    (Chunk)plus_lanes((DoubleChunk)load_chunk(8, at, VECTOR_BYTES), sum));
    }
    for (; c < columns; c++) {
        STAY_SCALAR;
        double sum = -0.0;
        for (int k = 0; k < n; k++)
            sum += _cvtsh_ss((uint16_t)load_bits(2, rows[k], c));
        totals[c] += sum;
    }
}

static void half_rows(Partials all, const Entries *e) {
    double *totals = (double *)all.data + all.first;
    int64_t i = 0;
    for (; i + FOLD_STEP <= e->count; i += FOLD_STEP) {
        for (int64_t k = i; k < i + FOLD_STEP; k++)
            prefetch_beyond(e, k, 0, 2 * e->columns);
        add_half_rows(totals, e, i, FOLD_STEP);
    }
    for (; i < e->count; i++)
        add_half_rows(totals, e, i, 1);
}

const ExactLoops THIS_ISA(exact_loops) = {moments, wide_sums, half_extremes, half_sums, half_rows};
#else
const ExactLoops THIS_ISA(exact_loops) = {moments, wide_sums, half_extremes};
#endif
