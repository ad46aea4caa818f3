#include "cpu/loops/totals.h"

#include "core/index.h"
#include "cpu/loops/halves.h"

INLINE uint64_t cell_of(const Totals *t, int64_t position) {
    return (uint64_t)position * UINT64_C(0x9e3779b97f4a7c15) >> t->shift;
}

INLINE void add_as(DType dtype, Totals *given, const int64_t *positions, const char *terms,
                   int64_t count) {
    Totals t = *given;
    const uint64_t mask = (uint64_t)cell_count(&t) - 1;
    for (int64_t i = 0; mask >= 64 * KIB && i < count; i++)
        prefetch_far(t.cells + cell_of(&t, positions[i]), 0);
    for (int64_t i = 0; i < count; i++) {
        const int64_t position = positions[i];
        if (position == NOWHERE)
            continue;
        double term = load_float(dtype, terms + i * dtype_size(dtype));
        uint64_t cell = cell_of(&t, position);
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

const TotalLoops THIS_ISA(total_loops) = {add, merge};
