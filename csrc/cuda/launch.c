#include "cuda/launch.h"

#include <stdio.h>

#include "cuda/stream.h"
#include "service_args.h"

EMBED_MODULE(service);

static Status load_kernel(KernelFamily *family, int ordinal, int64_t variant, CUfunction *found) {
    CUmodule *module = &family->module->loaded[ordinal];
    if (!*module)
        TRY(CU(cuModuleLoadData, module, family->module->image));
    char name[64];
    (void)snprintf(name, sizeof name, "%s_%d", family->name, (int)variant);
    TRY(CU(cuModuleGetFunction, found, *module, name));
    family->found[ordinal][variant] = *found;
    return OK;
}

static Status find_kernel(Call *call, KernelFamily *family, int64_t variant, CUfunction *found) {
    *found = family->found[call->device->ordinal][variant];
    if (*found)
        return OK;
    driver_lock();
    Status status = load_kernel(family, call->device->ordinal, variant, found);
    driver_unlock();
    return status;
}

static Status enqueue(Call *call, CUfunction function, Launch launch, void *args) {
    return CU(cuLaunchKernel, function, (unsigned)launch.blocks, 1, 1, (unsigned)launch.threads, 1,
              1, 0, call->stream, &args, NULL);
}

Status cuda_start_timer(Call *call, double queueing_seconds) {
    static KernelFamily delay = KERNEL_FAMILY(service, "delay");
    DelayArgs args = {(int64_t)(queueing_seconds * 1e3 * cuda_clock_kilohertz(call->device))};
    CUfunction function = NULL;
    TRY(find_kernel(call, &delay, 0, &function));
    TRY(enqueue(call, function, (Launch){.blocks = 1, .threads = 1}, &args));
    return cuda_open_interval(call);
}

Status cuda_launch(Call *call, KernelFamily *family, int64_t variant, Launch launch, void *args) {
    // Ample for the host to queue all the kernels of one operation.
    const double queueing_seconds = 200e-6;
    CUfunction function = NULL;
    TRY(find_kernel(call, family, variant, &function));
    if (call_is_timed(call) && !call->timer_events[0])
        TRY(cuda_start_timer(call, queueing_seconds));
    return enqueue(call, function, launch, args);
}

Status cuda_run(Call *call, KernelFamily *family, int64_t variant, Work work, void *args) {
    Launch launch;
    TRY(call_launch(call, work, &launch));
    return cuda_launch(call, family, variant, launch, args);
}

Status cuda_empty(Call *call) {
    static KernelFamily empty = KERNEL_FAMILY(service, "empty");
    return cuda_run(call, &empty, 0, (Work){PATTERN_EMPTY, 1, 0, INT32_MAX}, &(DelayArgs){0});
}

Status cuda_constants(Call *call, const void *host, int64_t bytes, void *pointer) {
    static KernelFamily constants = KERNEL_FAMILY(service, "constants");
    char *memory = NULL;
    TRY(call_scratch(call, bytes, 1, &memory));
    memcpy(pointer, &memory, sizeof memory);
    for (int64_t done = 0; done < bytes; done += CONSTANT_BYTES) {
        ConstantsArgs args = {.out = memory + done, .count = least(bytes - done, CONSTANT_BYTES)};
        memcpy(args.bytes, (const char *)host + done, (size_t)args.count);
        TRY(cuda_launch(call, &constants, 0, (Launch){.blocks = 1, .threads = 256}, &args));
    }
    return OK;
}
