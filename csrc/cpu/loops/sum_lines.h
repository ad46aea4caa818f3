// Float sums and products along contiguous lines.
#pragma once

#include "cpu/loops/sum_chunks.h"

enum { MOST_SUM_CHUNKS = 32 / WIDE_LANES, SHORTEST_WIDE_LINE = 192 };

// Adds `width` elements, a lane each, or only the first `count`.
INLINE void add_step(Fold f, DType source, Sums *sums, const char *in, int64_t width, int64_t count,
                     Chunk32 *missing) {
    const int64_t lanes = VECTOR_BYTES / dtype_size(f.dtype);
#pragma GCC unroll 16
    for (int64_t i = 0; i < width; i += lanes) {
        if (i && i >= count)
            break;
        Terms terms =
            load_terms(f, source, in + i * dtype_size(source), least(count - i, lanes), missing);
        UNROLLED
        for (int64_t h = 0; h < lanes / WIDE_LANES; h++)
            sums[i / WIDE_LANES + h] = add_terms(f, sums[i / WIDE_LANES + h], terms.of[h]);
    }
}

// Joins lane k with lane k + half, for ever smaller halves, from `width` lanes down to `fewest`.
INLINE void halve_chunks(Fold f, Sums *sums, int64_t width, int64_t fewest) {
    UNROLLED
    for (int level = 1; level <= 3; level++) {
        const int64_t half = width >> level < fewest ? 0 : (width >> level) / WIDE_LANES;
        UNROLLED
        for (int64_t k = 0; k < half; k++)
            sums[k] = join_sums(f, sums[k], sums[k + half]);
    }
}

// The lanes are the same on every instruction set, and so is the order of additions. A long line
// has enough of them to keep the adders busy; its end, and a short line, have fewer to join.
INLINE Sums sum_in_lanes(Fold f, DType source, const char *line, int64_t length, Chunk32 *missing) {
    const int64_t size = dtype_size(source);
    const int64_t wide = f.kind == FOLD_COMPENSATED ? 16 : 32;
    const int64_t narrow = CACHE_LINE / dtype_size(f.dtype);
    Sums sums[MOST_SUM_CHUNKS];
#pragma GCC unroll 16
    for (int k = 0; k < MOST_SUM_CHUNKS; k++)
        sums[k] = (Sums){(DoubleChunk)neutral_lanes(f, FLOAT64)};
    int64_t left = length;
    if (left >= SHORTEST_WIDE_LINE) {
#pragma GCC unroll 1
        for (; left >= wide; left -= wide, line += wide * size) {
            prefetch_stream(line, STREAM_AHEAD, wide * size);
            add_step(f, source, sums, line, wide, wide, missing);
        }
        halve_chunks(f, sums, wide, narrow);
    }
    for (; left >= narrow; left -= narrow, line += narrow * size) {
        prefetch(line, STREAM_AHEAD);
        add_step(f, source, sums, line, narrow, narrow, missing);
    }
    if (left)
        add_step(f, source, sums, line, narrow, left, missing);
    halve_chunks(f, sums, narrow, WIDE_LANES);
    return sums[0];
}

INLINE Sums sums_down(Sums s, int bytes) {
    return (Sums){(DoubleChunk)lanes_down((Chunk)s.total, bytes),
                  (DoubleChunk)lanes_down((Chunk)s.error, bytes)};
}

INLINE Partial sum_line(Fold f, DType source, const char *line, int64_t length) {
    Chunk32 missing = {0};
    Sums all = sum_in_lanes(f, source, line, length, &missing);
    UNROLLED
    for (int half = VECTOR_BYTES / 2; half >= 8; half /= 2) {
        all = join_sums(f, all, sums_down(all, half));
        missing += (Chunk32)lanes_down((Chunk)missing, half);
    }
    length -= missing[0] + (f.dtype == FLOAT32 ? missing[1] : 0);
    return (Partial){.total = all.total[0], .error = all.error[0], .count = (double)length};
}

INLINE Sums select_sums(Chunk mask, Sums chosen, Sums other) {
    return (Sums){(DoubleChunk)select_lanes(mask, (Chunk)chosen.total, (Chunk)other.total),
                  (DoubleChunk)select_lanes(mask, (Chunk)chosen.error, (Chunk)other.error)};
}

// Joins the lanes of each of WIDE_LANES lines as sum_line does. At each level two lines come to
// share a chunk, so that no lane is idle, and lane k ends with line k.
INLINE Sums join_lines(Fold f, Sums *lines) {
    Chunk64 numbers;
    for (int k = 0; k < WIDE_LANES; k++)
        numbers[k] = k;
    UNROLLED
    for (int half = WIDE_LANES / 2; half > 0; half /= 2) {
        const Chunk second = (Chunk)((numbers & half) != 0);
        UNROLLED
        for (int k = 0; k < half; k++) {
            Sums a = lines[k];
            Sums b = lines[k + half];
            lines[k] = join_sums(f, select_sums(second, sums_down(b, 8 * half), a),
                                 select_sums(second, b, sums_down(a, 8 * half)));
        }
    }
    return lines[0];
}

// As sum_in_lanes for WIDE_LANES short lines of one length. Side by side, no step waits for the
// last.
INLINE void sum_abreast(Fold f, DType source, Sums *lines, const char *in, int64_t pitch,
                        int64_t length) {
    enum { TOGETHER = WIDE_LANES / 2 };
    const int64_t size = dtype_size(source);
    const int64_t narrow = CACHE_LINE / dtype_size(f.dtype);
#pragma GCC unroll 1
    for (int first = 0; first < WIDE_LANES; first += TOGETHER, in += TOGETHER * pitch) {
        Sums sums[TOGETHER][16 / WIDE_LANES];
        UNROLLED
        for (int k = 0; k < TOGETHER; k++) {
            UNROLLED
            for (int64_t h = 0; h < narrow / WIDE_LANES; h++)
                sums[k][h] = (Sums){(DoubleChunk)neutral_lanes(f, FLOAT64)};
        }
        int64_t i = 0;
        for (; i + narrow <= length; i += narrow) {
            UNROLLED
            for (int k = 0; k < TOGETHER; k++) {
                prefetch(in, k * pitch + i * size + STREAM_AHEAD);
                add_step(f, source, sums[k], in + k * pitch + i * size, narrow, narrow, NULL);
            }
        }
        if (i < length) {
            UNROLLED
            for (int k = 0; k < TOGETHER; k++) {
                prefetch(in, k * pitch + i * size + STREAM_AHEAD);
                add_step(f, source, sums[k], in + k * pitch + i * size, narrow, length - i, NULL);
            }
        }
        UNROLLED
        for (int k = 0; k < TOGETHER; k++) {
            halve_chunks(f, sums[k], narrow, WIDE_LANES);
            lines[first + k] = sums[k][0];
        }
    }
}

// `reading` is the fold, with counts only if they are needed.
INLINE void sum_each_line(Fold f, Fold reading, DType source, Partials all, Lines l) {
    int64_t j = 0;
    for (; !reading.counts && j + WIDE_LANES <= l.count; j += WIDE_LANES) {
        Sums lines[WIDE_LANES];
        const bool abreast = !l.bounds && l.length < SHORTEST_WIDE_LINE;
        if (abreast)
            sum_abreast(reading, source, lines, l.in + j * l.pitch, l.pitch, l.length);
#pragma GCC unroll 1
        for (int k = 0; !abreast && k < WIDE_LANES; k++) {
            Lines line = line_among(l, j + k, dtype_size(source));
            lines[k] = sum_in_lanes(reading, source, line.in, line.length, NULL);
        }
        Sums joined = join_lines(f, lines);
        store_lanes(f, partials_from(all, j), FIELD_TOTAL, WIDE_LANES, joined.total);
        store_lanes(f, partials_from(all, j), FIELD_ERROR, WIDE_LANES, joined.error);
        store_lanes(f, partials_from(all, j), FIELD_COUNT, WIDE_LANES, (DoubleChunk){0});
    }
    for (; j < l.count; j++) {
        Lines line = line_among(l, j, dtype_size(source));
        store_partial(f, all, j, sum_line(reading, source, line.in, line.length));
    }
}

INLINE void sum_lines(Fold f, DType source, Partials all, const Lines *lines,
                      const FoldPlan *plan) {
    if (f.counts && needs_counts(plan->finish))
        sum_each_line(f, f, source, all, *lines);
    else
        sum_each_line(f, without_counts(f), source, all, *lines);
}
