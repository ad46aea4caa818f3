#include "plan/matmul.h"

static Matrix matrix_of(const View *view) {
    return (Matrix){view->data, view->strides[0], view->strides[1]};
}

void plan_matmul(MatmulPlan *plan, const View *out, const View *a, const View *b) {
    plan->dtype = out->format.dtype;
    plan->product = (Product){matrix_of(out),     matrix_of(a),       matrix_of(b),
                              out->shape.dims[0], out->shape.dims[1], a->shape.dims[1]};
}

Work matmul_work(const MatmulPlan *plan) {
    const Product *product = &plan->product;
    int64_t width = dtype_size(plan->dtype);
    int64_t outputs = product->rows * product->columns;
    int64_t inputs = (product->rows + product->columns) * product->terms;
    return (Work){PATTERN_MATMUL, width, (inputs + outputs) * width, 1, outputs};
}
