#include "cpu/loops/exact.h"

#include "cpu/loops/fold_entries.h"
#include "cpu/loops/integer_lines.h"
#include "cpu/loops/sum_lines.h"

INLINE Partial line_moments(DType dtype, const char *line, int64_t length) {
    // These shifts change no distance, and make the numbers fit the CPU's paired products.
    const int32_t shift = dtype == UINT16 ? 32768 : 0;
    int32_t sum = 0;
    int64_t squares = 0;
    int64_t i = 0;
#ifdef __AVX2__
    if (dtype_size(dtype) == 1) {
        sum = (int32_t)sum_integer_run(dtype, line, length);
        squares = dtype == BOOL ? sum : sum_byte_squares(dtype, line, length);
        i = length;
    }
#endif
    for (; i < length; i++) {
        int16_t x = (int16_t)(to_integer(dtype, load_bits(dtype_size(dtype), line, i)) - shift);
        sum += x;
        squares += (uint32_t)(x * x);
    }
    int64_t centre = (int64_t)rint(sum / (double)length);
    int64_t drift = sum - centre * length;
    return (Partial){.total = (double)(squares - centre * (sum + drift)),
                     .weight = (double)length,
                     .centre = (double)(centre + shift),
                     .drift = (double)drift};
}

INLINE void lines_moments(DType dtype, Partials all, const Lines *lines) {
    for (int64_t j = 0; j < lines->count; j++)
        store_partial((Fold){FOLD_MOMENTS, FLOAT64}, all, j,
                      line_moments(dtype, lines->in + j * lines->pitch, lines->length));
}

static void moments(Partials all, const Lines *lines, const FoldPlan *plan) {
    const DType dtype = plan->via;
    dtype == BOOL    ? lines_moments(BOOL, all, lines)
    : dtype == INT8  ? lines_moments(INT8, all, lines)
    : dtype == UINT8 ? lines_moments(UINT8, all, lines)
    : dtype == INT16 ? lines_moments(INT16, all, lines)
                     : lines_moments(UINT16, all, lines);
}

// The halves of the numbers are added apart. Signed ones are moved up by 2^63 first.
static void wide_sums(Partials all, const Lines *lines, const FoldPlan *plan) {
    const uint64_t bias = plan->via == INT64 ? UINT64_C(1) << 63 : 0;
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

static void half_extremes(Partials all, const Lines *lines, const FoldPlan *plan) {
    for (int64_t j = 0; j < lines->count; j++)
        store_partial(
            plan->fold, all, j,
            extremes_of_halves(plan->fold, plan->via, lines->in + j * lines->pitch, lines->length));
}

#ifdef __F16C__
static void half_lines(Partials all, const Lines *lines, const FoldPlan *plan) {
    if (plan->fold.kind == FOLD_PRODUCT)
        sum_lines((Fold){FOLD_PRODUCT, FLOAT32}, FLOAT16, all, lines, plan);
    else if (plan->fold.skipna)
        sum_lines((Fold){FOLD_SUM, FLOAT32, true, .counts = true}, FLOAT16, all, lines, plan);
    else
        sum_lines((Fold){FOLD_SUM, FLOAT32}, FLOAT16, all, lines, plan);
}

static void half_rows(Partials all, const Entries *entries, const FoldPlan *plan) {
    if (plan->fold.kind == FOLD_PRODUCT)
        fold_rows_of((Fold){FOLD_PRODUCT, FLOAT32}, FLOAT16, all, *entries);
    else if (plan->fold.skipna)
        fold_rows_of((Fold){FOLD_SUM, FLOAT32, true}, FLOAT16, all, *entries);
    else
        fold_rows_of((Fold){FOLD_SUM, FLOAT32}, FLOAT16, all, *entries);
}

const ExactLoops THIS_ISA(exact_loops) = {moments, wide_sums, half_extremes, half_lines, half_rows};
#else
const ExactLoops THIS_ISA(exact_loops) = {moments, wide_sums, half_extremes};
#endif
