#include "plan/scan.h"

bool scan_is_along_rows(const View *x, int axis) {
    int64_t step = x->shape.dims[axis] > 1 ? magnitude(x->strides[axis]) : 0;
    for (int d = 0; d < x->shape.ndim; d++)
        if (x->shape.dims[d] > 1 && x->strides[d] && (!step || magnitude(x->strides[d]) < step))
            return false;
    return !is_complex(x->format.dtype);
}

void plan_scan(ScanPlan *plan, const View *out, const View *in, int axis, bool along_rows) {
    plan->out = out->data;
    plan->in = in->data;
    plan->out_format = out->format;
    plan->in_format = in->format;
    plan->along_rows = along_rows;
    plan->line = (Axis){in->shape.dims[axis], {{out->strides[axis], in->strides[axis]}}};
    loop_start(&plan->batch);
    for (int d = 0; d < in->shape.ndim; d++)
        if (d != axis)
            loop_add(&plan->batch, in->shape.dims[d], out->strides[d], in->strides[d], 0);
    loop_sort(&plan->batch, IN);
    loop_finish(&plan->batch);
}

Work scan_work(const ScanPlan *plan) {
    int64_t width = plan->in_format.size;
    return (Work){.pattern = plan->along_rows ? PATTERN_SCAN_ROWS : PATTERN_SCAN_COLUMNS,
                  .width = width,
                  .bytes = plan->batch.count * plan->line.size * (width + plan->out_format.size)};
}
