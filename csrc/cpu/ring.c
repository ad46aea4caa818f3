#include "cpu/ring.h"

// An image of long rows is walked row by row. A volume whose slabs are tiny is walked across them,
// unless it is separable: the order of its passes decides the bits.
static int choose_walked_axis(const Grid *grid) {
    enum { LONG_ROW = 192, SMALL_SLAB = 96 };
    const Axis *axes = grid->axes;
    int64_t row = axes[WIDTH].size * axes[CHANNELS].size;
    if (grid->window[DEPTH] == 1 && grid->window[HEIGHT] > 1 && row >= LONG_ROW)
        return HEIGHT;
    bool tiny = row * axes[HEIGHT].size < SMALL_SLAB && axes[DEPTH].size > 2 * axes[WIDTH].size;
    return tiny && !grid->separable ? WIDTH : DEPTH;
}

static int64_t equal_span(int64_t size, int64_t longest) {
    return size <= longest ? size : ceil_div(size, ceil_div(size, greatest(longest, 1)));
}

// A ring should fit the second-level cache and a lone slab the first, but a tile is never small
// beside its halo.
static void choose_spans(RingLayout *layout) {
    const Axis *axes = layout->grid.axes;
    const int64_t *window = layout->grid.window;
    int64_t size = dtype_size(layout->value_dtype);
    bool planes = window[HEIGHT] > 1;
    int64_t layers = window[DEPTH] == 1 ? 1 : window[DEPTH] > 4 ? 8 : 4;
    layout->layers = least(planes && layers == 4 ? 2 : layers, axes[DEPTH].size);
    int64_t room = window[DEPTH] == 1 ? 16 * KIB : planes ? 384 * KIB : 192 * KIB;
    int64_t slab = room / (size * (window[DEPTH] + layout->layers - 1));
    int64_t row = planes ? 512 : greatest(slab, 256);
    int64_t channels = layout->spans[CHANNELS] = equal_span(axes[CHANNELS].size, 64);
    int64_t points = equal_span(axes[WIDTH].size, greatest(row / channels, window[WIDTH] / 2));
    // Whole vectors leave nothing to do twice at the end of a row.
    points = layout->spans[WIDTH] = least(axes[WIDTH].size, round_up(points, 32));
    int64_t columns = points * channels;
    int64_t halo = (window[WIDTH] - 1) * channels;
    layout->flat = columns < SHORT_ROW && halo <= SHORT_ROW;
    int64_t loaded = (columns + halo) * size;
    layout->loaded_pitch = layout->flat ? loaded : round_up(loaded, CACHE_LINE);
    layout->pitch = layout->flat ? loaded : round_up(columns * size, CACHE_LINE);
    int64_t rows = window[HEIGHT] - 1;
    layout->spans[HEIGHT] = equal_span(
        axes[HEIGHT].size, greatest(slab / (columns + halo), clamp(4 * rows, rows / 2, 64)));
    layout->spans[DEPTH] = axes[DEPTH].size;
}

// A line that is too short for a vector runs over its end.
static int64_t padded(int64_t bytes) { return round_up(bytes, CACHE_LINE) + SHORTEST_LINE; }

static void size_buffers(RingLayout *layout) {
    const int64_t *window = layout->grid.window;
    int64_t rows = layout->spans[HEIGHT];
    layout->slab_size = padded((rows + window[HEIGHT] - 1) * layout->loaded_pitch);
    bool filtered =
        layout->grid.separable && window[DEPTH] > 1 && window[HEIGHT] * window[WIDTH] > 1;
    // An odd number of cache lines spreads a window's rows over the cache's sets.
    layout->ring_step = (filtered ? padded(rows * layout->pitch) : layout->slab_size) | CACHE_LINE;
    layout->ring_size = layout->ring_step * (window[DEPTH] + layout->layers - 1);
    layout->buffer_size = layout->ring_size + layout->slab_size +
                          greatest(layout->slab_size, layout->layers * layout->ring_step);
}

void lay_out_ring(RingLayout *layout, const StencilPlan *plan, DType value_dtype, bool may_turn) {
    layout->plan = plan;
    layout->value_dtype = value_dtype;
    layout->walked = may_turn ? choose_walked_axis(&plan->grid) : DEPTH;
    layout->grid = plan->grid;
    for (int d = 0; d < CHANNELS; d++) {
        layout->grid.axes[d] = plan->grid.axes[turned_axis(layout, d)];
        layout->grid.window[d] = plan->grid.window[turned_axis(layout, d)];
    }
    choose_spans(layout);
    size_buffers(layout);
}

static int64_t point_size(const RingLayout *layout) {
    return layout->spans[CHANNELS] * dtype_size(layout->value_dtype);
}

static int64_t find_period(const RingLayout *layout, const Tap *list, int64_t count) {
    int64_t depth = layout->grid.window[DEPTH];
    int64_t period = depth > 1 && count % depth == 0 ? count / depth : 0;
    for (int64_t k = period; period && k < count; k++)
        if (list[k].offset != list[k - period].offset + layout->ring_step)
            return 0;
    return period;
}

static bool fits_float(double x) { return (float)x == x; }

// The product of two float32 numbers has 48 digits, and cannot leave the range of float64.
static bool has_exact_products(const StencilPlan *plan, const Tap *list, int64_t count) {
    bool exact = (plan->in_format.size <= 2 || plan->in_format.dtype == FLOAT32) &&
                 fits_float(plan->grid.fill);
    for (int64_t k = 0; exact && k < count; k++)
        exact = fits_float(list[k].weight);
    return exact;
}

// Skipping the zeros also keeps a NaN out of the sums that give it no weight.
static void add_dense_pass(RingLayout *layout, Tap *list) {
    const int64_t *window = layout->plan->grid.window;
    const double *weight = layout->plan->weights;
    int64_t steps[WINDOWED_AXES];
    steps[turned_axis(layout, DEPTH)] = layout->ring_step;
    steps[turned_axis(layout, HEIGHT)] = layout->loaded_pitch;
    steps[turned_axis(layout, WIDTH)] = point_size(layout);
    int64_t count = 0;
    for (int64_t z = 0; z < window[DEPTH]; z++)
        for (int64_t y = 0; y < window[HEIGHT]; y++)
            for (int64_t x = 0; x < window[WIDTH]; x++, weight++)
                if (*weight != 0)
                    list[count++] =
                        (Tap){z * steps[DEPTH] + y * steps[HEIGHT] + x * steps[WIDTH], 0, *weight};
    Taps taps = {list, 0, count, find_period(layout, list, count),
                 has_exact_products(layout->plan, list, count)};
    layout->passes[layout->pass_count++] = (Pass){taps, layout->loaded_pitch, 0};
}

static void add_separable_passes(RingLayout *layout, Tap *list) {
    const Grid *grid = &layout->grid;
    for (int axis = WIDTH; axis >= DEPTH; axis--) {
        int64_t radius = grid->window[axis] / 2;
        if (radius == 0)
            continue;
        const double *weights = layout->plan->weights + weights_before(grid, axis);
        int64_t pitch = layout->pass_count ? layout->pitch : layout->loaded_pitch;
        int64_t step = axis == WIDTH    ? point_size(layout)
                       : axis == HEIGHT ? pitch
                                        : layout->ring_step;
        int64_t count = 0;
        for (int64_t k = radius; k >= 0; k--)
            if (weights[k] != 0)
                list[count++] = (Tap){(radius - k) * step, (radius + k) * step, weights[k]};
        layout->passes[layout->pass_count++] =
            (Pass){{list, count - 1, count}, pitch, axis == WIDTH ? grid->window[HEIGHT] - 1 : 0};
        list += count;
    }
}

Status list_taps(Call *call, RingLayout *layout) {
    Tap *list = NULL;
    TRY(call_scratch(call, weight_count(&layout->grid), sizeof *list, &list));
    layout->pass_count = 0;
    (layout->grid.separable ? add_separable_passes : add_dense_pass)(layout, list);
    return OK;
}
