// Walks a loop as a series of one-dimensional runs.
#pragma once

#include "core/loop.h"

// Returns false to stop the walk.
typedef bool RunTask(void *context, Offsets at, const Offsets *stride, int64_t count);

// Runs follow the innermost axis that is long enough to pay for a call. One unit of work is a
// step along that axis, with all the steps of the short axes inside it.
typedef struct {
    const Loop *loop;
    int axis;
    int64_t inside, units;
} Runs;

Runs runs_of(const Loop *loop);
// Visits units begin, begin + step, ... below end.
void runs_walk(const Runs *runs, int64_t begin, int64_t end, int64_t step, RunTask *task,
               void *context);
