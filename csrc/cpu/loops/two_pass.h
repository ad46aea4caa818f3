// The moments of float64 numbers that are in the nearest cache. Finding their mean first is quicker
// than a centre that follows it, which divides at every step.
#pragma once

#include "cpu/loops/chunk.h"
#include "cpu/loops/fold.h"

// The lanes are the same on every instruction set. Each adds few squares before they are
// compensated.
enum { MOMENT_LANES = 8, MOMENT_CHUNKS = 8 * MOMENT_LANES / VECTOR_BYTES, MOMENT_BLOCK = 128 };

enum { LONGEST_TWO_PASS_LINE = 1024 };
// Keeps the sum of that many distances from overflowing.
static const double SHRINK = 1.0 / LONGEST_TWO_PASS_LINE;

INLINE bool takes_two_passes(Fold f) {
    return f.kind == FOLD_MOMENTS && f.dtype == FLOAT64 && !f.skipna && !f.weighted;
}

typedef struct {
    double drift, squares;
} Distances;

INLINE double sum_of_lanes(DoubleChunk *lanes) {
    UNROLLED
    for (int half = MOMENT_CHUNKS / 2; half > 0; half /= 2)
        for (int k = 0; k < half; k++)
            lanes[k] += lanes[k + half];
    UNROLLED
    for (int half = VECTOR_BYTES / 2; half >= 8; half /= 2)
        lanes[0] += (DoubleChunk)lanes_down((Chunk)lanes[0], half);
    return lanes[0][0];
}

// Of elements [first, end), with the drift times `scale`. The last step may reach back before them,
// and leaves those out.
INLINE Distances distances_along(const char *line, int64_t first, int64_t end, double centre,
                                 double scale) {
    DoubleChunk drifts[MOMENT_CHUNKS] = {0};
    DoubleChunk squares[MOMENT_CHUNKS] = {0};
    for (; first + MOMENT_LANES <= end; first += MOMENT_LANES) {
        UNROLLED
        for (int64_t k = 0; k < MOMENT_CHUNKS; k++) {
            DoubleChunk distance =
                (DoubleChunk)load_chunk(8, line + 8 * first + k * VECTOR_BYTES, VECTOR_BYTES) -
                centre;
            drifts[k] += distance * scale;
            squares[k] += distance * distance;
        }
    }
    UNROLLED
    for (int64_t k = 0; k < MOMENT_CHUNKS; k++) {
        int64_t at = 8 * (end - MOMENT_LANES) + k * VECTOR_BYTES;
        DoubleChunk all = (DoubleChunk)load_chunk(8, line + at, VECTOR_BYTES) - centre;
        DoubleChunk distance = (DoubleChunk)((Chunk)all & ~leading_bytes(8 * first - at));
        drifts[k] += distance * scale;
        squares[k] += distance * distance;
    }
    return (Distances){sum_of_lanes(drifts), sum_of_lanes(squares)};
}

// For a contiguous line of at least MOMENT_LANES elements.
INLINE Partial moments_of_line(const char *line, int64_t length) {
    Partial p = {.weight = (double)length, .centre = as_double(load_bits(8, line, 0))};
    p.centre += distances_along(line, 0, length, p.centre, SHRINK).drift * (1 / SHRINK / p.weight);
    for (int64_t first = 0; first < length; first += MOMENT_BLOCK) {
        Distances block =
            distances_along(line, first, least(first + MOMENT_BLOCK, length), p.centre, 1);
        p.drift += block.drift;
        p = add_compensated(p, block.squares);
    }
    return p;
}

// For numbers of any dtype, one at a time. Squares are compensated in groups.
INLINE Partial moments_of_nest(DType source, const char *in, Axis lines, Axis items) {
    const int size = dtype_size(source);
    Partial p = {.weight = (double)(lines.size * items.size),
                 .centre = to_double(source, load_bits(size, in, 0))};
    double drift = 0;
    for (int64_t line = 0; line < lines.size; line++)
        for (int64_t i = 0; i < items.size; i++) {
            STAY_SCALAR;
            const char *at = in + line * lines.stride.of[IN] + i * items.stride.of[IN];
            drift += (to_double(source, load_bits(size, at, 0)) - p.centre) * SHRINK;
        }
    p.centre += drift * (1 / SHRINK / p.weight);
    double squares = 0;
    uint64_t gathered = 0;
    for (int64_t line = 0; line < lines.size; line++)
        for (int64_t i = 0; i < items.size; i++) {
            STAY_SCALAR;
            const char *at = in + line * lines.stride.of[IN] + i * items.stride.of[IN];
            double distance = to_double(source, load_bits(size, at, 0)) - p.centre;
            p.drift += distance;
            squares += distance * distance;
            if (++gathered % 16 == 0) {
                p = add_compensated(p, squares);
                squares = 0;
            }
        }
    p.error += squares;
    return p;
}
