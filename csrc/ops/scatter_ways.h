// Which way of running a scatter suits its shapes on the CPU.
#pragma once

#include "plan/call.h"
#include "plan/scatter.h"

typedef struct {
    Call *call;
    Operator op;
    bool along;
    bool checked;  // the indices are known to be good
    int64_t count; // of the entries
    int axis;      // the indexed one, if `along`
    const View *target;
    Placement placed;
} Scatter;

bool is_dense(const Scatter *job);
bool has_narrow_rows(const Scatter *job);
bool suits_totals(const Scatter *job);
bool suits_short_totals(const Scatter *job);
// These two compare with running in place.
bool gains_from_bins(const Scatter *job);
bool gains_from_grouping(const Scatter *job);
