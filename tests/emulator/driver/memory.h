// Allocations as the host sees them: live from the call that makes one to the call that frees it,
// wherever their streams have got to.
#pragma once

#include "../device/allocation.h"

namespace emulator {

using AllocationPtr = std::shared_ptr<Allocation>;

bool is_live(const Allocation &allocation);
void make_live(const AllocationPtr &allocation);
// Null unless one live allocation holds all these bytes.
AllocationPtr live_allocation_at(uintptr_t address, size_t bytes);

// These leave out host memory.
size_t live_allocations();
size_t live_bytes();

} // namespace emulator
