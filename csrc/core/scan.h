// The arithmetic of running sums, which are kept as float64 or as wrapping 64-bit integers.
//
// A long line is cut into pieces. A result is its piece's offset plus the sum so far within the
// piece, and the next offset is the piece's last result. Every tree of additions is built the same
// way, so a zero repeats the result before it and a positive term never lowers it.
#pragma once

#include "core/number.h"

// Only a negative zero leaves every float as it is.
INLINE uint64_t empty_sum(DType dtype) { return is_float(dtype) ? double_bits(-0.0) : 0; }

INLINE uint64_t add_sums(DType dtype, uint64_t a, uint64_t b) {
    return is_float(dtype) ? double_bits(as_double(a) + as_double(b)) : a + b;
}

INLINE uint64_t sum_to_result(DType dtype, uint64_t sum) {
    return is_float(dtype) ? from_double(dtype, as_double(sum)) : dtype == BOOL ? sum != 0 : sum;
}
