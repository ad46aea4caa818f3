// Sweeps the tiles of a stencil or blur.
//
// A blur of bytes is first estimated in float32, at twice the speed. The few outputs so near a tie
// that float32 cannot settle them are summed again, so the result is always that of float64.
#include "cpu/drivers.h"
#include "cpu/slab.h"

typedef struct {
    RingLayout exact, estimated;
    const RingLayout *main;
    float error; // relative, of an estimate
    int64_t band, tiles[CHANNELS];
    char *buffers;
    int64_t buffer_size;
} Stencil;

// One thread's way through the tiles of one layout.
typedef struct {
    const Stencil *job;
    const RingLayout *layout;
    char *ring;
    int64_t credit; // for doubtful estimates
} Sweep;

static void sweep_region(Sweep *sweep, const Region *region);

static Sums sums_of(const RingLayout *layout, const Pass *pass, const Region *tile, char *out,
                    char *in) {
    int64_t size = dtype_size(layout->value_dtype);
    Sums sums = {.out = {out, layout->pitch, layout->ring_step},
                 .in = {in, pass->in_pitch, layout->ring_step},
                 .value_dtype = layout->value_dtype,
                 .out_dtype = OPAQUE,
                 .ring = INT64_MAX,
                 .layers = 1,
                 .lines = tile->spans[HEIGHT] + pass->spare_rows,
                 .count = tile_columns(tile)};
    if (layout->flat) {
        sums.count += (sums.lines - 1) * layout->pitch / size;
        sums.lines = 1;
    }
    sums.count = greatest(sums.count, size == 4 ? SHORTEST_LINE / 4 : SHORTEST_LINE / 8);
    return sums;
}

// Brings the slab at `depth` through every pass but the last, and into `slot` of the ring.
static void enter_ring(const RingLayout *layout, const Region *tile, char *slot, char *work,
                       int64_t depth) {
    int last = layout->pass_count - 1;
    char *from = last ? work : slot;
    load_slab(from, layout, tile, depth);
    for (int k = 0; k < last; k++) {
        char *to = k + 1 < last ? work + layout->slab_size : slot;
        Sums sums = sums_of(layout, &layout->passes[k], tile, to, from);
        LOOPS(stencil_loops)->weigh(&sums, &layout->passes[k].taps);
        from = to;
    }
}

// Sums a region of the estimated layout in float64.
static void sweep_exactly(const Sweep *sweep, const Region *region) {
    Region same = *region;
    for (int d = DEPTH; d < CHANNELS; d++) {
        same.first[d] = region->first[turned_axis(sweep->layout, d)];
        same.spans[d] = region->spans[turned_axis(sweep->layout, d)];
    }
    sweep_region(&(Sweep){sweep->job, &sweep->job->exact, sweep->ring + sweep->layout->buffer_size},
                 &same);
}

// False once doubts are too many to settle one by one, as in a halftone.
static bool store_estimates(Sweep *sweep, const Region *tile, const char *slab, int64_t depth) {
    enum { VALUES_A_DOUBT = 512 };
    const RingLayout *layout = sweep->layout;
    const Grid *grid = &layout->grid;
    uint8_t *out = (uint8_t *)layout->plan->out + slab_corner(grid, tile, depth).of[OUT];
    int64_t columns = tile_columns(tile);
    int64_t channels = tile->spans[CHANNELS];
    for (int64_t row = 0; row < tile->spans[HEIGHT]; row++) {
        const float *values = (const float *)(slab + row * layout->pitch);
        sweep->credit += columns;
        for (int64_t i = 0;;) {
            i += LOOPS(stencil_loops)
                     ->round_estimates(out + i, values + i, columns - i, sweep->job->error);
            if (i == columns)
                break;
            sweep->credit -= VALUES_A_DOUBT;
            if (sweep->credit < INT64_C(-16) * VALUES_A_DOUBT)
                return false;
            int64_t point = i / channels;
            sweep_exactly(sweep, &(Region){tile->at,
                                           {depth, tile->first[HEIGHT] + row,
                                            tile->first[WIDTH] + point, tile->first[CHANNELS]},
                                           {1, 1, 1, channels}});
            i = (point + 1) * channels;
        }
        out += grid->axes[HEIGHT].stride.of[OUT];
    }
    return true;
}

static Layers layers_in(const Grid *grid, int array) {
    return (Layers){NULL, grid->axes[HEIGHT].stride.of[array], grid->axes[DEPTH].stride.of[array]};
}

// The last pass, which reads the ring. It writes to the output if it can, else to `results`.
static Sums last_sums(const RingLayout *layout, const Region *tile, char *results, char *ring) {
    const Grid *grid = &layout->grid;
    Format in = layout->plan->in_format;
    Format out = layout->plan->out_format;
    Sums sums = sums_of(layout, &layout->passes[layout->pass_count - 1], tile, results, ring);
    sums.ring = layout->ring_size;
    if ((out.dtype == FLOAT32 || out.dtype == FLOAT64) && !out.swapped &&
        tile_columns(tile) >= SHORT_ROW && row_stride(grid, tile, OUT) == out.size) {
        sums.out_dtype = out.dtype;
        sums.out = layers_in(grid, OUT);
    }
    // Fetching the next slabs while summing these keeps memory and arithmetic busy together.
    if (grid->window[DEPTH] > 1 && !layout->flat && row_stride(grid, tile, IN) == in.size) {
        sums.ahead_size = in.size;
        sums.ahead = layers_in(grid, IN);
    }
    return sums;
}

// False if estimates were given up.
static bool sweep_tile(Sweep *sweep, const Region *tile) {
    const RingLayout *layout = sweep->layout;
    const StencilPlan *plan = layout->plan;
    const Grid *grid = &layout->grid;
    char *work = sweep->ring + layout->ring_size;
    char *results = work + layout->slab_size;
    Sums sums = last_sums(layout, tile, results, sweep->ring);
    int64_t end = tile->first[DEPTH] + tile->spans[DEPTH];
    int64_t loaded = tile->first[DEPTH] - grid->window[DEPTH] / 2;
    int64_t slot = 0;
    for (int64_t depth = tile->first[DEPTH]; depth < end; depth += sums.layers) {
        sums.layers = least(layout->layers, end - depth);
        for (; loaded < depth + sums.layers + (grid->window[DEPTH] - 1) / 2; loaded++) {
            enter_ring(layout, tile, sweep->ring + slot, work, loaded);
            slot = slot + layout->ring_step == sums.ring ? 0 : slot + layout->ring_step;
        }
        int64_t next = least(loaded, grid->axes[DEPTH].size - 1);
        sums.ahead.data = (char *)plan->in + slab_corner(grid, tile, next).of[IN];
        if (sums.out_dtype != OPAQUE)
            sums.out.data = plan->out + slab_corner(grid, tile, depth).of[OUT];
        LOOPS(stencil_loops)->weigh(&sums, &layout->passes[layout->pass_count - 1].taps);
        for (int64_t layer = 0; sums.out_dtype == OPAQUE && layer < sums.layers; layer++) {
            const char *slab = results + layer * layout->ring_step;
            if (layout->value_dtype == FLOAT64)
                store_slab(slab, work, layout, tile, depth + layer);
            else if (!store_estimates(sweep, tile, slab, depth + layer))
                return false;
        }
        sums.start += sums.layers * layout->ring_step;
        sums.start -= sums.start >= sums.ring ? sums.ring : 0;
    }
    return true;
}

// Moves a tile to its next place in a region that has all the channels. False after the last.
static bool step_tile(Region *tile, const Region *region, const int64_t *spans) {
    for (int d = CHANNELS; d >= HEIGHT; d--) {
        int64_t end = region->first[d] + region->spans[d];
        bool more = tile->first[d] + spans[d] < end;
        tile->first[d] = more ? tile->first[d] + spans[d] : region->first[d];
        // Taps are laid out for one number of channels, so the last group overlaps the one before.
        if (d == CHANNELS)
            tile->first[d] = least(tile->first[d], end - spans[d]);
        tile->spans[d] = least(spans[d], end - tile->first[d]);
        if (more)
            return true;
    }
    return false;
}

static void sweep_region(Sweep *sweep, const Region *region) {
    const int64_t *spans = sweep->layout->spans;
    Region tile = *region;
    for (int d = HEIGHT; d < GRID_AXES; d++)
        tile.spans[d] = least(spans[d], region->spans[d]);
    do {
        sweep->credit = 0;
        if (!sweep_tile(sweep, &tile))
            sweep_exactly(sweep, &tile);
    } while (step_tile(&tile, region, spans));
}

// A unit of work is a band of a tile's depth. Neighbouring bands are swept in one go.
static void stencil_block(void *context, Block block) {
    static const int order[] = {DEPTH, WIDTH, HEIGHT};
    const Stencil *job = context;
    const Axis *axes = job->main->grid.axes;
    Sweep sweep = {job, job->main, job->buffers + block.worker * job->buffer_size};
    for (int64_t unit = block.begin; unit < block.end;) {
        int64_t bands = least(block.end - unit, job->tiles[DEPTH] - unit % job->tiles[DEPTH]);
        int64_t rest = unit;
        Region region = {.spans[CHANNELS] = axes[CHANNELS].size};
        for (int k = 0; k < LENGTH_OF(order); k++) {
            int d = order[k];
            int64_t span = d == DEPTH ? job->band : job->main->spans[d];
            region.first[d] = rest % job->tiles[d] * span;
            region.spans[d] =
                least(d == DEPTH ? bands * span : span, axes[d].size - region.first[d]);
            rest /= job->tiles[d];
        }
        region.at = locate(&job->main->plan->batch, rest);
        sweep_region(&sweep, &region);
        unit += bands;
    }
}

// Each band refills the ring, so it is long beside the window unless cores would be left idle.
static int64_t cut_into_bands(Stencil *job, int cores) {
    const RingLayout *layout = job->main;
    int64_t tiles = layout->plan->batch.count;
    for (int d = HEIGHT; d <= WIDTH; d++)
        tiles *= job->tiles[d] = ceil_div(layout->grid.axes[d].size, layout->spans[d]);
    int64_t depth = layout->grid.axes[DEPTH].size;
    int64_t halo = layout->grid.window[DEPTH] - 1;
    int64_t bands = greatest(depth / greatest(16 * halo, 1), 1);
    if (bands * tiles < 8 * (int64_t)cores && tiles % cores)
        bands = round_up(bands, ceil_div(cores, tiles) * (tiles > cores ? 2 : 1));
    job->band = round_up(greatest(ceil_div(depth, bands), halo / 2), halo ? 2 : 1);
    job->tiles[DEPTH] = ceil_div(depth, greatest(job->band, 1));
    return tiles * job->tiles[DEPTH];
}

// No term is negative, so an estimate's relative error has a bound. In each pass, the weights, the
// pairs and the products are rounded once, and then each partial sum.
static double estimate_error(const Grid *grid) {
    double roundings = 0;
    for (int d = 0; d < CHANNELS; d++)
        roundings += grid->window[d] > 1 ? 2 + (double)half_window(grid->window[d]) : 0;
    return roundings * 0x1.01p-24;
}

static bool is_worth_estimating(const StencilPlan *plan, double error) {
    const Grid *grid = &plan->grid;
    const Axis *axes = grid->axes;
    if (!grid->separable || plan->in_format.dtype != UINT8 || plan->out_format.dtype != UINT8 ||
        !(grid->fill >= 0 && grid->fill <= UINT8_MAX))
        return false;
    Region whole = {.spans = {1, 1, axes[WIDTH].size, axes[CHANNELS].size}};
    // Each doubt costs a whole window.
    double volume =
        (double)grid->window[DEPTH] * (double)grid->window[HEIGHT] * (double)grid->window[WIDTH];
    return axes[CHANNELS].size <= 4 && row_stride(grid, &whole, OUT) == 1 &&
           tile_columns(&whole) >= SHORT_ROW && volume * error * UINT8_MAX < 1;
}

Status cpu_stencil(Call *call, const StencilPlan *plan) {
    Stencil job;
    job.error = (float)estimate_error(&plan->grid);
    bool estimates = is_worth_estimating(plan, job.error);
    lay_out_ring(&job.exact, plan, FLOAT64, !estimates);
    job.main = &job.exact;
    job.buffer_size = job.exact.buffer_size;
    if (estimates) {
        lay_out_ring(&job.estimated, plan, FLOAT32, true);
        job.main = &job.estimated;
        job.buffer_size += job.estimated.buffer_size;
    }
    Work work = stencil_work(plan);
    work.units = cut_into_bands(&job, call->cores);
    Launch launch;
    TRY(call_launch(call, work, &launch));
    TRY(list_taps(call, &job.exact));
    if (estimates)
        TRY(list_taps(call, &job.estimated));
    TRY(call_scratch(call, launch.blocks > 1 ? call->cores : 1, job.buffer_size, &job.buffers));
    cpu_run_blocks(call, work, launch.blocks, stencil_block, &job);
    return OK;
}
