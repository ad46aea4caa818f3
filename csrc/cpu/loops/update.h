// Updates in place.
#pragma once

#include "core/loop.h"
#include "core/operator.h"
#include "cpu/isa.h"

// In order, combines the `columns` native elements at in + from[i] into those at out + to[i].
typedef struct {
    char *out;
    const char *in;
    const int64_t *to, *from; // with SPARE_POSITIONS more, which are only prefetched
    int64_t count, columns;
    bool prefetch;
} Updates;

// In order, combines the element at `in` into out + index * pitch, and steps all three on.
typedef struct {
    char *out;
    const char *in, *indices; // 64-bit
    int64_t out_step, in_step, index_step, pitch;
    int64_t count, size;
    bool crowded; // most elements are hit many times, so an extreme seldom changes
    Axis lines;   // the run is repeated along this
} UpdateRun;

typedef struct {
    // Stops at the first index outside [0, size), and returns how many it has done: none if there
    // is no loop for the format.
    int64_t (*run)(Operator op, Format format, const UpdateRun *run);
    void (*apply)(Operator op, Format format, const Updates *updates);
} UpdateLoops;

DECLARE_LOOPS(UpdateLoops, update_loops);
