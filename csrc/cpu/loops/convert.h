// Conversions between contiguous, native arrays.
#pragma once

#include "core/number.h"
#include "cpu/isa.h"

INLINE bool widens_to(DType to, DType from) {
    bool wider = dtype_size(to) > dtype_size(from);
    bool truths = (to == BOOL || from == BOOL) && to <= UINT8 && from <= UINT8;
    return to == FLOAT64 || truths ||
           (wider && (to == FLOAT32 || (is_integer(to) && !is_float(from))));
}

typedef struct {
    // For the pairs that widens_to accepts.
    void (*widen)(void *out, DType to, const void *in, DType from, int64_t count);
    // `from` is a 64-bit type, or float32 for a 16-bit float.
    void (*narrow)(void *out, DType to, const void *in, DType from, int64_t count);
} ConvertLoops;

DECLARE_LOOPS(ConvertLoops, convert_loops);
