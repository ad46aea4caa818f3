#include "cuda/launch.h"

Status cuda_matmul(Call *call, const struct MatmulPlan *plan) {
    return fail(TYPE_ERROR, "not written");
}
