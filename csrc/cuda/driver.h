// The CUDA driver, loaded at run time, and each device's context.
#pragma once

#include <cuda.h>

#include "cuda/gpu.h"

// Exact exported names: the unsuffixed forms of the _v2 calls take 32-bit sizes.
// clang-format off
#define DRIVER_FUNCTIONS(X) \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGetCount) \
    X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) X(cuDeviceTotalMem_v2) \
    X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) X(cuCtxPushCurrent_v2) X(cuCtxPopCurrent_v2) \
    X(cuCtxSynchronize) X(cuModuleLoadData) X(cuModuleGetFunction) X(cuLaunchKernel) \
    X(cuMemPoolCreate) X(cuMemPoolSetAttribute) X(cuMemPoolTrimTo) X(cuMemAllocFromPoolAsync) \
    X(cuMemFreeAsync) X(cuMemHostAlloc) X(cuMemHostGetDevicePointer_v2) X(cuMemcpyHtoDAsync_v2) \
    X(cuMemcpyDtoHAsync_v2) X(cuMemsetD8Async) X(cuStreamSynchronize) X(cuStreamIsCapturing) \
    X(cuStreamWaitEvent) X(cuEventCreate) X(cuEventRecord) X(cuEventQuery) X(cuEventElapsedTime) \
    X(cuThreadExchangeStreamCaptureMode) X(cuEventDestroy_v2) X(cuPointerGetAttribute)
// clang-format on

typedef struct {
#define FIELD(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(FIELD)
#undef FIELD
} Driver;

extern Driver driver;

Status driver_failure(CUresult result, const char *function);

INLINE Status driver_check(CUresult result, const char *function) {
    return result == CUDA_SUCCESS ? OK : driver_failure(result, function);
}

// Every driver call goes through this.
#define CU(function, ...) driver_check(driver.function(__VA_ARGS__), #function)

Status driver_start(void);
// Guards whatever is made once for each device.
void driver_lock(void);
void driver_unlock(void);

int cuda_device_count(void);
Status cuda_device(int ordinal, const Device **device);
Status cuda_device_of_pointer(const void *pointer, int *ordinal);
int cuda_clock_kilohertz(const Device *device);
Status cuda_enter(Call *call);
Status cuda_leave(Call *call);
