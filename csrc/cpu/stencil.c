#include "cpu/drivers.h"

Status cpu_stencil(Call *call, const struct StencilPlan *plan) {
    return fail(TYPE_ERROR, "not written");
}
