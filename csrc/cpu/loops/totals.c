#include "cpu/loops/totals.h"

#include "core/index.h"
#include "cpu/loops/halves.h"

INLINE uint64_t hash_of(int64_t position, int shift) {
    return (uint64_t)position * UINT64_C(0x9e3779b97f4a7c15) >> shift;
}

static void count_terms(Census census, const int64_t *positions, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint8_t *hits = &census.hits[hash_of(positions[i], census.shift)];
        *hits += *hits <= LONGEST_NARROW_RUN;
    }
}

static int64_t add_rare(Census census, char *out, int64_t pitch, int64_t *positions, float *terms,
                        int64_t count) {
    char *elements[512];
    float rare[512];
    int64_t taken = 0;
    // Both lists are written, since no branch could foresee which one a term belongs to.
    for (int64_t i = 0; i < count; i++) {
        const int64_t position = positions[i - taken] = positions[i];
        rare[taken] = terms[i - taken] = terms[i];
        prefetch(out, position * pitch);
        elements[taken] = out + greatest(position, 0) * pitch;
        taken += (census.hits[hash_of(position, census.shift)] <= LONGEST_NARROW_RUN) &
                 (position != NOWHERE);
    }
    for (int64_t i = 0; i < taken; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): as many were listed
        store_float(FLOAT32, elements[i], load_float(FLOAT32, elements[i]) + rare[i]);
    return count - taken;
}

INLINE void add_as(DType dtype, Totals *given, const int64_t *positions, const char *terms,
                   int64_t count) {
    Totals t = *given;
    const uint64_t mask = (uint64_t)cells_for(t.shift) - 1;
    for (int64_t i = 0; mask >= 64 * KIB && i < count; i++)
        prefetch_far(t.cells + hash_of(positions[i], t.shift), 0);
    for (int64_t i = 0; i < count; i++) {
        const int64_t position = positions[i];
        if (position == NOWHERE)
            continue;
        double term = load_float(dtype, terms + i * dtype_size(dtype));
        uint64_t cell = hash_of(position, t.shift);
        while (t.cells[cell] && t.totals[t.cells[cell] - 1].position != position)
            cell = (cell + 1) & mask;
        if (t.cells[cell]) {
            t.totals[t.cells[cell] - 1].sum += term;
        } else {
            t.totals[t.used] = (Total){position, term};
            t.cells[cell] = (uint32_t)++t.used;
        }
    }
    given->used = t.used;
}

INLINE void add_total(DType dtype, char *element, double total) {
    double sum = load_float(dtype, element) + total;
    store_float(dtype, element, dtype == FLOAT32 ? (float)sum : narrow_without_rounding(sum));
}

INLINE void merge_as(DType dtype, Totals t, char *out, int64_t pitch) {
    for (const Total *total = t.totals; total < t.totals + t.used; total++)
        add_total(dtype, out + total->position * pitch, total->sum);
}

// As add_total for a chunk of elements, or the first `count`, whose totals start afresh. False,
// with nothing done, at a NaN: only one that has had a term may change its bits.
INLINE bool merge_chunk(DType dtype, char *out, double *totals, int64_t count) {
    const int64_t size = dtype_size(dtype);
    Chunk old = load_chunk(size, out, count * size);
    old = size == 2 ? floats_of(dtype, old) : old;
    DoubleChunk sums[2];
    for (int64_t h = 0; h < 2; h++) {
        sums[h] = doubles_of(old, h) +
                  (DoubleChunk)load_chunk(8, (char *)(totals + h * WIDE_LANES), VECTOR_BYTES);
        Chunk64 bits = (Chunk64)sums[h];
        sums[h] = size == 2 ? (DoubleChunk)ROUNDED_TO_ODD(bits) : sums[h];
    }
    const Chunk floats = floats_of_doubles(sums[0], sums[1]);
    if (__builtin_expect(set_bytes(nan_lanes(FLOAT32, floats)) != 0, 0))
        return false;
    store_chunk(size, out, count * size, size == 2 ? halves_of(dtype, floats) : floats);
    for (int64_t h = 0; h < 2; h++)
        store_chunk(8, (char *)(totals + h * WIDE_LANES), VECTOR_BYTES,
                    chunk_of(8, double_bits(-0.0)));
    return true;
}

INLINE bool merge_line(DType dtype, char *out, double *totals, int64_t size) {
    int64_t i = 0;
    for (; i + FLOAT_LANES <= size; i += FLOAT_LANES) {
        prefetch(out, i * dtype_size(dtype) + STREAM_AHEAD / 2);
        if (!merge_chunk(dtype, out + i * dtype_size(dtype), totals + i, FLOAT_LANES))
            return false;
    }
    return i == size || merge_chunk(dtype, out + i * dtype_size(dtype), totals + i, size - i);
}

// Merging a total twice adds -0 the second time.
INLINE void add_short_lines_as(DType dtype, ShortLines s) {
    const int64_t size = dtype_size(dtype);
    const bool dense = s.pitch == size && s.size <= 6 * s.count;
    for (int64_t j = 0; j < s.lines; j++, s.positions += s.count, s.terms += s.count * size) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < s.count; i++)
            s.totals[s.positions[i]] += load_float(dtype, s.terms + i * size);
        char *out = s.out + s.starts[j];
        if (dense && merge_line(dtype, out, s.totals, s.size))
            continue;
        for (int64_t i = 0; i < s.count; i++) {
            const int64_t position = s.positions[i];
            if (position != NOWHERE)
                add_total(dtype, out + position * s.pitch, s.totals[position]);
            s.totals[position] = -0.0;
        }
    }
}

#define WITH_NARROW_FLOAT(dtype, function, ...)                                                    \
    ((dtype) == FLOAT32   ? function(FLOAT32, __VA_ARGS__)                                         \
     : (dtype) == FLOAT16 ? function(FLOAT16, __VA_ARGS__)                                         \
                          : function(BFLOAT16, __VA_ARGS__))

static void add(Totals *t, const int64_t *positions, const char *terms, int64_t count) {
    WITH_NARROW_FLOAT(t->dtype, add_as, t, positions, terms, count);
}

static void merge(const Totals *t, char *out, int64_t pitch) {
    WITH_NARROW_FLOAT(t->dtype, merge_as, *t, out, pitch);
}

static void add_short_lines(const ShortLines *lines) {
    WITH_NARROW_FLOAT(lines->dtype, add_short_lines_as, *lines);
}

const TotalLoops THIS_ISA(total_loops) = {add_short_lines, count_terms, add_rare, add, merge};
