// One running sum, and what else the two files of scan loops share.
#pragma once

#include "core/scan.h"
#include "cpu/loops/scan.h"

enum { PREFETCH_BYTES = 4096 };

// Calls function(dtype, writes, tile) with the first two as constants.
#define WITH_WRITES(function, dtype, tile)                                                         \
    ((tile)->out ? function(dtype, true, *(tile)) : function(dtype, false, *(tile)))
#define WITH_TERMS(function, tile)                                                                 \
    ((tile)->dtype == FLOAT32   ? WITH_WRITES(function, FLOAT32, tile)                             \
     : (tile)->dtype == FLOAT64 ? WITH_WRITES(function, FLOAT64, tile)                             \
     : (tile)->dtype == INT32   ? WITH_WRITES(function, INT32, tile)                               \
                                : WITH_WRITES(function, INT64, tile))

// Uses one field. As plain bits, a float would cross between register files at every step.
typedef struct {
    double real;
    uint64_t whole;
} Sum;

INLINE Sum sum_of(uint64_t bits) { return (Sum){as_double(bits), bits}; }
INLINE uint64_t bits_of(DType dtype, Sum sum) {
    return is_float(dtype) ? double_bits(sum.real) : sum.whole;
}

INLINE Sum add_term(DType dtype, Sum running, const char *in, int64_t i) {
    uint64_t bits = load_bits(dtype_size(dtype), in, i);
    return (Sum){running.real + to_double(dtype, bits),
                 running.whole + (uint64_t)to_integer(dtype, bits)};
}

// A NaN is left as it comes; settle_run gives it the canonical bits afterwards.
INLINE void store_real(DType dtype, char *out, int64_t i, double value) {
    store_bits(dtype_size(dtype), out, i,
               dtype == FLOAT32 ? float_bits((float)value) : double_bits(value));
}

INLINE void store_result(DType dtype, char *out, int64_t i, Sum offset, Sum running) {
    if (is_float(dtype))
        store_real(dtype, out, i, offset.real + running.real);
    else
        store_bits(8, out, i, offset.whole + running.whole);
}

INLINE void settle_run(DType dtype, char *out, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = load_bits(dtype_size(dtype), out, i);
        store_bits(dtype_size(dtype), out, i,
                   dtype == FLOAT32 ? canonical_float(as_float((uint32_t)bits))
                                    : canonical_double(as_double(bits)));
    }
}

ScanLoop THIS_ISA(scan_scattered_tile);
