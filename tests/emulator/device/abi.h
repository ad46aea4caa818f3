// What compiled kernels and the emulator know of each other.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct uint3 {
    unsigned x, y, z;
};

namespace emulator {

constexpr int WARP_SIZE = 32;

enum class WarpOperation : uint8_t { sync, ballot, match, index, up, down, butterfly };

// Each source file in kernels/ gains one static instance of this for each of its kernels.
struct Kernel {
    using Function = void (*)();
    using Caller = void (*)(Function function, const void *arguments);

    Kernel(const char *name, Function function, Caller caller, size_t argument_bytes,
           unsigned max_threads) noexcept;

    const char *name;
    Function function;
    Caller caller;
    size_t argument_bytes;
    unsigned max_threads;
};

// `site` is the "file:line" of the call.
void block_barrier(const char *site);
uint64_t warp_collective(WarpOperation operation, unsigned mask, uint64_t value, int operand,
                         int width, const char *site);

void check_read(const void *address, size_t bytes);
void check_write(const void *address, size_t bytes);
long long advance_clock();

} // namespace emulator
