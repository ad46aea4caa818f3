// Divisors and loops that the host has prepared, since a GPU has no instruction that divides.
#pragma once

#include "core/loop.h"

// Numbers below 2^31 are divided by a multiplication, as Granlund and Montgomery showed.
typedef struct {
    uint32_t multiplier;
    int shift;
    int64_t value;
} Divisor;

INLINE Divisor divisor_of(int64_t value) {
    Divisor divisor = {0, 0, greatest(value, 1)};
    if (value > 1 && value <= INT32_MAX) {
        while (INT64_C(1) << divisor.shift < value)
            divisor.shift++;
        uint64_t excess = (UINT64_C(1) << divisor.shift) - (uint64_t)value;
        divisor.multiplier = (uint32_t)((excess << 32) / (uint64_t)value + 1);
    }
    return divisor;
}

enum { QUICK_RANK = 4 };

typedef struct {
    Divisor size;
    int32_t strides[LOOP_ARRAYS];
} QuickAxis;

// A loop in 32-bit numbers.
typedef struct {
    int rank;                   // 0 if its steps or strides do not fit them
    QuickAxis axes[QUICK_RANK]; // innermost first
} QuickLoop;

INLINE void make_quick(QuickLoop *quick, const Loop *loop) {
    bool fits = loop->rank <= QUICK_RANK && loop->count <= INT32_MAX;
    for (int d = 0; fits && d < loop->rank; d++) {
        const Axis *axis = &loop->axes[loop->rank - 1 - d];
        quick->axes[d].size = divisor_of(d + 1 < loop->rank ? axis->size : 1);
        for (int k = 0; k < LOOP_ARRAYS; k++) {
            quick->axes[d].strides[k] = (int32_t)axis->stride.of[k];
            fits &= magnitude(axis->stride.of[k]) <= INT32_MAX;
        }
    }
    quick->rank = fits ? loop->rank : 0;
}

// Any loop, with its quick form if it has one.
typedef struct {
    QuickLoop quick;
    Loop loop;
} Nest;

// Call this once `nest->loop` is finished.
INLINE void prepare_nest(Nest *nest) { make_quick(&nest->quick, &nest->loop); }

// Steps that a thread of a streaming kernel has on their way at once.
enum { STEPS_A_THREAD = 4 };
