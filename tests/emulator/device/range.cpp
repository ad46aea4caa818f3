#include "range.h"

#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>

namespace emulator {
namespace {

constexpr int RESERVATION = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

void require(bool succeeded, const char *call) {
    if (!succeeded) {
        std::perror(call);
        std::abort();
    }
}

} // namespace

Range reserve_addresses(size_t bytes) {
    void *begin = mmap(nullptr, bytes, PROT_NONE, RESERVATION, -1, 0);
    require(begin != MAP_FAILED, "emulator: mmap");
    return {to_address(begin), bytes};
}

void set_accessible(Range pages, bool accessible) {
    int protection = accessible ? PROT_READ | PROT_WRITE : PROT_NONE;
    require(mprotect(to_pointer(pages.begin), pages.bytes, protection) == 0, "emulator: mprotect");
}

void discard_pages(Range pages) {
    void *begin = to_pointer(pages.begin);
    require(mmap(begin, pages.bytes, PROT_NONE, RESERVATION | MAP_FIXED, -1, 0) == begin,
            "emulator: mmap");
}

} // namespace emulator
