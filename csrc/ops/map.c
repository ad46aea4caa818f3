#include "ops/map.h"

#include "plan/map.h"

Status op_map(Call *call, Operator op, DType dtype, const View *out, const View *a, const View *b) {
    MapPlan plan;
    plan_map(&plan, op, dtype, out, a, b);
    return plan.loop.count ? call->backend->map(call, &plan) : OK;
}
