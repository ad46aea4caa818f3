// Cooperative contexts on pooled stacks.
#pragma once

#include <cstddef>

#include "range.h"

namespace emulator {

struct Fiber {
    void *stack_pointer = nullptr;
    const void *stack = nullptr;
    size_t stack_bytes = 0;
    void (*entry)() = nullptr;
};

constexpr unsigned MAX_FIBERS = 1024;

// Gives `fiber` the stack numbered `slot`, forgetting what ran there. `entry` must not return.
void start_fiber(Fiber &fiber, unsigned slot, void (*entry)());
void switch_fiber(Fiber &from, Fiber &to);
Range fiber_stacks();

} // namespace emulator
