// The plan of a matrix product.
#pragma once

#include "core/matrix.h"
#include "plan/table.h"
#include "plan/view.h"

// All three matrices are native float32, or all float64.
typedef struct MatmulPlan {
    DType dtype;
    Product product;
} MatmulPlan;

void plan_matmul(MatmulPlan *plan, const View *out, const View *a, const View *b);
// One unit, which the back end may divide.
Work matmul_work(const MatmulPlan *plan);
