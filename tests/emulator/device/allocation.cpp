#include "allocation.h"

#include <cinttypes>
#include <cstdio>
#include <map>
#include <vector>

#include "random.h"

namespace emulator {
namespace {

// Addresses are handed out round a ring this large, so a stale pointer long points at nothing.
constexpr size_t ARENA_BYTES = size_t{64} << 30;
constexpr size_t GUARD_BYTES = size_t{64} << 10;
// All that CUDA promises, so data is aligned no better.
constexpr size_t ALIGNMENT = 256;

auto &by_first_page = *new std::map<uintptr_t, Allocation *>;
auto &opened_pages = *new std::vector<uintptr_t>;
size_t next_offset;

Range arena() {
    static const Range addresses = reserve_addresses(ARENA_BYTES);
    return addresses;
}

// The allocation that `address` is in, or no more than half a guard zone from.
Allocation *allocation_near(uintptr_t address) {
    auto after = by_first_page.upper_bound(address + GUARD_BYTES / 2);
    if (after == by_first_page.begin())
        return nullptr;
    Allocation *allocation = std::prev(after)->second;
    return address < allocation->pages.end() + GUARD_BYTES / 2 ? allocation : nullptr;
}

Range find_free_pages(size_t bytes) {
    for (int laps = 0; laps < 2;) {
        Range pages{arena().begin + next_offset + GUARD_BYTES, bytes};
        if (pages.end() + GUARD_BYTES > arena().end()) {
            next_offset = 0;
            laps++;
            continue;
        }
        auto next = by_first_page.lower_bound(arena().begin + next_offset);
        bool fits = next == by_first_page.end() || pages.end() + GUARD_BYTES <= next->first;
        next_offset = (fits ? pages : next->second->pages).end() - arena().begin;
        if (fits)
            return pages;
    }
    return {};
}

bool is_reachable(const Allocation &allocation, int device) {
    return allocation.device == device || allocation.device == HOST;
}

const char *what_is_wrong(const Allocation &allocation, int device) {
    if (!is_reachable(allocation, device))
        return "on another device";
    switch (allocation.state) {
    case Allocation::State::promised:
        return "before its stream has allocated it";
    case Allocation::State::freed:
        return "after it was freed";
    default:
        return "out of bounds";
    }
}

} // namespace

Allocation::Allocation(int device, Range data, Range pages)
    : device(device), data(data), pages(pages) {
    by_first_page[pages.begin] = this;
}

Allocation::~Allocation() {
    by_first_page.erase(pages.begin);
    discard_pages(pages);
}

void Allocation::make_usable() {
    state = State::usable;
    needs_garbage = true;
}

std::shared_ptr<Allocation> make_allocation(int device, size_t bytes) {
    if (bytes >= ARENA_BYTES)
        return nullptr;
    Range pages = find_free_pages((ALIGNMENT + bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
    if (pages.bytes == 0)
        return nullptr;
    return std::make_shared<Allocation>(device, Range{pages.begin + ALIGNMENT, bytes}, pages);
}

Range open_memory(int device, uintptr_t address, size_t bytes) {
    Allocation *allocation = allocation_near(address);
    if (!allocation || !allocation->data.holds(address, bytes) ||
        allocation->state != Allocation::State::usable || !is_reachable(*allocation, device))
        return {};
    if (!allocation->is_open) {
        set_accessible(allocation->pages, true);
        allocation->is_open = true;
        if (allocation->device != HOST)
            opened_pages.push_back(allocation->pages.begin);
    }
    if (allocation->needs_garbage) {
        fill_with_garbage(to_pointer(allocation->data.begin), allocation->data.bytes);
        allocation->needs_garbage = false;
    }
    return allocation->data;
}

const char *explain_address(int device, uintptr_t address) {
    static char text[200];
    if (const Allocation *allocation = allocation_near(address))
        (void)std::snprintf(text, sizeof text, "at offset %td of a %zu-byte allocation, %s",
                            static_cast<ptrdiff_t>(address - allocation->data.begin),
                            allocation->data.bytes, what_is_wrong(*allocation, device));
    else
        (void)std::snprintf(text, sizeof text, "at %#" PRIxPTR ", %s", address,
                            in_arena(address) ? "which was freed or never allocated"
                                              : "outside device memory and shared variables");
    return text;
}

void close_memory() {
    for (uintptr_t first_page : opened_pages) {
        if (auto found = by_first_page.find(first_page); found != by_first_page.end()) {
            set_accessible(found->second->pages, false);
            found->second->is_open = false;
        }
    }
    opened_pages.clear();
}

bool in_arena(uintptr_t address) { return arena().holds(address, 1); }

} // namespace emulator
