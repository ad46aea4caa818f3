// Index checking on the device, and the way a bad index gets back to the host.
#include <sched.h>

#include "cuda/launch.h"
#include "cuda/stream.h"

EMBED_MODULE(index);

// One report for each call that is waiting at once; further callers wait their turn.
enum { REPORTS = 256 };

typedef struct {
    BadIndexReport *on_host, *on_device;
    atomic_bool ready;
    atomic_bool taken[REPORTS];
} Reports;

static Reports reports_of[DEVICE_LIMIT];

static Status map_reports(Reports *reports) {
    CUdeviceptr address = 0;
    if (!reports->on_host)
        TRY(CU(cuMemHostAlloc, (void **)&reports->on_host, REPORTS * sizeof(BadIndexReport),
               CU_MEMHOSTALLOC_DEVICEMAP));
    TRY(CU(cuMemHostGetDevicePointer_v2, &address, reports->on_host, 0));
    reports->on_device = (BadIndexReport *)address;
    reports->ready = true;
    return OK;
}

Status cuda_check_begin(Call *call, IndexCheck *check, IndexRule rule) {
    *check = silent_check(rule);
    if (!mode_raises(rule.mode))
        return OK;
    TRY(cuda_check_may_wait(call, "mode='raise'"));
    Reports *reports = &reports_of[call->device->ordinal];
    if (!reports->ready) {
        driver_lock();
        Status mapped = reports->ready ? OK : map_reports(reports);
        driver_unlock();
        TRY(mapped);
    }
    int slot = 0;
    while (atomic_exchange(&reports->taken[slot], true)) {
        slot = (slot + 1) % REPORTS;
        if (slot == 0)
            sched_yield();
    }
    reports->on_host[slot].found = 0;
    check->report = reports->on_device + slot;
    return OK;
}

Status cuda_check_end(Call *call, const IndexCheck *check, Status launched) {
    if (!check->report)
        return launched;
    Reports *reports = &reports_of[call->device->ordinal];
    ptrdiff_t slot = check->report - reports->on_device;
    // Even after a failed launch, an earlier kernel may be about to write the report.
    Status status = launched == EXPLAINED ? launched : first_failure(launched, cuda_wait(call));
    if (!status && reports->on_host[slot].found)
        status = fail_index(check->rule, reports->on_host[slot].index);
    reports->taken[slot] = false;
    return status;
}

Status cuda_index(Call *call, const IndexPlan *plan) {
    static KernelFamily index = KERNEL_FAMILY(index, "index");
    IndexArgs args = {.out = plan->out,
                      .outer = plan->outer,
                      .indices = plan->indices,
                      .position_dtype = plan->position_dtype,
                      .nest.loop = plan->loop};
    prepare_nest(&args.nest);
    int64_t width = plan->index_format.size;
    Work work = {PATTERN_INDEX, width, plan->loop.count * width,
                 ceil_div(plan->loop.count, STEPS_A_THREAD)};
    TRY(cuda_check_begin(call, &args.check, plan->rule));
    return cuda_check_end(call, &args.check, cuda_run(call, &index, 0, work, &args));
}
