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

Runs runs_of_nest(const Loop *loop);
void runs_walk_nest(const Runs *runs, int64_t begin, int64_t end, int64_t step, RunTask *task,
                    void *context);

// A loop of one axis is the rule in small calls, where each nanosecond shows.
INLINE Runs runs_of(const Loop *loop) {
    return loop->rank == 1 ? (Runs){loop, 0, 1, loop->count} : runs_of_nest(loop);
}

// Visits units begin, begin + step, ... below end.
INLINE void runs_walk(const Runs *runs, int64_t begin, int64_t end, int64_t step, RunTask *task,
                      void *context) {
    const Offsets *stride = &runs->loop->axes[0].stride;
    if (runs->loop->rank > 1 || step > 1)
        runs_walk_nest(runs, begin, end, step, task, context);
    else if (begin < end)
        task(context, advance((Offsets){{0}}, *stride, begin), stride, end - begin);
}
