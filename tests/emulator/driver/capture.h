// Stream capture and graphs.
#pragma once

#include <thread>

#include "../device/allocation.h"
#include "stream.h"

namespace emulator {

struct Graph {
    Context *context = nullptr;
    std::vector<Work> work; // in the order of capture, which respects every dependency
    std::vector<std::shared_ptr<Allocation>> unfreed; // these outlive a launch
};

struct Capture {
    CUresult spoil(CUresult error) {
        spoilt = true;
        return error;
    }

    std::shared_ptr<Graph> graph = std::make_shared<Graph>();
    std::vector<StreamPtr> streams; // the first began it
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    std::thread::id thread = std::this_thread::get_id();
    bool spoilt = false;
    bool ended = false;
};

Capture *capture_in(const Context &context);
// The legacy stream is out of bounds while a blocking stream of its context captures.
Capture *capture_that_bars(const Stream &stream);
// For calls that a graph could not replay: fails, and spoils the capture, as the modes dictate.
CUresult check_unsafe_call();
// Makes `stream` wait for a point in a capture, which draws it into that capture.
CUresult join_capture(const StreamPtr &stream, const std::shared_ptr<Capture> &capture,
                      const CaptureProgress &point);

} // namespace emulator
