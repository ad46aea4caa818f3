// The plan of a map: one operator on each pair of elements.
#pragma once

#include "core/operator.h"
#include "plan/normalise.h"
#include "plan/table.h"

// Each step of `loop` converts IN and AUX to `dtype`, combines them, and converts that for OUT.
typedef struct MapPlan {
    Operator op; // sum, prod, min or max
    DType dtype;
    char *data[LOOP_ARRAYS];
    Format formats[LOOP_ARRAYS];
    Loop loop; // sorted for writing
} MapPlan;

// The views have one shape.
void plan_map(MapPlan *plan, Operator op, DType dtype, const View *out, const View *a,
              const View *b);
// Leaves the units to the back end.
Work map_work(const MapPlan *plan);
