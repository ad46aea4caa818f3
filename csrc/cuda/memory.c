#include "cuda/memory.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "cuda/stream.h"

static struct {
    CUmemoryPool handle;
    atomic_bool ready;
} pools[DEVICE_LIMIT];

static Status create_pool(const Device *device) {
    CUmemoryPool *pool = &pools[device->ordinal].handle;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->ordinal}};
    if (!*pool)
        TRY(CU(cuMemPoolCreate, pool, &properties));
    // By default every wait empties the pool. Keeping all of it would starve other libraries.
    cuuint64_t kept_bytes = (cuuint64_t)device->memory_bytes / 8;
    TRY(CU(cuMemPoolSetAttribute, *pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes));
    pools[device->ordinal].ready = true;
    return OK;
}

Status cuda_allocate(Call *call, int64_t bytes, void **memory) {
    int ordinal = call->device->ordinal;
    if (!pools[ordinal].ready) {
        driver_lock();
        Status created = create_pool(call->device);
        driver_unlock();
        TRY(created);
    }
    CUdeviceptr address = 0;
    // Whole words, since a narrow atomic swaps the word around its element.
    Status status = CU(cuMemAllocFromPoolAsync, &address, (size_t)round_up(bytes, 4),
                       pools[ordinal].handle, call->stream);
    *memory = (void *)address;
    if (status == MEMORY_ERROR)
        return fail(MEMORY_ERROR,
                    "out of GPU memory: unable to allocate %" PRId64 " bytes on cuda:%d", bytes,
                    ordinal);
    return status;
}

// An array may be dropped at any time, and in the default mode that would spoil a graph that is
// being captured on another stream.
Status cuda_release(Call *call, void *memory) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    Status relaxed = CU(cuThreadExchangeStreamCaptureMode, &mode);
    Status status = CU(cuMemFreeAsync, (CUdeviceptr)memory, call->stream);
    return first_failure(status, relaxed ? relaxed : CU(cuThreadExchangeStreamCaptureMode, &mode));
}

// A pool can return only memory whose release the host has seen finish.
static Status trim_pool(int ordinal) {
    const Device *device = NULL;
    TRY(cuda_device(ordinal, &device));
    Call call;
    call_start(&call, NULL, device);
    TRY(cuda_enter(&call));
    Status status = cuda_wait_for_device(&call);
    status = status ? status : CU(cuMemPoolTrimTo, pools[ordinal].handle, 0);
    return first_failure(status, cuda_leave(&call));
}

Status gpu_trim(void) {
    for (int ordinal = 0; ordinal < DEVICE_LIMIT; ordinal++)
        if (pools[ordinal].ready)
            TRY(trim_pool(ordinal));
    return OK;
}

Status cuda_upload(Call *call, void *to, const void *from, int64_t bytes) {
    TRY(cuda_check_may_wait(call, "copying from the host"));
    TRY(CU(cuMemcpyHtoDAsync_v2, (CUdeviceptr)to, from, (size_t)bytes, call->stream));
    return cuda_wait(call);
}

Status cuda_download(Call *call, void *to, const void *from, int64_t bytes) {
    TRY(cuda_check_may_wait(call, "copying to the host"));
    TRY(CU(cuMemcpyDtoHAsync_v2, to, (CUdeviceptr)from, (size_t)bytes, call->stream));
    return cuda_wait(call);
}

Status cuda_evict_caches(Call *call) {
    int64_t bytes = 2 * call->device->cache_bytes;
    void *lines = NULL;
    TRY(call_scratch(call, bytes, 1, &lines));
    return CU(cuMemsetD8Async, (CUdeviceptr)lines, 0, (size_t)bytes, call->stream);
}
