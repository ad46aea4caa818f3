// The plan of a running sum: independent lines, read along rows or down columns.
#pragma once

#include "plan/normalise.h"
#include "plan/table.h"

typedef struct ScanPlan {
    char *out;
    const char *in;
    Format out_format, in_format; // real; sums are floats exactly if the output is
    bool along_rows;              // the two shapes add in different orders
    Axis line;
    Loop batch; // sorted for reading; down columns, its innermost axis crosses them
} ScanPlan;

// True if no other axis of `x` moves in smaller steps.
bool scan_is_along_rows(const View *x, int axis);
void plan_scan(ScanPlan *plan, const View *out, const View *in, int axis, bool along_rows);
// Leaves the units to the back end.
Work scan_work(const ScanPlan *plan);
