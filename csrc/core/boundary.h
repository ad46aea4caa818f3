// What lies beyond the ends of an axis.
#pragma once

#include "core/index.h"

typedef enum {
    BOUNDARY_REFLECT,  // b a | a b c | c b
    BOUNDARY_MIRROR,   // c b | a b c | b a
    BOUNDARY_WRAP,     // b c | a b c | a b
    BOUNDARY_NEAREST,  // a a | a b c | c c
    BOUNDARY_CONSTANT, // the fill value
    BOUNDARY_COUNT,
} Boundary;

// The length after which the extended axis repeats, for the first three rules.
INLINE int64_t boundary_period(Boundary boundary, int64_t size) {
    return boundary == BOUNDARY_WRAP      ? size
           : boundary == BOUNDARY_REFLECT ? 2 * size
                                          : greatest(2 * size - 2, 1);
}

// The position in [0, size) whose value stands at `place`, or NOWHERE for the fill value.
INLINE int64_t boundary_position(Boundary boundary, int64_t size, int64_t place) {
    if ((uint64_t)place < (uint64_t)size)
        return place;
    if (boundary == BOUNDARY_CONSTANT)
        return NOWHERE;
    if (boundary == BOUNDARY_NEAREST)
        return place < 0 ? 0 : size - 1;
    int64_t period = boundary_period(boundary, size);
    // Only a window wider than the axis pays for a division.
    if (place < -period || place >= 2 * period)
        place %= period;
    place += place < 0 ? period : place >= period ? -period : 0;
    return place < size ? place : period - place - (boundary == BOUNDARY_REFLECT);
}
