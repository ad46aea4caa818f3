// From a complete partial to a result.
#pragma once

#include "core/fold.h"

typedef enum {
    FINISH_WRITE,
    FINISH_UPDATE, // combine with what the output holds, as a scatter does
    FINISH_LATER,  // write the Partial itself, for another process to join
} FinishMode;

typedef struct {
    Operator op;
    FinishMode mode;
    DType dtype; // of what fold_finish returns, which is then cast to the output's
    bool fills;  // an empty partial gives `fill`
    uint64_t fill;
    double ddof;
} Finish;

// False if the result is the same however many elements there were.
INLINE bool needs_counts(Finish finish) {
    return finish.op != OP_SUM || finish.fills || finish.mode == FINISH_LATER;
}

INLINE bool is_finite(double x) { return x - x == 0; }

INLINE double variance_of(Fold f, Partial p, double ddof) {
    double squares = p.total + p.error - p.drift * (p.drift / p.weight);
    bool overflowed = (int)(squares != squares) & (int)is_finite(p.drift / p.weight);
    double freedom = p.weight - ddof;
    // NumPy's nanvar gives NaN where var divides by zero.
    double divisor = freedom > 0 ? freedom : f.skipna ? NAN : 0;
    return (overflowed ? INFINITY : squares < 0 ? 0 : squares) / divisor;
}

INLINE uint64_t element_of_key(Fold f, uint64_t key) {
    uint64_t bits = key ^ f.flip;
    return f.dtype == FLOAT64   ? canonical_double(as_double(bits))
           : f.dtype == FLOAT32 ? canonical_float(as_float((uint32_t)bits))
                                : low_bits(f.dtype, bits);
}

INLINE bool partial_is_empty(Fold f, Partial p) {
    if (f.kind == FOLD_POSITION)
        return p.other == UINT64_MAX;
    if (keeps_keys(f.kind) && f.skipna)
        return to_double(f.dtype, p.value) != to_double(f.dtype, p.value);
    return (f.kind == FOLD_MOMENTS && !f.weighted ? p.weight : p.count) == 0;
}

INLINE uint64_t result_of(Fold f, Finish finish, Partial p) {
    if (f.kind == FOLD_POSITION)
        return p.other;
    if (keeps_keys(f.kind))
        return element_of_key(f, f.kind == FOLD_RANGE ? p.other ^ reversal(f.dtype) : p.value);
    if (f.kind == FOLD_MOMENTS) {
        double variance = variance_of(f, p, finish.ddof);
        return canonical_double(finish.op == OP_STD ? sqrt(variance) : variance);
    }
    if (finish.op == OP_COUNT)
        return double_bits(p.count);
    if (f.kind < FOLD_SUM)
        return finish.op == OP_MEAN ? canonical_double((double)(int64_t)p.value / p.count)
                                    : p.value;
    // An infinite total has an error of NaN. Adding zero turns the -0 of an empty sum into 0.
    double rest = f.kind == FOLD_PRODUCT || finish.mode == FINISH_UPDATE ? -0.0 : 0.0;
    double total = p.total + (f.kind == FOLD_COMPENSATED && is_finite(p.error) ? p.error : rest);
    if (finish.op == OP_MEAN)
        total /= f.kind == FOLD_WEIGHTED_MEAN ? p.weight : p.count;
    return canonical_double(total);
}

// For a range this is the minimum, and element_of_key(f, p.value) the maximum.
INLINE uint64_t fold_finish(Fold f, Finish finish, Partial p) {
    uint64_t result = result_of(f, finish, p);
    return (int)finish.fills & (int)partial_is_empty(f, p) ? finish.fill : result;
}

// The new bits of a target element. One that nothing reached keeps its own, whatever they are.
INLINE uint64_t updated(Operator op, DType dtype, uint64_t old, DType wide, uint64_t result) {
    uint64_t widened = convert_bits(wide, dtype, old);
    uint64_t combined = combine(op, wide, widened, result);
    return result == identity(op, wide) ? old : convert_bits(dtype, wide, combined);
}
