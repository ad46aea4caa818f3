// Names of errors. These calls work in any state, and are neither counted nor made to fail.
#include "driver.h"

namespace {

struct ErrorText {
    CUresult error;
    const char *name, *description;
};

#define NAMED(suffix) CUDA_##suffix, "CUDA_" #suffix

constexpr ErrorText ERROR_TEXTS[] = {
    {NAMED(SUCCESS), "no error"},
    {NAMED(ERROR_INVALID_VALUE), "invalid argument"},
    {NAMED(ERROR_OUT_OF_MEMORY), "out of memory"},
    {NAMED(ERROR_NOT_INITIALIZED), "the driver is not initialised"},
    {NAMED(ERROR_DEINITIALIZED), "the driver is shutting down"},
    {NAMED(ERROR_STUB_LIBRARY), "the driver is a stub"},
    {NAMED(ERROR_NO_DEVICE), "there is no device"},
    {NAMED(ERROR_INVALID_DEVICE), "no such device"},
    {NAMED(ERROR_INVALID_IMAGE), "not a kernel image"},
    {NAMED(ERROR_INVALID_CONTEXT), "missing or wrong context"},
    {NAMED(ERROR_NO_BINARY_FOR_GPU), "the image has no code for this device"},
    {NAMED(ERROR_UNSUPPORTED_PTX_VERSION), "the PTX is newer than the driver"},
    {NAMED(ERROR_INVALID_HANDLE), "invalid handle"},
    {NAMED(ERROR_ILLEGAL_STATE), "the object is in the wrong state"},
    {NAMED(ERROR_NOT_FOUND), "no such name"},
    {NAMED(ERROR_NOT_READY), "the work has not finished"},
    {NAMED(ERROR_ILLEGAL_ADDRESS), "illegal memory access"},
    {NAMED(ERROR_LAUNCH_OUT_OF_RESOURCES), "the launch needs too many resources"},
    {NAMED(ERROR_LAUNCH_TIMEOUT), "the kernel ran too long"},
    {NAMED(ERROR_ILLEGAL_INSTRUCTION), "illegal instruction"},
    {NAMED(ERROR_MISALIGNED_ADDRESS), "misaligned memory access"},
    {NAMED(ERROR_LAUNCH_FAILED), "the kernel failed"},
    {NAMED(ERROR_NOT_SUPPORTED), "not supported"},
    {NAMED(ERROR_SYSTEM_DRIVER_MISMATCH), "the driver does not match its kernel module"},
    {NAMED(ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE), "the device lacks forward compatibility"},
    {NAMED(ERROR_STREAM_CAPTURE_UNSUPPORTED), "not allowed during a capture"},
    {NAMED(ERROR_STREAM_CAPTURE_INVALIDATED), "an earlier error spoilt the capture"},
    {NAMED(ERROR_STREAM_CAPTURE_MERGE), "two captures would merge"},
    {NAMED(ERROR_STREAM_CAPTURE_UNMATCHED), "the capture began on another stream"},
    {NAMED(ERROR_STREAM_CAPTURE_UNJOINED), "a stream has not rejoined the capture"},
    {NAMED(ERROR_STREAM_CAPTURE_ISOLATION), "the capture would depend on work outside it"},
    {NAMED(ERROR_STREAM_CAPTURE_IMPLICIT), "the legacy stream would depend on a capture"},
    {NAMED(ERROR_CAPTURED_EVENT), "the event was recorded in a capture"},
    {NAMED(ERROR_STREAM_CAPTURE_WRONG_THREAD), "the capture began on another thread"},
    {NAMED(ERROR_UNKNOWN), "unknown error"},
};

CUresult look_up(CUresult error, const char *ErrorText::*field, const char **text) {
    *text = nullptr;
    for (const ErrorText &entry : ERROR_TEXTS)
        if (entry.error == error)
            *text = entry.*field;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

CUresult cuGetErrorName(CUresult error, const char **text) {
    return look_up(error, &ErrorText::name, text);
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    return look_up(error, &ErrorText::description, text);
}
