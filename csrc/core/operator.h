// The operators, and how each combines two numbers. Plain loops over these rules vectorise once
// the operator and the dtype are constants, so they have no separate vector forms.
#pragma once

#include "core/number.h"

typedef enum {
    OP_SET,
    OP_SUM,
    OP_PROD,
    OP_MIN,
    OP_MAX,
    OP_AND,
    OP_OR,
    OP_XOR, // those after it are reductions that need more state than one number
    OP_MEAN,
    OP_ARGMIN,
    OP_ARGMAX,
    OP_COUNT,
    OP_VAR,
    OP_STD,
    OP_MINMAX,
} Operator;

INLINE bool is_bitwise(Operator op) { return op >= OP_AND && op <= OP_XOR; }
INLINE bool is_extreme(Operator op) { return op == OP_MIN || op == OP_MAX || op == OP_MINMAX; }
INLINE bool is_position(Operator op) { return op == OP_ARGMIN || op == OP_ARGMAX; }
INLINE bool is_spread(Operator op) { return op == OP_VAR || op == OP_STD; }

// Only comparisons tell signed integers from unsigned ones, so other operators share a loop.
INLINE DType sign_free(Operator op, DType dtype) {
    return is_signed(dtype) && !is_extreme(op) ? (DType)(dtype + (UINT8 - INT8)) : dtype;
}

// True if the order in which numbers are combined can change the result.
INLINE bool rounds(Operator op, DType dtype) {
    return (op == OP_SUM || op == OP_PROD) && is_float(dtype);
}

// Compared in their own width, which is what lets a loop vectorise at that width.
INLINE bool integer_below(DType dtype, uint64_t a, uint64_t b) {
    switch (dtype) {
    case INT8:
        return (int8_t)a < (int8_t)b;
    case INT16:
        return (int16_t)a < (int16_t)b;
    case INT32:
        return (int32_t)a < (int32_t)b;
    case INT64:
        return (int64_t)a < (int64_t)b;
    default:
        return a < b;
    }
}

INLINE uint64_t combine_integers(Operator op, DType dtype, uint64_t a, uint64_t b) {
    switch (op) {
    case OP_SUM:
        return low_bits(dtype, a + b);
    case OP_PROD:
        return low_bits(dtype, a * b);
    case OP_MIN:
        return integer_below(dtype, b, a) ? b : a;
    case OP_MAX:
        return integer_below(dtype, a, b) ? b : a;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    default:
        return a ^ b;
    }
}

// Each comparison favours a different side of a tie, and merging their bits puts -0 below +0. So
// min and max give the same bits in any order.
INLINE uint64_t combine_doubles(Operator op, double a, double b) {
    if (op == OP_SUM || op == OP_PROD)
        return canonical_double(op == OP_SUM ? a + b : a * b);
    uint64_t chosen = op == OP_MIN ? double_bits(a < b ? a : b) | double_bits(b < a ? b : a)
                                   : double_bits(a > b ? a : b) & double_bits(b > a ? b : a);
    return a != a || b != b ? canonical_double(NAN) : chosen;
}

INLINE float combine_floats(Operator op, float a, float b) {
    if (op == OP_SUM || op == OP_PROD)
        return op == OP_SUM ? a + b : a * b;
    uint32_t chosen = op == OP_MIN ? float_bits(a < b ? a : b) | float_bits(b < a ? b : a)
                                   : float_bits(a > b ? a : b) & float_bits(b > a ? b : a);
    return a != a || b != b ? NAN : as_float(chosen);
}

// Turns a 16-bit float into a signed integer of the same rank, and back.
INLINE int16_t flip_if_negative(int16_t bits) { return (int16_t)(bits ^ (bits >> 15 & INT16_MAX)); }
INLINE int16_t greater_short(int16_t a, int16_t b) { return (int16_t)(a > b ? a : b); }
INLINE int16_t lesser_short(int16_t a, int16_t b) { return (int16_t)(a < b ? a : b); }

// What combine_floats would give, without converting.
INLINE uint16_t extreme_of_halves(Operator op, DType dtype, int16_t a, int16_t b) {
    int16_t x = flip_if_negative(a);
    int16_t y = flip_if_negative(b);
    int16_t chosen =
        flip_if_negative((int16_t)(op == OP_MIN ? lesser_short(x, y) : greater_short(x, y)));
    int16_t farthest = greater_short((int16_t)(a & INT16_MAX), (int16_t)(b & INT16_MAX));
    return farthest > (int16_t)from_float(dtype, INFINITY) ? (uint16_t)from_float(dtype, NAN)
                                                           : (uint16_t)chosen;
}

// `a op b` in one real dtype, for operators up to OP_XOR. Integers wrap and NaN propagates.
INLINE uint64_t combine(Operator op, DType dtype, uint64_t a, uint64_t b) {
    if (op == OP_SET)
        return b;
    if (dtype == BOOL)
        return combine_integers(op == OP_SUM ? OP_OR : op, UINT8, (uint8_t)a != 0, (uint8_t)b != 0);
    if (dtype == FLOAT64)
        return combine_doubles(op, as_double(a), as_double(b));
    if (dtype == FLOAT32 && is_extreme(op)) // canonical already
        return float_bits(combine_floats(op, to_float(dtype, a), to_float(dtype, b)));
    if (is_float(dtype) && is_extreme(op))
        return extreme_of_halves(op, dtype, (int16_t)a, (int16_t)b);
    if (is_float(dtype))
        return from_float(dtype, combine_floats(op, to_float(dtype, a), to_float(dtype, b)));
    return combine_integers(op, dtype, a, b);
}

// What leaves any number as it is under sum, prod, min or max. For a sum of floats that is -0.
INLINE uint64_t identity(Operator op, DType dtype) {
    if (op == OP_SUM || op == OP_PROD)
        return from_double(dtype, op == OP_SUM ? -0.0 : 1);
    return saturate(dtype, op == OP_MIN ? HUGE_VAL : -HUGE_VAL);
}
