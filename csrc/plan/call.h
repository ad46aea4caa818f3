// One call on one device: its back end, launch choices and scratch memory.
#pragma once

#include "plan/table.h"
#include "plan/view.h"

// Watches calls for `explain` and `sweep`.
typedef struct {
    bool timing; // otherwise the call stops at its launch
    bool cold;
    bool seen;
    Choice choice;
    double seconds;
} Probe;

enum { SCRATCH_LIMIT = 64 };

typedef struct {
    const struct Backend *backend;
    const Device *device;
    int cores; // as the call began: another thread may change the CPU's
    const Table *table;
    void *stream;
    Launch override;
    Probe *probe;
    bool copy_is_the_job; // elsewhere a copy is a side step, which overrides leave alone
    bool switched_context;
    void *timer_events[2];
    int scratch_count;
    void *scratch[SCRATCH_LIMIT];
} Call;

INLINE void call_start(Call *call, const struct Backend *backend, const Device *device) {
    memset(call, 0, offsetof(Call, scratch));
    call->backend = backend;
    call->device = device;
    call->cores = device->cores;
}

INLINE bool call_is_timed(const Call *call) { return call->probe && call->probe->timing; }

Status call_choose(Call *call, const Work *work, Launch *launch);

// Returns EXPLAINED if a probe only wants to see the launch. Inline, since passing `work` by value
// stalls on the stores that have just made it.
INLINE Status call_launch(Call *call, Work work, Launch *launch) {
    return call_choose(call, &work, launch);
}

// Uninitialised device memory that lasts until call_release. `pointer` receives its address.
Status call_scratch(Call *call, int64_t count, int64_t item_size, void *pointer);
Status call_temporary(Call *call, View *view, Format format, const Shape *shape);
// Frees scratch, newest first, until `keep` allocations remain.
Status call_release(Call *call, int keep);
