#include "python/held.h"

#include "python/devices.h"

typedef struct Held {
    struct Held *next;
    void *mark;
    PyObject *owner;
} Held;

// A queue for each device, oldest first, guarded by the GIL.
static struct { Held *first, *last; } queues[DEVICE_LIMIT];

Status hold_until_done(Call *call, PyObject *owner) {
    Held *held = PyMem_Calloc(1, sizeof *held);
    if (!held)
        return gpu_of(call)->wait(call);
    Status status = gpu_of(call)->mark(call, &held->mark);
    if (!held->mark) {
        PyMem_Free(held);
        return status ? first_failure(status, gpu_of(call)->wait(call)) : OK;
    }
    held->owner = Py_NewRef(owner);
    int ordinal = call->device->ordinal;
    *(queues[ordinal].first ? &queues[ordinal].last->next : &queues[ordinal].first) = held;
    queues[ordinal].last = held;
    return OK;
}

Status release_held(Call *call) {
    Held **first = &queues[call->device->ordinal].first;
    for (bool passed = true; *first && passed;) {
        Held *held = *first;
        Status status = gpu_of(call)->mark_passed(call, held->mark, &passed);
        if (passed) {
            *first = held->next;
            Py_DECREF(held->owner); // may run any code, so the queue is already in order
            PyMem_Free(held);
        }
        TRY(status);
    }
    return OK;
}

Status release_all_held(void) {
    for (int ordinal = 0; ordinal < DEVICE_LIMIT; ordinal++) {
        if (!queues[ordinal].first)
            continue;
        Call call;
        TRY(gpu_enter(&call, ordinal));
        Status status = gpu_wait_for_device(&call);
        TRY(gpu_leave(&call, status ? status : release_held(&call)));
    }
    return OK;
}
