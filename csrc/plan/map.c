#include "plan/map.h"

void plan_map(MapPlan *plan, Operator op, DType dtype, const View *out, const View *a,
              const View *b) {
    const View *views[LOOP_ARRAYS] = {[OUT] = out, [IN] = a, [AUX] = b};
    plan->op = op;
    plan->dtype = dtype;
    for (int k = 0; k < LOOP_ARRAYS; k++) {
        plan->data[k] = views[k]->data;
        plan->formats[k] = views[k]->format;
    }
    loop_over(&plan->loop, out, a, b);
}

Work map_work(const MapPlan *plan) {
    const Format *formats = plan->formats;
    int64_t step_bytes = formats[OUT].size + formats[IN].size + formats[AUX].size;
    return (Work){PATTERN_MAP, dtype_size(plan->dtype), plan->loop.count * step_bytes};
}
