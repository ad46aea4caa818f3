// Kernels are compiled with -fsanitize=thread only because it makes the compiler announce each
// access by a call. The functions below take those calls, and those of three UBSan checks, in place
// of the sanitizers' libraries. They are hidden, so the rest of the process never sees them.
#include "access.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "allocation.h"
#include "fiber.h"
#include "grid.h"
#include "random.h"
#include "shared_memory.h"

extern "C" uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

// Every UBSan report starts with one.
struct SourceLocation {
    const char *file;
    uint32_t line, column;
};

namespace {

// An instruction nearly always touches the range that it touched last.
constexpr size_t CACHED_SITES = 1024;
Range last_range[CACHED_SITES];

// A thread stopped between a load and a store exposes an update that should have been atomic.
constexpr unsigned MAX_STORES_BETWEEN_PREEMPTIONS = 256;
unsigned stores_until_preemption;

int running_device;
Range launch_arguments;

Range constants_at(uintptr_t address) {
    for (const uint3 *index : {&threadIdx, &blockIdx, &blockDim, &gridDim})
        if (Range range{to_address(index), sizeof *index}; range.holds(address, 1))
            return range;
    return launch_arguments.holds(address, 1) ? launch_arguments : read_only_image();
}

__attribute__((noinline)) Range permitted_range(uintptr_t address, size_t bytes, bool is_write) {
    if (bytes == 0)
        return {};
    if (Range stacks = fiber_stacks(); stacks.holds(address, bytes))
        return stacks;
    if (Range variable = use_shared_variable(address); variable.holds(address, bytes))
        return variable;
    if (Range constants = constants_at(address); !is_write && constants.holds(address, bytes))
        return constants;
    if (Range allocation = open_memory(running_device, address, bytes); allocation.bytes > 0)
        return allocation;
    fail_kernel(CUDA_ERROR_ILLEGAL_ADDRESS, "%s of %zu bytes %s", is_write ? "write" : "read",
                bytes, explain_address(running_device, address));
}

// Inlined, so that the return address is the kernel's.
template <bool is_write>
inline __attribute__((always_inline)) void check(const void *pointer, size_t bytes) {
    Range &range = last_range[to_address(__builtin_return_address(0)) / 4 % CACHED_SITES];
    if (!range.holds(to_address(pointer), bytes))
        range = permitted_range(to_address(pointer), bytes, is_write);
    if (is_write && stores_until_preemption-- == 0) {
        stores_until_preemption = random_below(MAX_STORES_BETWEEN_PREEMPTIONS);
        preempt_thread();
    }
}

[[noreturn]] void fail_at(const SourceLocation *where, CUresult error, const char *what) {
    if (kernel_is_running())
        fail_kernel(error, "%s at %s:%" PRIu32, what, where->file, where->line);
    // The emulator itself was built with UBSan, and is at fault.
    (void)std::fprintf(stderr, "emulator: %s at %s:%" PRIu32 "\n", what, where->file, where->line);
    std::abort();
}

} // namespace

void begin_access_checks(int device, Range arguments) {
    running_device = device;
    launch_arguments = arguments;
    stores_until_preemption = random_below(MAX_STORES_BETWEEN_PREEMPTIONS);
    std::fill_n(last_range, CACHED_SITES, Range{});

    // gcc does not announce a struct that goes straight from memory into a call, or back. Opening
    // whatever the arguments point at keeps such an access from meeting a closed page.
    const auto *words = static_cast<const uintptr_t *>(to_pointer(arguments.begin));
    for (size_t i = 0; i < arguments.bytes / sizeof *words; i++)
        if (in_arena(words[i]))
            open_memory(device, words[i], 1);
}

void check_read(const void *address, size_t bytes) { check<false>(address, bytes); }
void check_write(const void *address, size_t bytes) { check<true>(address, bytes); }

// NOLINTBEGIN: the compiler chooses these names.

// Named by label, as gcc declares them itself, with other types and default visibility.
#define HOOK(name, ...)                                                                            \
    void hook_##name(__VA_ARGS__) asm("__" #name);                                                 \
    void hook_##name(__VA_ARGS__)

#define ACCESS_HOOKS(kind, bytes)                                                                  \
    HOOK(tsan_##kind##read##bytes, const void *address) { check<false>(address, bytes); }          \
    HOOK(tsan_##kind##write##bytes, const void *address) { check<true>(address, bytes); }

ACCESS_HOOKS(, 1)
ACCESS_HOOKS(, 2)
ACCESS_HOOKS(, 4)
ACCESS_HOOKS(, 8)
ACCESS_HOOKS(, 16)
ACCESS_HOOKS(unaligned_, 2)
ACCESS_HOOKS(unaligned_, 4)
ACCESS_HOOKS(unaligned_, 8)
ACCESS_HOOKS(unaligned_, 16)

HOOK(tsan_read_range, const void *address, size_t bytes) { check<false>(address, bytes); }
HOOK(tsan_write_range, const void *address, size_t bytes) { check<true>(address, bytes); }
HOOK(tsan_init, void) {}

HOOK(ubsan_handle_type_mismatch_v1, const SourceLocation *where, uintptr_t address) {
    if (address == 0)
        fail_at(where, CUDA_ERROR_ILLEGAL_ADDRESS, "null pointer");
    fail_at(where, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned access");
}

HOOK(ubsan_handle_out_of_bounds, const SourceLocation *where) {
    fail_at(where, CUDA_ERROR_ILLEGAL_ADDRESS, "array index out of bounds");
}

// A GPU would carry on with an unspecified value, and an x86 would end the process.
HOOK(ubsan_handle_divrem_overflow, const SourceLocation *where) {
    fail_at(where, CUDA_ERROR_LAUNCH_FAILED, "division by zero");
}

// NOLINTEND

} // namespace emulator
