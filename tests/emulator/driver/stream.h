// Streams, which do their work as late as they may, and free memory as early as they may.
#pragma once

#include <deque>
#include <functional>

#include "driver.h"

namespace emulator {

struct Capture;
struct Stream;
using StreamPtr = std::shared_ptr<Stream>;
using Work = std::function<void()>;

// The moment when a stream has finished its first `position` operations.
struct Marker {
    StreamPtr stream;
    uint64_t position = 0;

    bool reached() const;
};

enum class Timing : uint8_t { when_awaited, at_once };

struct Operation {
    Work work; // may be empty
    Timing timing;
    std::vector<Marker> prerequisites;
};

// How many of each stream's captured operations come before some point of a capture.
using CaptureProgress = std::map<const Stream *, uint64_t>;

struct Stream {
    enum class Kind : uint8_t { legacy, blocking, non_blocking };

    Stream(Context &context, Kind kind) : context(context), kind(kind) {}

    Context &context;
    const Kind kind;
    std::deque<Operation> queue;
    uint64_t finished = 0;
    unsigned fruitless_polls = 0;
    std::shared_ptr<Capture> capture;
    CaptureProgress progress;
};

// Resolves the default handles too. Fails if the context is broken or a capture forbids the stream.
CUresult find_stream(CUstream handle, StreamPtr &stream);
// As find_stream, but only to look: no capture is spoilt, and a spoilt one is no error.
CUresult inspect_stream(CUstream handle, StreamPtr &stream);

// Adds to the stream's queue, or to its capture.
void submit(const StreamPtr &stream, Operation operation);
Marker end_of(const StreamPtr &stream);
CUresult wait_for(const Marker &marker);
// Not ready at first, but a caller that keeps asking is waiting.
CUresult poll(const Marker &marker);

size_t pending_operations();
// Runs what is queued, the streams in a random order. A broken context skips the work.
void drain_streams(const Context &context);

} // namespace emulator
