#include "plan/stencil.h"

// With this many channels, a run of them is long enough to be a row by itself.
enum { ROW_OF_CHANNELS = 32 };

static Axis take_innermost(Loop *loop) { return loop_take(loop, loop->rank - 1); }

static void add_axis(Loop *loop, Axis axis) {
    loop_add(loop, axis.size, axis.stride.of[OUT], axis.stride.of[IN], 0);
}

// Windowed axes keep their order, and so does every sum: no layout changes a bit of the result.
void plan_stencil(StencilPlan *plan, const View *out, const View *in, const Window *window) {
    plan->out = out->data;
    plan->in = in->data;
    plan->out_format = out->format;
    plan->in_format = in->format;
    plan->weights = window->weights;
    plan->weights_on_host = window->weights_on_host;
    Grid *grid = &plan->grid;
    *grid = (Grid){.window = {1, 1, 1, 1},
                   .separable = window->separable,
                   .boundary = window->boundary,
                   .fill = window->fill};
    int windowed[WINDOWED_AXES];
    int count = 0;
    for (int d = 0; d < in->shape.ndim; d++)
        if (window->sizes[d] > 1)
            windowed[count++] = d;
    Loop inner;
    loop_start(&inner);
    loop_start(&plan->batch);
    for (int d = 0; d < in->shape.ndim; d++)
        if (window->sizes[d] == 1)
            loop_add(count && d < windowed[count - 1] ? &plan->batch : &inner, in->shape.dims[d],
                     out->strides[d], in->strides[d], 0);
    loop_finish(&inner);
    Axis channels = take_innermost(&inner);
    for (int d = 0; d < inner.rank; d++)
        add_axis(&plan->batch, inner.axes[d]);
    loop_finish(&plan->batch);

    int slot = CHANNELS;
    if (count == 0 || (count < WINDOWED_AXES && channels.size >= ROW_OF_CHANNELS))
        grid->axes[slot--] = (Axis){.size = 1};
    grid->axes[slot--] = channels;
    for (; count > 0; slot--) {
        int d = windowed[--count];
        grid->axes[slot] = (Axis){in->shape.dims[d], {{out->strides[d], in->strides[d]}}};
        grid->window[slot] = window->sizes[d];
    }
    // Spare axes come from the batch, so that one tile can hold many small arrays.
    for (; slot >= 0; slot--)
        grid->axes[slot] = take_innermost(&plan->batch);
}

Work stencil_work(const StencilPlan *plan) {
    const Grid *grid = &plan->grid;
    int64_t count = plan->batch.count;
    for (int d = 0; d < GRID_AXES; d++)
        count *= grid->axes[d].size;
    // A weight takes about as long as moving a byte, and a wide window makes small data worth
    // sharing out.
    double each = (double)(plan->in_format.size + plan->out_format.size + weight_count(grid));
    return (Work){.pattern = PATTERN_STENCIL,
                  .width = plan->in_format.size,
                  .bytes = (int64_t)fmin((double)count * each, 0x1p62),
                  .items = count};
}

// The longest span along `axis` that fits beside the other spans; below 1 if there is none.
static int64_t longest_span(const Grid *grid, const int64_t *spans, int axis) {
    int64_t room = HALO_TILE;
    for (int d = 0; d < GRID_AXES; d++)
        room /= d == axis ? 1 : spans[d] + grid->window[d] - 1;
    return least(grid->axes[axis].size, room - grid->window[axis] + 1);
}

// Doubles the span that wastes most on its halo, the innermost winning a tie.
static bool grow_tile(const Grid *grid, int64_t *spans) {
    int best = -1;
    int64_t best_limit = 0;
    for (int d = CHANNELS; d >= 0; d--) {
        if (best >= 0 && (grid->window[d] - 1) * spans[best] <= (grid->window[best] - 1) * spans[d])
            continue;
        int64_t limit = longest_span(grid, spans, d);
        if (limit > spans[d]) {
            best = d;
            best_limit = limit;
        }
    }
    if (best >= 0)
        spans[best] = least(2 * spans[best], best_limit);
    return best >= 0;
}

bool plan_halo_tile(const Grid *grid, int64_t spans[GRID_AXES]) {
    enum { FEWEST_OUTPUTS = HALO_TILE / 12 };
    for (int d = 0; d < GRID_AXES; d++)
        spans[d] = 1;
    if (longest_span(grid, spans, WIDTH) < 1)
        return false;
    // Rows as long as a warp come first, so that loads and stores are coalesced.
    spans[CHANNELS] = least(longest_span(grid, spans, CHANNELS), WARP);
    spans[WIDTH] = least(longest_span(grid, spans, WIDTH), ceil_div(WARP, spans[CHANNELS]));
    while (grow_tile(grid, spans)) {
    }
    int64_t outputs = 1;
    bool whole = true;
    for (int d = 0; d < GRID_AXES; d++) {
        outputs *= spans[d];
        whole &= spans[d] == grid->axes[d].size;
    }
    return whole || outputs >= FEWEST_OUTPUTS;
}

static bool repeats(Boundary boundary) { return boundary < BOUNDARY_NEAREST; }

int64_t folded_radius(int64_t radius, int64_t length, Boundary boundary) {
    return least(radius, repeats(boundary) ? boundary_period(boundary, length) / 2 : length);
}

void gaussian_weights(double *weights, double sigma, int64_t radius, int64_t length,
                      Boundary boundary) {
    int64_t last = folded_radius(radius, length, boundary);
    int64_t period = boundary_period(boundary, length);
    memset(weights, 0, (size_t)(last + 1) * sizeof *weights);
    // From the tail inwards, so that small terms are not lost.
    for (int64_t distance = radius; distance > 0; distance--) {
        int64_t place = least(distance, last);
        if (distance > last && repeats(boundary))
            place = least(distance % period, period - distance % period);
        double scaled = (double)distance / sigma;
        weights[place] += (place ? 1 : 2) * exp(-0.5 * scaled * scaled);
    }
    weights[0] += 1;
    double total = 0;
    for (int64_t place = last; place >= 0; place--)
        total += (place ? 2 : 1) * weights[place];
    for (int64_t place = 0; place <= last; place++)
        weights[place] /= total;
}
