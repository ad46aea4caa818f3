// Exports for tests alone. control.py documents them.
#include "../device/random.h"
#include "event.h"
#include "memory.h"
#include "module.h"
#include "stream.h"

using namespace emulator;

namespace {

using Lock = std::lock_guard<std::mutex>;

// Valid until the same thread asks for another.
const char *lend(std::string text) {
    thread_local std::string lent;
    lent = std::move(text);
    return lent.c_str(); // NOLINT(clang-analyzer-cplusplus.InnerPointer): `lent` lives on
}

const char *lend_counts(const std::map<std::string, uint64_t, std::less<>> &counts) {
    std::string lines;
    for (const auto &[name, count] : counts)
        lines += name + " " + std::to_string(count) + "\n";
    return lend(lines);
}

} // namespace

EXPORT void emulator_set_seed(uint64_t seed) {
    const Lock lock(driver_lock);
    random_state = seed;
}

EXPORT void emulator_set_memory_limit(size_t bytes) {
    const Lock lock(driver_lock);
    controls.memory_limit = bytes;
}

EXPORT void emulator_fail_call(uint64_t calls_from_now, CUresult error) {
    const Lock lock(driver_lock);
    controls.calls_until_failure = calls_from_now;
    controls.planned_failure = error;
}

EXPORT void emulator_clear_faults() {
    const Lock lock(driver_lock);
    for (Context &context : contexts) {
        if (context.sticky_error != CUDA_SUCCESS)
            drain_streams(context);
        context.sticky_error = CUDA_SUCCESS;
    }
    close_memory();
    controls.last_fault.clear();
}

EXPORT const char *emulator_last_fault() {
    const Lock lock(driver_lock);
    return lend(controls.last_fault);
}

EXPORT const char *emulator_statistics() {
    const Lock lock(driver_lock);
    return lend_counts({{"live_allocations", live_allocations()},
                        {"live_bytes", live_bytes()},
                        {"live_events", live_events()},
                        {"pending_operations", pending_operations()},
                        {"failures_injected", controls.failures_injected}});
}

EXPORT const char *emulator_calls() {
    const Lock lock(driver_lock);
    return lend_counts(controls.calls);
}

EXPORT const char *emulator_launches() {
    const Lock lock(driver_lock);
    auto launches = controls.launches;
    for (const auto &[name, kernel] : compiled_kernels())
        launches.emplace(name, 0);
    return lend_counts(launches);
}
