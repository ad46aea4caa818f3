// Weighted sums of shifted lines of float64, and rounding them.
#pragma once

#include "core/dtype.h"
#include "cpu/isa.h"

// Offsets count values, from the start of a window.
typedef struct {
    int64_t offset, partner;
    double weight;
} Tap;

// The first `pairs` taps weigh the sum of the values at `offset` and `partner`.
typedef struct {
    const Tap *list;
    int64_t pairs, count;
} Taps;

// The longest vector. No line may be shorter.
enum { SHORTEST_LINE = 8 };

typedef struct {
    char *out;
    int64_t out_pitch; // in bytes
    DType dtype;       // FLOAT32, FLOAT64, or OPAQUE for float64 that is not yet a result
    // Line 0's window starts at in[start]. Offsets that reach `ring` go round to the beginning.
    const double *in;
    int64_t start, ring, in_pitch;
    int64_t lines, count;
    // Memory that will soon be needed: `ahead_size` bytes for each value, and 0 for none.
    const char *ahead;
    int64_t ahead_pitch, ahead_size;
} Lines;

typedef struct {
    void (*weigh)(const Lines *lines, const Taps *taps);
    // Rounds to nearest, and saturates integers.
    void (*round)(void *out, DType dtype, const double *in, int64_t count);
} StencilLoops;

DECLARE_LOOPS(StencilLoops, stencil_loops);
