// Naming devices, entering them, and the process-wide settings.
#pragma once

#include "python/python.h"

#include "cuda/gpu.h"

// Where host arrays run unless a call says otherwise.
extern int default_ordinal;
extern PyMethodDef device_functions[];

// "cpu" gives CPU, "cuda:1" gives 1, and "cuda" gives ANY_GPU.
Status parse_device(PyObject *argument, int *ordinal);
// The GPU that "cuda" means when no array says.
int default_gpu(void);
PyObject *device_id(int ordinal);
Status find_device(PyObject *argument, const Device **device);

// Starts `call` on the legacy stream of a GPU. If it succeeds, follow it with gpu_leave.
Status gpu_enter(Call *call, int ordinal);
// Frees the call's scratch too. Returns `status`, or else its own failure.
Status gpu_leave(Call *call, Status status);
// Releases the GIL meanwhile: other libraries' work may be long, or may itself need Python.
Status gpu_wait_for_device(Call *call);

// The back end of a call that gpu_enter started.
INLINE const Gpu *gpu_of(const Call *call) { return (const Gpu *)call->backend; }
