#include "cpu/runs.h"

enum { SHORTEST_RUN = 24, MOST_STEPS_INSIDE = 256, STEPS_IN_CACHE = 4096 };

Runs runs_of_nest(const Loop *loop) {
    Runs best = {loop, loop->rank - 1, 1, loop->count};
    int64_t inside = 1;
    for (int d = loop->rank - 1; d > 0 && loop->axes[best.axis].size < SHORTEST_RUN; d--) {
        inside *= loop->axes[d].size;
        if (inside <= MOST_STEPS_INSIDE && loop->axes[d - 1].size > loop->axes[best.axis].size)
            best = (Runs){loop, d - 1, inside, loop->count / inside};
    }
    return best;
}

void runs_walk_nest(const Runs *runs, int64_t begin, int64_t end, int64_t step, RunTask *task,
                    void *context) {
    const Axis *axes = runs->loop->axes;
    const Axis *along = &axes[runs->axis];
    int inner_rank = runs->loop->rank - runs->axis - 1;
    Offsets stride = step == 1 ? along->stride : advance((Offsets){{0}}, along->stride, step);
    for (int64_t unit = begin; unit < end;) {
        int64_t left =
            runs->axis ? least(end - unit, along->size - unit % along->size) : end - unit;
        int64_t count = step == 1 ? left : ceil_div(left, step);
        // The runs inside share cache lines, so they take turns in short stretches.
        if (inner_rank)
            count = least(count, greatest(STEPS_IN_CACHE / runs->inside, 64));
        Offsets at = locate_in(axes, runs->axis + 1, unit);
        for (int64_t inner = 0; inner < runs->inside; inner++)
            if (!task(context, advance(at, locate_in(along + 1, inner_rank, inner), 1), &stride,
                      count))
                return;
        unit += count * step;
        if (inner_rank || step > 1 || !runs->axis || count < along->size)
            continue;
        // The whole lines that follow need no division.
        const Axis *outer = along - 1;
        for (int64_t line = unit / count % outer->size;
             line && line < outer->size && unit + count <= end; line++, unit += count) {
            at = advance(at, outer->stride, 1);
            if (!task(context, at, &stride, count))
                return;
        }
    }
}
