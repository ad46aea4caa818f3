// Device memory: pages that are closed except while stream work is using them.
#pragma once

#include <memory>

#include "range.h"

namespace emulator {

// The device of page-locked host memory, which the host and every device may touch.
constexpr int HOST = -1;

// Holds its addresses for as long as it exists. Whether they may be used is `state`.
struct Allocation {
    enum class State : uint8_t { promised, usable, freed };

    Allocation(int device, Range data, Range pages);
    Allocation(const Allocation &) = delete;
    Allocation &operator=(const Allocation &) = delete;
    ~Allocation();

    void make_usable();

    const int device;
    const Range data, pages;
    State state = State::promised;
    bool is_open = false;
    bool needs_garbage = true;
    bool from_graph = false;
};

// Null if the address space is used up.
std::shared_ptr<Allocation> make_allocation(int device, size_t bytes);

// Opens and returns the allocation that holds these bytes, if `device` may use it now. Otherwise
// returns an empty range, and explain_address says why.
Range open_memory(int device, uintptr_t address, size_t bytes);
const char *explain_address(int device, uintptr_t address);
void close_memory();

// Whether the address is the emulator's, allocated or not.
bool in_arena(uintptr_t address);

} // namespace emulator
