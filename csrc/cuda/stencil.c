#include "plan/stencil.h"
#include "cuda/launch.h"
#include "stencil_args.h"

EMBED_MODULE(stencil);

static void set_side(Box *box, int axis, int64_t side) {
    box->sides[axis] = (int)side;
    box->reciprocals[axis] = (uint32_t)ceil_div(INT64_C(1) << 31, side);
    box->volume *= (int)side;
}

static Status place_weights(Call *call, const StencilPlan *plan, StencilArgs *args) {
    int64_t count = weight_count(&plan->grid);
    int64_t bytes = count * (int64_t)sizeof(double);
    if (!plan->weights_on_host)
        args->weights = plan->weights;
    else if (count <= INLINE_WEIGHTS)
        memcpy(args->inline_weights, plan->weights, (size_t)bytes);
    else
        return cuda_constants(call, plan->weights, bytes, &args->weights);
    return OK;
}

Status cuda_stencil(Call *call, const StencilPlan *plan) {
    static KernelFamily tiled[] = {KERNEL_FAMILY(stencil, "stencil_tiled"),
                                   KERNEL_FAMILY(stencil, "blur_tiled")};
    static KernelFamily direct = KERNEL_FAMILY(stencil, "stencil_direct");
    enum { THREADS_A_TILE = 256 };
    const Grid *grid = &plan->grid;
    StencilArgs args = {plan->out, plan->in, plan->out_format.dtype, plan->in_format.dtype, *grid};
    args.batch = plan->batch;
    args.tile_count = plan->batch.count;
    args.outputs.volume = args.inputs.volume = 1;
    int64_t spans[GRID_AXES];
    bool fits = plan_halo_tile(grid, spans);
    for (int d = 0; d < GRID_AXES; d++) {
        if (grid->window[d] > INT32_MAX)
            return fail(VALUE_ERROR, "a window on a GPU must be shorter than 2^31");
        set_side(&args.outputs, d, fits ? spans[d] : 1);
        set_side(&args.inputs, d, fits ? spans[d] + grid->window[d] - 1 : 1);
        args.tiles[d] = ceil_div(grid->axes[d].size, args.outputs.sides[d]);
        args.tile_count *= args.tiles[d];
    }
    Work work = stencil_work(plan);
    work.units = args.tile_count * (fits ? THREADS_A_TILE : 1);
    Launch launch;
    TRY(call_launch(call, work, &launch));
    TRY(place_weights(call, plan, &args));
    bool singles = fits && args.in_dtype == FLOAT32 && args.out_dtype == FLOAT32;
    return cuda_launch(call, fits ? &tiled[grid->separable] : &direct, singles ? 4 : 0, launch,
                       &args);
}
