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

INLINE void merge_as(DType dtype, Totals t, char *out, int64_t pitch) {
    for (const Total *total = t.totals; total < t.totals + t.used; total++) {
        char *element = out + total->position * pitch;
        double sum = load_float(dtype, element) + total->sum;
        store_float(dtype, element, dtype == FLOAT32 ? (float)sum : narrow_without_rounding(sum));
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

const TotalLoops THIS_ISA(total_loops) = {count_terms, add_rare, add, merge};
