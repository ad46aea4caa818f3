// The fold loop along contiguous lines.
#pragma once

#include "cpu/loops/fold_items.h"
#include "cpu/loops/integer_lines.h"
#include "cpu/loops/sum_lines.h"
#include "cpu/loops/two_pass.h"

enum { MOST_LANES = 32 };

INLINE void add_lanes(Fold f, Partials lanes, const char *line, int n, int64_t width) {
    const char *rows[FOLD_STEP];
    UNROLLED
    for (int k = 0; k < n; k++)
        rows[k] = line + k * width * dtype_size(f.dtype);
    add_rows(f, lanes, rows, (Step){{0}}, n, 0, width);
}

// Whole vectors at a time, which compilers would otherwise take apart.
INLINE void join_vector(Fold f, Partials to, Partials from) {
#pragma omp simd
    for (int i = 0; i < WIDE_LANES; i++)
        store_partial(f, to, i, fold_join(f, load_partial(f, to, i), load_partial(f, from, i)));
}

// Joins `width` lanes into the first: lane k with lane k + half, for ever smaller halves.
INLINE void join_as_tree(Fold f, Partials lanes, int64_t width) {
    UNROLLED
    for (int level = 1; level <= 4; level++) {
        const int64_t half = width >> level;
        UNROLLED
        for (int64_t k = 0; k + WIDE_LANES <= half; k += WIDE_LANES)
            join_vector(f, partials_from(lanes, k), partials_from(lanes, k + half));
    }
    UNROLLED
    for (int half = VECTOR_BYTES / 2; half >= 8; half /= 2) {
        UNROLLED
        for (int field = 0; field < FIELD_LIMIT; field++) {
            char *at = lanes.data + field * lanes.pitch;
            if (has_field(f, field))
                store_chunk(8, at + VECTOR_BYTES, VECTOR_BYTES,
                            lanes_down(load_chunk(8, at, VECTOR_BYTES), half));
        }
        join_vector(f, lanes, partials_from(lanes, WIDE_LANES));
    }
}

INLINE bool has_neutral_element(Fold f) { return f.kind != FOLD_MOMENTS || f.skipna; }

// Adds fewer elements than there are lanes. The other lanes get an element that changes nothing.
INLINE void add_last_lanes(Fold f, Partials lanes, const char *line, int64_t count, int64_t width) {
    const int size = dtype_size(f.dtype);
    Operator op = f.kind == FOLD_INTEGER_PRODUCT ? OP_PROD : OP_SUM;
    Chunk neutral = chunk_of(size, f.skipna ? from_double(f.dtype, NAN) : identity(op, f.dtype));
    Chunk padded[8 * MOST_LANES / VECTOR_BYTES];
    UNROLLED
    for (int64_t at = 0; at < width * size; at += VECTOR_BYTES) {
        int64_t bytes = clamp(count * size - at, 0, VECTOR_BYTES);
        padded[at / VECTOR_BYTES] = select_lanes(
            leading_bytes(bytes), load_chunk(size, line + least(at, count * size), bytes), neutral);
    }
    add_lanes(f, lanes, (const char *)padded, 1, width);
}

// The number of lanes is the same on every instruction set, and so is the order of additions.
INLINE Partial fold_long_line(Fold f, const char *line, int64_t length, int64_t *done) {
    const int64_t size = dtype_size(f.dtype);
    const int64_t width = size < 8 && f.kind < FOLD_SUM ? MOST_LANES : MOST_LANES / 2;
    _Alignas(CACHE_LINE) uint64_t fields[FIELD_LIMIT][MOST_LANES];
    Partials lanes = {(char *)fields, sizeof fields[0], 0};
    start_all(f, lanes, width);
    int64_t i = 0;
    for (; i + FOLD_STEP * width <= length; i += FOLD_STEP * width) {
        prefetch_stream(line, i * size + STREAM_AHEAD, FOLD_STEP * width * size);
        add_lanes(f, lanes, line + i * size, FOLD_STEP, width);
    }
    for (; i + width <= length; i += width)
        add_lanes(f, lanes, line + i * size, 1, width);
    if (has_neutral_element(f) && length - i > FOLD_STEP) {
        add_last_lanes(f, lanes, line + i * size, length - i, width);
        i = length;
    }
    *done = i;
    join_as_tree(f, lanes, width);
    return load_partial(f, lanes, 0);
}

INLINE Partial fold_line(Fold f, const char *line, int64_t length, int64_t place) {
    if (keeps_keys(f.kind))
        return fold_key_line(f, line, length, place);
#ifdef __AVX2__
    if (f.kind == FOLD_INTEGER_SUM)
        return (Partial){(uint64_t)sum_integers(f.dtype, line, length)};
#endif
    if (takes_two_passes(f) && length >= MOMENT_LANES && length <= LONGEST_TWO_PASS_LINE)
        return moments_of_line(f, line, length);
    int64_t i = 0;
    Partial p = length < SHORTEST_VECTOR_LINE ? fold_start(f) : fold_long_line(f, line, length, &i);
    for (; i + FOLD_STEP <= length; i += FOLD_STEP)
        p = add_items(f, p, &(Entries){line}, i, FOLD_STEP);
    for (; i < length; i++)
        p = add_items(f, p, &(Entries){line}, i, 1);
    return p;
}

INLINE void fold_lines(Fold f, Partials all, const Lines *lines, const FoldPlan *plan) {
    if (has_chunk_rules(f)) {
        sum_lines(f, f.dtype, all, lines, plan);
        return;
    }
    const Lines l = *lines;
    for (int64_t j = 0; !f.weighted && j < l.count; j++) {
        Lines line = line_among(l, j, dtype_size(f.dtype));
        store_partial(f, all, j, fold_line(f, line.in, line.length, line.place));
    }
}
