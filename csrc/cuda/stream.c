#include "cuda/stream.h"

enum { START, STOP };

static Status is_capturing(Call *call, bool *capturing) {
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (call->stream != LEGACY_STREAM)
        TRY(CU(cuStreamIsCapturing, call->stream, &capture));
    *capturing = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    return OK;
}

Status cuda_check_may_wait(Call *call, const char *reason) {
    bool capturing = false;
    TRY(is_capturing(call, &capturing));
    return capturing ? fail(DEVICE_ERROR, "%s waits for the GPU, so a CUDA graph cannot capture it",
                            reason)
                     : OK;
}

static Status record(void *stream, unsigned flags, void **event) {
    CUevent created = NULL;
    TRY(CU(cuEventCreate, &created, flags));
    Status status = CU(cuEventRecord, created, stream);
    if (status)
        return first_failure(status, CU(cuEventDestroy_v2, created));
    *event = created;
    return OK;
}

Status cuda_open_interval(Call *call) {
    return record(call->stream, CU_EVENT_DEFAULT, &call->timer_events[START]);
}

static Status close_interval(Call *call) {
    void **events = call->timer_events;
    float milliseconds = 0;
    TRY(record(call->stream, CU_EVENT_DEFAULT, &events[STOP]));
    TRY(CU(cuStreamSynchronize, call->stream));
    TRY(CU(cuEventElapsedTime, &milliseconds, events[START], events[STOP]));
    call->probe->seconds += 1e-3 * milliseconds;
    return OK;
}

Status cuda_wait(Call *call) {
    if (!call->timer_events[START])
        return CU(cuStreamSynchronize, call->stream);
    Status status = close_interval(call);
    for (int k = START; k <= STOP; k++) {
        if (call->timer_events[k])
            status = first_failure(status, CU(cuEventDestroy_v2, call->timer_events[k]));
        call->timer_events[k] = NULL;
    }
    return status;
}

Status cuda_wait_for_device(Call *call) {
    return driver_check(driver.cuCtxSynchronize(), "cuCtxSynchronize");
}

Status cuda_order(Call *call, void *first, void *waiter) {
    if (first == waiter)
        return OK;
    TRY(cuda_check_may_wait(call, "using an array from another stream"));
    void *event = NULL;
    TRY(record(first, CU_EVENT_DISABLE_TIMING, &event));
    Status status = CU(cuStreamWaitEvent, waiter, event, 0);
    return first_failure(status, CU(cuEventDestroy_v2, event));
}

Status cuda_mark(Call *call, void **mark) {
    bool capturing = false;
    *mark = NULL;
    TRY(is_capturing(call, &capturing));
    return capturing ? OK : record(call->stream, CU_EVENT_DISABLE_TIMING, mark);
}

Status cuda_mark_passed(Call *call, void *mark, bool *passed) {
    // In the default mode a query would spoil any graph that is being captured.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    *passed = false;
    TRY(CU(cuThreadExchangeStreamCaptureMode, &mode));
    CUresult result = driver.cuEventQuery(mark);
    Status status = CU(cuThreadExchangeStreamCaptureMode, &mode);
    *passed = result == CUDA_SUCCESS;
    if (*passed)
        return first_failure(status, CU(cuEventDestroy_v2, mark));
    return result == CUDA_ERROR_NOT_READY ? status : driver_failure(result, "cuEventQuery");
}
