#include "warp.h"

#include <algorithm>

#include "fiber.h"
#include "grid.h"

namespace emulator {
namespace {

struct Lane {
    uint64_t value, result;
    const char *site;
    unsigned mask;
    WarpOperation operation;
    uint8_t source;
};

struct Warp {
    unsigned alive, waiting;
    Lane lanes[WARP_SIZE];
};

Warp warps[MAX_FIBERS / WARP_SIZE];

int lowest_lane(unsigned lanes) { return __builtin_ctz(lanes); }
bool has_lane(unsigned lanes, int lane) { return (lanes >> lane & 1) != 0; }

// As PTX's shfl.sync: five bits of the operand count, and a lane with no source reads itself.
int source_lane(WarpOperation operation, int lane, int operand, int width) {
    int first = lane & -width;
    int last = first + width - 1;
    operand &= WARP_SIZE - 1;
    switch (operation) {
    case WarpOperation::index:
        return first + (operand & (width - 1));
    case WarpOperation::up:
        return lane - operand >= first ? lane - operand : lane;
    case WarpOperation::down:
        return lane + operand <= last ? lane + operand : lane;
    case WarpOperation::butterfly:
        return (lane ^ operand) <= last ? lane ^ operand : lane;
    default:
        return lane;
    }
}

unsigned lanes_holding(const Warp &warp, unsigned members, uint64_t value) {
    unsigned found = 0;
    for (unsigned rest = members; rest; rest &= rest - 1)
        found |= unsigned{warp.lanes[lowest_lane(rest)].value == value} << lowest_lane(rest);
    return found;
}

bool all_have_arrived(const Warp &warp, const Lane &caller) {
    unsigned members = caller.mask & warp.alive;
    if (members & ~warp.waiting)
        return false;
    for (unsigned rest = members; rest; rest &= rest - 1) {
        const Lane &lane = warp.lanes[lowest_lane(rest)];
        if (lane.mask != caller.mask || lane.operation != caller.operation)
            return false;
    }
    return true;
}

void complete(Warp &warp, const Lane &caller) {
    unsigned members = caller.mask & warp.alive;
    bool is_ballot = caller.operation == WarpOperation::ballot;
    unsigned votes = is_ballot ? lanes_holding(warp, members, 1) : 0;
    uint16_t woken[WARP_SIZE];
    unsigned count = 0;
    for (unsigned rest = members; rest; rest &= rest - 1) {
        int index = lowest_lane(rest);
        Lane &lane = warp.lanes[index];
        if (!has_lane(members, lane.source))
            fail_kernel(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                        "lane %d reads lane %d, which has exited or is not in mask %08x at %s",
                        index, lane.source, lane.mask, lane.site);
        if (is_ballot)
            lane.result = votes;
        else if (caller.operation == WarpOperation::match)
            lane.result = lanes_holding(warp, members, lane.value);
        else
            lane.result = warp.lanes[lane.source].value;
        woken[count++] = (&warp - warps) * WARP_SIZE + index;
    }
    warp.waiting &= ~members;
    wake_threads(woken, count);
}

} // namespace

void reset_warps(unsigned thread_count) {
    for (Warp &warp : warps) {
        unsigned lanes = std::min<unsigned>(thread_count, WARP_SIZE);
        warp.alive = static_cast<unsigned>((uint64_t{1} << lanes) - 1);
        warp.waiting = 0;
        thread_count -= lanes;
    }
}

void leave_warp(unsigned thread) {
    Warp &warp = warps[thread / WARP_SIZE];
    warp.alive &= ~(1U << thread % WARP_SIZE);
    for (unsigned rest = warp.waiting; rest; rest &= (rest - 1) & warp.waiting) {
        const Lane &lane = warp.lanes[lowest_lane(rest)];
        if (all_have_arrived(warp, lane))
            complete(warp, lane);
    }
}

void fail_if_warp_is_stuck() {
    for (const Warp &warp : warps) {
        if (!warp.waiting)
            continue;
        const Lane &lane = warp.lanes[lowest_lane(warp.waiting)];
        fail_kernel(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                    "in warp %td, mask %08x at %s names lanes that never make the same call",
                    &warp - warps, lane.mask, lane.site);
    }
}

uint64_t warp_collective(WarpOperation operation, unsigned mask, uint64_t value, int operand,
                         int width, const char *site) {
    Warp &warp = warps[current_thread() / WARP_SIZE];
    int index = static_cast<int>(current_thread() % WARP_SIZE);
    if (!has_lane(mask, index))
        fail_kernel(CUDA_ERROR_ILLEGAL_INSTRUCTION, "lane %d is not in its own mask %08x at %s",
                    index, mask, site);
    if (width < 1 || width > WARP_SIZE || (width & (width - 1)) != 0)
        fail_kernel(CUDA_ERROR_ILLEGAL_INSTRUCTION, "invalid shuffle width %d at %s", width, site);

    auto source = static_cast<uint8_t>(source_lane(operation, index, operand, width));
    Lane &lane = warp.lanes[index];
    lane = {value, 0, site, mask, operation, source};
    warp.waiting |= 1U << index;
    if (all_have_arrived(warp, lane))
        complete(warp, lane);
    suspend_thread();
    return lane.result;
}

} // namespace emulator
