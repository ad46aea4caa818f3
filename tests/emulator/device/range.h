#pragma once

#include <cstddef>
#include <cstdint>

namespace emulator {

// Device addresses are integers in the driver API and pointers in kernels.
inline void *to_pointer(uintptr_t address) {
    return reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
}

inline uintptr_t to_address(const void *pointer) { return reinterpret_cast<uintptr_t>(pointer); }

struct Range {
    uintptr_t begin = 0;
    size_t bytes = 0;

    uintptr_t end() const { return begin + bytes; }
    bool holds(uintptr_t address, size_t count) const {
        return address - begin < bytes && count <= end() - address;
    }
};

// Inaccessible address space that costs no memory. Ends the process if there is none.
Range reserve_addresses(size_t bytes);
void set_accessible(Range pages, bool accessible);
void discard_pages(Range pages);

constexpr size_t PAGE_BYTES = 4096;

} // namespace emulator
