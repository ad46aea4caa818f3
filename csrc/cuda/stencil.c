#include "cuda/launch.h"

Status cuda_stencil(Call *call, const struct StencilPlan *plan) {
    return fail(TYPE_ERROR, "not written");
}
