#include "capture.h"

#include <algorithm>

#include "memory.h"

namespace emulator {
namespace {

struct Executable {
    std::shared_ptr<Graph> graph;
    bool frees_on_launch;
    bool launched;
};

auto &captures = *new std::vector<std::shared_ptr<Capture>>;
auto &graphs = *new HandleTable<CUgraph, Graph>;
auto &executables = *new HandleTable<CUgraphExec, Executable>;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool forbids_unsafe_calls(const Capture &capture) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (capture.thread == std::this_thread::get_id())
        return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

bool all_have_rejoined(const Capture &capture) {
    return std::all_of(capture.streams.begin(), capture.streams.end(), [&](const auto &stream) {
        return capture.streams.front()->progress[stream.get()] == stream->progress[stream.get()];
    });
}

void end_capture(const std::shared_ptr<Capture> &capture) {
    for (const StreamPtr &stream : capture->streams) {
        stream->capture = nullptr;
        stream->progress.clear();
    }
    capture->streams.clear();
    capture->graph = nullptr;
    capture->ended = true;
    captures.erase(std::find(captures.begin(), captures.end(), capture));
}

} // namespace

Capture *capture_in(const Context &context) {
    for (const auto &capture : captures)
        if (capture->graph->context == &context)
            return capture.get();
    return nullptr;
}

Capture *capture_that_bars(const Stream &stream) {
    if (stream.kind != Stream::Kind::legacy)
        return nullptr;
    for (const auto &capture : captures)
        for (const StreamPtr &member : capture->streams)
            if (&member->context == &stream.context && member->kind == Stream::Kind::blocking)
                return capture.get();
    return nullptr;
}

CUresult check_unsafe_call() {
    for (const auto &capture : captures)
        if (forbids_unsafe_calls(*capture))
            return capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

CUresult join_capture(const StreamPtr &stream, const std::shared_ptr<Capture> &capture,
                      const CaptureProgress &point) {
    REQUIRE(!capture->ended, CUDA_ERROR_INVALID_VALUE);
    if (stream->kind == Stream::Kind::legacy)
        return capture->spoil(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (!stream->capture) {
        stream->capture = capture;
        capture->streams.push_back(stream);
    }
    if (stream->capture != capture)
        return capture->spoil(stream->capture->spoil(CUDA_ERROR_STREAM_CAPTURE_MERGE));
    for (auto [other, count] : point)
        stream->progress[other] = std::max(stream->progress[other], count);
    return CUDA_SUCCESS;
}

} // namespace emulator

using namespace emulator;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER_DRIVER();
    std::swap(*mode, thread_mode);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
    ENTER_DRIVER();
    StreamPtr stream;
    TRY(inspect_stream(handle, stream));
    if (!stream->capture)
        *status = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (stream->capture->spoilt)
        *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
    ENTER_DRIVER();
    StreamPtr stream;
    TRY(inspect_stream(handle, stream));
    REQUIRE(stream->kind != Stream::Kind::legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    auto capture = std::make_shared<Capture>();
    capture->mode = mode;
    capture->graph->context = &stream->context;
    captures.push_back(capture);
    return join_capture(stream, capture, {});
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph_handle) {
    ENTER_DRIVER();
    *graph_handle = nullptr;
    StreamPtr stream;
    TRY(inspect_stream(handle, stream));
    std::shared_ptr<Capture> capture = stream->capture;
    REQUIRE(capture, CUDA_ERROR_ILLEGAL_STATE);
    REQUIRE(capture->streams.front() == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    REQUIRE(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                capture->thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    bool rejoined = all_have_rejoined(*capture);
    std::shared_ptr<Graph> graph = capture->graph;
    end_capture(capture);
    REQUIRE(!capture->spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    REQUIRE(rejoined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    *graph_handle = graphs.add(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *handle, CUgraph graph_handle,
                                     unsigned long long flags) {
    ENTER_DRIVER();
    std::shared_ptr<Graph> graph;
    TRY(graphs.find(graph_handle, graph));
    bool frees_on_launch = (flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0;
    *handle = executables.add(std::make_shared<Executable>(Executable{graph, frees_on_launch, {}}));
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
    ENTER_DRIVER();
    std::shared_ptr<Executable> executable;
    StreamPtr stream;
    TRY(executables.find(handle, executable));
    TRY(find_stream(stream_handle, stream));
    const Graph &graph = *executable->graph;
    REQUIRE(graph.context == &stream->context, CUDA_ERROR_INVALID_VALUE);
    // What the last launch allocated must be freed before the next.
    if (executable->launched && !executable->frees_on_launch)
        for (const auto &allocation : graph.unfreed)
            REQUIRE(!is_live(*allocation), CUDA_ERROR_INVALID_VALUE);
    executable->launched = true;
    for (const auto &allocation : graph.unfreed)
        make_live(allocation);
    for (const Work &work : graph.work)
        submit(stream, {work, Timing::when_awaited, {}});
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
    ENTER_DRIVER();
    return graphs.remove(handle);
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    ENTER_DRIVER();
    return executables.remove(handle);
}
