#include "plan/stencil.h"
#include "cuda/launch.h"
#include "stencil_args.h"

EMBED_MODULE(stencil);
EMBED_MODULE(stencil_strips);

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

// The side of the strip kernel's window, or 0 if none suits.
static int strip_side(const StencilPlan *plan) {
    const Grid *grid = &plan->grid;
    DType dtype = plan->in_format.dtype;
    int64_t side = greatest(grid->window[HEIGHT], grid->window[WIDTH]);
    bool exact_fill =
        grid->boundary != BOUNDARY_CONSTANT || dtype == FLOAT64 || (float)grid->fill == grid->fill;
    if (grid->separable || !plan->weights_on_host || grid->window[DEPTH] > 1 ||
        grid->axes[HEIGHT].size < 4 || dtype != plan->out_format.dtype || !exact_fill)
        return 0;
    if (side <= 3)
        return dtype == FLOAT32 || dtype == FLOAT64 ? 3 : 0;
    return side <= WIDEST_STRIP_WINDOW && dtype == FLOAT32 ? WIDEST_STRIP_WINDOW : 0;
}

static StripAxis strip_axis(const Axis *axis) {
    return (StripAxis){(int32_t)axis->size, (int32_t)axis->stride.of[OUT],
                       (int32_t)axis->stride.of[IN]};
}

// False if some count or stride needs more than the kernel's 32 bits.
static bool lay_out_strips(StripArgs *args, const StencilPlan *plan, int side) {
    const Axis *axes = plan->grid.axes;
    int64_t bits = 0;
    for (int d = HEIGHT; d < GRID_AXES; d++)
        bits |=
            2 * axes[d].size | magnitude(axes[d].stride.of[OUT]) | magnitude(axes[d].stride.of[IN]);
    Loop images;
    loop_copy(&images, &plan->batch);
    loop_add(&images, axes[DEPTH].size, axes[DEPTH].stride.of[OUT], axes[DEPTH].stride.of[IN], 0);
    loop_finish(&images);
    make_quick(&args->images, &images);
    StripAxis channels = strip_axis(&axes[CHANNELS]);
    args->channels = (QuickAxis){divisor_of(channels.size), {channels.out, channels.in}};
    args->height = strip_axis(&axes[HEIGHT]);
    args->width = strip_axis(&axes[WIDTH]);
    args->columns = divisor_of(axes[WIDTH].size * axes[CHANNELS].size);
    args->strips = divisor_of(ceil_div(axes[HEIGHT].size, STRIP_ROWS(side)));
    args->threads = images.count * args->strips.value * args->columns.value;
    return args->images.rank && (bits | args->threads) <= INT32_MAX;
}

static Status by_strips(Call *call, const StencilPlan *plan, int side, StripArgs *args) {
    static KernelFamily kernels[] = {KERNEL_FAMILY(stencil_strips, "strips_FLOAT32"),
                                     KERNEL_FAMILY(stencil_strips, "strips_FLOAT64")};
    const Grid *grid = &plan->grid;
    const int64_t *window = grid->window;
    args->above = (int)window[HEIGHT] / 2;
    args->left = (int)window[WIDTH] / 2;
    args->boundary = grid->boundary;
    args->fill = from_double(plan->in_format.dtype, grid->fill);
    for (int64_t k = 0; k < weight_count(grid); k++) {
        int64_t place = k / window[WIDTH] * side + k % window[WIDTH];
        args->weights[place] = plan->weights[k];
        args->used |= (uint32_t)(plan->weights[k] != 0) << place;
    }
    Work work = stencil_work(plan);
    work.units = args->threads;
    return cuda_run(call, &kernels[plan->in_format.dtype == FLOAT64], side, work, args);
}

static Status by_tiles(Call *call, const StencilPlan *plan) {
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
        args.tiles[d] = divisor_of(ceil_div(grid->axes[d].size, args.outputs.sides[d]));
        args.tile_count *= args.tiles[d].value;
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

Status cuda_stencil(Call *call, const StencilPlan *plan) {
    int side = strip_side(plan);
    StripArgs strips = {plan->out, plan->in};
    return side && lay_out_strips(&strips, plan, side) ? by_strips(call, plan, side, &strips)
                                                       : by_tiles(call, plan);
}
