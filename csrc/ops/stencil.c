#include "ops/stencil.h"

static bool runs_in_one_pass(const Call *call, const View *view, const Window *window) {
    if (call->device->ordinal == CPU)
        return true;
    StencilPlan plan;
    int64_t spans[GRID_AXES];
    plan_stencil(&plan, view, view, window);
    return plan_halo_tile(&plan.grid, spans);
}

// Moves from `rest` to `pass` as many of the last windowed axes as can be filtered together.
// Returns whether any remain.
static bool split_pass(const Call *call, const View *view, Window *rest, Window *pass) {
    *pass = *rest;
    for (int d = 0; d < view->shape.ndim; d++) {
        pass->sizes[d] = 1;
        pass->weights += half_window(rest->sizes[d]);
    }
    int taken = 0;
    for (int d = view->shape.ndim - 1; d >= 0; d--) {
        if (rest->sizes[d] == 1)
            continue;
        pass->sizes[d] = rest->sizes[d];
        if (taken == WINDOWED_AXES || (taken && !runs_in_one_pass(call, view, pass))) {
            pass->sizes[d] = 1;
            return true;
        }
        pass->weights -= half_window(rest->sizes[d]);
        rest->sizes[d] = 1;
        taken++;
    }
    return false;
}

static Status run_pass(Call *call, const View *out, const View *in, const Window *window) {
    StencilPlan plan;
    plan_stencil(&plan, out, in, window);
    return call->backend->stencil(call, &plan);
}

Status op_stencil(Call *call, const View *out, const View *in, const Window *window) {
    if (view_count(out) == 0)
        return OK;
    if (!window->separable)
        return run_pass(call, out, in, window);
    Window rest = *window;
    Window pass;
    // Results between passes stay in float64, so that the answer is still rounded once.
    View between[2];
    for (int done = 0; split_pass(call, in, &rest, &pass); done++) {
        View *next = &between[done % 2];
        if (done < 2)
            TRY(call_temporary(call, next, native(FLOAT64), &out->shape));
        TRY(run_pass(call, next, in, &pass));
        in = next;
    }
    return run_pass(call, out, in, &pass);
}
