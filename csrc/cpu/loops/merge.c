#include "cpu/loops/merge.h"

#include "core/finish.h"
#include "cpu/loops/convert.h"
#include "cpu/loops/vector.h"

INLINE void merge_all(Operator op, char *out, DType dtype, const char *results, DType wide,
                      int64_t count) {
    const int size = dtype_size(dtype);
    INDEPENDENT
    for (int64_t i = 0; i < count; i++)
        store_bits(size, out, i,
                   updated(op, dtype, load_bits(size, out, i), wide,
                           load_bits(dtype_size(wide), results, i)));
}

static void merge(Operator op, char *out, DType dtype, const char *results, DType wide,
                  int64_t count);

INLINE void keep_touched(int size, char *restrict out, const char *restrict rounded,
                         const char *restrict results, uint64_t untouched, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t result = load_bits(size, results, i);
        bool same = size == 4 ? (uint32_t)result == (uint32_t)untouched : result == untouched;
        uint16_t old = (uint16_t)load_bits(2, out, i);
        uint16_t fresh = (uint16_t)load_bits(2, rounded, i);
        store_bits(2, out, i, same ? old : fresh);
    }
}

// By way of the conversion loops, which the hardware helps.
static void merge_halves(Operator op, char *out, DType dtype, const char *results, DType wide,
                         int64_t count) {
    enum { AT_ONCE = 512 };
    const int64_t size = dtype_size(wide);
    const uint64_t untouched = identity(op, wide);
    _Alignas(CACHE_LINE) char merged[8 * AT_ONCE];
    _Alignas(CACHE_LINE) char rounded[2 * AT_ONCE];
    for (; count > 0; count -= AT_ONCE, out += INT64_C(2) * AT_ONCE, results += size * AT_ONCE) {
        int64_t n = least(count, AT_ONCE);
        THIS_ISA(convert_loops).widen(merged, wide, out, dtype, n);
        merge(op, merged, wide, results, wide, n);
        THIS_ISA(convert_loops).narrow(rounded, dtype, merged, wide, n);
        size == 4 ? keep_touched(4, out, rounded, results, untouched, n)
                  : keep_touched(8, out, rounded, results, untouched, n);
    }
}

static void merge(Operator op, char *out, DType dtype, const char *results, DType wide,
                  int64_t count) {
    if (working_dtype(dtype) != dtype) {
        merge_halves(op, out, dtype, results, wide, count);
        return;
    }
    switch (op * OPAQUE + dtype) {
#define CASE(OP, DTYPE)                                                                            \
    case (OP)*OPAQUE + (DTYPE):                                                                    \
        merge_all(OP, out, DTYPE, results, (OP) == OP_SUM ? widest(DTYPE) : (DTYPE), count);       \
        return;
#define CASES(OP) CASE(OP, FLOAT32) CASE(OP, FLOAT64) CASE(OP, INT32) CASE(OP, INT64)
        CASES(OP_SUM)
        CASES(OP_MIN)
        CASES(OP_MAX)

    default:
        merge_all(op, out, dtype, results, wide, count);
    }
}

const MergeLoops THIS_ISA(merge_loops) = {merge};
