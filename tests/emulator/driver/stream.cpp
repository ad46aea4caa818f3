#include "stream.h"

#include <algorithm>

#include "../device/random.h"
#include "capture.h"

namespace emulator {
namespace {

constexpr unsigned POLLS_BEFORE_PROGRESS = 3;

auto &handles = *new HandleTable<CUstream, Stream>;
auto &busy_streams = *new std::vector<StreamPtr>;
auto &legacy_streams = *new std::vector<StreamPtr>(DEVICE_COUNT);
thread_local StreamPtr per_thread_streams[DEVICE_COUNT];

bool is_default(CUstream handle) {
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

StreamPtr default_stream(Context &context, CUstream handle) {
    bool per_thread = handle == CU_STREAM_PER_THREAD;
    StreamPtr &stream =
        per_thread ? per_thread_streams[context.device] : legacy_streams[context.device];
    if (!stream)
        stream = std::make_shared<Stream>(context, per_thread ? Stream::Kind::blocking
                                                              : Stream::Kind::legacy);
    return stream;
}

bool implicitly_ordered(const Stream &a, const Stream &b) {
    return &a.context == &b.context && a.kind != b.kind && a.kind != Stream::Kind::non_blocking &&
           b.kind != Stream::Kind::non_blocking;
}

void run_first_operation(const StreamPtr &stream) {
    Operation operation = std::move(stream->queue.front());
    stream->queue.pop_front();
    if (stream->queue.empty())
        busy_streams.erase(std::find(busy_streams.begin(), busy_streams.end(), stream));
    if (operation.work && stream->context.sticky_error == CUDA_SUCCESS)
        operation.work();
    stream->finished++;
    stream->fruitless_polls = 0;
}

const Marker *unmet_prerequisite(const Stream &stream) {
    for (const Marker &marker : stream.queue.front().prerequisites)
        if (!marker.reached())
            return &marker;
    return nullptr;
}

StreamPtr stream_that_can_hurry() {
    for (const StreamPtr &stream : busy_streams)
        if (stream->queue.front().timing == Timing::at_once && !unmet_prerequisite(*stream))
            return stream;
    return nullptr;
}

void hurry() {
    while (StreamPtr stream = stream_that_can_hurry())
        run_first_operation(stream);
}

// Waiting for the legacy stream also waits for the blocking ones.
CUresult find_end(CUstream handle, Marker &end) {
    StreamPtr stream;
    TRY(find_stream(handle, stream));
    if (stream->capture)
        return stream->capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(check_unsafe_call());
    if (stream->kind == Stream::Kind::legacy)
        submit(stream, {nullptr, Timing::at_once, {}});
    end = end_of(stream);
    return CUDA_SUCCESS;
}

CUresult resolve(CUstream handle, StreamPtr &stream) {
    if (!is_default(handle)) {
        TRY(handles.find(handle, stream));
        return stream->context.sticky_error;
    }
    Context *context = nullptr;
    TRY(current_context(context));
    stream = default_stream(*context, handle);
    return CUDA_SUCCESS;
}

} // namespace

bool Marker::reached() const { return stream->finished >= position; }

CUresult inspect_stream(CUstream handle, StreamPtr &stream) {
    TRY(resolve(handle, stream));
    REQUIRE(!capture_that_bars(*stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    return CUDA_SUCCESS;
}

CUresult find_stream(CUstream handle, StreamPtr &stream) {
    TRY(resolve(handle, stream));
    if (Capture *capture = capture_that_bars(*stream))
        return capture->spoil(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    REQUIRE(!stream->capture || !stream->capture->spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    return CUDA_SUCCESS;
}

void submit(const StreamPtr &stream, Operation operation) {
    if (stream->capture) {
        stream->capture->graph->work.push_back(std::move(operation.work));
        stream->progress[stream.get()]++;
        return;
    }
    for (const StreamPtr &other : busy_streams)
        if (implicitly_ordered(*stream, *other))
            operation.prerequisites.push_back(end_of(other));
    if (stream->queue.empty())
        busy_streams.push_back(stream);
    stream->queue.push_back(std::move(operation));
    hurry();
}

Marker end_of(const StreamPtr &stream) { return {stream, stream->finished + stream->queue.size()}; }

CUresult wait_for(const Marker &marker) {
    while (!marker.reached()) {
        StreamPtr stream = marker.stream;
        while (const Marker *prerequisite = unmet_prerequisite(*stream))
            stream = prerequisite->stream;
        run_first_operation(stream);
        hurry();
    }
    return marker.stream->context.sticky_error;
}

// The whole stream runs, or a caller that polls once for each launch would fall ever further
// behind.
CUresult poll(const Marker &marker) {
    if (marker.reached())
        return marker.stream->context.sticky_error;
    REQUIRE(marker.stream->fruitless_polls++ >= POLLS_BEFORE_PROGRESS, CUDA_ERROR_NOT_READY);
    return wait_for(end_of(marker.stream));
}

size_t pending_operations() {
    size_t count = 0;
    for (const StreamPtr &stream : busy_streams)
        count += stream->queue.size();
    return count;
}

void drain_streams(const Context &context) {
    std::vector<Marker> ends;
    for (const StreamPtr &stream : busy_streams)
        if (&stream->context == &context)
            ends.push_back(end_of(stream));
    shuffle_items(ends.data(), ends.size());
    for (const Marker &end : ends)
        wait_for(end);
}

} // namespace emulator

using namespace emulator;

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
    ENTER_DRIVER();
    Context *context = nullptr;
    TRY(current_context(context));
    REQUIRE(flags == CU_STREAM_DEFAULT || flags == CU_STREAM_NON_BLOCKING,
            CUDA_ERROR_INVALID_VALUE);
    auto kind = flags == CU_STREAM_DEFAULT ? Stream::Kind::blocking : Stream::Kind::non_blocking;
    *handle = handles.add(std::make_shared<Stream>(*context, kind));
    return CUDA_SUCCESS;
}

// Work that is already queued outlives the handle.
CUresult cuStreamDestroy_v2(CUstream handle) {
    ENTER_DRIVER();
    StreamPtr stream;
    TRY(handles.find(handle, stream));
    if (stream->capture)
        return stream->capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return handles.remove(handle);
}

// A planned failure comes after the wait: on hardware, a failed wait leaves no work running.
CUresult cuStreamSynchronize(CUstream handle) {
    const DriverCall driver_call(__func__);
    REQUIRE(driver_call.admission != CUDA_ERROR_NOT_INITIALIZED, driver_call.admission);
    Marker end;
    TRY(find_end(handle, end));
    TRY(wait_for(end));
    return driver_call.admission;
}

CUresult cuStreamQuery(CUstream handle) {
    ENTER_DRIVER();
    Marker end;
    TRY(find_end(handle, end));
    return poll(end);
}

CUresult cuCtxSynchronize() {
    ENTER_DRIVER();
    Context *context = nullptr;
    TRY(current_context(context));
    if (Capture *capture = capture_in(*context))
        return capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    drain_streams(*context);
    return context->sticky_error;
}
