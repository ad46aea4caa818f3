// A nest of loops over up to three arrays: what is left of shapes and strides after planning.
#pragma once

#include "core/base.h"

// An array may have LONG_AXIS_LIMIT axes longer than 1. Plans add up to two more, to split
// complex numbers and wide items.
enum { LONG_AXIS_LIMIT = 30, LOOP_RANK = 32 };

// The arrays of a loop: where it writes, what it reads, and a second input such as indices.
enum { OUT, IN, AUX, LOOP_ARRAYS };

// Byte offsets or strides, one for each array.
typedef struct {
    int64_t of[LOOP_ARRAYS];
} Offsets;

typedef struct {
    int64_t size;
    Offsets stride;
} Axis;

#ifndef __cplusplus
// Stands in for an axis that a loop lacks.
static const Axis ONE_STEP[] = {{1}};
#endif

// The last axis varies fastest. A finished loop has at least one.
typedef struct {
    int rank;
    int64_t count;
    Axis axes[LOOP_RANK];
} Loop;

INLINE Offsets advance(Offsets at, Offsets stride, int64_t steps) {
    for (int k = 0; k < LOOP_ARRAYS; k++)
        at.of[k] += stride.of[k] * steps;
    return at;
}

// The offsets of step `flat` of a nest of `rank` axes.
INLINE Offsets locate_in(const Axis *axes, int rank, int64_t flat) {
    Offsets at = {{0, 0, 0}};
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int d = rank - 1; d > 0; d--) {
        int64_t outer = (int64_t)((uint64_t)flat / (uint64_t)axes[d].size);
        at = advance(at, axes[d].stride, flat - outer * axes[d].size);
        flat = outer;
    }
    return rank ? advance(at, axes[0].stride, flat) : at;
}

INLINE Offsets locate(const Loop *loop, int64_t flat) {
    return locate_in(loop->axes, loop->rank, flat);
}

INLINE const Axis *innermost(const Loop *loop) { return &loop->axes[loop->rank - 1]; }
