// Initialisation, devices and contexts.
#include "driver.h"

#include <cstdio>
#include <pthread.h>
#include <string_view>

#include "../device/allocation.h"

namespace emulator {
namespace {

bool initialised, forked;
thread_local std::vector<Context *> context_stack;

CUresult admit(std::string_view name) {
    auto counted = controls.calls.find(name);
    if (counted == controls.calls.end())
        counted = controls.calls.emplace(name, 0).first;
    counted->second++;
    if (controls.calls_until_failure > 0 && --controls.calls_until_failure == 0) {
        controls.failures_injected++;
        return controls.planned_failure;
    }
    REQUIRE(initialised || name == "cuInit" || name == "cuDriverGetVersion",
            CUDA_ERROR_NOT_INITIALIZED);
    return CUDA_SUCCESS;
}

CUcontext handle_of(Context *context) { return reinterpret_cast<CUcontext>(context); }

Context *retained_context(CUcontext handle) {
    for (Context &context : contexts)
        if (handle_of(&context) == handle && context.retained)
            return &context;
    return nullptr;
}

// Negative for an attribute that is not emulated.
int attribute_of(const Context &context, CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return context.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
        return MAX_BLOCK_THREADS;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
        return 2048;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
        return MAX_GRID_X;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return 9;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return 0;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
        return 1 << 20;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
        return 1'000'000; // kHz
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
        return 64;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
        return 1;
    default:
        return -1;
    }
}

} // namespace

Context contexts[DEVICE_COUNT] = {{0, 4}, {1, 6}};
Controls &controls = *new Controls;
std::mutex driver_lock;

// A forked child must not touch the lock, which a thread that it lacks may hold.
DriverCall::DriverCall(const char *name) : admission(CUDA_ERROR_NOT_INITIALIZED) {
    if (!forked) {
        lock = std::unique_lock(driver_lock);
        admission = admit(name);
    }
}

DriverCall::~DriverCall() {
    if (lock)
        close_memory();
}

CUresult current_context(Context *&context) {
    REQUIRE(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    context = context_stack.back();
    return context->sticky_error;
}

void report_fault(Context &context, CUresult error, const std::string &message) {
    context.sticky_error = error;
    controls.last_fault = message;
    (void)std::fprintf(stderr, "emulator: error %d on device %d: %s\n", error, context.device,
                       message.c_str());
}

uintptr_t next_handle() {
    static uintptr_t handle = 0x10000;
    return handle += 16;
}

} // namespace emulator

using namespace emulator;

CUresult cuInit(unsigned flags) {
    ENTER_DRIVER();
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    if (!initialised)
        pthread_atfork(nullptr, nullptr, [] { forked = true; });
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER_DRIVER();
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER_DRIVER();
    *count = DEVICE_COUNT;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER_DRIVER();
    REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    ENTER_DRIVER();
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(length > 0, CUDA_ERROR_INVALID_VALUE);
    (void)std::snprintf(name, length, "Emulated GPU with %d SMs", contexts[device].multiprocessors);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER_DRIVER();
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    int found = attribute_of(contexts[device], attribute);
    REQUIRE(found >= 0, CUDA_ERROR_INVALID_VALUE);
    *value = found;
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER_DRIVER();
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    *bytes = DEFAULT_MEMORY_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device) {
    ENTER_DRIVER();
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    contexts[device].retained = true;
    *handle = handle_of(&contexts[device]);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *handle) {
    ENTER_DRIVER();
    *handle = context_stack.empty() ? nullptr : handle_of(context_stack.back());
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext handle) {
    ENTER_DRIVER();
    Context *context = retained_context(handle);
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);
    context_stack.push_back(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *handle) {
    ENTER_DRIVER();
    REQUIRE(!context_stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
    if (handle)
        *handle = handle_of(context_stack.back());
    context_stack.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle) {
    ENTER_DRIVER();
    Context *context = retained_context(handle);
    REQUIRE(context || !handle, CUDA_ERROR_INVALID_CONTEXT);
    if (!context_stack.empty())
        context_stack.pop_back();
    if (context)
        context_stack.push_back(context);
    return CUDA_SUCCESS;
}
