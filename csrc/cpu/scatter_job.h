// What the files of the in-place scatter share.
#pragma once

#include "cpu/flat.h"
#include "plan/scatter.h"

enum { NO_AXIS = -1, WIDEST_STAGED_ROW = 4096 };

typedef struct {
    const ScatterPlan *plan;
    Loop loop;
    int64_t columns; // elements in a step of the loop
    Loop row;        // of those elements, if there are several
    Format format;   // of the target; raw bytes if values are only copied
    bool staged;     // the values need a cast, or their rows packing
    bool prefetch, crowded;
    bool close;         // neighbouring indices seem to name neighbouring elements
    int64_t row_tile;   // if not 0, so many steps of a line take all their entries before the next
    bool fetches_tiles; // and their part of the target is fetched first
    int line_axis;      // runs follow it; NO_AXIS if that would reorder the entries
    int value_axis;     // finest in the values, and taken inside each tile of a line; or NO_AXIS
    int split_axis;     // blocks share it out; with NO_AXIS they share out the positions
    BadIndex bad;
} Scatter;

typedef struct {
    int64_t low, high;
} Owned;

INLINE bool is_entry_axis(const Axis *axis) { return axis->stride.of[OUT] == 0; }

INLINE bool owns_all(const Scatter *job, Owned owned) {
    return owned.high - owned.low == job->plan->rule.size;
}

// True if a block can take a run of which it owns only some positions.
INLINE bool shares_runs(const Scatter *job, const Axis *axis) {
    return job->columns == 1 && job->plan->rows.rank == 1 && is_entry_axis(axis) &&
           job->format.size <= 8 && is_power_of_two(job->format.size);
}

// Steps [first, end) of any loop, through lists of offsets.
void scatter_listed(Scatter *job, const Loop *loop, Offsets at, int64_t first, int64_t end,
                    Owned owned);
void scatter_line(Scatter *job, Offsets at, Axis axis, Owned owned);
// Takes the loop's two innermost axes together. False, with nothing done, if they do not suit that.
bool scatter_sheets(Scatter *job, const Loop *loop, Offsets start, Owned owned);
