// Copies and fills. Their ranges are checked when they are queued, and again when they run.
#include <algorithm>
#include <cstring>

#include "capture.h"
#include "memory.h"

namespace emulator {
namespace {

// Bytes that the driver allocated, on a device or the host.
struct Span {
    int device = HOST;
    uintptr_t address = 0;
    size_t bytes = 0;

    // Null, with the context broken, if the memory is not there at this point of the stream.
    void *open(Context &context) const {
        if (open_memory(device, address, bytes).bytes > 0)
            return to_pointer(address);
        report_fault(context, CUDA_ERROR_ILLEGAL_ADDRESS,
                     std::string("copy or fill ") + explain_address(device, address));
        return nullptr;
    }
};

CUresult find_span(const Stream &stream, uintptr_t address, size_t bytes, Span &span) {
    AllocationPtr allocation = live_allocation_at(address, bytes);
    REQUIRE(allocation, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(allocation->device == HOST || allocation->device == stream.context.device,
            CUDA_ERROR_INVALID_VALUE);
    span = {allocation->device, address, bytes};
    return CUDA_SUCCESS;
}

CUresult check_pageable_copy(const Stream &stream) {
    return stream.capture ? stream.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
                          : CUDA_SUCCESS;
}

CUresult defer(const StreamPtr &stream, Work work) {
    submit(stream, {std::move(work), Timing::when_awaited, {}});
    return CUDA_SUCCESS;
}

CUresult copy_within_arena(const StreamPtr &stream, uintptr_t to, uintptr_t from, size_t bytes) {
    Span target;
    Span source;
    TRY(find_span(*stream, to, bytes, target));
    TRY(find_span(*stream, from, bytes, source));
    return defer(stream, [target, source, &context = stream->context] {
        if (const void *data = source.open(context))
            if (void *memory = target.open(context))
                std::memmove(memory, data, target.bytes);
    });
}

template <class T> CUresult fill(CUdeviceptr address, T value, size_t count, CUstream handle) {
    StreamPtr stream;
    Span target;
    TRY(find_stream(handle, stream));
    if (count == 0)
        return CUDA_SUCCESS;
    REQUIRE(address % sizeof(T) == 0 && count <= SIZE_MAX / sizeof(T), CUDA_ERROR_INVALID_VALUE);
    TRY(find_span(*stream, address, count * sizeof(T), target));
    return defer(stream, [target, value, count, &context = stream->context] {
        if (void *memory = target.open(context))
            std::fill_n(static_cast<T *>(memory), count, value);
    });
}

} // namespace
} // namespace emulator

using namespace emulator;

// Pageable memory is read before the call returns, and page-locked memory when the copy runs.
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream handle) {
    ENTER_DRIVER();
    StreamPtr stream;
    Span target;
    TRY(find_stream(handle, stream));
    if (bytes == 0)
        return CUDA_SUCCESS;
    if (in_arena(to_address(from)))
        return copy_within_arena(stream, to, to_address(from), bytes);
    TRY(check_pageable_copy(*stream));
    TRY(find_span(*stream, to, bytes, target));
    return defer(stream, [target, staged = std::string(static_cast<const char *>(from), bytes),
                          &context = stream->context] {
        if (void *memory = target.open(context))
            std::memcpy(memory, staged.data(), staged.size());
    });
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream handle) {
    ENTER_DRIVER();
    StreamPtr stream;
    Span source;
    TRY(find_stream(handle, stream));
    if (bytes == 0)
        return CUDA_SUCCESS;
    if (in_arena(to_address(to)))
        return copy_within_arena(stream, to_address(to), from, bytes);
    TRY(check_pageable_copy(*stream));
    TRY(find_span(*stream, from, bytes, source));
    return defer(stream,
                 [to, source, failures = controls.failures_injected, &context = stream->context] {
                     // If a test made the wait fail, the caller has rightly let go of its buffer.
                     if (failures != controls.failures_injected)
                         return;
                     if (const void *data = source.open(context))
                         std::memcpy(to, data, source.bytes);
                 });
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream handle) {
    ENTER_DRIVER();
    StreamPtr stream;
    TRY(find_stream(handle, stream));
    return bytes == 0 ? CUDA_SUCCESS : copy_within_arena(stream, to, from, bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream handle) {
    ENTER_DRIVER();
    return fill(address, value, count, handle);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream handle) {
    ENTER_DRIVER();
    return fill(address, value, count, handle);
}
