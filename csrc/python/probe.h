// What `explain` and `sweep` are built on: watching the launch that a call makes.
#pragma once

#include "python/python.h"

#include "plan/call.h"

// On all threads; guarded by the GIL.
extern int probes_running;
extern _Thread_local Probe *own_probe;

// Set while this thread's calls are being watched. The count is much quicker to read.
INLINE Probe *active_probe(void) { return probes_running ? own_probe : NULL; }

extern PyMethodDef probe_functions[];

// Tells the active probe where a call ran, and from which table.
void note_probed_call(const Call *call, PyObject *table);
