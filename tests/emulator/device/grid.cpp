#include "grid.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "access.h"
#include "fiber.h"
#include "random.h"
#include "shared_memory.h"
#include "warp.h"

extern "C" {
uint3 threadIdx, blockIdx, blockDim, gridDim;
}

namespace emulator {
namespace {

// Large, so that a kernel which spins for a second of cycles ends at once.
constexpr long long CYCLES_PER_CLOCK_READ = 100'000;

template <class T> struct Stack {
    T items[MAX_FIBERS];
    unsigned count = 0;

    void push(T item) { items[count++] = item; }
    T pop() { return items[--count]; }
};

struct Thread {
    uint3 index;
    Fiber *fiber; // none until the thread first runs
};

const Kernel *kernel;
const void *kernel_arguments;
Outcome outcome;
long long cycles;

Thread threads[MAX_FIBERS];
unsigned thread_count, unfinished, current;
// Last in, first out: a warp gets as far ahead of the others as barriers let it.
Stack<uint16_t> ready;
Stack<uint16_t> at_barrier;
const char *barrier_site;

Fiber host;
Fiber fibers[MAX_FIBERS];
unsigned fibers_started;
Stack<Fiber *> idle_fibers;

uint3 unflatten(uint64_t index, uint3 shape) {
    return {static_cast<unsigned>(index % shape.x),
            static_cast<unsigned>(index / shape.x % shape.y),
            static_cast<unsigned>(index / shape.x / shape.y)};
}

[[noreturn]] void fail_deadlock() {
    fail_if_warp_is_stuck();
    fail_kernel(CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: only %u of %u threads reach %s",
                at_barrier.count, thread_count, barrier_site);
}

void run_threads();

Fiber *take_fiber() {
    if (idle_fibers.count > 0)
        return idle_fibers.pop();
    Fiber &fiber = fibers[fibers_started];
    start_fiber(fiber, fibers_started++, run_threads);
    return &fiber;
}

void run_next_thread(Fiber &self) {
    if (ready.count == 0) {
        if (unfinished > 0)
            fail_deadlock();
        switch_fiber(self, host);
        return;
    }
    current = ready.pop();
    Thread &thread = threads[current];
    threadIdx = thread.index;
    if (!thread.fiber)
        thread.fiber = take_fiber();
    if (thread.fiber != &self)
        switch_fiber(self, *thread.fiber);
}

// A thread that has yet to start takes over the fiber that just finished, without a switch.
void run_threads() {
    for (;;) {
        kernel->caller(kernel->function, kernel_arguments);
        unfinished--;
        leave_warp(current);
        Fiber *self = threads[current].fiber;
        idle_fibers.push(self);
        run_next_thread(*self);
    }
}

void run_block() {
    ready.count = at_barrier.count = 0;
    for (unsigned i = 0; i < thread_count; i++) {
        threads[i].fiber = nullptr;
        ready.push(i);
    }
    shuffle_items(ready.items, ready.count);
    unfinished = thread_count;
    reset_warps(thread_count);
    spoil_shared_memory();
    run_next_thread(host);
}

} // namespace

Outcome run_grid(const Launch &launch, const void *arguments) {
    kernel = launch.kernel;
    kernel_arguments = arguments;
    outcome = {CUDA_SUCCESS, ""};
    gridDim = launch.grid;
    blockDim = launch.block;
    thread_count = blockDim.x * blockDim.y * blockDim.z;
    for (unsigned i = 0; i < thread_count; i++)
        threads[i].index = unflatten(i, blockDim);
    begin_access_checks(launch.device, {to_address(arguments), kernel->argument_bytes});
    forget_shared_memory();

    std::vector<uint64_t> blocks(uint64_t{gridDim.x} * gridDim.y * gridDim.z);
    std::iota(blocks.begin(), blocks.end(), 0);
    shuffle_items(blocks.data(), blocks.size());
    for (uint64_t block : blocks) {
        blockIdx = unflatten(block, gridDim);
        run_block();
        if (outcome.error != CUDA_SUCCESS) {
            fibers_started = idle_fibers.count = 0; // they were left in mid-call
            break;
        }
    }
    kernel = nullptr;
    return outcome;
}

bool kernel_is_running() { return kernel != nullptr; }

unsigned current_thread() { return current; }

void suspend_thread() { run_next_thread(*threads[current].fiber); }

void wake_threads(const uint16_t *woken, unsigned count) {
    for (unsigned i = 0; i < count; i++)
        ready.push(woken[i]);
    shuffle_items(ready.items + ready.count - count, count);
}

void preempt_thread() {
    ready.push(current);
    std::swap(ready.items[ready.count - 1], ready.items[random_below(ready.count)]);
    suspend_thread();
}

void fail_kernel(CUresult error, const char *format, ...) { // NOLINT(cert-dcl50-cpp)
    static char reason[512];
    static char message[1024];
    va_list values;
    va_start(values, format);
    (void)std::vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    (void)std::snprintf(message, sizeof message, "%s, block (%u,%u,%u), thread %u: %s",
                        kernel->name, blockIdx.x, blockIdx.y, blockIdx.z, current, reason);
    outcome = {error, message};
    switch_fiber(*threads[current].fiber, host);
    std::abort();
}

void block_barrier(const char *site) {
    if (at_barrier.count == 0)
        barrier_site = site;
    else if (site != barrier_site && std::strcmp(site, barrier_site) != 0)
        fail_kernel(CUDA_ERROR_LAUNCH_FAILED, "divergent barrier: threads wait at both %s and %s",
                    barrier_site, site);
    at_barrier.push(current);
    if (at_barrier.count == thread_count) {
        wake_threads(at_barrier.items, at_barrier.count);
        at_barrier.count = 0;
    }
    suspend_thread();
}

long long advance_clock() { return cycles += CYCLES_PER_CLOCK_READ; }

} // namespace emulator
