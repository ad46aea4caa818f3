// The CUDA back end, as the layers above see it.
#pragma once

#include "plan/backend.h"

enum { DEVICE_LIMIT = 32 };

// CUDA's handle for the legacy default stream, which DLPack and the array interface share.
#define LEGACY_STREAM ((void *)1)

// Everything that takes a Call must lie between `enter` and `leave`, on one thread.
typedef struct {
    Backend backend;
    int (*device_count)(void);
    Status (*device)(int ordinal, const Device **device);
    Status (*device_of_pointer)(const void *pointer, int *ordinal);
    Status (*enter)(Call *call);
    Status (*leave)(Call *call);
    // Both return once the host memory is free to use.
    Status (*upload)(Call *call, void *to, const void *from, int64_t bytes);
    Status (*download)(Call *call, void *to, const void *from, int64_t bytes);
    // Refuses, naming `reason`, if the stream is being captured: a wait would spoil the graph.
    Status (*check_may_wait)(Call *call, const char *reason);
    // Waits for the call's stream, and adds any running timer to the probe.
    Status (*wait)(Call *call);
    Status (*wait_for_device)(Call *call);
    // Makes later work on `waiter` follow what is now queued on `first`.
    Status (*order)(Call *call, void *first, void *waiter);
    // A point in the call's stream, or NULL under graph capture. A passed mark is destroyed.
    Status (*mark)(Call *call, void **mark);
    Status (*mark_passed)(Call *call, void *mark, bool *passed);
    // Times the work that is queued within `queueing_seconds` and before the next wait.
    Status (*start_timer)(Call *call, double queueing_seconds);
} Gpu;

// Loads and starts the driver on first use, or says why there is no GPU.
Status gpu_open(const Gpu **gpu);
// Returns the unused memory of every started device's pool.
Status gpu_trim(void);

extern const bool BUILT_WITH_CUDA;
