// Keeps arrays alive until the kernels that use them have finished, where their producer cannot.
#pragma once

#include "python/python.h"

#include "plan/call.h"

// Holds a new reference to `owner` until the work now queued by the GPU call is done.
Status hold_until_done(Call *call, PyObject *owner);
// Drops what the call's device has finished with.
Status release_held(Call *call);
// Waits for each device that something is held for.
Status release_all_held(void);
