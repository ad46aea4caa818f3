// Float sums and products down a few rows, from start to result in registers. With so few entries,
// partials in memory would be most of the traffic.
#pragma once

#include "cpu/loops/sum_chunks.h"

INLINE DoubleChunk results_of(Fold f, Operator op, Sums sums, int64_t entries) {
    DoubleChunk results;
#pragma omp simd
    for (int k = 0; k < WIDE_LANES; k++) {
        Partial p = {.total = sums.total[k], .error = sums.error[k], .count = (double)entries};
        store_bits(8, &results, k, result_of(f, (Finish){op, FINISH_WRITE}, p));
    }
    return results;
}

INLINE void sum_whole_chunk(Fold f, Operator op, char *out, const Entries *e, int64_t first) {
    const int64_t size = dtype_size(f.dtype);
    const Sums start = {(DoubleChunk)neutral_lanes(f, FLOAT64)};
    Columns c = add_all_rows(f, f.dtype, (Columns){{start, start}}, e, first, VECTOR_BYTES / size);
    DoubleChunk low = results_of(f, op, c.of[0], e->count);
    store_chunk(size, out + first * size, VECTOR_BYTES,
                size == 8 ? (Chunk)low
                          : floats_of_doubles(low, results_of(f, op, c.of[1], e->count)));
}

// The last chunk may overlap the one before.
INLINE void sum_whole_columns(Fold f, char *out, const Entries *entries, Operator op) {
    const Entries e = *entries;
    const int64_t lanes = VECTOR_BYTES / dtype_size(f.dtype);
    for (int64_t c = 0; has_whole_columns(f) && c < e.columns; c += lanes)
        if (op == OP_MEAN && !f.skipna)
            sum_whole_chunk(without_counts(f), OP_MEAN, out, &e, least(c, e.columns - lanes));
        else
            sum_whole_chunk(without_counts(f), OP_SUM, out, &e, least(c, e.columns - lanes));
}
