// What `explain` and `sweep` are built on: watching the launch that a call makes.
#pragma once

#include "python/python.h"

#include "plan/call.h"

// Set while this thread's calls are being watched.
extern _Thread_local Probe *active_probe;
extern PyMethodDef probe_functions[];

// Tells the active probe where a call ran, and from which table.
void note_probed_call(const Call *call, PyObject *table);
