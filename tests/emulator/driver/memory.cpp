#include "memory.h"

#include <algorithm>

#include "capture.h"

namespace emulator {
namespace {

struct Pool {
    int device;
};

auto &pools = *new HandleTable<CUmemoryPool, Pool>;
auto &live = *new std::map<uintptr_t, AllocationPtr>;
size_t bytes_in_use[DEVICE_COUNT];

CUresult allocate(int device, size_t bytes, AllocationPtr &allocation) {
    REQUIRE(bytes > 0, CUDA_ERROR_INVALID_VALUE);
    size_t limit = controls.memory_limit;
    REQUIRE(device == HOST || (bytes <= limit && bytes_in_use[device] <= limit - bytes),
            CUDA_ERROR_OUT_OF_MEMORY);
    allocation = make_allocation(device, bytes);
    REQUIRE(allocation, CUDA_ERROR_OUT_OF_MEMORY);
    make_live(allocation);
    return CUDA_SUCCESS;
}

CUresult find_whole(uintptr_t address, AllocationPtr &allocation) {
    auto found = live.find(address);
    REQUIRE(found != live.end(), CUDA_ERROR_INVALID_VALUE);
    allocation = found->second;
    return CUDA_SUCCESS;
}

void end_life(const Allocation &allocation) {
    if (allocation.device != HOST)
        bytes_in_use[allocation.device] -= allocation.data.bytes;
    live.erase(allocation.data.begin);
}

CUresult begin_unordered_call(Context *&context) {
    TRY(current_context(context));
    return check_unsafe_call();
}

// cuda.h says only that such a free may wait for queued work, so this one does not.
CUresult free_now(uintptr_t address, bool on_host) {
    Context *context = nullptr;
    AllocationPtr allocation;
    TRY(begin_unordered_call(context));
    TRY(find_whole(address, allocation));
    REQUIRE((allocation->device == HOST) == on_host, CUDA_ERROR_INVALID_VALUE);
    allocation->state = Allocation::State::freed;
    end_life(*allocation);
    return CUDA_SUCCESS;
}

} // namespace

bool is_live(const Allocation &allocation) { return live.count(allocation.data.begin) > 0; }

void make_live(const AllocationPtr &allocation) {
    if (live.emplace(allocation->data.begin, allocation).second && allocation->device != HOST)
        bytes_in_use[allocation->device] += allocation->data.bytes;
}

AllocationPtr live_allocation_at(uintptr_t address, size_t bytes) {
    auto after = live.upper_bound(address);
    if (after == live.begin())
        return nullptr;
    const AllocationPtr &allocation = std::prev(after)->second;
    return allocation->data.holds(address, bytes) ? allocation : nullptr;
}

size_t live_allocations() {
    return std::count_if(live.begin(), live.end(),
                         [](const auto &entry) { return entry.second->device != HOST; });
}

size_t live_bytes() {
    size_t total = 0;
    for (size_t bytes : bytes_in_use)
        total += bytes;
    return total;
}

} // namespace emulator

using namespace emulator;

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    ENTER_DRIVER();
    Context *context = nullptr;
    AllocationPtr allocation;
    TRY(begin_unordered_call(context));
    TRY(allocate(context->device, bytes, allocation));
    allocation->make_usable();
    *address = allocation->data.begin;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER_DRIVER();
    return free_now(address, false);
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned /* flags */) {
    ENTER_DRIVER();
    Context *context = nullptr;
    AllocationPtr allocation;
    TRY(begin_unordered_call(context));
    TRY(allocate(HOST, bytes, allocation));
    allocation->make_usable();
    *pointer = to_pointer(open_memory(HOST, allocation->data.begin, bytes).begin);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer) {
    ENTER_DRIVER();
    return free_now(to_address(pointer), true);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pointer, unsigned flags) {
    ENTER_DRIVER();
    Context *context = nullptr;
    TRY(current_context(context));
    AllocationPtr allocation = live_allocation_at(to_address(pointer), 1);
    REQUIRE(flags == 0 && allocation && allocation->device == HOST, CUDA_ERROR_INVALID_VALUE);
    *address = to_address(pointer);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER_DRIVER();
    AllocationPtr allocation = live_allocation_at(address, 1);
    REQUIRE(allocation, CUDA_ERROR_INVALID_VALUE);
    bool on_host = allocation->device == HOST;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *static_cast<int *>(value) = on_host ? 0 : allocation->device;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *static_cast<unsigned *>(value) = on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties) {
    ENTER_DRIVER();
    TRY(check_unsafe_call());
    REQUIRE(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
                is_device(properties->location.id),
            CUDA_ERROR_INVALID_VALUE);
    for (unsigned char byte : properties->reserved)
        REQUIRE(byte == 0, CUDA_ERROR_INVALID_VALUE);
    *handle = pools.add(std::make_shared<Pool>(Pool{properties->location.id}));
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool handle) {
    ENTER_DRIVER();
    return pools.remove(handle);
}

// Pools keep nothing back, so there is nothing to tune or to trim.
CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
    ENTER_DRIVER();
    std::shared_ptr<Pool> pool;
    REQUIRE(value && attribute <= CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CUDA_ERROR_INVALID_VALUE);
    return pools.find(handle, pool);
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t /* bytes_to_keep */) {
    ENTER_DRIVER();
    std::shared_ptr<Pool> pool;
    return pools.find(handle, pool);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool handle,
                                 CUstream stream_handle) {
    ENTER_DRIVER();
    std::shared_ptr<Pool> pool;
    StreamPtr stream;
    AllocationPtr allocation;
    TRY(pools.find(handle, pool));
    TRY(find_stream(stream_handle, stream));
    TRY(allocate(pool->device, bytes, allocation));
    if (stream->capture) {
        allocation->from_graph = true;
        stream->capture->graph->unfreed.push_back(allocation);
    }
    submit(stream, {[allocation] { allocation->make_usable(); }, Timing::when_awaited, {}});
    *address = allocation->data.begin;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream_handle) {
    ENTER_DRIVER();
    StreamPtr stream;
    AllocationPtr allocation;
    TRY(find_stream(stream_handle, stream));
    TRY(find_whole(address, allocation));
    REQUIRE(allocation->device != HOST, CUDA_ERROR_INVALID_VALUE);
    if (stream->capture) {
        if (!allocation->from_graph)
            return stream->capture->spoil(CUDA_ERROR_INVALID_VALUE);
        auto &unfreed = stream->capture->graph->unfreed;
        unfreed.erase(std::remove(unfreed.begin(), unfreed.end(), allocation), unfreed.end());
    } else {
        TRY(check_unsafe_call());
    }
    end_life(*allocation);
    auto release = [allocation] { allocation->state = Allocation::State::freed; };
    submit(stream, {release, Timing::at_once, {}});
    return CUDA_SUCCESS;
}
