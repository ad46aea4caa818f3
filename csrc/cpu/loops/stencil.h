// Weighted sums of shifted lines of values, which are float64 or float32.
#pragma once

#include "core/dtype.h"
#include "cpu/isa.h"

// Offsets are in bytes, from the start of a window.
typedef struct {
    int64_t offset, partner; // the two values of a pair are added first
    double weight;
} Tap;

typedef struct {
    const Tap *list;
    int64_t pairs, count; // the pairs come first
    // If not 0, each tap lies one layer beyond the one this many before it. Two layers of outputs
    // then share most of their loads.
    int64_t period;
    bool exact_products; // float64 holds each value times its weight
} Taps;

// The longest vector, in bytes. No line of values may be shorter.
enum { SHORTEST_LINE = 64 };

// Bytes from one line, and from one layer, to the next.
typedef struct {
    char *data;
    int64_t pitch, step;
} Layers;

typedef struct {
    Layers out, in;
    DType value_dtype;
    DType out_dtype; // FLOAT32 or FLOAT64 for results of float64 values, or OPAQUE for more values
    // The first window starts `start` bytes into `in`. Offsets that reach `ring` go round to 0.
    int64_t start, ring;
    int64_t layers, lines, count;
    // Memory that will soon be needed: `ahead_size` bytes for each value, and 0 for none.
    Layers ahead;
    int64_t ahead_size;
} Sums;

typedef struct {
    // Converts contiguous, native lines to values. False if it has no loop for the two dtypes.
    bool (*load)(Layers out, DType to, Layers in, DType from, int64_t lines, int64_t count);
    void (*weigh)(const Sums *sums, const Taps *taps);
    // Rounds to nearest, and saturates integers.
    void (*round)(void *out, DType dtype, const double *in, int64_t count);
    // Rounds estimates between 0 and 255. Returns the place of the first that a relative error of
    // `error` would round another way, or `count`.
    int64_t (*round_estimates)(uint8_t *out, const float *in, int64_t count, float error);
} StencilLoops;

DECLARE_LOOPS(StencilLoops, stencil_loops);
