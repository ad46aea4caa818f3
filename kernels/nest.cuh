// From the number of a step to its offsets.
#pragma once

#include "common.cuh"
#include "nest.h"

// A block takes `count` steps for each thread, side by side. A thread's lie a block's size apart.
DEVICE int64_t first_of_steps(int count) {
    return (int64_t)blockIdx.x * (int)(blockDim.x * count) + threadIdx.x;
}

// Both numbers must be below 2^31.
DEVICE uint32_t divide_small(uint32_t number, const Divisor &by) {
    return (__umulhi(number, by.multiplier) + number) >> by.shift;
}

DEVICE int64_t divide(int64_t number, const Divisor &by) {
    return (number | by.value) <= INT32_MAX ? divide_small((uint32_t)number, by)
                                            : (int64_t)((uint64_t)number / (uint64_t)by.value);
}

DEVICE void advance_quickly(Offsets &at, const QuickAxis &axis, uint32_t steps) {
#pragma unroll
    for (int k = 0; k < LOOP_ARRAYS; k++)
        at.of[k] += (int64_t)axis.strides[k] * (int32_t)steps;
}

// The offsets of several steps. The rank is looked at only once.
template <typename Number, int COUNT>
DEVICE void locate_all(const QuickLoop &loop, const Number (&steps)[COUNT], Offsets (&at)[COUNT]) {
    uint32_t left[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
        at[k] = {};
        left[k] = (uint32_t)steps[k];
    }
    int d = 0;
#pragma unroll 1
    for (; d + 1 < loop.rank; d++) {
        const QuickAxis &axis = loop.axes[d];
#pragma unroll
        for (int k = 0; k < COUNT; k++) {
            uint32_t outer = divide_small(left[k], axis.size);
            advance_quickly(at[k], axis, left[k] - outer * (uint32_t)axis.size.value);
            left[k] = outer;
        }
    }
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        advance_quickly(at[k], loop.axes[d], left[k]);
}

template <typename Number, int COUNT>
DEVICE void locate_all(const Nest &nest, const Number (&steps)[COUNT], Offsets (&at)[COUNT]) {
    if (nest.quick.rank) {
        locate_all(nest.quick, steps, at);
        return;
    }
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        at[k] = locate(&nest.loop, steps[k]);
}

template <typename AnyLoop> DEVICE Offsets locate_one(const AnyLoop &loop, int64_t step) {
    const int64_t steps[1] = {step};
    Offsets at[1];
    locate_all(loop, steps, at);
    return at[0];
}

// A thread's steps from `first` on. Those past the end repeat the last.
template <int COUNT>
DEVICE void locate_steps(const Nest &nest, int64_t first, Offsets (&at)[COUNT]) {
    int64_t steps[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; k++)
        steps[k] = least(first + k * blockDim.x, nest.loop.count - 1);
    locate_all(nest, steps, at);
}
