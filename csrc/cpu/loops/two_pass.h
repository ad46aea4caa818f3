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
    return f.kind == FOLD_MOMENTS && f.dtype == FLOAT64 && !f.weighted;
}

typedef struct {
    double drift, squares, missing;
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

typedef struct {
    DoubleChunk drifts[MOMENT_CHUNKS], squares[MOMENT_CHUNKS], missing[MOMENT_CHUNKS];
} DistanceLanes;

// Of the MOMENT_LANES elements at `in`, leaving out the first `seen`.
INLINE void add_distances(Fold f, DistanceLanes *lanes, const char *in, int64_t seen, double centre,
                          double scale) {
    UNROLLED
    for (int64_t k = 0; k < MOMENT_CHUNKS; k++) {
        Chunk elements = load_chunk(8, in + k * VECTOR_BYTES, VECTOR_BYTES);
        Chunk fresh = seen ? ~leading_bytes(8 * seen - k * VECTOR_BYTES) : ~(Chunk){0};
        Chunk skipped = f.skipna ? fresh & nan_lanes(FLOAT64, elements) : (Chunk){0};
        DoubleChunk distance =
            (DoubleChunk)((Chunk)((DoubleChunk)elements - centre) & fresh & ~skipped);
        lanes->drifts[k] += distance * scale;
        lanes->squares[k] += distance * distance;
        if (f.skipna)
            lanes->missing[k] += (DoubleChunk)(skipped & chunk_of(8, double_bits(1)));
    }
}

// Of elements [first, end), with the drift times `scale`. The last step may reach back before them.
INLINE Distances distances_along(Fold f, const char *line, int64_t first, int64_t end,
                                 double centre, double scale) {
    DistanceLanes lanes = {0};
    for (; first + MOMENT_LANES <= end; first += MOMENT_LANES)
        add_distances(f, &lanes, line + 8 * first, 0, centre, scale);
    if (first < end)
        add_distances(f, &lanes, line + 8 * (end - MOMENT_LANES), MOMENT_LANES - (end - first),
                      centre, scale);
    return (Distances){sum_of_lanes(lanes.drifts), sum_of_lanes(lanes.squares),
                       f.skipna ? sum_of_lanes(lanes.missing) : 0};
}

// The first element that counts, or NaN if there is none.
INLINE double first_number(Fold f, DType source, const char *in, Axis lines, Axis items) {
    for (int64_t line = 0; f.skipna && line < lines.size; line++)
        for (int64_t i = 0; i < items.size; i++) {
            const char *at = in + line * lines.stride.of[IN] + i * items.stride.of[IN];
            double x = as_double(load_bits(8, at, 0));
            if (x == x)
                return x;
        }
    return to_double(source, load_bits(dtype_size(source), in, 0));
}

// For a contiguous line of at least MOMENT_LANES elements.
INLINE Partial moments_of_line(Fold f, const char *line, int64_t length) {
    Partial p = {.centre = first_number(f, FLOAT64, line, *ONE_STEP, (Axis){length, {{0, 8}}})};
    if (f.skipna && p.centre != p.centre)
        return fold_start(f);
    Distances all = distances_along(f, line, 0, length, p.centre, SHRINK);
    p.weight = (double)length - all.missing;
    p.centre += all.drift * (1 / SHRINK / p.weight);
    for (int64_t first = 0; first < length; first += MOMENT_BLOCK) {
        Distances block =
            distances_along(f, line, first, least(first + MOMENT_BLOCK, length), p.centre, 1);
        p.drift += block.drift;
        p = add_compensated(p, block.squares);
    }
    return p;
}

// For numbers of any dtype, one at a time. Squares are compensated in groups.
INLINE Partial moments_of_nest(Fold f, DType source, const char *in, Axis lines, Axis items) {
    const int size = dtype_size(source);
    Partial p = {.centre = first_number(f, source, in, lines, items)};
    if (f.skipna && p.centre != p.centre)
        return fold_start(f);
    double drift = 0;
    int64_t count = lines.size * items.size;
    for (int64_t line = 0; line < lines.size; line++)
        for (int64_t i = 0; i < items.size; i++) {
            STAY_SCALAR;
            const char *at = in + line * lines.stride.of[IN] + i * items.stride.of[IN];
            double x = to_double(source, load_bits(size, at, 0));
            drift += (f.skipna && x != x ? 0 : x - p.centre) * SHRINK;
            count -= f.skipna && x != x;
        }
    p.weight = (double)count;
    p.centre += drift * (1 / SHRINK / p.weight);
    double squares = 0;
    uint64_t gathered = 0;
    for (int64_t line = 0; line < lines.size; line++)
        for (int64_t i = 0; i < items.size; i++) {
            STAY_SCALAR;
            const char *at = in + line * lines.stride.of[IN] + i * items.stride.of[IN];
            double x = to_double(source, load_bits(size, at, 0));
            double distance = f.skipna && x != x ? 0 : x - p.centre;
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
