// Runs a kernel: one block at a time, and one thread of it at a time.
#pragma once

#include "abi.h"
#include "cuda_api.h"

namespace emulator {

struct Launch {
    const Kernel *kernel;
    int device;
    uint3 grid, block;
};

struct Outcome {
    CUresult error;
    const char *message;
};

Outcome run_grid(const Launch &launch, const void *arguments);

// The rest is for code that a running kernel has called.

bool kernel_is_running();
unsigned current_thread();
// Returns once another thread has woken this one.
void suspend_thread();
// The threads run next, in a random order.
void wake_threads(const uint16_t *threads, unsigned count);
// Lets some other threads run first.
void preempt_thread();
// Abandons the whole grid.
[[noreturn]] __attribute__((format(printf, 2, 3))) void fail_kernel(CUresult error,
                                                                    const char *format, ...);

} // namespace emulator
