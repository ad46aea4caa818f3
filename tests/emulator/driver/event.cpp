#include "event.h"

#include "capture.h"

namespace emulator {
namespace {

// The emulator has no time worth reporting. A constant keeps callers' arithmetic sound.
constexpr float ELAPSED_MILLISECONDS = 0.125F;

struct Event {
    Context *context = nullptr;
    bool timed = false;
    Marker marker; // has no stream unless last recorded outside a capture
    std::shared_ptr<Capture> capture;
    CaptureProgress progress;
};

using EventPtr = std::shared_ptr<Event>;

auto &events = *new HandleTable<CUevent, Event>;

CUresult find_event_for_host(CUevent handle, EventPtr &event) {
    TRY(events.find(handle, event));
    TRY(event->context->sticky_error);
    if (event->capture)
        return event->capture->spoil(CUDA_ERROR_CAPTURED_EVENT);
    return check_unsafe_call();
}

} // namespace

size_t live_events() { return events.size(); }

} // namespace emulator

using namespace emulator;

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
    ENTER_DRIVER();
    auto event = std::make_shared<Event>();
    TRY(current_context(event->context));
    REQUIRE(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), CUDA_ERROR_INVALID_VALUE);
    event->timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    *handle = events.add(event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    ENTER_DRIVER();
    return events.remove(handle);
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
    ENTER_DRIVER();
    EventPtr event;
    StreamPtr stream;
    TRY(events.find(handle, event));
    TRY(find_stream(stream_handle, stream));
    REQUIRE(event->context == &stream->context, CUDA_ERROR_INVALID_HANDLE);
    event->capture = stream->capture;
    event->progress = stream->progress;
    event->marker = {};
    if (!stream->capture) {
        submit(stream, {nullptr, Timing::at_once, {}});
        event->marker = end_of(stream);
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned flags) {
    ENTER_DRIVER();
    EventPtr event;
    StreamPtr stream;
    TRY(events.find(handle, event));
    TRY(find_stream(stream_handle, stream));
    REQUIRE(flags == CU_EVENT_WAIT_DEFAULT, CUDA_ERROR_INVALID_VALUE);
    if (event->capture)
        return join_capture(stream, event->capture, event->progress);
    if (!event->marker.stream)
        return CUDA_SUCCESS;
    if (stream->capture)
        return stream->capture->spoil(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    submit(stream, {nullptr, Timing::at_once, {event->marker}});
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle) {
    ENTER_DRIVER();
    EventPtr event;
    TRY(find_event_for_host(handle, event));
    return event->marker.stream ? poll(event->marker) : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER_DRIVER();
    EventPtr event;
    TRY(find_event_for_host(handle, event));
    return event->marker.stream ? wait_for(event->marker) : CUDA_SUCCESS;
}

// cuda.h redirects this name to a newer export, which older drivers lack.
#undef cuEventElapsedTime
EXPORT CUresult cuEventElapsedTime(float *milliseconds, CUevent start_handle, CUevent end_handle) {
    ENTER_DRIVER();
    EventPtr start;
    EventPtr end;
    TRY(find_event_for_host(start_handle, start));
    TRY(find_event_for_host(end_handle, end));
    REQUIRE(start->timed && end->timed && start->marker.stream && end->marker.stream &&
                start->context == end->context,
            CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(start->marker.reached() && end->marker.reached(), CUDA_ERROR_NOT_READY);
    *milliseconds = ELAPSED_MILLISECONDS;
    return CUDA_SUCCESS;
}
