#include "cpu/loops/moments.h"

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

static void moments(Partials all, const Lines *lines, DType dtype) {
    dtype == BOOL    ? lines_moments(BOOL, all, lines)
    : dtype == INT8  ? lines_moments(INT8, all, lines)
    : dtype == UINT8 ? lines_moments(UINT8, all, lines)
    : dtype == INT16 ? lines_moments(INT16, all, lines)
                     : lines_moments(UINT16, all, lines);
}

const MomentLoops THIS_ISA(moment_loops) = {moments};
